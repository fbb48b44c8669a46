"""Tables of text as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read

SEPARATORS = ("\t", ";", ",", "|", " ")
LINES_TO_JUDGE_BY = 200
INVISIBLE = "\N{ZERO WIDTH SPACE}\N{WORD JOINER}\N{ZERO WIDTH NO-BREAK SPACE}"
# A spreadsheet keeps text as text with ="007" or '007.
KEPT_AS_TEXT = re.compile(r'^="(.*)"$|^\'(?=[^\']*$)')


class Line(NamedTuple):
    number: int
    cells: list[str]
    by_spaces: bool = False


def read_text(path: Path, max_bytes: int = limits.LABEL_FILE_BYTES) -> str:
    note_read(path)
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"{path} is over the limit of {limits.describe_bytes(max_bytes)}. Split it."
            )
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as UTF-8; a spreadsheet calls that "CSV UTF-8".'
        )
    return text


def read_table(path: Path, is_data: Callable[[list[str]], bool]) -> list[Line]:
    """Without blank lines and comments. The separator is the one that gives most lines of data."""
    lines = read_text(path).split("\n")

    def lines_of_data(separator: str) -> int:
        return sum(
            is_data(line.cells) for line in islice(split_lines(lines, separator), LINES_TO_JUDGE_BY)
        )

    try:
        return list(split_lines(lines, max(SEPARATORS, key=lines_of_data)))
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table ({error}). Save it again.") from None


def split_lines(lines: list[str], separator: str) -> Iterator[Line]:
    """Raises csv.Error."""
    if separator == " ":
        lines = [line.replace("\t", " ") for line in lines]
    for number, line in enumerate(lines, 1):
        cells = line.split(separator)
        if '"' in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        cells = [KEPT_AS_TEXT.sub(r"\1", cell.strip().strip(INVISIBLE).strip()) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("# "):
            by_spaces = separator == " "
            yield Line(number, [*filter(None, cells)] if by_spaces else cells, by_spaces)
