"""Plain pieces of a terminal report: safe text, numbers, wrapped prose and aligned columns."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

GAP = "  "
# Stands in for the spaces of a command while wrapping, so that it can be copied whole.
GLUE = "\0"
WIDTH_WHEN_PIPED = 120


def safe(text: str) -> str:
    """Control characters as escapes: a name must not move the cursor or set colours."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def figure(value: float | None, digits: int = 3) -> str:
    """That many significant digits, and never an exponent."""
    if value is None:
        return "-"
    if value <= 0:
        return "0"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(float(f'{value:.{digits}g}'))))}f}"


def count(value: int) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size:
            return f"{figure(value / size)} {unit}"
    return str(value)


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    numeric: bool = False
    styles: Sequence[str] = ()

    @property
    def width(self) -> int:
        return max(cell_len(safe(text)) for text in (self.heading, *self.cells))


def span(columns: Sequence[Column]) -> int:
    return sum(column.width for column in columns) + len(GAP) * (len(columns) - 1)


def filled(columns: Sequence[Column]) -> list[Column]:
    """Without those that have nothing to show."""
    return [column for column in columns if {*column.cells} - {"-", ""}]


class Page:
    def __init__(self, width: int | None) -> None:
        """Without a width prose is not wrapped, so that each message stays one line for grep."""
        self.lines: list[Text] = []
        self._wrap_at, self.width = width, max(40, width or WIDTH_WHEN_PIPED)

    def gap(self) -> None:
        if self.lines and self.lines[-1].plain:
            self.lines.append(Text())

    def heading(self, text: str) -> None:
        self.gap()
        self.say(text, "bold")

    def conclude(self, sentence: str) -> None:
        """The answer to the command's question."""
        self.gap()
        self.say(sentence, "bold")

    def code(self, text: str) -> None:
        """Never wrapped, so that it can be pasted."""
        self.gap()
        self.lines += (Text(safe(line)) for line in text.splitlines())

    def say(self, prose: str, style: str = "", lead: str = "", lead_style: str = "") -> None:
        """`lead` stands before the first line, and the others are indented to match."""
        lead = safe(lead)
        indent = min(cell_len(lead), self.width // 3)
        glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", GLUE), safe(prose))
        lines = [lead + glued]
        if self._wrap_at:
            lines = textwrap.wrap(
                glued, self.width, initial_indent=lead, subsequent_indent=" " * indent,
                break_on_hyphens=False,
            ) or [lead]  # fmt: skip
        for number, line in enumerate(lines):
            text = Text(line.replace(GLUE, " ").rstrip(), style)
            if not number:
                text.stylize(lead_style, 0, len(lead))
            self.lines.append(text)

    def table(self, columns: Sequence[Column]) -> None:
        """Columns that do not fit continue in another table, which repeats the first one."""
        first, *rest = columns
        while rest:
            shown = [first, rest.pop(0)]
            while rest and span([*shown, rest[0]]) <= self.width:
                shown.append(rest.pop(0))
            self.gap()
            for index in range(-1, len(first.cells)):
                is_blank = index >= 0 and not filled(
                    [Column("", [c.cells[index] for c in shown[1:]])]
                )
                if is_blank and shown[1] is not columns[1]:
                    continue
                line = Text(GAP).join(_cell(column, index) for column in shown)
                line.rstrip()
                self.lines.append(line)


def _cell(column: Column, index: int) -> Text:
    text = safe(column.heading if index < 0 else column.cells[index])
    padding = " " * (column.width - cell_len(text))
    style = "bold" if index < 0 else column.styles[index] if column.styles else ""
    return Text(padding + text if column.numeric else text + padding, style)
