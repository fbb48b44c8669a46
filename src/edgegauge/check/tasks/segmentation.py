"""The fraction of pixels with the same class."""

from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.choices import Scores
from edgegauge.check.tasks.task import Task, pairs_of, percent
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Sample

# Both as fractions of the pixels outside the commonest class. Most of a mask is background, so
# 99% of all pixels can agree with the object lost.
MAX_OVERTURNED, MAX_DIFFERENT = 0.02, 0.1
# Each of so many changed pixels may be a near-tie, and still the mask is another one.
MAX_TIED = 0.25
# A mask with less foreground than this shows too little.
MIN_FOREGROUND = 0.002


class Segmentation(Task):
    def __init__(self, output: str, scores: Scores) -> None:
        self.outputs, self._scores = (output,), scores

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        total = different = overturned = foreground = 0
        for pair in pairs_of(self.outputs[0], expected, actual):
            found = self._scores.choices(*pair)
            _, counts = np.unique(found.expected, return_counts=True)
            total += found.expected.size
            foreground += found.expected.size - int(counts.max(initial=0))
            different += int((found.expected != found.actual).sum())
            overturned += int(found.is_overturned.sum())
        least = MIN_FOREGROUND * total
        agrees = (foreground > least and different <= MAX_DIFFERENT * foreground) or None
        is_other = overturned > max(MAX_OVERTURNED * foreground, least)
        is_other |= foreground > least and different > MAX_TIED * foreground
        value = 1 - different / max(total, 1)
        return Agreement(
            task="segmentation",
            value=value,
            agrees=False if is_other else agrees,
            summary=f"{percent(value)} of pixels" + ("" if foreground else ", empty mask"),
        )

    def untested(self, expected: Sequence[Sample]) -> str | None:
        seen = set()
        for pair in pairs_of(self.outputs[0], expected, expected):
            seen.update(np.unique(self._scores.choices(*pair).expected).tolist())
            if len(seen) > 1:
                return None
        return f"the reference's mask is {'empty' if 0 in seen else 'of one class'} on every input"
