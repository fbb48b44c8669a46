"""How to repeat a record's measurement."""

import shlex
from typing import Any

from msgspec.structs import asdict

from edgegauge.engine.repeat import ARRAY, repeat_command
from edgegauge.flags import commands
from edgegauge.record.schema import Comparison, Record, Tuning, Validation
from edgegauge.report.text import Page

WRITING_FLAGS = {flag.spelling for flag in commands.FILE_FLAGS if flag.writes}


def write_repeat(page: Page, record: Record) -> None:
    words = record.repeat or _without_outputs(record.command or []) or _from_settings(record)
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
    elif not record.repeat and not record.command:
        page.say("This record does not hold its arguments, so the line may lack some.", "yellow")


def _without_outputs(command: list[str]) -> list[str]:
    """Those would overwrite the page that is being read."""
    return [
        word
        for before, word in zip(["", *command], command, strict=False)
        if before not in WRITING_FLAGS and word.partition("=")[0] not in WRITING_FLAGS
    ]


def _from_settings(record: Record) -> list[str]:
    """For an older record that Python made."""
    sources = list(dict.fromkeys(model.source for model in record.models))
    given: dict[str, Any] = asdict(record.settings) if record.settings else {}
    given |= {
        "suite": record.suite,
        "logs": sources,
        "models": sources,
        "model": sources[:1],
        "runtimes": [
            row.candidate
            for row in record.rows
            if row.named
            and row.model == record.rows[0].model
            and row.target == record.rows[0].target
        ],
        "target": [machine.target for machine in record.machines if machine.target != "local"],
    }
    for model in record.models[:1]:
        given["shapes"] = (
            {each.name: each.shape for each in model.inputs} if not record.models[1:] else None
        )
        given["signature"] = model.signature if model.signature != "serving_default" else None
        if use := model.data:
            given |= {
                "data": use.source,
                "limit": use.samples if use.samples < use.available else None,
            }
    if isinstance(record, Validation):
        given["rules"] = record.rules
    if isinstance(record, Tuning):
        given |= {"objective": record.search.objective, "exhaustive": record.search.exhaustive}
        given["max_memory"] = record.search.max_memory_bytes
    if isinstance(record, Comparison):
        limits = (row.gate.limit for row in record.rows if row.gate)
        given |= {"old": record.old, "new": record.new, "fail_if_slower": next(limits, None)}
    flags = commands.SUITE if record.suite else commands.BY_NAME[record.kind]
    return repeat_command(record.kind, flags, given)
