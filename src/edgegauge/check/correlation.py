"""Whether a part that is past its tolerance still follows the reference."""

import math
from collections.abc import Sequence

import numpy as np

from edgegauge.check.parts import Part
from edgegauge.check.reductions import chunks
from edgegauge.worker.tensors import Array, Sample


class Correlation:
    """Pearson's, wherever the first value is finite."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, 3))

    def add(self, first: Array, second: Array) -> None:
        kept = np.isfinite(first) & np.isfinite(second)
        rows = np.stack([np.ones(int(kept.sum())), first[kept], second[kept]])
        self._sums += rows @ rows.T

    def value(self) -> float | None:
        """None where the first does not vary."""
        count, totals = self._sums[0, 0], self._sums[0, 1:]
        (first, both), (_, second) = self._sums[1:, 1:] - np.outer(totals, totals) / max(count, 1)
        if first <= 0:
            return None
        return float(both / math.sqrt(first * second)) if second > 0 else 0.0


def correlation(part: Part, expected: Sequence[Sample], actual: Sequence[Sample]) -> float:
    """The lower of two: of the values, and of their changes from one sample to the next.

    The values alone agree wherever most of an output is the same for every input.
    """
    values, changes = Correlation(), Correlation()
    before: tuple[Array, Array] | None = None
    for ours, theirs in zip(map(part.of, expected), map(part.of, actual), strict=True):
        for first, second in chunks(ours, theirs):
            values.add(first, second)
        if before and before[0].shape == ours.shape:
            for first, second, first_before, second_before in chunks(ours, theirs, *before):
                with np.errstate(invalid="ignore"):
                    changes.add(first - first_before, second - second_before)
        before = ours, theirs
    found = [value for value in (values.value(), changes.value()) if value is not None]
    return min(found, default=0.0)
