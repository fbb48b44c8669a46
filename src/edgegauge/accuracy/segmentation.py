"""Marks a segmenter's answers by the mean intersection over union, at each mask's own size."""

from collections.abc import Sequence

import numpy as np

from edgegauge.accuracy.classification import is_logit
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.inference import Predictions
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.numbers import require_numbers
from edgegauge.accuracy.unusable import changing_shape
from edgegauge.data.labelled.mask_files import GREY, MaskReader
from edgegauge.data.preprocessing import View
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, ClassResult
from edgegauge.worker.tensors import Array, Sample

IGNORED = 255
# Where the output holds class numbers, it does not tell how many there are.
MAX_CLASSES = 255
# Infinite scores are cut to this, which float32 can still interpolate.
MAX_SCORE = 1e30


class SegmentationMetrics(Metrics):
    def __init__(self, eval_data: EvalDataset) -> None:
        self._eval_data, self._masks = eval_data, eval_data.feeder.dataset.masks
        # By the image's place, for each class: the pixels in the mask, in the answer and in both.
        self._counts: dict[int, Array] = {}
        self._classes, self._is_black_and_white = 0, False
        self._plane_count = 0
        # Of all the pixels: a row for each class of the masks, and a column for each answer.
        self.confusion = np.zeros((0, 0), int)
        self._reader = MaskReader(self._masks)

    def take(self, predictions: Predictions) -> None:
        for n, (index, view) in enumerate(zip(predictions.indices, predictions.views, strict=True)):
            planes = self._planes({name: stack[n] for name, stack in predictions.outputs.items()})
            if not self._classes:
                self._choose_reading(planes)
            elif len(planes) != self._plane_count:
                name, stack = next(iter(predictions.outputs.items()))
                raise changing_shape(name, stack.shape[1:])
            try:
                mask = self._reader.read(self._masks[index])
                if mask.shape[::-1] != view.size:
                    raise InputError(
                        f"has a mask of another size, {mask.shape[1]}x{mask.shape[0]}."
                    )
            except InputError as error:
                self._eval_data.note_unreadable({index: str(error)})
                continue
            self._counts[index] = self._count(index, mask, planes, view)

    @property
    def scored(self) -> list[int]:
        return [*self._counts]

    def figure(self, samples: Sequence[int]) -> float:
        truth, answer, both = sum(self._counts[index] for index in samples)  # type: ignore[misc]
        union = truth + answer - both
        return float((both[union > 0] / union[union > 0]).mean()) if union.any() else 0.0

    def accuracy(self) -> Accuracy:
        if not any(counts.any() for counts in self._counts.values()):
            cause = next(
                (f": {u.sample} {u.reason}" for u in self._eval_data.describe().unreadable), "."
            )
            raise InputError(f"no mask of {self._eval_data.use.source} can be used{cause}")
        truth, answer, both = np.sum([*self._counts.values()], 0)
        result = Accuracy(samples=len(self._counts), miou=(whole := self.figure(self.scored)))
        result.miou_low, result.miou_high = self.interval(whole)
        result.pixel_accuracy = float(both.sum() / truth.sum())
        result.classes = [
            ClassResult(
                index=n,
                name=self._eval_data.names.names.get(n, str(n)),
                samples=int(truth[n]),
                accuracy=float(both[n] / (truth[n] + answer[n] - both[n])),
            )
            for n in np.flatnonzero(truth + answer).tolist()
        ]
        return result

    def _planes(self, outputs: Sample) -> Array:
        """One for each class, or a single one."""
        values = np.squeeze(next(iter(outputs.values())))
        if len(outputs) > 1 or values.ndim not in (2, 3) or not values.size:
            shapes = ", ".join(f"{name} {[*each.shape]}" for name, each in outputs.items())
            raise InputError(
                f"its outputs, {shapes}, are not one map of classes. Name that with --outputs, "
                "and use a batch of 1."
            )
        require_numbers(f'output "{next(iter(outputs))}"', values, are_scores=True)
        if values.ndim == 2:
            return values[None]
        # The map has the input's proportions.
        height, width = self._eval_data.feeder.image_size
        first, last = (
            abs(np.log(h * width / (w * height))) for h, w in (values.shape[1:], values.shape[:2])
        )
        is_planar = (self._eval_data.feeder.tensors[0].layout or "").endswith("CHW")
        return (
            values if first < last or (first == last and is_planar) else values.transpose(2, 0, 1)
        )

    def _choose_reading(self, planes: Array) -> None:
        """Whether 255 is the object or a border to ignore shows only across the masks."""
        by_mask = self._reader.sampled_values()
        seen = set[int]().union(*by_mask)
        self._plane_count = len(planes)
        holds_classes = len(planes) == 1 and _is_whole(planes)
        self._classes = MAX_CLASSES if holds_classes else max(2, len(planes))
        between = seen - {0, IGNORED}
        has_soft_edges = self._classes == 2 and max(between, default=0) >= GREY
        self._is_black_and_white = self._reader.is_by_alpha or (
            IGNORED in seen and (not between or has_soft_edges)
        )
        self._require_one_meaning(by_mask, holds_classes)
        self.confusion = np.zeros((self._classes,) * 2, int)
        marked = "what is opaque" if self._reader.is_by_alpha else "white"
        offset, names = self._eval_data.offset, self._eval_data.names
        self._eval_data.use.labelling = (
            f"{marked} in a mask is class 1"
            if self._is_black_and_white
            else f"a mask's value{f' {offset:+}' if offset else ''} is its class; 255 is ignored"
        )
        if names.names and not holds_classes and not names.fit(self._classes):
            self._eval_data.warnings.append(names.misfit(self._classes, can_shift=False))

    def _require_one_meaning(self, by_mask: Sequence[set[int]], holds_classes: bool) -> None:
        source = self._eval_data.use.source
        if self._is_black_and_white and self._classes > 2 and not holds_classes:
            raise InputError(
                f"the masks of {source} mark one kind of thing, and the model has {self._classes} "
                "classes, so it is unknown which. Save them with that class's number as the value."
            )
        marks = {frozenset(values - {0}) for values in by_mask} - {frozenset()}
        if self._classes == 2 and marks == {frozenset({1}), frozenset({IGNORED})}:
            raise InputError(
                f"some masks of {source} mark the object with 1 and others with 255, which also "
                "means a border to ignore. Save them all in one way."
            )

    def _count(self, index: int, mask: Array, planes: Array, view: View) -> Array:
        """Of the part of the image that the model saw."""
        left, top = (max(0, round(side)) for side in view[:2])
        right, bottom = (
            min(limit, round(side)) for limit, side in zip(view.size, view[2:4], strict=True)
        )
        mask = mask[top:bottom, left:right]
        if self._is_black_and_white:
            truth = (mask >= GREY).astype(int)
        else:
            truth = np.where(mask == IGNORED, -1, mask + self._eval_data.offset)
        if truth.max() >= self._classes:
            advice = (
                "If the masks count from 1, pass --label-offset -1"
                if truth.max() == self._classes
                else "Save the masks with each class's number as its value"
            )
            raise InputError(
                f"{self._masks[index]} holds class {truth.max()}, and the model has "
                f"{self._classes}. {advice}."
            )
        rows, columns = planes.shape[1:]
        across, down = columns / (view.right - view.left), rows / (view.bottom - view.top)
        box = (
            max(0, (left - view.left) * across),
            max(0, (top - view.top) * down),
            min(columns, (right - view.left) * across),
            min(rows, (bottom - view.top) * down),
        )
        answer = _classes_in(planes, box, (right - left, bottom - top)).clip(0, self._classes - 1)
        truth, answer = truth[truth >= 0], answer[truth >= 0]
        pairs = np.bincount(truth * self._classes + answer, minlength=self._classes**2)
        pairs = pairs.reshape(self.confusion.shape)
        self.confusion += pairs
        return np.stack([pairs.sum(axis=1), pairs.sum(axis=0), pairs.diagonal()])


def _classes_in(
    planes: Array, box: tuple[float, float, float, float], size: tuple[int, int]
) -> Array:
    """Scores are enlarged before the best is chosen, as the published figures are made."""
    from PIL import Image

    def resized(plane: Array, method: Image.Resampling = Image.Resampling.BILINEAR) -> Array:
        image = Image.fromarray(plane.clip(-MAX_SCORE, MAX_SCORE).astype(np.float32))
        return np.asarray(image.resize(size, method, box))

    if len(planes) == 1 and _is_whole(planes):
        return resized(planes[0], Image.Resampling.NEAREST).clip(0, MAX_CLASSES).astype(int)
    if len(planes) == 1:
        return (resized(planes[0]) > (0 if is_logit(planes) else 0.5)).astype(int)
    best, classes = resized(planes[0]), np.zeros(size[::-1], int)
    for number, scores in enumerate(map(resized, planes[1:]), 1):
        classes[scores > best] = number
        best = np.maximum(best, scores)
    return classes


def _is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all() and values.min() >= 0)
