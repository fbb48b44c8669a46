"""YOLO's label files: a line for each object, with a box, an outline or a box and key points."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edgegauge.data.tables import read_text
from edgegauge.errors import InputError

# Labelling tools round boxes this far past the edge.
OVERHANG = 0.01
# A key point is absent, hidden or visible.
VISIBILITIES = (0, 1, 2)
# How far rounding moves the corners of an oriented box.
CORNER_ROUNDING = 2e-3
SAMPLED_FILES = 64


class Box(NamedTuple):
    """From 0 to 1."""

    number: int
    left: float
    top: float
    width: float
    height: float


def count_point_values(paths: Sequence[Path], kpt_shape: object, *, is_described: bool) -> int:
    """Return how many values of key points follow each box, which is 0 in any but a pose set.

    `kpt_shape` is that of the set's data.yaml, and `is_described` says that there is such a file.
    """
    match kpt_shape:
        case [str(points), str(each)] if points.isdecimal() and each in ("2", "3"):
            return int(points) * int(each)
        case None:
            pass
        case _:
            raise InputError("--data: `kpt_shape` is not a count of points and 2 or 3. Mend it.")
    sampled = paths[:: max(1, len(paths) // SAMPLED_FILES)]
    lines = [values for path in sampled for _, _, values in _lines(path)]
    lengths = {len(values) - 4 for values in lines}
    if len(lengths) != 1 or (length := lengths.pop()) < 2:
        return 0
    flags = [flag for values in lines for flag in values[6::3]]
    if length % 3 == 0 and {*flags} <= {*VISIBILITIES} and (length % 2 or 2 in flags):
        return length
    may_be_points = length % 2 == 0 and all(map(_lie_in_their_box, lines))
    if may_be_points and not is_described and not all(map(_is_oriented_box, lines)):
        raise InputError(
            f"--data: the lines of {sampled[0]} may be outlines, or boxes with key points. Add a "
            f"data.yaml with `val` and `names`, and for key points `kpt_shape: [{length // 2}, 2]`."
        )
    return 0


def read_boxes(path: Path, names: dict[int, str], point_values: int) -> list[Box]:
    """An outline or oriented box gives the upright box around it. A repeated line counts once."""
    boxes = []
    for line, number, given in _lines(path):
        values = given[:4] if point_values else given
        flaw = None
        if not number.is_integer() or len(values) < 4 or len(values) % 2:
            flaw = "is not a class followed by a box or an outline. Write `class x y width height`"
        elif point_values and len(given) - 4 not in (0, point_values):
            flaw = f"has {len(given) - 4} values after its box, not {point_values}. Check kpt_shape"
        elif not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
            flaw = "has values outside 0 to 1. Divide pixels by the image's width and height"
        elif not (number in names if names else 0 <= number < 100_000):
            flaw = f"has class {number:.0f}, which has no name. Classes count from 0"
        if flaw:
            raise InputError(f"--data: line {line} of {path} {flaw}.")
        if len(values) == 4:
            x, y, width, height = values
            boxes.append(Box(int(number), x - width / 2, y - height / 2, width, height))
        else:
            across, down = values[::2], values[1::2]
            left, top = min(across), min(down)
            boxes.append(Box(int(number), left, top, max(across) - left, max(down) - top))
    return [*dict.fromkeys(boxes)]


def _lines(path: Path) -> Iterator[tuple[int, float, list[float]]]:
    """Yield each line's number, class and values. The class is NaN unless all are numbers."""
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            try:
                number, *values = map(float, text.split())
            except ValueError:
                number, values = math.nan, []
            yield line, number, values


def _lie_in_their_box(values: Sequence[float]) -> bool:
    """Whether the first four values are a box in the image, and the other points lie near it."""
    x, y, width, height = values[:4]
    is_box = all(abs(c - 0.5) + side / 2 <= 0.5 + OVERHANG for c, side in ((x, width), (y, height)))
    points = zip(values[4::2], values[5::2], strict=True)
    return is_box and all(
        (a, b) == (0, 0) or (abs(a - x) <= width and abs(b - y) <= height) for a, b in points
    )


def _is_oriented_box(values: Sequence[float]) -> bool:
    """Whether it has four corners, and its diagonals halve each other."""
    return len(values) == 8 and all(
        abs(first + third - second - fourth) <= CORNER_ROUNDING
        for first, second, third, fourth in (values[::2], values[1::2])
    )
