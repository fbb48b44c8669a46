"""Records in each format that a report can take."""

import os
from collections.abc import Callable, Sequence

from edgegauge.engine.saving import RecordName, find_record
from edgegauge.errors import InputError
from edgegauge.record.files import to_json
from edgegauge.record.schema import Record
from edgegauge.report.conditions import describe_machine
from edgegauge.report.export import exports_in, write_exports
from edgegauge.report.junit import to_junit
from edgegauge.report.kinds import conclusion_of, write_any
from edgegauge.report.markdown import to_markdown
from edgegauge.report.overview import matrix_csv, write_overview
from edgegauge.report.repeat import write_repeat
from edgegauge.report.sharing import for_sending, hide_home_in_commands, home_of
from edgegauge.report.spreadsheet import to_csv
from edgegauge.report.terminal import to_text
from edgegauge.report.text import UNLIMITED, Page, plural
from edgegauge.report.trace import to_trace
from edgegauge.report.trend import Trend

MAX_MACHINES_NAMED = 3


def render(
    records: RecordName | Sequence[RecordName], format: str = "text", *, trend: bool = False
) -> str:
    """A report on records, each given itself, by its file, or as "latest".

    `format` is text, markdown, html, csv, matrix, junit, json or trace. With `trend`, it shows the
    records' figures over time, as text, markdown or html.
    """
    given = [records] if isinstance(records, Record | str | os.PathLike) else records
    formats = TREND_FORMATS if trend else FORMATS
    if format not in formats or not given:
        raise InputError(f"a report needs a record, and a format among {', '.join(formats)}.")
    return formats[format]([find_record(each) for each in given]).decode()


def write_records(page: Page, records: Sequence[Record]) -> None:
    """Every format opens with the answer. A terminal shows only its last lines, so it ends with the
    overview, and with the answer again if there are several parts."""
    page.conclude(conclusion_of(records))
    write_exports(page, exports_in(records))
    is_terminal = page.wraps and not page.is_document
    if not is_terminal:
        write_overview(page, records)
    for record in records:
        if records[1:]:
            answer = conclusion_of([record])
            when = record.created[:19].replace("T", " ")
            page.heading(f"{record.kind}, {when}", is_major=True, summary=answer)
            page.conclude(answer)
        write_any(page, record)
    if is_terminal and sum(len(record.models) for record in records) > 1:
        write_overview(page, records)
        page.conclude(conclusion_of(records))


def _document(originals: Sequence[Record]) -> tuple[Page, list[Record]]:
    """Return the page, and the records as it shows them."""
    page, records = Page(UNLIMITED), for_sending(originals)
    write_records(page, records)
    page.heading("How to repeat it", is_major=True)
    for record in records:
        write_repeat(page, record)
        page.say(f"{record.created}, with edgegauge {record.edgegauge}", lead="made  ")
        for name, digest in dict.fromkeys(
            (model.name, model.sha256) for model in record.models if model.sha256
        ):
            page.say(f"{name}: {digest}", lead="sha256  ")
        for lead, texts in (("warning  ", record.warnings), ("error  ", record.errors)):
            for text in texts:
                page.say(text, lead=lead, lead_style="yellow")
    hide_home_in_commands(page, home_of(originals))
    return page, records


def html_parts(records: Sequence[Record]) -> tuple[Page, str, str]:
    """The page, its answer, and the line under that."""
    page, records = _document(records)
    machines = list(dict.fromkeys(describe_machine(m) for each in records for m in each.machines))
    where = (
        "; ".join(machines)
        if len(machines) <= MAX_MACHINES_NAMED
        else plural(len(machines), "machine")
    )
    when = max(record.created for record in records)[:16].replace("T", " ") + " UTC"
    return page, conclusion_of(records), " · ".join(filter(None, [where, when]))


def _html(records: Sequence[Record]) -> bytes:
    from edgegauge.report.html import to_html

    return to_html(*html_parts(records)).encode()


def _markdown(records: Sequence[Record]) -> bytes:
    return to_markdown(_document(records)[0]).encode()


def _text(records: Sequence[Record]) -> bytes:
    write_records(page := Page(None), records)
    return to_text(page).encode()


def _trend_page(records: Sequence[Record], width: int | None) -> tuple[Page, str]:
    page, trend = Page(width), Trend(for_sending(records) if width else records)
    trend.write(page)
    return page, trend.conclusion


def _trend_html(records: Sequence[Record]) -> bytes:
    from edgegauge.report.html import to_html

    days = sorted(record.created[:10] for record in records)
    return to_html(
        *_trend_page(records, UNLIMITED), f"Measured from {days[0]} to {days[-1]}"
    ).encode()


TREND_FORMATS: dict[str, Callable[[Sequence[Record]], bytes]] = {
    "text": lambda records: to_text(_trend_page(records, None)[0]).encode(),
    "markdown": lambda records: to_markdown(_trend_page(records, UNLIMITED)[0]).encode(),
    "html": _trend_html,
}
# By the flag that asks for each. Several records give a line of JSON each.
FORMATS: dict[str, Callable[[Sequence[Record]], bytes]] = {
    "text": _text,
    "json": lambda records: b"".join(map(to_json, records)),
    "csv": lambda records: to_csv(for_sending(records)),
    "matrix": lambda records: matrix_csv(for_sending(records)),
    "markdown": _markdown,
    "html": _html,
    "junit": lambda records: to_junit(for_sending(records)),
    "trace": lambda records: to_trace(*for_sending(records[-1:])),
}
