"""A list of files and their labels: CSV or TSV, ImageNet's val.txt, MLPerf Tiny's y_labels.csv."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from edgegauge import limits
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.files import SAMPLE_SUFFIXES, Finder, is_sample_name
from edgegauge.data.tables import LINES_TO_JUDGE_BY, Line, read_table
from edgegauge.errors import InputError

SUFFIX = "|".join(map(re.escape, SAMPLE_SUFFIXES))
# A file's name and a label, either of which may hold spaces.
SPACED = re.compile(rf"(.*?(?:{SUFFIX})) (.+)", re.IGNORECASE)
FILE_CELL = re.compile(rf"""(?:{SUFFIX})["']?\s*(?:[,;|\t}}]|$| \S+\s*$)""", re.IGNORECASE)
JUDGED_CHARACTERS = 16384


class NoFilesError(InputError):
    """The table names no files, so it may hold the samples themselves."""


def lists_files(path: Path) -> bool:
    """Tell whether most of a table's first lines have a cell that is a file's name."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line for line in file.read(JUDGED_CHARACTERS).split("\n") if line.strip()]
    return 2 * sum(bool(FILE_CELL.search(line)) for line in lines) >= max(1, len(lines))


def read_label_list(path: Path, folder: Path) -> Dataset:
    finder = Finder(folder)
    lines = read_table(path, _names_a_file)
    has_suffixes = any(_names_a_file(line.cells) for line in lines[:LINES_TO_JUDGE_BY])

    def is_file(text: str) -> bool:
        return is_sample_name(text) if has_suffixes else bool(text and finder.find(text))

    if not has_suffixes:
        lines = read_table(path, lambda cells: len(cells) > 1 and is_file(cells[0]))
    start, place = _first_sample(path, lines, is_file)
    # A line that has a label is a sample with a flaw, and must not pass for a header or a title.
    labels = {
        cell
        for line in lines[start:]
        if any(map(is_file, line.cells[place : place + 1]))
        for cell in line.cells
    }
    while start and _has_label(lines[start - 1].cells, place, labels):
        start -= 1
    header = lines[start - 1].cells if start and len(lines[start - 1].cells) > place else []
    rows = [line for line in lines[start:] if line.cells != header]
    if len(rows) > limits.DATA_SAMPLES:
        raise InputError(f"{path} lists over {limits.DATA_SAMPLES} samples. Split it.")
    for number, cells, _ in rows:
        if len(cells) <= place or (has_suffixes and "." not in cells[place]):
            raise InputError(
                f'{path}, line {number}: "{" ".join(cells)[:60]}" names no file. Remove the line.'
            )
    names, paths = _find_with(finder, path, folder, rows, place)
    return Dataset(str(path), len(rows), _label_columns(rows, header, place), names, paths)


def find_listed(
    path: Path, folder: Path, rows: list[Line], place: int
) -> tuple[list[str], list[str | None]]:
    """Return the names in that column of a list's rows, and the file of each that has one."""
    return _find_with(Finder(folder), path, folder, rows, place)


def _find_with(
    finder: Finder, path: Path, folder: Path, rows: list[Line], place: int
) -> tuple[list[str], list[str | None]]:
    if not rows:
        raise InputError(f"{path} lists no files. Add them.")
    names = [line.cells[place] for line in rows]
    paths = [finder.find(name) for name in names]
    if not any(paths):
        raise InputError(
            f"none of the files that {path} lists, such as {names[0]}, is under {folder}. "
            "Name their folder with --images."
        )
    _refuse_repeats(path, rows, paths)
    return names, paths


def _names_a_file(cells: list[str]) -> bool:
    return len(cells) > 1 and any(map(is_sample_name, cells))


def _has_label(cells: list[str], place: int, labels: set[str]) -> bool:
    others = cells[:place] + cells[place + 1 :]
    # pandas heads unnamed columns 0, 1 and so on.
    is_numbering = all(cell.isdecimal() or not cell for cell in cells)
    return not is_numbering and bool(others) and all(c in labels or c.isdecimal() for c in others)


def _first_sample(path: Path, lines: list[Line], is_file: Callable[[str], bool]) -> tuple[int, int]:
    """Its line, and the column of the files."""
    if _is_spaced(lines):
        for line in lines:
            if found := SPACED.fullmatch(" ".join(line.cells)):
                line.cells[:] = found.groups()
    places = [
        next((n for n, cell in enumerate(line.cells) if is_file(cell)), None)
        for line in lines[:LINES_TO_JUDGE_BY]
    ]
    labelled = [
        p for p, line in zip(places, lines, strict=False) if p is not None and line.cells[1:]
    ]
    if not labelled:
        raise NoFilesError(
            f"{path} has no line with a file and its label, such as `cat.jpg,3`. Samples can be "
            "images, recordings, .npy, .pb or .bin files."
        )
    ((place, _),) = Counter(labelled).most_common(1)
    return places.index(place), place


def _is_spaced(lines: list[Line]) -> bool:
    """Split at spaces, names with spaces give lines of uneven lengths."""
    sampled = [line for line in lines[:LINES_TO_JUDGE_BY] if _names_a_file(line.cells)]
    return all(line.by_spaces for line in sampled) and not all(
        is_sample_name(line.cells[-1])
        or (is_sample_name(line.cells[0]) and line.cells[-1].isdecimal())
        for line in sampled
    )


def _label_columns(rows: list[Line], header: list[str], place: int) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for n in range(max(len(line.cells) for line in rows)):
        values = [line.cells[n] if n < len(line.cells) else "" for line in rows]
        is_named = n < len(header) and header[n] and header[n] not in columns
        if n != place and any(values):
            columns[header[n] if is_named else f"column {n + 1}"] = values
    return columns


def _refuse_repeats(path: Path, rows: list[Line], paths: list[str | None]) -> None:
    """A sample counted twice would narrow the intervals, or have two right answers."""
    seen: dict[str, int] = {}
    for line, file in zip(rows, paths, strict=True):
        if file and seen.setdefault(file, line.number) != line.number:
            raise InputError(
                f"{path} lists {file} on lines {seen[file]} and {line.number}. Keep one of them."
            )
