"""Tests an inferred reading of a detector's boxes against the labelled objects."""

from collections import Counter

import numpy as np

from edgegauge.check.tasks.detection import MIN_SCORE, iou
from edgegauge.contract.outputs.detector import as_corners
from edgegauge.data.preprocessing import View
from edgegauge.errors import InputError
from edgegauge.formats.contract import TaskMeaning
from edgegauge.worker.tensors import Array

MIN_IOU, MAX_BOXES = 0.5, 20
# With fewer confident boxes than this, none may lie on an object by bad luck.
MIN_BOXES = 8
ADVICE = "Write the contract with `inspect --save-contract FILE`, and pass it with --contract"


class BoxReading:
    """Counts the confident boxes that lie on an object, for each format that they might have."""

    def __init__(self, meaning: TaskMeaning) -> None:
        self._meaning, self._boxes, self._hits = meaning, 0, Counter[str]()

    def add(self, objects: Array, view: View, truth: Array) -> None:
        """`objects` are as `objects_in` gives them. `truth` has x, y, width and height."""
        confident = objects[objects[:, 4] >= MIN_SCORE][:MAX_BOXES, :4]
        if not truth.size:
            return
        self._boxes += len(confident)
        labelled = np.hstack([truth[:, :2], truth[:, :2] + truth[:, 2:]])
        stored = self._as_stored(confident)
        for name in ("xyxy", "yxyx", "cxcywh"):
            boxes = in_pixels(as_corners(stored, name), view)
            self._hits[name] += sum(iou(box, labelled).max() >= MIN_IOU for box in boxes)

    def require_confirmed(self) -> None:
        """Raise InputError if the labels contradict the format, or fail to confirm a guess."""
        ours, basis = str(self._meaning.box_format), self._meaning.basis.get("box_format")
        if not self._boxes:
            return
        (best, hits), own = self._hits.most_common(1)[0], self._hits[ours]
        if hits > 2 * own + 2:
            raise InputError(
                f"its boxes are read as {ours}, but {hits} of {self._boxes} lie on a labelled "
                f'object as {best}, and {own} as {ours}. {ADVICE}, with box_format = "{best}".'
            )
        if not own and self._boxes >= MIN_BOXES and basis and basis.source == "evidence":
            raise InputError(
                f"none of its {self._boxes} confident boxes lies on a labelled object, so they may "
                f"not be {ours} in {self._meaning.box_units}. Check the data and the preprocessing."
                f" {ADVICE}, to correct or to confirm that reading."
            )

    def _as_stored(self, corners: Array) -> Array:
        if self._meaning.box_format == "cxcywh":
            return np.hstack(
                [(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]
            )
        return as_corners(corners, self._meaning.box_format)


def in_pixels(corners: Array, view: View) -> Array:
    """From fractions of what the model saw to the pixels of the whole image."""
    scale = view.right - view.left, view.bottom - view.top
    return np.asarray(corners * np.tile(scale, 2) + np.tile((view.left, view.top), 2))
