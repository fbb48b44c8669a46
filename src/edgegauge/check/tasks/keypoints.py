"""The fraction of key points that lie where the reference's do."""

from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.task import Task, pairs_of, percent
from edgegauge.contract.outputs.observed import is_unit_range
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# Of the object's size, as in PCK@0.05. A point from a heat map is only as exact as the map's cells,
# so it gets this fraction of the image.
MAX_DISTANCE = 0.05
MIN_SAME, MAX_DIFFERENT = 0.98, 0.8
# Points are drawn from a confidence of 0.3 on. Just above that, they come and go as boxes do.
MIN_CONFIDENCE = 0.45


class Keypoints(Task):
    def __init__(self, output: str, point_values: int) -> None:
        self.outputs, self._width = (output,), point_values

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        same = total = 0
        for pair in pairs_of(self.outputs[0], expected, actual):
            ours, theirs = (each.reshape(-1, self._width) for each in pair)
            distances = np.linalg.norm((ours - theirs)[:, :2], axis=1)
            size = np.ptp(ours[:, :2], axis=0).max()
            if (is_found := self._found(ours)) is not None:
                distances, size = distances[is_found], max(1, ours[:, :2].max())
            same += int((distances <= MAX_DISTANCE * size).sum())
            total += len(distances)
        if not total:
            return Agreement(task="keypoints", value=None, agrees=None, summary="no clear points")
        return Agreement(
            task="keypoints",
            value=same / total,
            agrees=False if same < MAX_DIFFERENT * total else same >= MIN_SAME * total or None,
            summary=f"{percent(same / total)} of points",
        )

    def untested(self, expected: Sequence[Sample]) -> str | None:
        found = (self._found(each[self.outputs[0]].reshape(-1, self._width)) for each in expected)
        is_any = any(each is None or each.any() for each in found)
        return None if is_any else "the reference finds no clear point on any input"

    def unread(self, expected: Sample) -> Sample:
        values = expected[self.outputs[0]]
        if (is_found := self._found(values.reshape(-1, self._width))) is None:
            return {}
        return {self.outputs[0]: np.outer(~is_found, [True, True, False]).reshape(values.shape)}

    def _found(self, points: Array) -> Array | None:
        """A third value from 0 to 1 is a confidence. A point that was not found lies anywhere."""
        has_confidence = self._width == 3 and is_unit_range(points[:, 2])
        return points[:, 2] >= MIN_CONFIDENCE if has_confidence else None
