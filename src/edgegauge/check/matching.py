"""Pairs a candidate's outputs with the expected ones: by name where known, otherwise by meaning."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgegauge.check.reductions import chunks
from edgegauge.check.spool import LazySamples
from edgegauge.convert.binding import Axes, axis_orders
from edgegauge.formats.shapes import Shape
from edgegauge.worker.tensors import Array, Sample

# Worse than any error of an output that fits, yet finite, as the assignment solver needs.
MISFIT = 1e9


class MismatchError(Exception):
    pass


@dataclass(frozen=True)
class Match:
    name: str
    # This output's axes in the order of the expected one's.
    axes: Axes

    def arrange(self, values: Array, shape: Shape) -> Array:
        moved = values.transpose(self.axes) if values.ndim == len(self.axes) else values
        # A program writes its outputs without their shapes.
        is_flat = moved.shape == (math.prod(shape),)
        return moved.reshape(shape) if is_flat or _same_but_for_ones(moved.shape, shape) else moved


def match_outputs(
    expected: Sequence[Sample],
    actual: Sequence[Sample],
    known: Mapping[str, str],
    *,
    converted: bool,
) -> dict[str, Match]:
    """`known` maps expected names to actual ones. Both sides hold real values."""
    our_names, their_names = list(expected[0]), list(actual[0])
    names = {ours: known[ours] for ours in our_names if known.get(ours) in their_names}
    open_ours = [name for name in our_names if name not in names]
    open_theirs = [name for name in their_names if name not in names.values()]
    if len(open_theirs) < len(open_ours):
        raise MismatchError(f'it has no output that corresponds to "{open_ours[-1]}"')
    if len(open_ours) == len(open_theirs) == 1:
        names[open_ours.pop()] = open_theirs.pop()
    pairs = [*names.items(), *itertools.product(open_ours, open_theirs)]
    # The mean distance of each pair of outputs, for each order of the actual one's axes.
    costs: dict[tuple[str, str], dict[Axes, float]] = {pair: {} for pair in pairs}

    def add_costs(wanted: Sample, found: Sample) -> None:
        for (ours, theirs), by_axes in costs.items():
            rank = found[theirs].ndim
            orders = list(by_axes) or (axis_orders(rank) if converted else [tuple(range(rank))])
            distances = _distances(wanted[ours], found[theirs], orders, is_paired=ours in names)
            for axes, distance in zip(orders, distances, strict=True):
                by_axes[axes] = by_axes.get(axes, 0.0) + distance / len(expected)

    # Without a choice to make, one sample tells the ranks.
    for index in range(len(expected) if converted or open_ours else 1):
        add_costs(expected[index], actual[index])
    if open_ours:
        from scipy.optimize import linear_sum_assignment

        table = [
            [min(costs[ours, theirs].values()) for theirs in open_theirs] for ours in open_ours
        ]
        for row, column in zip(*linear_sum_assignment(table), strict=True):
            names[open_ours[row]] = open_theirs[column]
    chosen = {ours: costs[ours, names[ours]] for ours in our_names}
    return {ours: Match(names[ours], min(c, key=c.__getitem__)) for ours, c in chosen.items()}


def arranged(
    matches: Mapping[str, Match], actual: Sequence[Sample], shapes: Sequence[Mapping[str, Shape]]
) -> Sequence[Sample]:
    """Under the expected names, and in the expected layout."""
    return LazySamples(len(actual), lambda index: arrange(matches, actual[index], shapes[index]))


def arrange(matches: Mapping[str, Match], sample: Sample, shapes: Mapping[str, Shape]) -> Sample:
    return {
        name: match.arrange(sample[match.name], shapes[name]) for name, match in matches.items()
    }


def _distances(
    expected: Array, actual: Array, orders: Sequence[Axes], *, is_paired: bool
) -> list[float]:
    """A converter may move an output's channels. Where the shape cannot tell, the values do."""
    arranged = [Match("", axes).arrange(actual, expected.shape) for axes in orders]
    fits = [values.shape == expected.shape for values in arranged]
    if is_paired and sum(fits) < 2:
        return [0.0 if fit else MISFIT for fit in fits]
    return [_distance(expected, values) for values in arranged]


def _distance(expected: Array, actual: Array) -> float:
    if expected.shape != actual.shape or (expected.dtype == "O") != (actual.dtype == "O"):
        return MISFIT
    if expected.dtype == "O" or not expected.size:
        return float(not np.array_equal(expected, actual))
    error = size = 0.0
    with np.errstate(all="ignore"):
        for ours, theirs in chunks(expected, actual):
            error += _finite_sum(np.abs(ours - theirs))
            size += _finite_sum(np.abs(ours) + np.abs(theirs))
    return float(error / size) if 0 < size < math.inf else 0.0


def _finite_sum(values: Array) -> float:
    total = float(values.sum())
    return total if math.isfinite(total) else float(values[np.isfinite(values)].sum())


def _same_but_for_ones(ours: Shape, theirs: Shape) -> bool:
    if math.prod(ours) == 0 == math.prod(theirs):
        return True
    return [n for n in ours if n != 1] == [n for n in theirs if n != 1]
