"""Shape sweeps: from lists of sizes in `--dim` and `--shape` to the points that are measured."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from edgegauge.errors import InputError
from edgegauge.record.schema import SweepPoint

# Each point is a whole run, with its own conversions and checks.
MAX_POINTS = 32

# For each input or dimension: one size, or several to sweep over.
Shapes = Mapping[str, Sequence[int] | Sequence[Sequence[int]]]
Dims = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class Point:
    """One size for each input and dimension that was given. Without a sweep it has no label."""

    shapes: Mapping[str, Sequence[int]]
    dims: Mapping[str, int]
    # What is swept, separated by ", ". The last part belongs to the axis.
    label: str = ""
    axis: str = ""
    size: int = 0

    def name_for(self, model: str) -> str:
        return f"{model} ({self.label})" if self.label else model

    def describe(self, model: str) -> SweepPoint | None:
        if not self.label:
            return None
        return SweepPoint(model=model, label=self.label, axis=self.axis, size=self.size)


def sweep_points(shapes: Shapes | None, dims: Dims | None) -> list[Point]:
    """Every combination of the swept dimensions and the swept shapes, which go in step."""
    all_shapes = {name: _shapes_of(name, given) for name, given in (shapes or {}).items()}
    all_dims = {name: _sizes_of(name, given) for name, given in (dims or {}).items()}
    swept_shapes = {name: each for name, each in all_shapes.items() if len(each) > 1}
    swept_dims = {name: each for name, each in all_dims.items() if len(each) > 1}
    count = math.prod(map(len, swept_dims.values())) * max(map(len, all_shapes.values()), default=1)
    if count > MAX_POINTS:
        raise InputError(
            f"the sizes given for --dim and --shape make {count} combinations, and the limit for "
            f"a sweep is {MAX_POINTS}. Give fewer sizes."
        )
    first = Point(
        {name: each[0] for name, each in all_shapes.items()},
        {name: each[0] for name, each in all_dims.items()},
    )
    factors = [_dim_steps(name, sizes) for name, sizes in swept_dims.items()]
    factors += [_shape_steps(swept_shapes)] if swept_shapes else []
    # The one with the most sizes comes last, and so becomes the chart's axis.
    factors.sort(key=len)
    return [_combine([first, *steps]) for steps in itertools.product(*factors)]


def single_point(shapes: Shapes | None, dims: Dims | None) -> Point:
    """For the commands that work on one size."""
    first, *others = sweep_points(shapes, dims)
    if others:
        raise InputError(
            f"--dim and --shape give {1 + len(others)} sizes, and only `run` sweeps over sizes. "
            "Give this command one size."
        )
    return first


def _combine(parts: Sequence[Point]) -> Point:
    return Point(
        {name: shape for part in parts for name, shape in part.shapes.items()},
        {name: size for part in parts for name, size in part.dims.items()},
        ", ".join(part.label for part in parts if part.label),
        parts[-1].axis,
        parts[-1].size,
    )


def _is_list_of_sizes(given: object) -> bool:
    return isinstance(given, Iterable) and all(isinstance(size, Integral) for size in given)


def _sizes_of(name: str, given: Any) -> list[int]:
    sizes = list(given) if isinstance(given, Iterable) else [given]
    if not sizes or not _is_list_of_sizes(sizes):
        raise InputError(
            f"--dim {name} cannot be {given!r}. Give a whole number, or a list of them to sweep."
        )
    return [int(size) for size in sizes]


def _shapes_of(name: str, given: Any) -> list[Sequence[int]]:
    if _is_list_of_sizes(given):
        return [given]
    if isinstance(given, Iterable) and all(map(_is_list_of_sizes, given)):
        return [[int(size) for size in shape] for shape in given]
    raise InputError(
        f"--shape {name or 'of the input'} cannot be {given!r}. Give a list of whole numbers, or "
        "a list of such lists to sweep."
    )


def _dim_steps(name: str, sizes: Sequence[int]) -> list[Point]:
    labels = [f"{name}={size}" for size in sizes]
    _require_distinct("--dim", labels)
    return [
        Point({}, {name: size}, label, name, size)
        for size, label in zip(sizes, labels, strict=True)
    ]


def _shape_steps(swept: Mapping[str, Sequence[Sequence[int]]]) -> list[Point]:
    if len({len(each) for each in swept.values()}) > 1:
        counts = " and ".join(f'{len(each)} for "{name}"' for name, each in swept.items())
        raise InputError(
            f"--shape gives {counts}. The shapes of several inputs go in step, so give each input "
            "one shape or the same number of them."
        )
    steps = [dict(zip(swept, each, strict=True)) for each in zip(*swept.values(), strict=True)]
    # One input names the points if it can, since a mask usually just repeats its shapes.
    lead = max(swept, key=lambda name: len({tuple(shape) for shape in swept[name]}))
    labels = [_spell(lead, step[lead]) for step in steps]
    if len(set(labels)) < len(labels):
        labels = [" and ".join(itertools.starmap(_spell, step.items())) for step in steps]
    _require_distinct("--shape", labels)
    axis, sizes = _shape_axis(lead or "input", swept[lead])
    return [
        Point(step, {}, label, axis, size)
        for step, label, size in zip(steps, labels, sizes, strict=True)
    ]


def _shape_axis(name: str, shapes: Sequence[Sequence[int]]) -> tuple[str, list[int]]:
    """The one axis that changes, or else the number of elements."""
    columns = enumerate(zip(*shapes, strict=False))
    changing = [(axis, sizes) for axis, sizes in columns if len(set(sizes)) > 1]
    if len(changing) == 1:
        axis, sizes = changing[0]
        return f"axis {axis} of {name}", list(sizes)
    return f"elements of {name}", [math.prod(shape) for shape in shapes]


def _spell(name: str, shape: Sequence[int]) -> str:
    return f"{name or 'shape'}={'x'.join(map(str, shape))}"


def _require_distinct(flag: str, labels: Sequence[str]) -> None:
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"{flag} gives {repeated[0]} more than once. Give each size once.")
