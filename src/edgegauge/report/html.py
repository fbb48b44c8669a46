"""A page as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from edgegauge.report.drawing import badge_places
from edgegauge.report.text import (
    COMMAND,
    Block,
    Charts,
    Column,
    Conclusion,
    Heading,
    Page,
    Prose,
    Table,
    safe,
)

TEMPLATES = Path(__file__).with_name("templates")
MIN_SECTIONS_LISTED = 4
# A table that needs more than its container has shows each row as a block. In pixels.
TABLE_WIDTHS = (330, 480, 640, 800, 1010, 1150)
CHARACTER_PIXELS, PADDING_PIXELS = 8, 20
# A longer cell wraps anywhere, and one of several words as soon as it exceeds the wrapped width.
MAX_UNBROKEN, WRAPPED_CHARACTERS = 26, 16


class Script(NamedTuple):
    code: Markup
    permit: Markup


def to_html(page: Page, answer: str, facts: str) -> str:
    return environment().get_template("report.html").render(report_values(page, answer, facts))


def report_values(page: Page, answer: str, facts: str) -> dict[str, object]:
    """For report.html. `answer` leads the page, and `facts` stand under it."""
    sections: list[list[Block]] = [[]]
    for block in page.blocks:
        if isinstance(block, Heading) and block.is_major:
            sections.append([])
        if not (isinstance(block, Conclusion) and block.text == answer):
            sections[-1].append(block)
    sections = [section for section in sections if any(section)]
    headings = [(n, each[0]) for n, each in enumerate(sections, 1) if isinstance(each[0], Heading)]
    # Of several records, only these are listed, and not each of their models.
    summarised = [(number, heading) for number, heading in headings if heading.summary]
    headline, space, detail = answer.partition(". ")
    return {
        "headline": headline + space.strip(),
        "detail": detail,
        "facts": facts,
        "contents": summarised or (headings if len(headings) >= MIN_SECTIONS_LISTED else []),
        "sections": [list(_parts(section)) for section in sections],
    }


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """Templates in `folders` can build on the report's."""
    loader = jinja2.FileSystemLoader([*folders, TEMPLATES])
    made = jinja2.Environment(
        loader=loader,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    style = Markup((TEMPLATES / "page.css").read_text("utf-8"))
    made.globals |= {
        "style": style,
        "script": inline_script(TEMPLATES / "page.js"),
        "table_widths": TABLE_WIDTHS,
    }
    made.filters |= {
        "with_commands": _with_commands,
        "needed_width": _needed_width,
        "wrapping": _wrapping,
        "badge_places": badge_places,
        "place": lambda point: (round(point.x, 2), round(point.y, 2)),
    }
    return made


@cache
def inline_script(path: Path) -> Script:
    """A page's policy lets only scripts with these hashes run."""
    code = path.read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return Script(Markup(code), Markup(f"'sha256-{digest}'"))


def _with_commands(text: str) -> Markup:
    code = Markup("<code>{}</code>")
    pieces = enumerate(COMMAND.split(safe(text)))
    return Markup().join(code.format(each) if n % 2 else each for n, each in pieces)


def _wrapping(cell: str) -> str:
    """The class of a cell that may take several lines."""
    if len(cell) > MAX_UNBROKEN:
        return "long "
    return "wraps " if len(cell) > WRAPPED_CHARACTERS and " " in cell else ""


def _needed_width(columns: Sequence[Column]) -> int:
    """One of TABLE_WIDTHS, or 0 if no page is wide enough."""

    def characters(column: Column) -> int:
        cells = (WRAPPED_CHARACTERS if _wrapping(cell) else len(cell) for cell in column.cells)
        words = map(len, column.heading.split())
        return max([*cells, *words], default=0)

    pixels = sum(CHARACTER_PIXELS * characters(each) + PADDING_PIXELS for each in columns)
    return next((width for width in TABLE_WIDTHS if pixels <= width), 0)


def _fitting(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Columns that the widest page cannot hold go on in another table, which repeats the first."""
    first, *rest = columns
    part = [first]
    for column in rest:
        if part[1:] and not _needed_width([*part, column]):
            yield part
            part = [first]
        part.append(column)
    yield part


def _printable(value: object) -> object:
    return safe(value) if type(value) is str else value


def _parts(section: list[Block]) -> Iterator[tuple[str, object]]:
    for is_list, run in groupby(
        section, lambda block: isinstance(block, Prose) and bool(block.lead)
    ):
        if is_list:
            yield "List", list(run)
            continue
        for block in run:
            if isinstance(block, Charts):
                yield from (("Chart", chart) for chart in block.make() if chart)
            elif isinstance(block, Table):
                yield from (("Table", Table(part)) for part in _fitting(block.document_columns))
            elif block:
                yield type(block).__name__, block
