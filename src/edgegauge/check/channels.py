"""Finds a single channel that is dead or garbled, inside a part whose tolerance would hide it.

Rounding touches all channels alike. So the yardstick is the candidate's error in the others.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from edgegauge.check.bounds import DECISION_NOISE, MIN_SPAN, Bound
from edgegauge.check.parts import MAX_CHANNELS
from edgegauge.check.reductions import CHUNK_VALUES
from edgegauge.worker.tensors import Array

# A broken channel's rms error is this many times that of nine in ten of the others.
OUTLIER_FACTOR, OTHERS_QUANTILE = 10, 0.9
# A garbled one's is also this fraction of its own spread. It takes some channels to stand out.
GARBLED_FRACTION, MIN_CHANNELS = 0.5, 8
MIN_VALUES, MIN_PEERS = 3, 32
# A vocabulary has this many.
MAX_SCANNED_CHANNELS = 1 << 18


class ChannelErrors:
    """Sums for each position along one axis, over all samples."""

    def __init__(self, axis: int, size: int) -> None:
        self.axis, self.size = axis, size
        self.count, self.sum, self.squares, self.error_squares, self.largest = np.zeros((5, size))
        self.least, self.most = np.full(size, np.inf), np.full(size, -np.inf)

    def add(self, expected: Array, actual: Array) -> None:
        for ours, theirs in zip(*(_rows(v, self.axis) for v in (expected, actual)), strict=True):
            kept = np.isfinite(ours)
            ours = np.where(kept, ours, 0)
            errors = np.abs(np.where(kept, theirs, 0) - ours)
            self.count += kept.sum(axis=1)
            self.sum += ours.sum(axis=1)
            self.squares += np.square(ours).sum(axis=1)
            self.error_squares += np.square(errors).sum(axis=1)
            self.largest = np.maximum(self.largest, errors.max(axis=1))
            self.least = np.minimum(self.least, theirs.min(axis=1, where=kept, initial=np.inf))
            self.most = np.maximum(self.most, theirs.max(axis=1, where=kept, initial=-np.inf))

    def problem(self, bound: Bound, *, may_jump: bool) -> str | None:
        count = np.maximum(self.count, 1)
        errors, size = np.sqrt(self.error_squares / count), np.sqrt(self.squares / count)
        spread = np.sqrt(np.maximum(size**2 - (self.sum / count) ** 2, 0))
        is_stuck = self.least == self.most
        live = errors[~is_stuck & (self.count > 0)]
        others = float(np.quantile(live, OTHERS_QUANTILE, method="lower")) if live.size else 0.0
        noise = min(bound.tolerance.noise, DECISION_NOISE) * bound.rms_noise
        is_outlier = (
            (errors > OUTLIER_FACTOR * others)
            & (self.largest > bound.resolution)
            # The output's own type may round a small spread on a large constant away.
            & (errors > bound.tolerance.fraction * size)
            & (self.count >= MIN_VALUES)
        )
        stands_out = is_outlier & (errors > noise) & (self.largest > MIN_SPAN * bound.resolution)
        # Many live channels show how this candidate rounds, better than the model's noise does.
        has_peers = live.size >= MIN_PEERS and not (may_jump or bound.scale.is_probability)
        is_dead = (is_outlier if has_peers else stands_out) & is_stuck & (spread > 0)
        if (dead := np.flatnonzero(is_dead)).size:
            value = self.least[dead[0]]
            return f"is stuck at {value:.3g}{self._where(dead, bound)}, where the reference varies"
        # The errors of probabilities and of selections gather in a few channels by nature.
        if may_jump or bound.scale.is_probability or not MIN_CHANNELS <= self.size <= MAX_CHANNELS:
            return None
        if (garbled := np.flatnonzero(stands_out & (errors > GARBLED_FRACTION * spread))).size:
            where = self._where(garbled, bound)
            return f"is off by as much as it varies{where}, while the others are right"
        return None

    def _where(self, found: Array, bound: Bound) -> str:
        if len(found) == self.size:
            return ""
        part, first = bound.part, int(found[0])
        number = part.indices[first] if part.spans and part.axis == self.axis else first
        more = f" and {len(found) - 1} more" if len(found) > 1 else ""
        return f" in channel {number}{more} along axis {self.axis}"


def broken_channel(
    pairs: Iterable[tuple[Array, Array]], bound: Bound, *, may_jump: bool
) -> str | None:
    """`pairs` has the part's expected and actual values for each sample."""
    sums: dict[int, ChannelErrors] | None = None
    for expected, actual in pairs:
        expected, actual = np.atleast_1d(expected, actual)
        if not expected.size:
            continue
        if sums is None:
            # Channels come first or last.
            wide = [axis for axis in range(-expected.ndim, 0) if expected.shape[axis] > 1] or [-1]
            sizes = {axis: expected.shape[axis] for axis in (wide[0], wide[-1])}
            sums = {a: ChannelErrors(a, n) for a, n in sizes.items() if n <= MAX_SCANNED_CHANNELS}
        sums = {
            axis: each
            for axis, each in sums.items()
            if expected.ndim >= -axis and expected.shape[axis] == each.size
        }
        for each in sums.values():
            each.add(expected, actual)
        if bound.part.operator == "softmax" and (problem := _odd_class(expected, actual, bound)):
            return problem
        # Or they would still be held while the next pair is read.
        del expected, actual
    problems = (each.problem(bound, may_jump=may_jump) for each in (sums or {}).values())
    return next(filter(None, problems), None)


def _odd_class(expected: Array, actual: Array, bound: Bound) -> str | None:
    """Rounding moves all of a classifier's logits alike, those of improbable classes too."""
    if expected.size != max(expected.shape) or not (expected.max() > 0 and actual.max() > 0):
        return None
    pair = np.array([expected.ravel(), actual.ravel()], np.float64)
    # A kernel may have flushed values to zero, or rounded them, by as much as the least it gives.
    least = max(side[side > 0].min() for side in pair)
    slack = max(least, bound.tolerance.steps * bound.step)
    low, high = pair.min(axis=0), pair.max(axis=0)
    errors = np.log(np.maximum((high - slack) / (low + slack), 1))
    peers = np.log(high[low > slack] / low[low > slack])
    if peers.size < MIN_PEERS:
        return None
    others, worst = np.quantile(peers, OTHERS_QUANTILE), int(errors.argmax())
    if errors[worst] <= max(math.log(bound.tolerance.class_factor), OUTLIER_FACTOR * others):
        return None
    ours, theirs = pair[:, worst]
    return f"gives {theirs:.2g} for {ours:.2g} in class {worst}, while the others are right"


def _rows(values: Array, axis: int) -> Iterator[Array]:
    """Blocks of float64 with one row for each channel."""
    moved = np.moveaxis(values, axis, 0)[..., None]
    longest = 1 + int(np.argmax(moved.shape[1:]))
    count = min(moved.shape[longest], math.ceil(moved.size / CHUNK_VALUES / 4))
    for block in np.array_split(moved, count, longest):
        yield block.astype(np.float64).reshape(len(moved), -1)
