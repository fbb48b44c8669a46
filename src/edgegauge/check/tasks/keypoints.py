"""The fraction of key points that lie where the reference's do."""

from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.task import Task, pairs_of, percent
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Sample

# Of the longer side of the box around the reference's points, as in PCK@0.05.
MAX_DISTANCE = 0.05
MIN_SAME, MAX_DIFFERENT = 0.98, 0.8


class Keypoints(Task):
    def __init__(self, output: str, point_values: int) -> None:
        self.outputs, self._width = (output,), point_values

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        same = total = 0
        for pair in pairs_of(self.outputs[0], expected, actual):
            ours, theirs = (each.reshape(-1, self._width)[:, :2] for each in pair)
            allowed = MAX_DISTANCE * np.ptp(ours, axis=0).max()
            same += int((np.linalg.norm(ours - theirs, axis=1) <= allowed).sum())
            total += len(ours)
        return Agreement(
            task="keypoints",
            value=same / total,
            agrees=False if same < MAX_DIFFERENT * total else same >= MIN_SAME * total or None,
            summary=f"{percent(same / total)} of points",
        )
