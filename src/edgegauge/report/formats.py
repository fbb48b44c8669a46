"""Records in each format that a report can take."""

import os
import shlex
from collections.abc import Callable, Sequence

from edgegauge.engine.saving import RecordName, find_record
from edgegauge.errors import InputError
from edgegauge.record.files import to_json
from edgegauge.record.schema import Record
from edgegauge.report.conditions import describe_machine
from edgegauge.report.junit import to_junit
from edgegauge.report.kinds import conclusion_of, write_any
from edgegauge.report.markdown import to_markdown
from edgegauge.report.overview import matrix_csv, write_overview
from edgegauge.report.spreadsheet import to_csv
from edgegauge.report.terminal import to_text
from edgegauge.report.text import Conclusion, Page, plural
from edgegauge.report.trace import to_trace

# No table is ever split.
UNLIMITED = 10**9
MAX_MACHINES_NAMED = 3


def render(records: RecordName | Sequence[RecordName], format: str = "text") -> str:
    """A report on records, each given itself, by its file, or as "latest".

    `format` is text, markdown, html, csv, matrix, junit, json or trace.
    """
    given = [records] if isinstance(records, Record | str | os.PathLike) else records
    if format not in FORMATS or not given:
        raise InputError(f"a report needs a record, and a format among {', '.join(FORMATS)}.")
    return FORMATS[format]([find_record(each) for each in given]).decode()


def write_records(page: Page, records: Sequence[Record], *, overview_first: bool = False) -> None:
    """A terminal shows the end of what it is given, and a document its beginning."""
    if overview_first:
        write_overview(page, records)
    for record in records:
        if records[1:]:
            page.heading(f"{record.kind}, {record.created}", is_major=True)
        write_any(page, record)
    if not overview_first:
        write_overview(page, records)


def _document(records: Sequence[Record]) -> Page:
    page = Page(UNLIMITED)
    write_records(page, records, overview_first=True)
    page.heading("How to repeat it", is_major=True)
    for record in records:
        page.code(shlex.join(record.command or _command_for(record)))
        page.say(f"{record.created}, with edgegauge {record.edgegauge}", lead="made  ")
        for name, digest in dict.fromkeys(
            (model.name, model.sha256) for model in record.models if model.sha256
        ):
            page.say(f"{name}: {digest}", lead="sha256  ")
        for lead, texts in (("warning  ", record.warnings), ("error  ", record.errors)):
            for text in texts:
                page.say(text, lead=lead, lead_style="yellow")
    return page


def _command_for(record: Record) -> list[str]:
    """For one that Python made. It gives the models, candidates and targets."""
    words = [
        "edgegauge",
        record.kind,
        *(
            [record.suite]
            if record.suite
            else dict.fromkeys(model.source for model in record.models)
        ),
    ]
    named = dict.fromkeys(row.candidate for row in record.rows if row.named)
    targets = [machine.target for machine in record.machines if machine.target != "local"]
    flags = [*(("-r", text) for text in named), *(("--target", name) for name in targets)]
    return words if record.suite else [*words, *(word for flag in flags for word in flag)]


def _html(records: Sequence[Record]) -> bytes:
    from edgegauge.report.html import to_html

    machines = list(
        dict.fromkeys(describe_machine(m) for record in records for m in record.machines)
    )
    where = (
        "; ".join(machines)
        if len(machines) <= MAX_MACHINES_NAMED
        else plural(len(machines), "machine")
    )
    when = max(record.created for record in records)[:16].replace("T", " ") + " UTC"
    doubts = ["interrupted"] * any(r.interrupted for r in records)
    return to_html(
        _document(records), conclusion_of(records), " · ".join(filter(None, [where, when, *doubts]))
    ).encode()


def _markdown(records: Sequence[Record]) -> bytes:
    page, answer = _document(records), Conclusion(conclusion_of(records))
    page.blocks = [
        answer,
        *(b for b in page.blocks if not (isinstance(b, Conclusion) and b == answer)),
    ]
    return to_markdown(page).encode()


def _text(records: Sequence[Record]) -> bytes:
    write_records(page := Page(None), records)
    return to_text(page).encode()


# By the flag that asks for each. Several records give a line of JSON each.
FORMATS: dict[str, Callable[[Sequence[Record]], bytes]] = {
    "text": _text,
    "json": lambda records: b"".join(map(to_json, records)),
    "csv": to_csv,
    "matrix": matrix_csv,
    "markdown": _markdown,
    "html": _html,
    "junit": to_junit,
    "trace": lambda records: to_trace(records[-1]),
}
