"""The same top class."""

from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.choices import Scores
from edgegauge.check.tasks.task import Task, pairs_of
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Sample

# With more ties than this lost, the inputs are too ambiguous to show agreement.
MIN_SAME = 0.5


class Classification(Task):
    def __init__(self, output: str, scores: Scores) -> None:
        self.outputs, self._scores = (output,), scores

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        same = total = overturned = 0
        for pair in pairs_of(self.outputs[0], expected, actual):
            found = self._scores.choices(*pair)
            is_same = (found.expected == found.actual)[found.is_kept]
            if self._scores.is_threshold:
                # Most labels are a plain no, so only the whole set of them shows a change.
                is_same = is_same.all(keepdims=True)
            same, total = same + int(is_same.sum()), total + is_same.size
            overturned += int(found.is_overturned.sum())
        decision = "same decision" if self._scores.is_threshold else "top class"
        return Agreement(
            task="classification",
            value=same / total if total else None,
            agrees=False if overturned else (total and same > MIN_SAME * total) or None,
            summary=f"{decision} {same}/{total}",
        )

    def untested(self, expected: Sequence[Sample]) -> str | None:
        name, scores = self.outputs[0], self._scores
        if scores.axis is None:
            return None
        is_binary = (
            scores.is_probability and np.atleast_1d(expected[0][name]).shape[scores.axis] == 2
        )
        if not (scores.is_threshold or is_binary):
            return None
        found = (scores.choices(*pair).expected for pair in pairs_of(name, expected, expected))
        made = {each for choices in found for each in np.unique(choices).tolist()}
        threshold = "0.5" if scores.is_probability else "0"
        if 1 not in made:
            subject = f'class 1 of output "{name}"' if is_binary else f'output "{name}"'
            return f"no input took {subject} above {threshold}"
        if 0 not in made and scores.is_threshold and len(expected) > 1:
            return f'no input took output "{name}" below {threshold}'
        return None
