"""Numbers in a text file: CSV as spreadsheets save it, whitespace, or a bracketed list."""

import array
import csv
import re
from typing import NamedTuple

import numpy as np

from edgegauge.data.tables import split_lines
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

BRACKETS = str.maketrans({**dict.fromkeys("[]{}()", " "), "\N{MINUS SIGN}": "-"})
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
# Decimal comma or thousands separator: the digits alone cannot say.
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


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
    lines = [line.partition("#")[0].translate(BRACKETS).strip() for line in text.splitlines()]
    # A C array ends in a semicolon, and a line of values may end in its separator.
    lines = [line.rstrip(";") for line in lines]
    numeric = [line for line in lines if re.match(r"\W*\d", line)]
    separator = next((s for s in ";\t|" if any(s in line for line in numeric)), ",")
    if separator == "\t" and any(re.search(r",\s|,$", line) for line in numeric):
        separator = ","
    try:
        table = list(split_lines(lines, separator))
    except csv.Error as error:
        raise InputError(f"cannot be read as a table ({error}). Save it again.") from None
    return [(line.number, " ".join(line.cells).split()) for line in table]


def _is_heading(words: list[str], others: list[str]) -> bool:
    """A title or column names. A line that is mostly numbers is data with a flaw in it."""
    return any(map(str.isalpha, "".join(others))) and 2 * len(others) >= len(words)
