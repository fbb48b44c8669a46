"""Reads boxes, scores and classes from a detector's outputs, as its contract says."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from edgegauge.formats.contract import TaskMeaning
from edgegauge.worker.tensors import Array, Sample

FIELDS = ("boxes", "scores", "objectness", "classes", "count")
COLUMNS = re.compile(r"(.*)\[([0-9]+)(?::([0-9]+))?\]", re.DOTALL)


class MisfitError(ValueError):
    """The outputs lack something that the contract names. The text says what."""


class Field(NamedTuple):
    output: str
    # None stands for the whole output.
    columns: slice | None

    @classmethod
    def parse(cls, text: str, outputs: Collection[str]) -> "Field":
        if text in outputs:
            return cls(text, None)
        if not (match := COLUMNS.fullmatch(text)) or match[1] not in outputs:
            raise MisfitError(f'there is no output "{text}"')
        return cls(match[1], slice(int(match[2]), int(match[3] or int(match[2]) + 1)))


class Candidates(NamedTuple):
    """A row for each box, of all the images of a batch."""

    # Left, top, right and bottom, unless they are offsets or their format is unknown.
    boxes: Array
    # One column for each class. In a list, there is one column, and `classes` names it.
    scores: Array
    classes: Array | None


class Detector:
    """Its methods raise MisfitError."""

    def __init__(self, meaning: TaskMeaning, outputs: Collection[str]) -> None:
        self.meaning = meaning
        given = {name: text for name in FIELDS if (text := getattr(meaning, name))}
        self._fields = {name: Field.parse(text, outputs) for name, text in given.items()}
        self.outputs = tuple(dict.fromkeys(field.output for field in self._fields.values()))
        # Whether the graph has already chosen the boxes and their classes.
        self.is_list = "classes" in given

    def read(self, sample: Sample, *, obey_count: bool = True) -> Candidates:
        boxes = self._columns("boxes", sample)
        if boxes.shape[1] < 4:
            raise MisfitError(f'"{self.meaning.boxes}" has no four values for each box')
        rows = len(boxes)
        scores = self._probabilities(self._columns("scores", sample, rows))
        if "objectness" in self._fields:
            scores = scores * self._columns("objectness", sample, rows)[:, :1]
        classes = self._columns("classes", sample, rows)[:, 0] if self.is_list else None
        if self.is_list and scores.shape[1] != 1:
            raise MisfitError(f'"{self.meaning.scores}" has more than one score for each box')
        used = slice(self.count(sample) if obey_count else None)
        corners = as_corners(boxes[used, :4], self.meaning.box_format)
        return Candidates(corners, scores[used], None if classes is None else classes[used])

    def count(self, sample: Sample) -> int | None:
        """Return how many rows are used. The others are left over from other calls."""
        if "count" not in self._fields:
            return None
        values = sample[self._fields["count"].output].ravel()[:1]
        return int(np.nan_to_num(values).clip(0, 2**31).sum())

    def unread(self, sample: Sample, min_score: float) -> Sample:
        """Mark the values that describe the boxes of less than this score, which nobody reads."""
        best = self.read(sample, obey_count=False).scores.max(axis=1, initial=0)
        scoring = [self._fields[name] for name in ("scores", "objectness") if name in self._fields]
        masks = {}
        for name in {self._fields[key].output for key in {"boxes", "classes"} & {*self._fields}}:
            values = self._oriented(sample[name])
            mask = np.repeat((best < min_score)[:, None], values.size // max(1, len(best)), axis=1)
            for field in (field for field in scoring if field.output == name):
                mask[:, field.columns] = False
            masks[name] = self._oriented(mask.reshape(values.shape))
        return masks

    def _oriented(self, values: Array) -> Array:
        return values.swapaxes(-1, -2) if self.meaning.transposed and values.ndim > 1 else values

    def _columns(self, key: str, sample: Sample, rows: int | None = None) -> Array:
        field = self._fields[key]
        values = self._oriented(sample[field.output])
        if field.columns or rows is None:
            width = values.shape[-1] if values.ndim > 1 else 4
        else:
            width = values.size // rows if rows else 1
        needed = field.columns.stop if field.columns else 1
        if width < needed or values.size % width or rows not in (None, values.size // width):
            shape = [*sample[field.output].shape]
            raise MisfitError(f'output "{field.output}", of the shape {shape}, lacks the {key}')
        table = values.reshape(-1, width)[:, field.columns or slice(None)]
        if not table.shape[1]:
            raise MisfitError(f'"{getattr(self.meaning, key)}" names no column')
        return table

    def _probabilities(self, values: Array) -> Array:
        if self.meaning.activation == "softmax":
            values = softmax(values)
        elif self.meaning.activation == "sigmoid":
            values = (1 + np.tanh(values / 2)) / 2
        if (background := self.meaning.background) is None:
            return values
        if background >= values.shape[1]:
            raise MisfitError(f'"{self.meaning.scores}" has no column {background}')
        return np.delete(values, background, axis=1)


def softmax(values: Array) -> Array:
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def as_corners(boxes: Array, box_format: str | None) -> Array:
    if box_format == "cxcywh":
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    return boxes[:, [1, 0, 3, 2]] if box_format == "yxyx" else boxes
