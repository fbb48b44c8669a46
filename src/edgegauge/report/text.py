"""A page of prose, tables and charts, which the terminal, Markdown and HTML each lay out."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rich.cells import cell_len

from edgegauge.report.drawing import Chart

GAP = "  "
WIDTH_WHEN_PIPED = 120
# The width of Markdown and HTML, in which no table is ever split.
UNLIMITED = 10**9
# A command that a message quotes. Other backticks are part of a user's text.
COMMAND = re.compile(r"`((?:(?:edgegauge|pip|python|apt|git|adb|ssh|run|doctor|latest)\b|-)[^`]*)`")


def safe(text: str) -> str:
    """Control characters as escapes: a name must not move the cursor or set colours."""
    if text.isprintable():
        return text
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


def listed(words: Sequence[str], most: int = 3) -> str:
    if words[most:]:
        words = [*words[:most], f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else "".join(words)


def first_few(words: Sequence[str], most: int) -> str:
    """Join the first words and count the rest, e.g. "a, b and 3 more"."""
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def first_clauses(clauses: Sequence[str], most: int = 3) -> str:
    """Like `first_few`, for texts that have commas of their own."""
    rest = f"; and {len(clauses) - most} more" if clauses[most:] else ""
    return "; ".join(clauses[:most]) + rest


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]
    numeric: bool = False
    styles: Sequence[str] = ()
    # To sort by, where the cells' text does not give the order.
    keys: Sequence[float] = ()
    # E.g. bars made of characters, where a document has a chart.
    terminal_only: bool = False

    @cached_property
    def width(self) -> int:
        return max(cell_len(safe(text)) for text in (self.heading, *self.cells))


def span(columns: Sequence[Column]) -> int:
    return sum(column.width for column in columns) + len(GAP) * (len(columns) - 1)


def filled(columns: Sequence[Column]) -> list[Column]:
    """Without those that have nothing to show."""
    return [column for column in columns if {*column.cells} - {"-", ""}]


class Prose(NamedTuple):
    text: str
    style: str = ""
    # It stands before the first line, and the others are indented to match.
    lead: str = ""
    lead_style: str = ""


class Heading(NamedTuple):
    text: str
    # Of a model or a record, as opposed to a part of one.
    is_major: bool
    # For a table of contents: the answer of the part that it opens.
    summary: str = ""


class Conclusion(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Table(NamedTuple):
    columns: Sequence[Column]

    @property
    def document_columns(self) -> list[Column]:
        return [column for column in self.columns if not column.terminal_only]


class Charts(NamedTuple):
    """Only HTML calls it."""

    make: Callable[[], Sequence[Chart | None]]


# None is a gap.
Block = Prose | Heading | Conclusion | Code | Table | Charts | None


class Page:
    def __init__(self, width: int | None, *, is_brief: bool = False) -> None:
        """Without a width prose is not wrapped, so that each message stays one line for grep."""
        self.blocks: list[Block] = []
        self.wraps, self.width = bool(width), max(40, width or WIDTH_WHEN_PIPED)
        self.is_document = width == UNLIMITED
        self.is_brief, self.has_left_out = is_brief, False

    @contextmanager
    def details(self) -> Iterator[None]:
        """What is written inside is left off a brief page."""
        start = len(self.blocks)
        yield
        if self.is_brief:
            self.has_left_out |= any(self.blocks[start:])
            del self.blocks[start:]

    def gap(self) -> None:
        self.blocks.append(None)

    def heading(self, text: str, *, is_major: bool = False, summary: str = "") -> None:
        self.blocks.append(Heading(text, is_major, summary))

    def conclude(self, sentence: str) -> None:
        """The answer to the command's question."""
        self.blocks.append(Conclusion(sentence))

    def code(self, text: str) -> None:
        self.blocks.append(Code(text))

    def say(self, prose: str, style: str = "", lead: str = "", lead_style: str = "") -> None:
        self.blocks.append(Prose(prose, style, lead, lead_style))

    def table(self, columns: Sequence[Column]) -> None:
        if columns[1:]:
            self.blocks.append(Table(columns))

    def draw(self, make: Callable[[], Sequence[Chart | None]]) -> None:
        self.blocks.append(Charts(make))
