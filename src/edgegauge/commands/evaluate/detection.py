"""Marks a detector's answers by COCO's mean average precision."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgegauge.commands.evaluate.dataset import EvalDataset
from edgegauge.commands.evaluate.inference import Predictions
from edgegauge.commands.evaluate.metrics import Metrics
from edgegauge.commands.evaluate.yolo import Head, decode, find_head
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.envs.extras import DETECTION
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, ClassResult
from edgegauge.worker.tensors import Array, Sample

AT_50, AT_75 = 0, 5
BY_ID = "category = class + 1"


class DetectionMetrics(Metrics):
    def __init__(self, eval_data: EvalDataset, *, obey_count: bool = True) -> None:
        DETECTION.require("scoring a detector")
        assert eval_data.feeder.dataset.coco
        self._eval_data, self._coco, self._obey_count = (
            eval_data,
            eval_data.feeder.dataset.coco,
            obey_count,
        )
        # By the image's place: a line for each object, of x, y, width, height, score and class.
        self.found: dict[int, Array] = {}
        self._head: Head | None = None
        names = eval_data.names
        if not any(0 in names.find(each["name"]) for each in self._coco["categories"]):
            names = names.without_heading()
        self._names, self._by_name = names, self._categories_by_name(names)
        how = "by name" if self._by_name else BY_ID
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
            if len(outputs) <= 2:
                self._head = self._head or self._find_head(outputs)
                objects = decode(self._head, outputs)
            else:
                objects = objects_in(outputs, obey_count=self._obey_count)
            scale = view.bottom - view.top, view.right - view.left
            boxes = objects[:, :4] * np.tile(scale, 2) + np.tile((view.top, view.left), 2)
            if self._head:
                # As its makers do. A box may reach into the letterbox's bars.
                boxes = boxes.clip(0, np.tile(view.size[::-1], 2))
            top, left, bottom, right = boxes.T
            self.found[index] = np.column_stack(
                [left, top, right - left, bottom - top, objects[:, 4:]]
            )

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
        result.map_low, result.map_high = self.interval(whole)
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

    @property
    def scored(self) -> list[int]:
        return [*self.found]

    def figure(self, samples: Sequence[int]) -> float:
        return self.mean_precision(samples)

    def _find_head(self, outputs: Sample) -> Head:
        """A YOLO model's classes count through the categories, whatever ids those have."""
        use, names = self._eval_data.use, self._names
        in_order = dict(enumerate(sorted(each["id"] for each in self._coco["categories"])))
        count = len(names.names) - names.has_background or len(in_order)
        counted_in = names.source if names.names else use.source
        head = find_head(outputs, self._eval_data.feeder.image_size, count, counted_in)
        if count == len(in_order) and self._by_name.items() < in_order.items():
            self._by_name = in_order
            use.labelling = use.labelling.replace(BY_ID, "in the categories' order")
        use.labelling += f"; {head.describe()}"
        return head

    def _warn_of_unnamed_classes(self) -> None:
        """A detector shows its number of classes only in what it finds. COCO has 80, or 90."""
        names, offset = self._names, self._eval_data.offset
        highest = max((each[:, 5].max() for each in self.found.values() if len(each)), default=0)
        if names.names and highest - offset > max(names.names) - names.has_background:
            self._eval_data.warnings.append(
                f"The model found objects of class {highest:.0f}, but {names.source} has only "
                f"{len(names.names)} class names. Pass the model's own list with --labels."
            )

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
