"""What was exported, for the first screen: its path, how to run it, and what changed."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath

from edgegauge.exporting.choice import recommended_rows
from edgegauge.exporting.example.chat import TAKES
from edgegauge.record.export import EXAMPLE, Export
from edgegauge.record.schema import Comparison, Record
from edgegauge.report.text import Page, first_clauses

# More would push the tables off the first screen, and each table names its own exports.
MAX_SHOWN = 4


def exports_in(records: Sequence[Record]) -> list[Export]:
    """Return the first few: those of the recommended rows, or else any."""
    found = []
    # A comparison repeats the rows of another record, and wrote nothing.
    for record in (each for each in records if not isinstance(each, Comparison)):
        if written := [row.export for row in record.rows if row.export]:
            found += [row.export for row in recommended_rows(record) if row.export] or written
    return found[:MAX_SHOWN]


def write_exports(page: Page, exports: Sequence[Export]) -> None:
    def say(kind: str, text: str, style: str = "dim") -> None:
        page.say(text, lead=kind.ljust(len("exported  ")), lead_style=style)

    for each in exports:
        page.gap()
        say("exported", f"{each.path}, for {each.row}")
        if each.input_changes:
            say("input", first_clauses(each.input_changes), "yellow")
        elif each.example_takes != TAKES:
            say("input", "the same types and layouts as the original model's")
        if each.example_takes:
            script = _quoted(PurePath(each.path).with_name(EXAMPLE))
            say("example", f"`python {script} {each.example_takes}`")
        for note in each.notes:
            say("note", note)


def _quoted(path: PurePath) -> str:
    """A shell expands `~` only outside quotes."""
    text = str(path)
    return f"~/{shlex.quote(text[2:])}" if text.startswith("~/") else shlex.quote(text)
