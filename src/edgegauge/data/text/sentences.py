"""Finds the sentences, or the pairs of them, in a text file or a table."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from edgegauge import limits
from edgegauge.data.columns import Table, plain_heading, read_columns
from edgegauge.data.tables import Line, read_text
from edgegauge.data.text_numbers import NUMBER
from edgegauge.errors import InputError

# One sentence, or a pair.
Text = tuple[str, ...]

# As `plain_heading` spells them.
SINGLES = ("text", "sentence", "sentences", "review", "tweet", "comment", "message", "content",
           "utterance", "document", "sms")  # fmt: skip
PAIRS = (
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "context"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
    ("text", "textpair"),
    *((f"{word}{a}", f"{word}{b}") for word in ("sentence", "question", "text")
      for a, b in ("12", "ab")),
)  # fmt: skip
TEXT_HEADINGS = frozenset((*SINGLES, *(word for pair in PAIRS for word in pair)))
OTHER_HEADINGS = ("label", "labels", "target", "class", "category", "sentiment", "goldlabel", "idx")
# A heading is a few words.
MAX_HEADING = 40
JUDGED_CHARACTERS = 16384


def holds_sentences(path: Path) -> bool:
    """Tell a text file of words from one of numbers, which may have a line of headings."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(JUDGED_CHARACTERS).strip().splitlines() or [""]
    if TEXT_HEADINGS & {plain_heading(cell) for cell in re.split(r"[,;|\t:]", lines[0])}:
        return True
    words = re.findall(r"""[^\s,;|\[\]{}()"]+""", "\n".join(lines[1:] or lines))
    return 2 * sum(bool(NUMBER.fullmatch(word)) for word in words) < len(words)


def has_text_heading(path: Path) -> bool:
    """Tell whether a file is a table that names its column of texts."""
    if path.suffix.lower() not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        cells = re.split(r"[,;|\t:]", file.readline(JUDGED_CHARACTERS))
    return bool(TEXT_HEADINGS & set(map(plain_heading, cells)))


def read_sentences(path: Path, column: str | None, most: int) -> tuple[list[Text], str]:
    """Return up to `most` texts, and which columns they are from if there was a choice."""
    if path.suffix.lower() not in (".csv", ".tsv", ".json", ".jsonl", ".ndjson") and not column:
        lines = [line.strip() for line in read_text(path, limits.TEXT_FILE_BYTES).split("\n")]
        lines = list(islice(filter(None, lines), most))
        if not all("\t" in line for line in lines):
            return [(line,) for line in lines], ""
    table = read_text_table(path, column)
    places = text_columns(table, column)
    texts = (tuple(line.cells[n] for n in places) for line in table.rows())
    return list(islice(filter(all, texts), most)), describe_columns(table, places)


def read_text_table(path: Path, *named: str | None) -> Table:
    """`named` are the values of the flags that name columns."""
    given = {plain_heading(part) for name in named if name for part in (name, *name.split(","))}
    known = {*TEXT_HEADINGS, *OTHER_HEADINGS, *(name for name in given if not name.isdecimal())}

    def is_header(cells: list[str], below: Sequence[Line]) -> bool:
        if any(len(cell) > MAX_HEADING for cell in cells):
            return False
        columns = [
            [line.cells[n] for line in below if n < len(line.cells)] for n in range(len(cells))
        ]
        pairs = list(zip(cells, columns, strict=True))
        # A class may be called "review", but then it comes again.
        if any(plain_heading(cell) in known and cell not in rest for cell, rest in pairs):
            return not any(NUMBER.fullmatch(cell) for cell in cells)
        return any(
            cell and not NUMBER.fullmatch(cell) and rest and all(map(NUMBER.fullmatch, rest))
            for cell, rest in pairs
        )

    return read_columns(path, is_header)


def text_columns(table: Table, chosen: str | None) -> list[int]:
    """Return the place of the sentences, or the two places of a pair."""
    headings = [plain_heading(heading) for heading in table.header]
    if chosen:
        names = [chosen] if chosen in table.header else chosen.split(",")
        if len(names) > 2:
            raise InputError("--text-column takes one column, or two for pairs. Name fewer.")
        return [table.column(name, "--text-column") for name in names]
    pairs = [pair for pair in PAIRS if {*pair} <= {*headings}]
    singles = [n for n, heading in enumerate(headings) if heading in SINGLES]
    if len(pairs) == 1:
        return [headings.index(word) for word in pairs[0]]
    if not pairs and len(singles) == 1:
        return singles
    worded = [n for n, cells in enumerate(table.first_columns()) if _is_prose(cells)]
    if len(worded) == 1 or (len(worded) == 2 and not table.header):
        return worded
    if table.width == 1:
        return [0]
    raise InputError(
        f"{table.path} has the columns {', '.join(table.headings[:10])}, and it is unclear which "
        "holds the text. Name it with --text-column, or two for pairs: NAME,NAME."
    )


def describe_columns(table: Table, places: Sequence[int]) -> str:
    if table.width == 1:
        return ""
    names = [f'"{table.header[n]}"' if table.header else str(n + 1) for n in places]
    return f"{'pairs of columns' if names[1:] else 'column'} {' and '.join(names)}"


def _is_prose(cells: Sequence[str]) -> bool:
    """Labels repeat, and identifiers have no spaces. Nor has Chinese, but it is not ASCII."""
    worded = [c for c in cells if (" " in c or not c.isascii()) and any(map(str.isalpha, c))]
    return 2 * len(worded) > len(cells) and 2 * len({*cells}) > len(cells)
