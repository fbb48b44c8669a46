"""The cosine between embeddings. A sequence of vectors is mean-pooled over its kept positions."""

import math
from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.task import Task, pairs_of
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# 8-bit sentence encoders that keep their retrieval scores reach 0.97 to 0.995.
MIN_SAME_COSINE, MAX_DIFFERENT_COSINE = 0.97, 0.9


class Embedding(Task):
    def __init__(self, output: str) -> None:
        self.outputs = (output,)

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        vectors = [_pooled(*pair) for pair in pairs_of(self.outputs[0], expected, actual)]
        cosines = np.concatenate([_cosines(ours, theirs) for ours, theirs in vectors])
        if not cosines.size:
            return Agreement(task="embedding", value=None, agrees=None, summary="zero vectors")
        worst = float(cosines.min())
        return Agreement(
            task="embedding",
            value=worst,
            agrees=False if worst < MAX_DIFFERENT_COSINE else worst >= MIN_SAME_COSINE or None,
            summary=f"cosine {math.floor(round(1e4 * worst, 2)) / 1e4:.4f}",
        )


def _pooled(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Return one vector for each item of the batch. To a cosine, a sum is as good as a mean."""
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
