"""The cosine between embeddings. A sequence of vectors is mean-pooled over its kept positions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.task import Task, pairs_of
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# 8-bit sentence encoders that keep their retrieval scores reach 0.97 to 0.995.
MIN_SAME_COSINE, MAX_DIFFERENT_COSINE = 0.97, 0.9
# Some models put all inputs in a narrow cone, where any two have a high cosine. So the distance
# must also be this small beside the usual one between two inputs.
MAX_RELATIVE_DISTANCE = 0.25


class Embedding(Task):
    def __init__(self, output: str) -> None:
        self.outputs = (output,)

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        vectors = [_pooled(*pair) for pair in pairs_of(self.outputs[0], expected, actual)]
        cosines = np.concatenate([_cosines(ours, theirs) for ours, theirs in vectors])
        if not cosines.size:
            return Agreement(task="embedding", value=None, agrees=None, summary="zero vectors")
        worst = float(cosines.min())
        between = [
            1 - cosine
            for (first, _), (second, _) in itertools.pairwise(vectors)
            if first.shape == second.shape
            for cosine in _cosines(first, second)
        ]
        is_distinct = not between or 1 - worst <= MAX_RELATIVE_DISTANCE * np.median(between)
        is_same = worst >= MIN_SAME_COSINE and bool(is_distinct)
        return Agreement(
            task="embedding",
            value=worst,
            agrees=False if worst < MAX_DIFFERENT_COSINE else is_same or None,
            summary=f"cosine {math.floor(round(1e4 * worst, 2)) / 1e4:.4f}",
        )


def _pooled(expected: Array, actual: Array) -> tuple[Array, Array]:
    """One row for each item of the batch. A sum serves, since the cosine ignores the length."""
    kept = np.isfinite(expected)

    def pool(values: Array) -> Array:
        if values.ndim == 3 and values.shape[-1] > 1:
            return np.asarray(values.sum(axis=1, where=kept, dtype=np.float64))
        rows = len(values) if values.ndim > 1 else 1
        return (
            np.where(kept, values, 0).astype(np.float64).reshape(rows, values.size // (rows or 1))
        )

    return pool(expected), pool(actual)


def _cosines(expected: Array, actual: Array) -> Array:
    ours, theirs = np.linalg.norm(expected, axis=1), np.linalg.norm(actual, axis=1)
    products = (expected * actual).sum(axis=1)
    return np.asarray((products / np.maximum(ours * theirs, 1e-300))[ours > 0].clip(-1, 1))
