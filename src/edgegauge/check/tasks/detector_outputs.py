"""Reads boxes, scores and classes from the layouts in which detectors are exported."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from edgegauge.check.tasks.choices import is_unit_range
from edgegauge.worker.tensors import Array, Sample

# "offsets" are relative to anchors that the file does not hold.
BoxFormat = Literal["corners", "centre", "offsets"]

MIN_ANCHORS = 64
# Four values and up to a dozen key points.
MAX_BOX_VALUES = 40
# A few boxes of any detector are degenerate.
SOUND_BOXES = 0.95
LIST_COLUMNS = 6
# Over the background, YOLOv8's best class scores about 1e-5 and YOLOv5's about 0.2.
MIN_CONDITIONAL_SCORE = 0.02


class Candidates(NamedTuple):
    """Of one image."""

    boxes: Array
    # One column for each class. In a list, there is one column, and `classes` names it.
    scores: Array
    classes: Array | None = None


class DetectorLayout(NamedTuple):
    outputs: tuple[str, ...]
    # One entry for each image of the batch.
    read: Callable[[Sample], list[Candidates]]
    box_format: BoxFormat
    # Whether the graph has already suppressed overlapping boxes.
    is_list: bool


def find_layout(samples: Sequence[Sample]) -> DetectorLayout | None:
    """`samples` hold the reference's numeric outputs."""
    for finder, is_list in (
        (_separate_lists, True),
        (_joined_list, True),
        (_joined_head, False),
        (_separate_heads, False),
    ):
        if found := finder(samples):
            names, read = found
            boxes = np.concatenate([each.boxes for sample in samples for each in read(sample)])
            return DetectorLayout(names, read, "corners" if is_list else _format_of(boxes), is_list)
    return None


Found = tuple[tuple[str, ...], Callable[[Sample], list[Candidates]]] | None


def _separate_lists(samples: Sequence[Sample]) -> Found:
    """As TFLite_Detection_PostProcess, torchvision and RT-DETR give them."""
    names = list(samples[0])
    for boxes in (name for name in names if samples[0][name].shape[-1:] == (4,)):
        lists = [n for n in names if all(4 * s[n].size == s[boxes].size for s in samples)]
        values = {name: _all(samples, name) for name in lists}
        scores = [n for n in lists if is_unit_range(values[n]) and not _is_whole(values[n])]
        labels = [name for name in lists if _is_whole(values[name])]
        if scores and labels:
            counts = [n for n in names if samples[0][n].size == 1 and n not in lists]
            used = (boxes, scores[0], labels[0], *counts[:1])
            return used, partial(_read_separate_lists, used)
    return None


def _read_separate_lists(names: tuple[str, ...], sample: Sample) -> list[Candidates]:
    boxes, scores, classes, *count = (sample[name].ravel() for name in names)
    size = min(boxes.size // 4, scores.size, classes.size)
    # What lies beyond the count is left over from other calls.
    size = int(np.clip(np.nan_to_num(count[0][0]), 0, size)) if count else size
    return [Candidates(boxes[: 4 * size].reshape(-1, 4), scores[:size, None], classes[:size])]


def _joined_list(samples: Sequence[Sample]) -> Found:
    """Rows of box, score and class, as YOLOv10 gives; or of class, score and box, as Paddle's."""
    for name, first in samples[0].items():
        if first.ndim < 2 or first.shape[-1] != LIST_COLUMNS:
            continue
        rows = _all(samples, name).reshape(-1, LIST_COLUMNS)
        for box, score, label in ((slice(4), 4, 5), (slice(2, None), 1, 0)):
            scores = rows[:, score]
            if _is_whole(rows[:, label]) and is_unit_range(scores) and not _is_whole(scores):
                return (name,), partial(_read_joined_list, name, box, score, label)
    return None


def _read_joined_list(
    name: str, box: slice, score: int, label: int, sample: Sample
) -> list[Candidates]:
    values = sample[name].ravel()
    rows = values[: values.size - values.size % LIST_COLUMNS].reshape(-1, LIST_COLUMNS)
    return [Candidates(rows[:, box], rows[:, score, None], rows[:, label])]


def _joined_head(samples: Sequence[Sample]) -> Found:
    """A raw YOLO head: a box and its scores for each anchor, then any masks or key points."""
    for name, first in samples[0].items():
        if first.ndim != 3 or min(first.shape[1:]) < 5 or max(first.shape[1:]) < MIN_ANCHORS:
            continue
        is_last = first.shape[1] > first.shape[2]
        rows = first[0] if is_last else first[0].T
        bounded = (rows.min(axis=0) >= -1e-6) & (rows.max(axis=0) <= 1.001)
        count = len([*itertools.takewhile(bool, bounded[4:])])
        # A softmax over time steps also lies between 0 and 1, but its first columns are no boxes.
        if not count or (bounded[:4].all() and np.median(rows[:, :2]) < 0.2):
            continue
        has_objectness = count > 1 and _has_objectness(rows[:, 4 : 4 + count])
        return (name,), partial(_read_joined_head, name, is_last, count, has_objectness)
    return None


def _read_joined_head(
    name: str, is_last: bool, count: int, has_objectness: bool, sample: Sample
) -> list[Candidates]:
    images = sample[name] if is_last else sample[name].swapaxes(1, 2)
    scores = images[..., 4 : 4 + count]
    scores = scores[..., 1:] * scores[..., :1] if has_objectness else scores
    return [*map(Candidates, images[..., :4], scores)]


def _has_objectness(scores: Array) -> bool:
    """YOLOv5, v7 and YOLOX put an objectness first, and score classes as if there were an object.

    So some class is likely on the background too, which is most of any image.
    """
    best_class = np.median(scores[:, 1:].max(axis=1))
    return bool(best_class > max(MIN_CONDITIONAL_SCORE, 10 * np.median(scores[:, 0])))


def _separate_heads(samples: Sequence[Sample]) -> Found:
    """Boxes and scores for the same anchors or queries, as raw SSD, BlazeFace and DETR give."""
    heads = {n: v for n, v in samples[0].items() if v.ndim == 3 and v.shape[1] >= MIN_ANCHORS}
    pairs = [
        (boxes, scores)
        for boxes, scores in itertools.permutations(heads, 2)
        if heads[boxes].shape[:2] == heads[scores].shape[:2]
        and 4 <= heads[boxes].shape[2] <= MAX_BOX_VALUES
        and (heads[boxes].shape[2] == 4 or heads[scores].shape[2] == 1)
        and heads[scores].shape[2] != 4
    ]
    if not pairs:
        return None
    boxes, scores = pairs[0]
    first = heads[scores][0]
    is_probability = is_unit_range(first)
    # A softmax has a class for "nothing", which wins nearly everywhere.
    background = int(first.mean(axis=0).argmax())
    has_background = first.shape[1] > 1 and first[:, background].mean() > 0.5

    def read(sample: Sample) -> list[Candidates]:
        values = sample[scores]
        if not is_probability and has_background:
            values = np.exp(values - values.max(axis=-1, keepdims=True))
            values /= values.sum(axis=-1, keepdims=True)
        elif not is_probability:
            values = (1 + np.tanh(values / 2)) / 2
        values = np.delete(values, background, axis=-1) if has_background else values
        return [*map(Candidates, sample[boxes][..., :4], values)]

    return (boxes, scores), read


def _format_of(boxes: Array) -> BoxFormat:
    ordered = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean()
    negative = (boxes[:, 0] < 0).mean()
    if ordered >= SOUND_BOXES > 3 * negative:
        return "corners"
    return "centre" if (boxes >= 0).all(axis=1).mean() >= SOUND_BOXES else "offsets"


def _all(samples: Sequence[Sample], name: str) -> Array:
    return np.concatenate([sample[name].ravel() for sample in samples])


def _is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
