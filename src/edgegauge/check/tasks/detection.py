"""The fraction of detections that the other side also makes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.check.tasks.task import Task
from edgegauge.contract.outputs.detector import Candidates, Detector, MisfitError
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# The usual score threshold and IoU for suppression.
MIN_SCORE, SUPPRESSION_IOU = 0.25, 0.5
# A counterpart has the same class and a score this close. Nearer than this to the threshold or to
# the end of a list, a detection may come and go.
SCORE_MARGIN = 0.15
# A raw head offers the very same anchor. In a list, a neighbour may have won the suppression.
RAW_IOU, LIST_IOU = 0.7, 0.5
# Offsets from an anchor agree within this fraction of their size.
OFFSET_FRACTION = 0.2
MAX_CANDIDATES, MAX_DETECTIONS = 3000, 300
MIN_MATCHED, MAX_LOST = 0.8, 0.1


class Detections(NamedTuple):
    """The best first."""

    boxes: Array
    scores: Array
    classes: Array
    anchors: Array
    # Where the list ends, or the candidates were cut off.
    last_score: float


class Detection(Task):
    def __init__(self, detector: Detector) -> None:
        self.outputs, self.is_list, self._detector = detector.outputs, detector.is_list, detector
        self._has_offsets = detector.meaning.box_format == "offsets"

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        matched = total = lost = 0
        for ours, theirs in zip(expected, actual, strict=True):
            try:
                first, second = (self._likely(self._detector.read(each)) for each in (ours, theirs))
            except MisfitError:
                return Agreement(task="detection", value=0.0, agrees=False, summary="no boxes")
            missed = [*self._unmatched(first, second)]
            invented = [*self._unmatched(second, first)]
            count = len(self._survivors(first))
            matched, total = matched + count - len(missed), total + count + len(invented)
            lost += sum(missed) + sum(invented)
        if not total:
            return Agreement(task="detection", value=None, agrees=None, summary="no detections")
        is_same = not lost and matched >= MIN_MATCHED * total
        return Agreement(
            task="detection",
            value=matched / total,
            agrees=False if lost > MAX_LOST * total else is_same or None,
            summary=f"detections {matched}/{total}",
        )

    def untested(self, expected: Sequence[Sample]) -> str | None:
        if any((self._detector.read(each).scores >= MIN_SCORE).any() for each in expected):
            return None
        return "the reference detects nothing on any input"

    def unread(self, expected: Sample) -> Sample:
        return self._detector.unread(expected, MIN_SCORE - SCORE_MARGIN)

    def _likely(self, found: Candidates) -> Detections:
        anchors, columns = np.nonzero(found.scores >= MIN_SCORE - SCORE_MARGIN)
        order = np.argsort(-found.scores[anchors, columns], kind="stable")[:MAX_CANDIDATES]
        anchors, columns = anchors[order], columns[order]
        boxes = found.boxes[anchors].astype(np.float64)
        classes = columns if found.classes is None else found.classes[anchors]
        scores = found.scores[anchors, columns]
        last = (found.scores if self.is_list else scores).min(initial=1.0)
        return Detections(boxes, scores, classes, anchors, float(last))

    def _survivors(self, found: Detections) -> list[int]:
        is_open, kept = found.scores >= MIN_SCORE, list[int]()
        if self.is_list or self._has_offsets:
            return [*np.flatnonzero(is_open)[:MAX_DETECTIONS]]
        while is_open.any() and len(kept) < MAX_DETECTIONS:
            kept.append(best := int(is_open.argmax()))
            overlaps = iou(found.boxes[best], found.boxes) > SUPPRESSION_IOU
            is_open &= ~(overlaps & (found.classes == found.classes[best]))
            is_open[best] = False
        return kept

    def _unmatched(self, ours: Detections, theirs: Detections) -> Iterator[bool]:
        """For each detection without a counterpart: whether it was a clear one."""
        is_cut = self.is_list or len(theirs.scores) == MAX_CANDIDATES
        is_cut = is_cut and len(theirs.scores) >= len(ours.scores) > 1
        threshold = max(MIN_SCORE, ours.last_score if is_cut else 0)
        for index in self._survivors(ours):
            box, score = ours.boxes[index], ours.scores[index]
            if self._has_offsets:
                allowed = OFFSET_FRACTION * np.sqrt(np.square(ours.boxes).mean())
                is_near = np.abs(theirs.boxes - box).max(axis=1, initial=0) <= allowed
                is_near &= theirs.anchors == ours.anchors[index]
            else:
                is_near = iou(box, theirs.boxes) >= (LIST_IOU if self.is_list else RAW_IOU)
            is_alike = np.abs(theirs.scores - score) <= SCORE_MARGIN
            if not (is_near & is_alike & (theirs.classes == ours.classes[index])).any():
                yield bool(score > threshold + SCORE_MARGIN)


def iou(box: Array, boxes: Array) -> Array:
    """Return the overlap of each of `boxes` with `box`, which is one box or one for each."""

    def area(low: Array, high: Array) -> Array:
        return np.asarray((high - low).clip(0).prod(axis=-1))

    shared = area(np.maximum(box[..., :2], boxes[:, :2]), np.minimum(box[..., 2:], boxes[:, 2:]))
    union = area(box[..., :2], box[..., 2:]) + area(boxes[:, :2], boxes[:, 2:]) - shared
    # A box without area still matches itself.
    return np.where((boxes == box).all(axis=1), 1.0, shared / np.maximum(union, 1e-30))
