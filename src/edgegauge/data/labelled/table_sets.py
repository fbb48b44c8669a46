"""Data sets whose samples are in the table itself: sentences, or rows of features."""

import array
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgegauge.data.columns import Table, plain_heading, read_columns
from edgegauge.data.labelled.classes import as_index
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.tables import Line
from edgegauge.data.text.sentences import describe_columns, read_text_table, text_columns
from edgegauge.data.text_numbers import EITHER_WAY, NO_VALUE, NUMBER
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.worker.tensors import Array, Sample

# Whole words, since a feature may be called "pclass". "y" may be an axis, so it counts last.
LABEL_HEADINGS = (
    re.compile(
        r"(class|target|true)?(labels?|class(es)?|target|category|truth|gt)(id|name|index)?"
    ),
    re.compile("y"),
)
ROW_NUMBERS = ("", "id", "idx", "index", "unnamed0")
# As R and pandas write them.
MISSING_LABELS = ("NA", "NaN", "nan", "<NA>")
SHOWN_CHARACTERS = 48
MAX_LIST_COLUMNS = 16


def read_text_set(path: Path, text_column: str | None, label_column: str | None) -> Dataset:
    table = read_text_table(path, text_column, label_column)
    table.first_columns()
    places, rows = text_columns(table, text_column), list(table.rows())
    columns = {
        heading: [line.cells[n] for line in rows]
        for n, heading in enumerate(table.headings)
        if n not in places
    }
    if not columns:
        raise InputError(f"{path} has texts and no labels. Add a column of them: text,label.")
    texts = [tuple(line.cells[n] for n in places) for line in rows]
    names = [f"line {line.number}: {_start(line.cells[places[0]])}" for line in rows]
    method = describe_columns(table, places)
    return Dataset(str(path), len(rows), columns, names, texts=texts, method=method)


def find_feature_table(path: Path) -> Table | None:
    """Return None unless the rows are mostly numbers."""
    try:
        table = read_columns(path, _is_header, " ")
        first = next(table.read(), None)
    except InputError:
        return None
    is_numeric = first and 2 * sum(map(_is_number, first.cells)) >= table.width > 1
    return table if is_numeric else None


def may_list_files(table: Table, tensor: Tensor) -> bool:
    """A list may name its files by numbers, e.g. `id,label` for 1.png."""
    size = math.prod(shape_of(tensor))
    is_exact = table.width - _has_row_numbers(table) == size + 1
    return table.width == 2 or (table.width <= MAX_LIST_COLUMNS and not is_exact)


def read_feature_table(
    table: Table, tensor: Tensor, label_column: str | None, classes: int | None
) -> Dataset:
    """`classes` is how many the model has, if that is known."""
    path = table.path
    size, places = math.prod(shape_of(tensor)), list(range(table.width))
    if _has_row_numbers(table):
        del places[0]
    if len(places) != size + 1:
        beside = " beside its row numbers" if _has_row_numbers(table) else ""
        raise InputError(
            f'{path} has {len(places)} columns{beside}, and input "{tensor.name}" takes {size} '
            "values. Give each row those values and a label."
        )
    label = _label_place(table, places, label_column, classes)
    places.remove(label)
    names, labels, values = _read_rows(table, places, label)
    # Whole numbers up to 255 for an image are its pixels, as in MNIST's CSV.
    if tensor.layout and np.array_equal(values, np.rint(values).clip(0, 255)):
        values = values.astype(np.uint8)

    def read_stacks(count: int) -> Iterator[Sample]:
        return ({"features": values[n : n + count]} for n in range(0, len(values), count))

    heading = table.headings[label]
    method = f"the label in {heading}" if not table.header else f'the label in "{heading}"'
    columns = {heading: labels}
    return Dataset(str(path), len(names), columns, names, read_stacks=read_stacks, method=method)


def _has_row_numbers(table: Table) -> bool:
    return bool(table.header) and plain_heading(table.header[0]) in ROW_NUMBERS


def _start(text: str) -> str:
    plain = "".join(filter(str.isprintable, " ".join(text[: 2 * SHOWN_CHARACTERS].split())))
    return plain if len(plain) <= SHOWN_CHARACTERS else f"{plain[: SHOWN_CHARACTERS - 3]}..."


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-")))


def _is_header(cells: list[str], below: Sequence[Line]) -> bool:
    """One word in a row of numbers is its label, unless it is a heading such as "label"."""
    filled = [cell for cell in cells if cell and cell.lower() not in NO_VALUE]
    words = [cell for cell in filled if not _is_number(cell)]
    # pandas heads unnamed columns 0, 1 and so on.
    numbers = [cell for cell in filled if cell not in words]
    is_counted = len(numbers) > 2 and numbers == [str(n) for n in range(len(numbers))]
    is_named = any(LABEL_HEADINGS[0].fullmatch(plain_heading(word)) for word in words)
    return is_counted or is_named or (len(words) > 1 and not numbers)


def _label_place(table: Table, places: list[int], chosen: str | None, classes: int | None) -> int:
    if chosen:
        if (place := table.column(chosen, "--label-column")) not in places:
            raise InputError(f'--label-column: "{chosen}" numbers the rows. Name the label.')
        return place
    for pattern in LABEL_HEADINGS if table.header else ():
        named = [n for n in places if pattern.fullmatch(plain_heading(table.header[n]))]
        is_axis = pattern is LABEL_HEADINGS[1] and "x" in map(plain_heading, table.header)
        if len(named) == 1 and not is_axis:
            return named[0]
    first = table.first_columns()
    worded = [
        n
        for n in places
        if all(c and not _is_number(c) and c.lower() not in NO_VALUE for c in first[n])
    ]
    if len(worded) == 1:
        return worded[0]
    ends = {places[0]: set[str](), places[-1]: set[str]()}
    for line in table.rows():
        for place, seen in ends.items():
            seen.add(line.cells[place])
    fitting = [place for place, seen in ends.items() if _are_classes(seen - {""}, classes)]
    if len(fitting) == 1:
        return fitting[0]
    cause = (
        "both the first column and the last" if fitting else "neither the first column nor the last"
    )
    raise InputError(
        f"{table.path}: {cause} could be the label. Name it with --label-column, by heading or "
        f"by number from 1 to {table.width}."
    )


def _are_classes(cells: set[str], classes: int | None) -> bool:
    """Labels may count from 1. A column that never changes is a feature, e.g. a corner pixel."""
    indices = [as_index(cell) for cell in cells]
    highest = math.inf if classes is None else classes
    return len(indices) > 1 and all(index is not None and index <= highest for index in indices)


def _read_rows(table: Table, places: list[int], label: int) -> tuple[list[str], list[str], Array]:
    names, labels, values = [], [], array.array("d")
    unsure: tuple[int, str] | None = None
    has_decimal_commas = False
    for number, cells, _ in table.rows():
        names.append(f"line {number}")
        labels.append("" if cells[label] in MISSING_LABELS else cells[label])
        for cell in (cells[n] for n in places):
            if cell.isascii() and cell.isdecimal():
                values.append(float(cell))
                continue
            if not cell or cell.lower() in NO_VALUE - {"true", "false"}:
                cell = "nan"
            if not _is_number(cell):
                raise InputError(
                    f'{table.path} has "{cell[:40]}" on line {number}, which is not a plain '
                    "number. Leave only the values, with no units or thousands separators."
                )
            if EITHER_WAY.fullmatch(cell):
                unsure = unsure or (number, cell)
            elif "," in cell:
                has_decimal_commas = True
            values.append(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
    if unsure and not has_decimal_commas:
        raise InputError(
            f'{table.path} has "{unsure[1]}" on line {unsure[0]}, where the comma may mark '
            "decimals or thousands. Save it with decimal points and no thousands separators."
        )
    return names, labels, np.frombuffer(values).reshape(len(names), -1)
