"""Pairs a candidate's outputs with the expected ones: by name where known, otherwise by meaning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgegauge.convert.binding import Axes, axis_orders
from edgegauge.model.shapes import Shape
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

    def fit(ours: str, theirs: str) -> tuple[float, Axes]:
        pairs = [(e[ours], a[theirs]) for e, a in zip(expected, actual, strict=True)]
        return _best_axes(pairs, converted)

    names = {ours: known[ours] for ours in expected[0] if known.get(ours) in actual[0]}
    open_ours = [name for name in expected[0] if name not in names]
    open_theirs = [name for name in actual[0] if name not in names.values()]
    if len(open_theirs) < len(open_ours):
        raise MismatchError(f'it has no output that corresponds to "{open_ours[-1]}"')
    if len(open_ours) == len(open_theirs) == 1:
        names[open_ours[0]] = open_theirs[0]
    elif open_ours:
        from scipy.optimize import linear_sum_assignment

        costs = [[fit(ours, theirs)[0] for theirs in open_theirs] for ours in open_ours]
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            names[open_ours[row]] = open_theirs[column]
    return {ours: Match(names[ours], fit(ours, names[ours])[1]) for ours in expected[0]}


def _best_axes(pairs: list[tuple[Array, Array]], converted: bool) -> tuple[float, Axes]:
    """A converter may move an output's channels. Where the shape cannot tell, the values do."""
    rank = pairs[0][1].ndim
    orders = axis_orders(rank) if converted else [tuple(range(rank))]
    scores = []
    for axes in orders:
        arranged = [(ours, Match("", axes).arrange(theirs, ours.shape)) for ours, theirs in pairs]
        distances = [_distance(ours, theirs) for ours, theirs in arranged]
        scores.append((sum(distances) / len(distances), axes))
    return min(scores, key=lambda score: score[0])


def _distance(expected: Array, actual: Array) -> float:
    if expected.shape != actual.shape or (expected.dtype == "O") != (actual.dtype == "O"):
        return MISFIT
    if expected.dtype == "O" or not expected.size:
        return float(not np.array_equal(expected, actual))
    with np.errstate(all="ignore"):
        error = np.nan_to_num(np.abs(expected - actual), nan=0, posinf=0).mean()
        size = np.nan_to_num(np.abs(expected) + np.abs(actual), nan=0, posinf=0).mean()
    return float(error / size) if 0 < size < math.inf else 0.0


def _same_but_for_ones(ours: Shape, theirs: Shape) -> bool:
    if math.prod(ours) == 0 == math.prod(theirs):
        return True
    return [n for n in ours if n != 1] == [n for n in theirs if n != 1]
