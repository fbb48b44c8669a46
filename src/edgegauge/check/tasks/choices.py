"""The class that each position of an output picks, and whether the reference was sure of it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from edgegauge.check.reductions import CHUNK_VALUES
from edgegauge.contract.outputs.observed import is_unit_range, sampled
from edgegauge.formats.contract import TaskMeaning
from edgegauge.worker.tensors import Array

# Two classes are tied where the reference's logits for them are this close: half as likely...
TIED_LOGITS = math.log(2)
# ...and this fraction of the logits' spread, which is tiny in an untrained model.
TIED_SPREAD = 0.5
# Below this, a probability has no meaningful logarithm in an 8-bit output.
MIN_PROBABILITY = 1e-3


class Choices(NamedTuple):
    """One entry for each position. Padding is -1 on both sides."""

    expected: Array
    actual: Array
    # Where the two differ, and the reference has the actual class nearly as high as its own.
    is_tied: Array

    @property
    def is_kept(self) -> Array:
        return np.asarray(self.expected >= 0)

    @property
    def is_overturned(self) -> Array:
        return np.asarray((self.expected != self.actual) & ~self.is_tied)


class Scores(NamedTuple):
    """How to read an output as classes."""

    # Counted from the end. None where the values are the classes' numbers.
    axis: int | None
    is_probability: bool = False
    tie: float = 0.0
    # Each score says yes or no by itself.
    is_threshold: bool = False

    def choices(self, expected: Array, actual: Array) -> Choices:
        if self.axis is None:
            kept = np.isfinite(expected)
            ours, theirs = (np.where(kept, v, -1).astype(np.int64) for v in (expected, actual))
            return Choices(ours, theirs, np.zeros(kept.shape, bool))
        ours, theirs = (
            v[..., None] if self.is_threshold else np.moveaxis(np.atleast_1d(v), self.axis, -1)
            for v in (expected, actual)
        )
        shape = ours.shape[:-1]
        ours, theirs = ours[None], theirs[None]
        longest = int(np.argmax(ours.shape[:-1]))
        count = max(1, min(ours.shape[longest], ours.size // (16 * CHUNK_VALUES)))
        blocks = map(self._choose, *(np.array_split(v, count, longest) for v in (ours, theirs)))
        fields = zip(*blocks, strict=True)
        return Choices(*(np.concatenate(field, longest).reshape(shape) for field in fields))

    def _choose(self, expected: Array, actual: Array) -> Choices:
        kept = ~np.isnan(expected).any(axis=-1)
        ours, theirs = self._with_rest(expected), self._with_rest(actual)
        best, picked = ours.argmax(axis=-1), theirs.argmax(axis=-1)
        top, other = (
            _logits(np.take_along_axis(ours, at[..., None], -1)[..., 0], self.is_probability)
            for at in (best, picked)
        )
        with np.errstate(invalid="ignore"):
            is_tied = kept & (best != picked) & (top - other <= self.tie)
        best, picked = (np.where(kept, each, -1).astype(np.int32) for each in (best, picked))
        return Choices(best, picked, is_tied)

    def _with_rest(self, values: Array) -> Array:
        """A single score decides between two classes."""
        if values.shape[-1] != 1:
            return values
        return np.concatenate([1 - values if self.is_probability else 0 * values, values], axis=-1)


def scores_of(meaning: TaskMeaning, outputs: Iterable[Array]) -> Scores:
    if meaning.decoding == "labels":
        return Scores(None)
    values = np.concatenate([sampled(each) for each in outputs])
    is_probability = is_unit_range(values)
    spread = float(np.std(_logits(values, is_probability))) if values.size else 0.0
    tie = min(TIED_LOGITS, TIED_SPREAD * spread)
    return Scores(meaning.class_axis or -1, is_probability, tie, meaning.decoding == "threshold")


def _logits(values: Array, is_probability: bool) -> Array:
    return np.log(np.maximum(values, MIN_PROBABILITY)) if is_probability else values
