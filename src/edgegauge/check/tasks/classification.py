"""The same top class."""

from collections.abc import Sequence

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
            total += int(found.is_kept.sum())
            same += int((found.is_kept & (found.expected == found.actual)).sum())
            overturned += int(found.is_overturned.sum())
        return Agreement(
            task="classification",
            value=same / total if total else None,
            agrees=False if overturned else (total and same > MIN_SAME * total) or None,
            summary=f"top class {same}/{total}",
        )
