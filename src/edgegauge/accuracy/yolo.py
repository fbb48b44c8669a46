"""From a YOLO model's output to objects, with the settings that its makers validate with."""

import math
from typing import NamedTuple

import numpy as np

from edgegauge.accuracy.numbers import require_numbers
from edgegauge.accuracy.unusable import OutputValuesError, changing_shape
from edgegauge.check.tasks.detection import iou
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array, Sample

MIN_SCORE, MAX_CANDIDATES, MAX_OBJECTS = 0.001, 30_000, 300
# Comparing this many candidates in one step is far quicker than taking them one by one.
SUPPRESSED_AT_ONCE = 384
V5_IOU, V8_IOU = 0.6, 0.7
STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
MASK_COEFFICIENTS, LIST_COLUMNS = 32, 6
# Exports to .tflite give boxes as fractions of the image. In pixels, some centre lies past this.
MAX_FRACTION = 2
# Quantisation takes a score this far past 0 or 1.
ROUNDING = 0.02


class Head(NamedTuple):
    output: str
    # The input's height and width.
    size: tuple[int, int]
    classes: int
    is_transposed: bool = False
    has_objectness: bool = False
    # Rows of corners, score and class, which need no suppression.
    is_list: bool = False

    @property
    def max_iou(self) -> float:
        return V5_IOU if self.has_objectness else V8_IOU

    def describe(self) -> str:
        if self.is_list:
            return "a list of corners, score and class"
        return (
            f"a YOLO{'v5' if self.has_objectness else 'v8'} head, with scores above {MIN_SCORE} "
            f"and suppression above an IoU of {self.max_iou}"
        )


def find_head(outputs: Sample, size: tuple[int, int], classes: int, counted_in: str) -> Head:
    """Only the number of classes tells an objectness from one more class, so it must fit."""
    tables = {
        n: v.shape[-2:] for n, v in outputs.items() if v.ndim > 1 and math.prod(v.shape[:-2]) == 1
    }
    shapes = ", ".join(str([*values.shape]) for values in outputs.values())
    if len(tables) != 1 or min(*next(iter(tables.values()))) < 5:
        raise InputError(
            f"its outputs, {shapes}, are neither a YOLO head nor boxes, classes and scores. Export "
            "the detector with its post-processing, and a batch of 1."
        )
    ((name, shape),) = tables.items()
    cells = {sum(math.ceil(size[0] / s) * math.ceil(size[1] / s) for s in each) for each in STRIDES}
    # YOLOv5 and v7 have three anchors in each cell.
    triples = {3 * count for count in cells} - cells
    if shape[1] == LIST_COLUMNS and shape[0] not in cells | triples and shape[0] <= MAX_OBJECTS:
        return Head(name, size, classes, is_list=True)
    known = [count in cells | triples for count in shape]
    is_transposed = known[1] if known[0] != known[1] else shape[0] < shape[1]
    anchors, columns = shape[::-1] if is_transposed else shape
    spare = columns - 4 - classes - MASK_COEFFICIENTS * (len(outputs) - 1)
    # YOLOv8 puts the anchors last, and has no objectness.
    if spare not in ((1,) if anchors in triples else (0,) if is_transposed else (0, 1)):
        raise InputError(
            f"its output, {shapes}, does not fit a YOLO head for the {classes} classes of "
            f"{counted_in}. Pass the model's own class names with --labels."
        )
    return Head(name, size, classes, is_transposed, has_objectness=spare == 1)


def decode(head: Head, outputs: Sample) -> Array:
    """A line of top, left, bottom and right from 0 to 1, score and class for each object."""
    values = outputs[head.output]
    columns = LIST_COLUMNS if head.is_list else 4 + head.has_objectness + head.classes
    is_table = values.ndim > 1 and math.prod(values.shape[:-2]) == 1
    if not is_table or values.shape[-2 if head.is_transposed else -1] < columns:
        raise changing_shape(head.output, values.shape)
    table = values.reshape(values.shape[-2:])
    rows = table.T if head.is_transposed else table
    require_numbers(f'output "{head.output}"', rows)
    boxes = rows[:, [1, 0, 3, 2]]
    if np.abs(boxes[:, :2]).max(initial=0) > MAX_FRACTION:
        boxes = boxes / np.tile(head.size, 2)
    scores = rows[:, 4 : 5 if head.is_list else 4 + head.has_objectness + head.classes]
    is_decoded = (np.abs(scores - 0.5) <= 0.5 + ROUNDING).all() and (
        (rows[:, 5] == rows[:, 5].round()).all()
        if head.is_list
        else (boxes[:, 2:] < -ROUNDING / 10).sum() <= 0.02 * len(rows)
    )
    if not is_decoded:
        raise OutputValuesError(
            f'output "{head.output}" does not hold boxes followed by scores from 0 to 1. Export '
            "the detector with its decoding, which turns offsets and logits into those."
        )
    if head.is_list:
        return np.column_stack([boxes, rows[:, 4:]])[scores[:, 0] > MIN_SCORE]
    scores = scores[:, 1:] * scores[:, :1] if head.has_objectness else scores
    anchors, classes = np.nonzero(scores > MIN_SCORE)
    order = np.argsort(-scores[anchors, classes], kind="stable")[:MAX_CANDIDATES]
    anchors, classes = anchors[order], classes[order]
    centres, halves = boxes[anchors, :2], boxes[anchors, 2:] / 2
    corners = np.hstack([centres - halves, centres + halves])
    objects = np.column_stack([corners, scores[anchors, classes], classes])
    return objects[_survivors(corners, classes, head.max_iou)]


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
