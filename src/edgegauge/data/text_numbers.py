"""Numbers in a text file: CSV as spreadsheets save it, whitespace, or a bracketed list."""

import array
import csv
import re
from typing import NamedTuple

import numpy as np

from edgegauge.data.tables import Line, split_lines
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

BRACKETS = str.maketrans({**dict.fromkeys("[]{}()", " "), "\N{MINUS SIGN}": "-"})
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
# Decimal comma or thousands separator: the digits alone cannot say.
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

# What a spreadsheet saves for a failed formula, in any language: #DIV/0!, #N/A, #WERT!, Err:502.
FAILED_FORMULA = re.compile(
    r"""(?:^|(?<=[\s,;|"]))(\#[^\sa-z,;|"#]{2,}[!?]|\#N/?[A-Z]\b|Err:\d+"""
    r"""|\#[^\W\da-z][^\sa-z,;|"]*(?=["\s]*([,;\t|]|$))|\#{3,}(?=[,;\t|])|(?<=[,;\t|])\#{3,})"""
)
# Accounts write -3.5 as (3.5), and Python writes a tuple so.
IN_PARENTHESES = re.compile(r"""(?<!\w)\(\s*[\d.]+(e[-+]?\d+)?\s*\)""", re.IGNORECASE)
WITH_A_COMMA = re.compile(r"\(\d[\d.]*,\d+\)")
GROUPED = re.compile(r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?")
NO_VALUE = {"na", "n/a", "null", "none", "true", "false", "missing"}


class Numbers(NamedTuple):
    values: Array
    # How many values each line holds, if all hold equally many.
    line_length: int | None


def parse_numbers(text: str) -> Numbers:
    """Raises InputError with a text that follows the file's name."""
    values, lengths = array.array("d"), set()
    with_comma = with_point = None
    commas_are_decimal = False
    for number, words in _lines(text):
        others = [word for word in words if not NUMBER.fullmatch(word)]
        if others and not values and _is_heading(words, others):
            continue
        if others:
            raise InputError(
                f'has "{others[0][:40]}" on line {number}, which is not a plain number. '
                "Leave only the values, with no units, labels or thousands separators."
            )
        for word in words:
            if "," in word:
                with_comma = with_comma or (number, word)
                commas_are_decimal = commas_are_decimal or not EITHER_WAY.fullmatch(word)
            elif "." in word:
                with_point = with_point or (number, word)
            values.append(float(word.replace(",", ".")))
        lengths.add(len(words))
    if with_comma and (with_point or not commas_are_decimal):
        raise InputError(
            f'has "{with_comma[1]}" on line {with_comma[0]}, where the comma may mark decimals or '
            "thousands. Save it with decimal points and no thousands separators."
        )
    if not values:
        raise InputError("holds no numbers. Save the values separated by commas or spaces.")
    return Numbers(np.array(values), lengths.pop() if len(lengths) == 1 else None)


def _lines(text: str) -> list[tuple[int, list[str]]]:
    raw = text.splitlines()
    lines = [line.partition("#")[0].translate(BRACKETS).strip() for line in raw]
    # A C array ends in a semicolon, and a line of values may end in its separator.
    lines = [line.rstrip(";") for line in lines]
    numeric = [line for line in lines if re.match(r"\W*\d", line)]
    separator = next((s for s in ";\t|" if any(s in line for line in numeric)), ",")
    if separator == "\t" and any(re.search(r",\s|,$", line) for line in numeric):
        separator = ","
    for number, line in enumerate(raw, 1):
        _refuse_spreadsheet_forms(number, line, separator)
    try:
        table = list(split_lines(lines, separator))
    except csv.Error as error:
        raise InputError(f"cannot be read as a table ({error}). Save it again.") from None
    table = _without_row_numbers(table)
    _refuse_gaps(table)
    _refuse_grouped_digits(table)
    return [(line.number, " ".join(line.cells).split()) for line in table]


def _without_row_numbers(table: list[Line]) -> list[Line]:
    """pandas and R number the rows in a first column that has no heading."""
    if not table[1:] or table[0].cells[0] or len(table[0].cells) != len(table[1].cells):
        return table
    is_headed = not any(map(NUMBER.fullmatch, table[0].cells))
    if not (is_headed and all(line.cells[0].isdecimal() for line in table[1:])):
        return table
    return [line._replace(cells=line.cells[1:]) for line in table]


def _refuse_spreadsheet_forms(number: int, line: str, separator: str) -> None:
    values = line.partition("#")[0]
    if (found := FAILED_FORMULA.search(line)) and found.start() <= len(values):
        raise InputError(
            f'has "{found[0][:40]}" on line {number}, where a formula failed. Correct that cell, '
            "and save it again."
        )
    commas_are_decimal = separator != "," or '"(' in values
    found = IN_PARENTHESES.search(values) or (
        WITH_A_COMMA.search(values) if commas_are_decimal else None
    )
    if found and not re.search(r"[^\W\deE_]", values):
        raise InputError(
            f'has "{found[0][:40]}" on line {number}, which may be a negative number. Write those '
            "with a minus sign, and others without parentheses."
        )


def _refuse_gaps(table: list[Line]) -> None:
    """The values after an empty cell would move up. A whole column may be empty."""
    rows = [line for line in table if any(map(NUMBER.fullmatch, line.cells))]
    used = {n for line in rows for n, cell in enumerate(line.cells) if cell}
    for line in rows:
        if gaps := [n for n, cell in enumerate(line.cells) if not cell and n in used]:
            raise InputError(
                f"has an empty cell in column {gaps[0] + 1} of line {line.number}. Fill it in, or "
                "remove a column of row numbers."
            )


def _refuse_grouped_digits(table: list[Line]) -> None:
    """1 000 would be two values. In a line with no other separator, plain spaces do part values."""
    for number, cells, _ in table:
        for cell in filter(GROUPED.fullmatch, cells):
            if cells[1:] or not cell.isascii():
                raise InputError(
                    f'has "{cell[:40]}" on line {number}, where the space may mark thousands. Save '
                    "it with one kind of separator, and none for thousands."
                )


def _is_heading(words: list[str], others: list[str]) -> bool:
    """A title or column names. A line that is mostly numbers is data with a flaw in it."""
    if all(word.lower() in NO_VALUE for word in others):
        return False
    return any(map(str.isalpha, "".join(others))) and 2 * len(others) >= len(words)
