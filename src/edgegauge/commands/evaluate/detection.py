"""Marks a detector's answers by COCO's mean average precision."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from edgegauge.commands.evaluate.dataset import EvalDataset
from edgegauge.commands.evaluate.inference import Predictions
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, ClassResult, Difference
from edgegauge.stats.proportions import jackknife, paired_figures
from edgegauge.worker.tensors import Array, Sample

JACKKNIFE_GROUPS = 10
AT_50, AT_75 = 0, 5


class DetectionMetrics:
    def __init__(self, eval_data: EvalDataset, *, obey_count: bool = True) -> None:
        assert eval_data.feeder.dataset.coco
        self._eval_data, self._coco, self._obey_count = (
            eval_data,
            eval_data.feeder.dataset.coco,
            obey_count,
        )
        # By the image's place: a line for each object, of x, y, width, height, score and class.
        self.found: dict[int, Array] = {}
        names = eval_data.names
        if not any(0 in names.find(each["name"]) for each in self._coco["categories"]):
            names = names.without_heading()
        self._names, self._by_name = names, self._categories_by_name(names)
        how = "by name" if self._by_name else "category = class + 1"
        eval_data.use.labelling = how + (
            f", offset {eval_data.offset:+}" if eval_data.offset else ""
        )

    def take(self, predictions: Predictions) -> None:
        if len(predictions.views) < len(predictions.indices):
            raise InputError(
                "a detector's samples must be image files, since boxes are in their pixels."
            )
        for n, (index, view) in enumerate(zip(predictions.indices, predictions.views, strict=True)):
            outputs = {name: stack[n] for name, stack in predictions.outputs.items()}
            top, left, bottom, right, scores, classes = objects_in(
                outputs, obey_count=self._obey_count
            ).T
            width, height = view.right - view.left, view.bottom - view.top
            corner = view.left + left * width, view.top + top * height
            sides = (right - left) * width, (bottom - top) * height
            self.found[index] = np.stack([*corner, *sides, scores, classes], 1)

    def detections(
        self, images: Sequence[int] | None = None, shift: int = 0
    ) -> list[dict[str, Any]]:
        """In COCO's format for results."""
        known, results = {each["id"] for each in self._coco["categories"]}, []
        for index in self.found if images is None else images:
            for *box, score, number in self.found[index].tolist() if index in self.found else ():
                number = round(number) - self._eval_data.offset - shift
                category = self._by_name.get(number) if self._by_name else number + 1
                if category in known:
                    image = self._coco["images"][index]["id"]
                    results.append(
                        {"image_id": image, "category_id": category, "bbox": box, "score": score}
                    )
        return results

    def mean_precision(self, images: Sequence[int], shift: int = 0) -> float:
        """An image that was not reached has no detections."""
        return _mean(self._precisions(images, shift))

    def accuracy(self) -> Accuracy:
        self._warn_of_unnamed_classes()
        precisions = self._precisions([*self.found])
        result = Accuracy(samples=len(self.found), map=(whole := _mean(precisions)))
        result.map50, result.map75 = _mean(precisions[AT_50]), _mean(precisions[AT_75])
        if spread := jackknife(whole, self._without_each):
            result.map_low, result.map_high = (
                max(0, whole - spread.half_width),
                min(1, whole + spread.half_width),
            )
        ids = {self._coco["images"][index]["id"] for index in self.found}
        objects = [
            a["category_id"]
            for a in self._coco["annotations"]
            if a["image_id"] in ids and not a["iscrowd"]
        ]
        for n, category in enumerate(sorted(self._coco["categories"], key=lambda each: each["id"])):
            if count := objects.count(category["id"]):
                result.classes.append(
                    ClassResult(
                        index=category["id"],
                        name=category["name"],
                        samples=count,
                        accuracy=_mean(precisions[..., n]),
                    )
                )
        return result

    def against(
        self, other: "DetectionMetrics", baseline: str, comparisons: int
    ) -> Difference | None:
        if self.found.keys() != other.found.keys():
            return None
        difference = self.mean_precision([*self.found]) - other.mean_precision([*other.found])
        gaps = [a - b for a, b in zip(self._without_each, other._without_each, strict=True)]
        return Difference(
            baseline=baseline, **paired_figures(difference, gaps, comparisons)._asdict()
        )

    def _warn_of_unnamed_classes(self) -> None:
        """A detector shows its number of classes only in what it finds. COCO has 80, or 90."""
        names, offset = self._names, self._eval_data.offset
        highest = max((each[:, 5].max() for each in self.found.values() if len(each)), default=0)
        if names.names and highest - offset > max(names.names) - names.has_background:
            self._eval_data.warnings.append(
                f"The model found objects of class {highest:.0f}, but {names.source} has only "
                f"{len(names.names)} class names. Pass the model's own list with --labels."
            )

    @cached_property
    def _without_each(self) -> list[float]:
        groups = min(JACKKNIFE_GROUPS, len(self.found))
        kept = (
            [index for n, index in enumerate(self.found) if n % groups != g] for g in range(groups)
        )
        return [self.mean_precision(images) for images in kept if images]

    def _precisions(self, images: Sequence[int], shift: int = 0) -> Array:
        """By overlap, recall and category; -1 for a category with no objects."""
        from faster_coco_eval import COCO, COCOeval_faster

        chosen = [self._coco["images"][index] for index in images]
        ids, quiet = {image["id"] for image in chosen}, logging.getLogger(__name__).debug
        objects = [dict(each) for each in self._coco["annotations"] if each["image_id"] in ids]
        found = self.detections(images, shift)
        for number, each in enumerate(found, 1):
            each.update(id=number, area=each["bbox"][2] * each["bbox"][3], iscrowd=0)
        truth, results = (
            COCO({**self._coco, "images": chosen, "annotations": each}) for each in (objects, found)
        )
        judge = COCOeval_faster(truth, results, "bbox", print_function=quiet)
        judge.evaluate()
        judge.accumulate()
        return np.asarray(judge.eval["precision"])[:, :, :, 0, -1]

    def _categories_by_name(self, names: ClassNames) -> dict[int, int]:
        """Empty unless the model's names are mostly the data's."""
        categories, skip = self._coco["categories"], names.has_background
        pairs = {n - skip: each["id"] for each in categories for n in names.find(each["name"])}
        return pairs if 2 * len(pairs) > min(len(categories), len(names.names)) else {}


def objects_in(outputs: Sample, *, obey_count: bool = True) -> Array:
    """A line of top, left, bottom, right, score and class for each. Exports order the outputs
    differently, so they are told apart by their sizes and values."""
    arrays = [values.ravel() for values in outputs.values()]
    boxes = max(arrays, key=len)
    lists = [values for values in arrays if 4 * len(values) == len(boxes)]
    counts = [values for values in arrays if len(values) == 1]
    if len(lists) < 2:
        shapes = ", ".join(str([*values.shape]) for values in outputs.values())
        raise InputError(
            f"its outputs, {shapes}, are not boxes, classes and scores. Export the detector with "
            "its post-processing, as TFLite_Detection_PostProcess gives it."
        )
    count = int(np.nan_to_num(counts[-1][0]).clip(0, len(boxes))) if counts and obey_count else None
    classes, scores = (values[:count] for values in lists[:2])
    if (classes != np.rint(classes)).sum() > (scores != np.rint(scores)).sum():
        classes, scores = scores, classes
    objects: Array = np.column_stack([boxes.reshape(-1, 4)[:count], scores, classes])
    return objects.compress(np.isfinite(objects).all(1), 0)


def _mean(precisions: Array) -> float:
    known = precisions[precisions > -1]
    return float(known.mean()) if known.size else 0.0
