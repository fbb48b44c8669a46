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
from edgegauge.record.files import to_json, write_atomically
from edgegauge.record.schema import Document, Record
from edgegauge.report.formats import FORMATS, write_records
from edgegauge.report.terminal import lay_out, to_text
from edgegauge.report.text import UNLIMITED, Page, safe

STDOUT = "-"


def warn(message: str) -> None:
    print(safe(message), file=sys.stderr)


def check_destinations(destinations: dict[str, str | None], inputs: Sequence[str] = ()) -> None:
    """Before the work, so that a mistyped path loses no measurement and no model."""
    given = {flag: text for flag, text in destinations.items() if text is not None}
    if len({os.path.realpath(text) for text in given.values()}) < len(given):
        raise InputError(f"{' and '.join(given)} name the same destination. Give each its own.")
    for flag, text in given.items():
        path = Path(text)
        if text == STDOUT:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(
                f"{flag}: {text} cannot be written. Name a file in a folder that exists."
            )
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{flag}: {text} is not writable. Name another file.")
        if path.exists() and any(os.path.exists(i) and path.samefile(i) for i in inputs):
            raise InputError(
                f"{flag}: {text} is also an input, and would be lost. Name another file."
            )


def deliver(
    write_page: Callable[[Page], None], files: Sequence[tuple[str | None, Callable[[], bytes]]]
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
        _print_page(write_page)
    if failures:
        raise InputError(" ".join(failures))


def wants_files(delivery: Keywords) -> bool:
    return any(isinstance(value, str) for value in delivery.values())


def check_delivery(delivery: Keywords, inputs: Sequence[str]) -> None:
    check_destinations({f"--{name}": delivery.get(name) for name in FORMATS}, inputs)


def deliver_records(records: Sequence[Record], delivery: Keywords) -> None:
    files = [(delivery.get(name), partial(encode, records)) for name, encode in FORMATS.items()]
    deliver(lambda page: write_records(page, records), files)


def deliver_document(
    document: Document,
    write_page: Callable[[Page], None],
    answer: str,
    delivery: Keywords,
) -> None:
    """For one that is no record."""

    def as_html() -> bytes:
        from edgegauge.report.html import to_html

        write_page(page := Page(UNLIMITED))
        return to_html(page, answer, document.created).encode()

    files = [(delivery.get("json"), lambda: to_json(document)), (delivery.get("html"), as_html)]
    deliver(write_page, files)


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


def _print_page(write_page: Callable[[Page], None]) -> None:
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    page = Page(shutil.get_terminal_size().columns if has_width else None)
    write_page(page)
    console = Console(soft_wrap=True)
    if not console.is_terminal:
        sys.stdout.write(to_text(page))
        return
    for line in lay_out(page):
        console.print(Text.assemble(*line))
