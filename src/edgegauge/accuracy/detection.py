"""Marks a detector's answers by COCO's mean average precision."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from edgegauge.accuracy.average_precision import AveragePrecision, Boxes, Truth, mean_of
from edgegauge.accuracy.box_reading import BoxReading, in_pixels
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.inference import Predictions
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.objects import objects_in
from edgegauge.check.spool import Spool
from edgegauge.contract.outputs.detector import Detector
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.errors import InputError
from edgegauge.formats.contract import TaskMeaning
from edgegauge.record.accuracy import Accuracy, ClassResult
from edgegauge.worker.tensors import Array, Sample

AT_50, AT_75 = 0, 5
BY_ID = "category = class + 1"
# The objects of this many images stay in memory, to try other label offsets on.
OPENING_IMAGES = 64
NO_CATEGORY = -1
# In mAP. Less than this may be a poor detector's luck.
MIN_GAIN = 0.1


class DetectionMetrics(Metrics):
    def __init__(
        self,
        eval_data: EvalDataset,
        meaning: TaskMeaning,
        *,
        obey_count: bool = True,
        spool: Spool | None = None,
    ) -> None:
        """With a `spool`, every box is kept there for `results_json`."""
        assert eval_data.feeder.dataset.coco
        self._eval_data, self._coco = eval_data, eval_data.feeder.dataset.coco
        self._obey_count, self._spool = obey_count, spool
        self._truth = Truth(self._coco)
        self._precision = AveragePrecision(self._truth)
        self._scored: list[int] = []
        # By the image's place: a line for each object, of x, y, width, height, score and class.
        self._opening: dict[int, Array] = {}
        self._spooled: dict[int, Callable[[], Sample]] = {}
        self._highest_class = 0.0
        self._meaning, self._reading = meaning, BoxReading(meaning)
        # Its classes are the ids of a label map, less one, and its boxes are taken as they are.
        self._is_tensorflows = meaning.box_format == "yxyx"
        names = eval_data.box_names
        self._names, self._by_name = names, self._categories_by_name(names)
        self._is_named = bool(self._by_name)
        offset = f", offset {eval_data.offset:+}" if eval_data.offset else ""
        eval_data.use.labelling = ("by name" if self._by_name else BY_ID) + offset

    def take(self, predictions: Predictions) -> None:
        if len(predictions.views) < len(predictions.indices):
            raise InputError(
                "a detector's samples must be image files, since boxes are in their pixels."
            )
        for n, (index, view) in enumerate(zip(predictions.indices, predictions.views, strict=True)):
            outputs = {name: stack[n] for name, stack in predictions.outputs.items()}
            detector = Detector(self._meaning, outputs)
            size = self._eval_data.feeder.image_size
            if self._eval_data.feeder.preprocessing.sides and predictions.inputs:
                size = next(iter(predictions.inputs.values())).shape[-2:]
            objects = objects_in(detector, outputs, size, obey_count=self._obey_count)
            if not self._scored and not self._is_tensorflows:
                width = detector.read(outputs).scores.shape[1]
                self._count_through_categories(
                    self._eval_data.hint.classes or 0 if detector.is_list else width
                )
            if len(self._opening) < OPENING_IMAGES:
                self._reading.add(objects, view, self._truth.objects(index).sides)
            boxes = in_pixels(objects[:, :4], view)
            if not self._is_tensorflows:
                # As their makers do. A box may reach into the letterbox's bars.
                boxes = boxes.clip(0, np.tile(view.size, 2))
            sides = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
            self._add(index, np.hstack([sides, objects[:, 4:]]))

    def results_json(self) -> Iterator[bytes]:
        """Yield, piece by piece, a JSON file of the spooled boxes in COCO's format for results."""
        yield b"["
        separator = b""
        for index, read in self._spooled.items():
            image, boxes = self._truth.image_ids[index], self._boxes(read()["objects"])
            results = [
                {
                    "image_id": image,
                    "category_id": self._truth.categories[category]["id"],
                    "bbox": sides,
                    "score": score,
                }
                for sides, score, category in zip(*(each.tolist() for each in boxes), strict=True)
            ]
            if results:
                yield separator + msgspec.json.encode(results)[1:-1]
                separator = b","
        yield b"]"

    def better_offsets(self, min_gain: float) -> Iterator[str]:
        """Describe each neighbouring label offset that does far better on the first images."""
        ours = self._opening_figure(0)
        for shift in (1, -1):
            if (theirs := self._opening_figure(shift)) > 2 * ours + min_gain:
                yield (
                    f"With `--label-offset {self._eval_data.offset + shift}`, mAP on "
                    f"{len(self._opening)} images is {theirs:.1%}, against {ours:.1%}"
                )

    def _opening_figure(self, shift: int) -> float:
        """Return the mAP on the first images, if the label offset were greater by `shift`."""
        precision = AveragePrecision(self._truth)
        for index, objects in self._opening.items():
            precision.add(index, self._boxes(objects, shift))
        return mean_of(precision.precisions([*self._opening]))

    def accuracy(self) -> Accuracy:
        self._reading.require_confirmed()
        self._require_numbering()
        self._warn_of_unnamed_classes()
        precisions = self._precision.precisions(self._scored)
        result = Accuracy(samples=len(self._scored), map=(whole := mean_of(precisions)))
        result.with_objects = self.telling
        result.map50, result.map75 = mean_of(precisions[AT_50]), mean_of(precisions[AT_75])
        result.map_low, result.map_high = self.interval(whole)
        counts = self._truth.counts(self._scored).tolist()
        result.classes = [
            ClassResult(index=each["id"], name=each["name"], samples=count, accuracy=mean_of(own))
            for each, count, own in zip(self._truth.categories, counts, precisions.T, strict=True)
            if count
        ]
        return result

    @property
    def scored(self) -> list[int]:
        return self._scored

    @property
    def telling(self) -> int:
        return sum(bool(self._truth.counts([image]).any()) for image in self._scored)

    def figure(self, samples: Sequence[int]) -> float:
        """An image that was not reached has no detections."""
        return mean_of(self._precision.precisions(samples))

    def _add(self, index: int, objects: Array) -> None:
        self._scored.append(index)
        self._precision.add(index, self._boxes(objects))
        self._highest_class = objects[:, 5].max(initial=self._highest_class)
        if len(self._opening) < OPENING_IMAGES:
            self._opening[index] = objects
        if self._spool:
            self._spooled[index] = self._spool.put({"objects": objects})

    def _boxes(self, objects: Array, shift: int = 0) -> Boxes:
        """Leave out the objects whose class is no category of the data."""
        classes, which = np.unique(objects[:, 5], return_inverse=True)
        numbers = (round(each) - self._eval_data.offset - shift for each in classes.tolist())
        ids = (self._by_name.get(each) if self._by_name else each + 1 for each in numbers)
        places = np.array([self._truth.places.get(each, NO_CATEGORY) for each in ids], int)[which]
        is_known = places != NO_CATEGORY
        return Boxes(objects[is_known, :4], objects[is_known, 4], places[is_known])

    def _require_numbering(self) -> None:
        """Without names, nothing says whether a list's classes count from 0 or from 1."""
        if self._is_named or self._is_tensorflows or self._eval_data.offset:
            return
        if better := next(self.better_offsets(MIN_GAIN), None):
            raise InputError(
                f"its classes seem to count from another number than the data's. {better}. Pass "
                "that, or the model's class names with --labels."
            )

    def _count_through_categories(self, classes: int) -> None:
        """A head's classes count through the categories, whatever ids those have."""
        wanted, is_head = self._eval_data.hint.classes, str(self._meaning.scores).endswith("]")
        if is_head and not self._meaning.classes and classes != wanted:
            raise InputError(
                f'"{self._meaning.scores}" has scores for {classes} classes, and '
                f"{self._eval_data.hint.counted_in} has {wanted}. A range leaves out its end. "
                "Correct it, or pass the model's class names with --labels."
            )
        in_order = dict(enumerate(sorted(each["id"] for each in self._coco["categories"])))
        if classes == len(in_order) and self._by_name.items() < in_order.items():
            self._by_name, use = in_order, self._eval_data.use
            use.labelling = use.labelling.replace(BY_ID, "in the categories' order")

    def _warn_of_unnamed_classes(self) -> None:
        """A detector shows its number of classes only in what it finds. COCO has 80, or 90."""
        names, offset, highest = self._names, self._eval_data.offset, self._highest_class
        if names.names and highest - offset > max(names.names) - names.has_background:
            self._eval_data.warnings.append(
                f"The model found objects of class {highest:.0f}, but {names.source} has only "
                f"{len(names.names)} class names. Pass the model's own list with --labels."
            )

    def _categories_by_name(self, names: ClassNames) -> dict[int, int]:
        """Empty unless the model's names are mostly the data's."""
        categories, skip = self._coco["categories"], names.has_background
        pairs = {n - skip: each["id"] for each in categories for n in names.find(each["name"])}
        return pairs if 2 * len(pairs) > min(len(categories), len(names.names)) else {}
