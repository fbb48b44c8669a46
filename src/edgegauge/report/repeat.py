"""How to repeat a record's measurement."""

import shlex

from edgegauge.engine.repeat import ARRAY
from edgegauge.record.schema import Comparison, Record
from edgegauge.report.text import Page


def write_repeat(page: Page, record: Record) -> None:
    if not (words := record.repeat):
        page.say("This record does not hold its arguments.", "yellow")
        return
    page.code(shlex.join(words))
    if any(word.endswith(ARRAY) for word in words):
        page.say(
            f"Python passed arrays. Save each with numpy.save, and name it in place of {ARRAY}."
        )
    if "--lab" in words:
        page.say("It needs your token in EDGEGAUGE_LAB_TOKEN, and the files that were sent.", "dim")
    if isinstance(record, Comparison) and any(w.startswith("latest") for w in words):
        page.say(
            "`latest` has moved on since. Name the two records: `edgegauge report` lists them."
        )
