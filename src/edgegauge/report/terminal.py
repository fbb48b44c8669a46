"""A page for the terminal: wrapped prose and aligned columns."""

import re
import textwrap
from collections.abc import Iterator

from rich.cells import cell_len

from edgegauge.report.text import GAP, Code, Column, Conclusion, Heading, Page, Prose, Table, safe

# Stands in for the spaces of a command while wrapping, so that it can be copied whole.
GLUE = "\0"

# Pieces of text, each with its style. A blank line has none.
Line = list[tuple[str, str]]


def lay_out(page: Page) -> Iterator[Line]:
    is_after_gap = True
    for line in _lines(page):
        if line or not is_after_gap:
            yield line
        is_after_gap = not line


def plain(line: Line) -> str:
    return "".join(text for text, _ in line).rstrip()


def to_text(page: Page) -> str:
    return "".join(f"{plain(line)}\n" for line in lay_out(page))


def _lines(page: Page) -> Iterator[Line]:
    for block in page.blocks:
        if isinstance(block, Heading | Conclusion | Code | None):
            yield []
        match block:
            case Prose():
                yield from _prose(page, block)
            case Heading(text) | Conclusion(text):
                yield from _prose(page, Prose(text, "bold"))
            case Code(text):
                # Never wrapped, so that it can be pasted.
                yield from ([(safe(line), "")] for line in text.splitlines())
            case Table():
                yield from _table(page, block)


def _prose(page: Page, prose: Prose) -> Iterator[Line]:
    lead, text = safe(prose.lead), safe(prose.text)
    lines = [lead + text]
    if page.wraps:
        glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", GLUE), text)
        indent = " " * min(cell_len(lead), page.width // 3)
        lines = textwrap.wrap(
            glued, page.width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False
        ) or [lead]
    first, *rest = (line.replace(GLUE, " ") for line in lines)
    yield [(first[: len(lead)], prose.lead_style or prose.style), (first[len(lead) :], prose.style)]
    yield from ([(line, prose.style)] for line in rest)


def _table(page: Page, table: Table) -> Iterator[Line]:
    """Columns that do not fit continue in another table, which repeats the first one."""
    first, *rest = table.columns
    parts: list[list[Column]] = []
    room = 0
    for column in rest:
        if not parts or len(GAP) + column.width > room:
            parts.append([])
            room = page.width - first.width
        parts[-1].append(column)
        room -= len(GAP) + column.width
    for part in parts:
        yield []
        for index in range(-1, len(first.cells)):
            is_blank = index >= 0 and all(column.cells[index] in ("-", "") for column in part)
            if part is parts[0] or not is_blank:
                yield [_cell(column, index, column is part[-1]) for column in (first, *part)]


def _cell(column: Column, index: int, is_last: bool) -> tuple[str, str]:
    text = safe(column.heading if index < 0 else column.cells[index])
    padding = " " * (column.width - cell_len(text))
    style = "bold" if index < 0 else column.styles[index] if column.styles else ""
    text = padding + text if column.numeric else text + padding
    return text.rstrip() if is_last else text + GAP, style
