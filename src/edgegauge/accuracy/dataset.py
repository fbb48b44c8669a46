"""A data set made ready for one model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

from edgegauge import limits
from edgegauge.accuracy.feeders import feeder_for, open_for
from edgegauge.contract.outputs.observed import DataHint
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.classes import Labelling, label_classes
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.feeding import RAW_TYPES, Feeder
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.engine.options import ModelFlags, ModelOptions, PathText, model_options
from edgegauge.engine.tensors.contract import first_image
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.usage import GivenByData
from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.formats.contract import Contract, InputMeaning
from edgegauge.formats.facts import Dimension
from edgegauge.record.accuracy import DataUse, Unreadable
from edgegauge.worker.tensors import Sample

# The first samples also serve the output check.
CHECKED_SAMPLES, MAX_TRIED = 6, 64
BATCH_BYTES, MAX_IN_BATCH = 2 * limits.MIB, 512


class DataFlags(TypedDict, total=False):
    """The keyword arguments that say how to read a data set."""

    images: PathText | None
    labels: PathText | None
    label_column: str | None
    label_offset: int
    label_order: str | None
    raw_type: str | None
    limit: int | None


class LabelledFlags(ModelFlags, DataFlags, total=False):
    pass


def split_flags(flags: LabelledFlags, *, has_data: bool = True) -> tuple[ModelOptions, DataFlags]:
    reading: Any = {
        key: value for key, value in flags.items() if key in DataFlags.__optional_keys__
    }
    others: Any = {key: value for key, value in flags.items() if key not in reading}
    return replace(model_options(**others), has_data=has_data), reading


@dataclass(eq=False)
class EvalDataset:
    feeder: Feeder
    names: ClassNames
    column: str | None
    offset: int
    use: DataUse
    order: str | None = None
    labels_file: Path | None = None
    # The model's, once a sound row has shown that the data can be scored by it.
    contract: Contract | None = None

    def __post_init__(self) -> None:
        self._labellings: dict[int, Labelling] = {}
        self._unreadable: dict[int, str] = {}
        self.warnings: list[str] = []

    @property
    def batch_size(self) -> int:
        if any(tensor.dtype == "string" for tensor in self.feeder.tensors):
            return 1
        return max(1, min(MAX_IN_BATCH, BATCH_BYTES // self.feeder.sample_bytes))

    @cached_property
    def box_names(self) -> ClassNames:
        """The class names, without a first line that is a heading and no category."""
        categories = (self.feeder.dataset.coco or {}).get("categories", ())
        has_first = any(0 in self.names.find(each["name"]) for each in categories)
        return self.names if has_first else self.names.without_heading()

    @property
    def hint(self) -> DataHint:
        dataset, names = self.feeder.dataset, self.box_names
        if not dataset.coco:
            return DataHint("segmentation" if dataset.masks else "classification")
        if names.names:
            return DataHint("detection", len(names.names) - names.has_background, names.source)
        return DataHint("detection", len(dataset.coco["categories"]), dataset.source)

    @property
    def given(self) -> GivenByData:
        """What scoring has added to the model's own facts, for an export."""
        shown = next((each.names for each in self._labellings.values()), None)
        pixels = self.feeder.preprocessing if self.feeder.has_pixels else None
        return GivenByData(pixels, self.box_names, self.offset, self.labels_file, shown)

    def labelling(self, classes: int) -> Labelling:
        """Some formats tell their number of classes only by running."""
        if classes not in self._labellings:
            found = self.labelling_in(self.order, classes)
            self.warnings += filter(None, [found.warning])
            self._labellings[classes], self.use.labelling = found, found.method
        return self._labellings[classes]

    def labelling_in(self, order: str | None, classes: int) -> Labelling:
        dataset = self.feeder.dataset
        return label_classes(dataset, classes, self.names, self.column, self.offset, order)

    def note_unreadable(self, reasons: dict[int, str]) -> None:
        self._unreadable |= reasons

    def describe(self) -> DataUse:
        name_of = self.feeder.dataset.name_of
        self.use.unreadable = [
            Unreadable(name_of(n), why) for n, why in sorted(self._unreadable.items())
        ]
        methods = list(self.feeder.methods)
        if encoder := self.feeder.encoder:
            methods.append(encoder.describe(own_lengths=True))
            self.warnings += filter(None, [encoder.warning])
        self.use.preprocessing = ", ".join(methods)
        return self.use

    def first_samples(self) -> list[Sample]:
        samples: list[Sample] = []
        for batch in islice(self.feeder.batches(1, self.use.samples), MAX_TRIED):
            self.note_unreadable(batch.unreadable)
            if batch.indices:
                samples.append({name: stack[0, ...] for name, stack in batch.stacks.items()})
            if len(samples) == CHECKED_SAMPLES:
                break
        if not samples:
            raise InputError(
                f"it can take none of the first samples of {self.use.source}. "
                f"{self.feeder.dataset.name_of(0)} {self._unreadable[0]}"
            )
        return samples


def prepare_datasets(
    data: PathText,
    models: Sequence[ModelUnderTest],
    task: str | None = None,
    **flags: Unpack[DataFlags],
) -> dict[ModelUnderTest, EvalDataset]:
    """Models that have no inputs of the user's get the data's first samples."""
    limit = flags.get("limit")
    raw_type = flags.get("raw_type")
    offset = flags.get("label_offset", 0)
    declared.LABEL_ORDER.check(flags.get("label_order"))
    declared.LIMIT.check(limit)
    declared.LABEL_OFFSET.check(offset)
    if raw_type not in (None, *RAW_TYPES):
        raise InputError(f'--raw-type cannot be "{raw_type}". Choose from {", ".join(RAW_TYPES)}.')
    images, labels = (
        Path(p).expanduser() if p else None for p in (flags.get("images"), flags.get("labels"))
    )
    path = Path(data).expanduser()
    open_files = partial(_open_files, models, path, images, task)
    dataset = open_for(models[0], path, flags.get("label_column"), open_files)
    if task and (task == "detect") != bool(dataset.coco):
        kind = "COCO annotations" if task == "detect" else "a label for each sample"
        raise InputError(f"the rules' task is to {task}, so --data needs {kind}. Name such a set.")
    siblings, eval_sets = [tensor for each in models for tensor in each.fixed.tensors], {}
    for model in models:
        use = DataUse(
            source=dataset.source,
            task=dataset.task,
            samples=min(limit or dataset.count, dataset.count),
            available=dataset.count,
            unmatched=dataset.unmatched,
        )
        names = ClassNames.of(model.facts.labels, labels)
        with model.blamed():
            preprocessing = model.options.preprocessing
            if dataset.coco and _is_like_yolo(model) and not first_image(model.contract).resize:
                preprocessing = preprocessing.completed_by(InputMeaning(resize="letterbox"))
            feeder = feeder_for(
                model, dataset, preprocessing, raw_type, siblings, lengths_from=use.samples
            )
            eval_data = eval_sets[model] = EvalDataset(
                feeder,
                names,
                flags.get("label_column"),
                offset,
                use,
                flags.get("label_order"),
                labels,
            )
            model.data_hint = eval_data.hint
            first = eval_data.first_samples()
        model.user_samples = model.user_samples or first
    return eval_sets


def _open_files(
    models: Sequence[ModelUnderTest], path: Path, images: Path | None, task: str | None
) -> Dataset:
    """Open the data for whichever model it suits, so that one odd file does not decide for all."""
    kinds = [_kind_of(model, task) for model in models]
    errors = {}
    # Classifiers come last, since the folders of images and masks would pass for two classes.
    for kind in sorted({*kinds}, key=lambda kind: (not kind.is_dense, kinds.index(kind))):
        try:
            return open_dataset(path, images, for_detector=kind.is_detector, is_dense=kind.is_dense)
        except InputError as error:
            errors[kind] = error
    raise errors[kinds[0]]


class _Kind(NamedTuple):
    is_detector: bool
    # Whether it may give more than one score for each class.
    is_dense: bool


def _kind_of(model: ModelUnderTest, task: str | None) -> _Kind:
    if task:
        return _Kind(is_detector=task == "detect", is_dense=False)
    ranks = _output_ranks(model)
    takes_images = any(tensor.layout for tensor in model.fixed.tensors)
    is_stated = model.contract.task.name == "detection"
    return _Kind(
        is_detector=is_stated or len(ranks) > 2 or (2 in ranks and takes_images),
        is_dense=is_stated or any(rank is None or rank > 1 for rank in ranks),
    )


def _is_like_yolo(model: ModelUnderTest) -> bool:
    """Whether it gives one table, and at most the prototypes of masks beside that."""
    ranks = _output_ranks(model)
    return len(ranks) == 1 or (len(ranks) == 2 and 3 in ranks)


def _output_ranks(model: ModelUnderTest) -> list[int | None]:
    """Without the batch and other axes of size 1. None where the file does not say."""
    facts = model.reference_facts
    shapes = {tensor.name: tensor.shape for tensor in facts.outputs}
    batch = (facts.inputs[0].shape or (1,))[0]

    def rank(shape: tuple[Dimension, ...]) -> int:
        # A list of objects has their number where the batch would be.
        is_list = (
            len(shape) == 2 and shape[0] != batch and (batch == 1 or facts.selection == "ranking")
        )
        return sum(size != 1 for size in (shape if is_list else shape[1:]))

    return [None if (s := shapes[name]) is None else rank(s) for name in model.counted_outputs]
