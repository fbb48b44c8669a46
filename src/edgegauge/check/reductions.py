"""Reductions of outputs in float64, a chunk at a time, so that no whole output is copied."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from edgegauge.worker.tensors import Array, Sample

# In float64, with its temporaries, a chunk stays in the processor's second-level cache.
CHUNK_VALUES = 1 << 14
# Up to this many values, a float64 copy costs little. Beyond it, float32 serves.
MAX_FLOAT64_VALUES = 1 << 21


class Deviation(NamedTuple):
    """A summary of absolute differences."""

    largest: float = 0.0
    sum_of_squares: float = 0.0
    values: int = 0

    @property
    def rms(self) -> float:
        return math.sqrt(self.sum_of_squares / self.values) if self.values else 0.0


class Differences:
    """Collects the differences of pairs of arrays, wherever the expected value is finite."""

    def __init__(self, cap_quantile: float | None = None) -> None:
        """With `cap_quantile`, differences above that quantile count as the quantile."""
        self._cap_quantile = cap_quantile
        self._parts: list[Deviation] = []
        self._kept: list[Array] = []

    def add(self, expected: Array, actual: Array) -> "Differences":
        if expected.dtype == "O":
            return self
        kept_type = np.float64 if expected.size <= MAX_FLOAT64_VALUES else np.float32
        for ours, theirs in chunks(expected, actual):
            finite = np.isfinite(ours)
            errors = np.abs(ours - theirs if finite.all() else ours[finite] - theirs[finite])
            if self._cap_quantile is None:
                self._parts.append(_summarize(errors))
            else:
                self._kept.append(errors.astype(kept_type, copy=False))
        return self

    def summary(self) -> Deviation:
        if self._cap_quantile is None or not any(errors.size for errors in self._kept):
            return combine(self._parts)
        cap = np.quantile(np.concatenate(self._kept), self._cap_quantile, overwrite_input=True)
        return combine(_summarize(np.minimum(e, cap, dtype=np.float64)) for e in self._kept)


def combine(parts: Iterable[Deviation]) -> Deviation:
    largest, squares, values = zip(Deviation(), *parts, strict=True)
    return Deviation(max(largest), sum(squares), sum(values))


def chunks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """Corresponding float64 pieces of arrays of one shape. Each is valid until the next."""
    if arrays[0].size <= CHUNK_VALUES:
        yield tuple(np.asarray(array, np.float64).ravel() for array in arrays)
        return
    pieces: Any = np.nditer(
        arrays,
        ["external_loop", "buffered"],
        op_dtypes=[np.float64] * len(arrays),
        casting="unsafe",
        buffersize=CHUNK_VALUES,
    )
    for piece in pieces:
        yield piece if len(arrays) > 1 else (piece,)


def finite_range(values: Array) -> tuple[float, float]:
    """The least and the greatest. Infinity and minus infinity where there is none."""
    if values.dtype == "O" or not values.size:
        return math.inf, -math.inf
    low, high = float(values.min()), float(values.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    low, high = math.inf, -math.inf
    for (part,) in chunks(values):
        kept = part[np.isfinite(part)]
        low, high = float(kept.min(initial=low)), float(kept.max(initial=high))
    return low, high


def largest_finite(values: Array) -> float:
    """The largest magnitude. 0 for strings."""
    low, high = finite_range(values)
    return max(0.0, -low, high)


def misfit(expected: Array, actual: Array) -> str | None:
    """Why the two cannot be subtracted, if they cannot."""
    if expected.shape != actual.shape:
        return f"has shape {list(actual.shape)} where {list(expected.shape)} is expected"
    if expected.dtype == "O" or actual.dtype == "O":
        return None if expected.tolist() == actual.tolist() else "holds other strings"
    if all_finite(actual):
        return None
    broken = sum(int((np.isfinite(e) & ~np.isfinite(a)).sum()) for e, a in chunks(expected, actual))
    return f"has {broken} NaN or Inf values that the reference lacks" if broken else None


def unequal(expected: Array, actual: Array) -> Deviation:
    """For labels: the fraction that differs, as one value."""
    differing = count = 0
    for ours, theirs in chunks(expected, actual):
        kept = np.isfinite(ours)
        differing, count = differing + int((kept & (ours != theirs)).sum()), count + int(kept.sum())
    fraction = differing / max(count, 1)
    return Deviation(fraction, fraction**2, 1)


def all_finite(values: Array) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return True
    return math.isfinite(values.min()) and math.isfinite(values.max())


def variations(samples: Iterable[Sample]) -> dict[str, float]:
    """Each output's rms distance from its mean over the samples; 0 if its shape changes.

    Welford's update needs one sample at a time.
    """
    means: dict[str, Array] = {}
    squares: dict[str, float] = {}
    count = 0
    for count, sample in enumerate(samples, 1):
        for name, values in sample.items():
            if count == 1 and values.dtype != "O":
                means[name] = np.zeros(values.shape, np.promote_types(values.dtype, np.float32))
                squares[name] = 0.0
            if name in means and means[name].shape == values.shape:
                squares[name] += _update_mean(means[name].reshape(-1), values.reshape(-1), count)
            else:
                means.pop(name, None)
    return {name: math.sqrt(squares[name] / (count * m.size or 1)) for name, m in means.items()}


def _update_mean(mean: Array, values: Array, count: int) -> float:
    """Returns what the values add to the sum of squared distances."""
    squares = 0.0
    for start in range(0, values.size, CHUNK_VALUES):
        part = slice(start, start + CHUNK_VALUES)
        new = values[part].astype(np.float64)
        new[~np.isfinite(new)] = 0
        distance = new - mean[part]
        mean[part] += distance / count
        squares += float(np.square(distance).sum()) * (count - 1) / count if count > 1 else 0.0
    return squares


def _summarize(errors: Array) -> Deviation:
    return Deviation(largest_finite(errors), float(np.square(errors).sum()), errors.size)


def are_equal(ours: Sample, theirs: Sample) -> bool:
    """Whether each tensor of `ours` has exactly the same values in `theirs`."""
    return all(np.array_equal(values, theirs[name]) for name, values in ours.items())
