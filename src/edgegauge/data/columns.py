"""Tables whose cells must arrive as they were written: CSV, TSV and JSON Lines."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from edgegauge import limits
from edgegauge.data.tables import INVISIBLE, LINES_TO_JUDGE_BY, Line, read_text
from edgegauge.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SEPARATORS = "\t;|,"
# A header may follow this many lines of titles.
MAX_TITLES = 10
# Python's default of 128 KiB is less than a long document.
csv.field_size_limit(max(csv.field_size_limit(), limits.TEXT_FILE_BYTES))
# Gets a row and those below it.
IsHeader = Callable[[list[str], Sequence[Line]], bool]


@dataclass(frozen=True)
class Table:
    path: Path
    # Empty where the file has none.
    header: list[str]
    width: int
    # Reads the rows anew each time, so that a large table is never in memory as cells.
    read: Callable[[], Iterator[Line]]

    def rows(self) -> Iterator[Line]:
        """Yield the rows below the header, each with `width` cells. Raises InputError."""
        for count, (number, cells, _) in enumerate(self.read()):
            if len(cells) < self.width or any(cells[self.width :]):
                raise InputError(
                    f"{self.path}, line {number} has {len(cells)} cells, and the table has "
                    f"{self.width} columns. Correct it, and put quotes around a text that holds "
                    "the separator."
                )
            if count >= limits.DATA_SAMPLES:
                raise InputError(f"{self.path} has over {limits.DATA_SAMPLES} rows. Split it.")
            yield Line(number, cells[: self.width])

    def first_columns(self) -> list[list[str]]:
        """Return each column's first cells, which are enough to tell what it holds."""
        rows = [line.cells for line in islice(self.rows(), LINES_TO_JUDGE_BY)]
        if not rows:
            raise InputError(f"{self.path} has no rows below its header. Add them.")
        return [list(column) for column in zip(*rows, strict=True)]

    @property
    def headings(self) -> list[str]:
        names = self.header or [""] * self.width
        return [
            name if name and name not in names[:n] else f"column {n + 1}"
            for n, name in enumerate(names)
        ]

    def column(self, name: str, flag: str) -> int:
        """Find a column by its heading, or by its number from 1."""
        plain = [plain_heading(heading) for heading in self.header]
        if plain_heading(name) in plain:
            return plain.index(plain_heading(name))
        if (number := name.strip().removeprefix("column ")).isdecimal() and (
            0 < int(number) <= self.width
        ):
            return int(number) - 1
        more = " and so on" if self.width > MAX_TITLES else ""
        raise InputError(
            f'{flag}: {self.path} has no "{name}". Choose from '
            f"{', '.join(self.headings[:MAX_TITLES])}{more}."
        )


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def read_columns(path: Path, is_header: IsHeader, otherwise: str = ",") -> Table:
    """`otherwise` is the separator where the first lines have no usual one. Raises InputError."""
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _from_json(path, text)
    top = text[: limits.MIB].split("\n", MAX_TITLES)[:MAX_TITLES]
    del text
    separators = [each for each in SEPARATORS if any(each in line for line in top)]
    readings = [_Reading(path, each, is_header) for each in separators or otherwise]
    best = max(readings, key=lambda reading: reading.merit)
    if not best.first:
        raise InputError(best.flaw or f"{path} is empty. Save it again.")
    return best.table()


class _Reading:
    """The first rows of a file, split at one separator."""

    def __init__(self, path: Path, separator: str, is_header: IsHeader) -> None:
        self._path, self._separator = path, separator
        self._quoting: Any = csv.QUOTE_MINIMAL
        if separator in "\t|" and not _uses_quotes(path, separator):
            self._quoting = csv.QUOTE_NONE
        self.first: list[Line] = []
        self.flaw: str | None = None
        try:
            self.first = list(islice(self._lines(), LINES_TO_JUDGE_BY))
        except InputError as error:
            self.flaw = str(error)
        widths = Counter(len(line.cells) for line in self.first)
        self._width, even = max(widths.items(), key=lambda each: each[::-1], default=(0, 0))
        self._header, self._start = list[str](), 0
        for place, line in enumerate(self.first[:MAX_TITLES]):
            is_title = sum(map(bool, line.cells)) == 1 and self._width > 1
            later = [each for each in self.first[place + 1 :] if sum(map(bool, each.cells)) > 1]
            if is_title and later and is_header(later[0].cells, later[1:]):
                continue
            if is_header(line.cells, self.first[place + 1 :]):
                self._header, self._start, self._width = line.cells, place + 1, len(line.cells)
            break
        lengths = {len(line.cells) for line in self.first[max(0, self._start - 1) :]}
        signs = len(lengths) == 1, bool(self._header), 2 * even > len(self.first)
        self.merit: tuple[bool, ...] = (
            *(sign and self._width > 1 for sign in signs),
            bool(self.first),
        )
        # Where every row splits evenly at two separators, the earlier and rarer one is meant.
        if self.merit[0]:
            self.merit = (True,) * len(self.merit)

    def table(self) -> Table:
        def read() -> Iterator[Line]:
            # Files that were joined repeat their header.
            rows = islice(self._lines(), self._start, None)
            return (line for line in rows if line.cells != self._header)

        width = self._width
        used = [line.cells for line in self.first[max(0, self._start - 1) :]]
        while width > 1 and not any(any(cells[width - 1 :]) for cells in used):
            width -= 1
        return Table(self._path, self._header[:width], width, read)

    def _lines(self) -> Iterator[Line]:
        return _split(self._path, self._separator, self._quoting)


def _split(path: Path, separator: str, quoting: Any) -> Iterator[Line]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        # Strict, since a quote that is never closed would swallow the rows after it.
        reader = csv.reader(
            file, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        number = 1
        try:
            for cells in reader:
                if any(plain := [cell.strip().strip(INVISIBLE) for cell in cells]):
                    yield Line(number, plain)
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {number} cannot be read as a row ({error}). In a quoted text, "
                "write each quote twice."
            ) from None


def _uses_quotes(path: Path, separator: str) -> bool:
    """Spreadsheets quote the cells of a TSV file. Most data sets mean each quote as it stands."""
    plain = Counter(len(line.cells) for line in _split(path, separator, csv.QUOTE_NONE))
    try:
        quoted = Counter(len(line.cells) for line in _split(path, separator, csv.QUOTE_MINIMAL))
    except InputError:
        return False
    return len(plain) > 1 or quoted == plain


def _from_json(path: Path, text: str) -> Table:
    keys = dict.fromkeys(key for _, record in _records(path, text) for key in record)
    if not keys:
        raise InputError(f"{path} is empty. Save it again.")
    if len(keys) > limits.JSON_KEYS:
        raise InputError(f"{path} has over {limits.JSON_KEYS} keys. Write one object a sample.")

    def read() -> Iterator[Line]:
        for number, record in _records(path, text):
            yield Line(number, [_as_cell(record.get(key)) for key in keys])

    return Table(path, [*keys], len(keys), read)


def _records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the objects of JSON Lines, or those of one list, each with its number."""
    is_list = bool(re.match(r"\s*\[", text))
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        try:
            parsed = json.loads(line) if line.strip() else []
        except (ValueError, RecursionError) as error:
            where = "" if is_list else f", line {number}"
            raise InputError(
                f"{path}{where} is not valid JSON ({error}). Write one object a line."
            ) from None
        for place, record in enumerate(parsed, 1) if is_list else [(number, parsed)]:
            if isinstance(record, dict | str):
                yield place, record if isinstance(record, dict) else {"text": record}
            elif line.strip():
                raise InputError(
                    f'{path}: entry {place} is no object. Write e.g. {{"text": "...", "label": 1}}.'
                )


def _as_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which is no text.
        return value.encode("utf-8", "replace").decode()
    return "" if value is None else json.dumps(value)
