"""Results go to stdout; progress and warnings go to stderr."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from edgegauge.cli.options import Keywords
from edgegauge.errors import InputError
from edgegauge.files.guard import STDOUT
from edgegauge.record.files import to_json, write_atomically
from edgegauge.record.schema import Record
from edgegauge.report.formats import FORMATS, TREND_FORMATS, write_records
from edgegauge.report.sharing import AnyDocument, for_sending
from edgegauge.report.terminal import lay_out, to_text
from edgegauge.report.text import UNLIMITED, Page, safe
from edgegauge.report.trend import Trend


def warn(message: str) -> None:
    print(safe(message), file=sys.stderr)


def deliver(
    write_page: Callable[[Page], None],
    files: Sequence[tuple[str | None, Callable[[], bytes]]],
    *,
    is_brief: bool = False,
) -> None:
    """The page goes to stdout, unless a file does."""
    failures = []
    for destination, content in files:
        if destination not in (None, STDOUT):
            try:
                write_atomically(Path(str(destination)), content())
            except OSError as error:
                failures.append(f"{destination} could not be written: {error.strerror}.")
    piped = [content for destination, content in files if destination == STDOUT]
    if piped:
        sys.stdout.buffer.write(piped[0]())
        sys.stdout.flush()
    else:
        _print_page(write_page, is_brief)
    if failures:
        raise InputError(" ".join(failures))


def wants_files(delivery: Keywords) -> bool:
    return any(isinstance(value, str) for value in delivery.values())


def deliver_records(records: Sequence[Record], delivery: Keywords) -> None:
    files = [(delivery.get(name), partial(encode, records)) for name, encode in FORMATS.items()]
    deliver(lambda page: write_records(page, records), files, is_brief="details" not in delivery)


def deliver_trend(records: Sequence[Record], delivery: Keywords) -> None:
    if others := [name for name in FORMATS if name in delivery and name not in TREND_FORMATS]:
        raise InputError(f"--trend does not go with --{others[0]}. Use --html or --markdown.")
    files = [(delivery.get(name), partial(write, records)) for name, write in TREND_FORMATS.items()]
    deliver(lambda page: Trend(records).write(page), files, is_brief="details" not in delivery)


def deliver_document(
    document: AnyDocument,
    write: Callable[[Page, AnyDocument], None],
    conclusion: Callable[[AnyDocument], str],
    delivery: Keywords,
) -> None:
    """For one that is no record."""

    def as_html() -> bytes:
        from edgegauge.report.html import to_html

        (shown,) = for_sending([document])
        write(page := Page(UNLIMITED), shown)
        return to_html(page, conclusion(shown), shown.created).encode()

    files = [(delivery.get("json"), lambda: to_json(document)), (delivery.get("html"), as_html)]
    deliver(lambda page: write(page, document), files)


def deliver_record(record: Record, delivery: Keywords) -> None:
    try:
        deliver_records([record], delivery)
    finally:
        for message in record.warnings:
            warn(f"warning: {message}")
        for message in record.errors:
            warn(f"error: {message}")
        if record.path and not delivery.get("quiet"):
            warn(f"record saved as {record.path}")


def _print_page(write_page: Callable[[Page], None], is_brief: bool) -> None:
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    page = Page(shutil.get_terminal_size().columns if has_width else None, is_brief=is_brief)
    write_page(page)
    if page.has_left_out:
        page.gap()
        page.say("--details, also on `edgegauge report latest`, shows the rest.", "dim")
    console = Console(soft_wrap=True)
    if not console.is_terminal:
        sys.stdout.write(to_text(page))
        return
    for line in lay_out(page):
        console.print(Text.assemble(*line))
