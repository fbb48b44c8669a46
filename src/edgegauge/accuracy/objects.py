"""From a detector's outputs to objects, with the settings that its makers validate with."""

import numpy as np

from edgegauge.accuracy.numbers import require_numbers
from edgegauge.accuracy.unusable import OutputValuesError
from edgegauge.check.tasks.detection import iou
from edgegauge.contract.outputs.detector import Candidates, Detector, MisfitError
from edgegauge.contract.outputs.detector_layouts import ROUNDING
from edgegauge.worker.tensors import Array, Sample

MIN_SCORE, MAX_CANDIDATES, MAX_OBJECTS = 0.001, 30_000, 300
# Comparing this many candidates in one step is far quicker than taking them one by one.
SUPPRESSED_AT_ONCE = 384


def objects_in(
    detector: Detector, outputs: Sample, size: tuple[int, int], *, obey_count: bool = True
) -> Array:
    """Return a row for each object: left, top, right and bottom from 0 to 1, score and class.

    `size` is the input's height and width.
    """
    meaning = detector.meaning
    try:
        with np.errstate(all="ignore"):
            found = _read_sound(detector, outputs)
            boxes, scores, named = found if obey_count else detector.read(outputs, obey_count=False)
    except MisfitError as error:
        raise OutputValuesError(f"{error} for a sample of the data. Check the export.") from None
    if meaning.box_units == "pixels":
        boxes = boxes / np.tile(size[::-1], 2)
    if named is not None:
        objects: Array = np.column_stack([boxes, scores, named])
        return objects.compress(np.isfinite(objects).all(1) & (objects[:, 4] > MIN_SCORE), 0)
    is_kept = scores > MIN_SCORE
    if meaning.activation == "softmax" and meaning.max_iou == 1:
        # A query of DETR is one object, of one class.
        is_kept &= scores == scores.max(axis=1, keepdims=True)
    anchors, classes = np.nonzero(is_kept)
    order = np.argsort(-scores[anchors, classes], kind="stable")[:MAX_CANDIDATES]
    anchors, classes = anchors[order], classes[order]
    objects = np.column_stack([boxes[anchors], scores[anchors, classes], classes])
    return objects[
        _survivors(boxes[anchors], classes, 1 if meaning.max_iou is None else meaning.max_iou)
    ]


def _read_sound(detector: Detector, outputs: Sample) -> Candidates:
    """Read and test the rows up to a list's count. The model did not write those past it."""
    meaning = detector.meaning
    if meaning.count:
        require_numbers("its count of objects", outputs[detector.outputs[-1]])
    elif meaning.activation in (None, "none"):
        for name in detector.outputs:
            require_numbers(f'output "{name}"', outputs[name])
    found = detector.read(outputs)
    for values in (each for each in found if each is not None):
        require_numbers("its list of objects", values)
    if (np.abs(found.scores - 0.5) > 0.5 + ROUNDING).any():
        raise OutputValuesError(
            f'"{meaning.scores}" does not hold scores from 0 to 1. Export the detector with its '
            "decoding, which turns offsets and logits into boxes and scores."
        )
    return found


def _survivors(corners: Array, classes: Array, max_iou: float) -> list[int]:
    """The best come first, and each suppresses those of its class that overlap it."""
    kept: list[int] = []
    for start in range(0, len(corners), SUPPRESSED_AT_ONCE):
        places = np.array([*kept, *range(start, min(start + SUPPRESSED_AT_ONCE, len(corners)))])
        better, worse = np.nonzero(np.triu(classes[places, None] == classes[places], 1))
        overlaps = iou(corners[places[better]], corners[places[worse]]) > max_iou
        is_kept = [True] * len(places)
        for winner, loser in zip(better[overlaps].tolist(), worse[overlaps].tolist(), strict=True):
            if is_kept[winner]:
                is_kept[loser] = False
        kept = places[is_kept].tolist()
        if len(kept) >= MAX_OBJECTS:
            break
    return kept[:MAX_OBJECTS]
