"""What a record keeps of how a model was fed and read, so that an export can do the same."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.tasks.choices import scores_of
from edgegauge.check.tasks.choosing import SAMPLES_INSPECTED
from edgegauge.contract.outputs.detector import Detector, MisfitError
from edgegauge.data.images import MODES, image_layout
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.vocabulary import Vocabulary
from edgegauge.data.preprocessing import LineSides, Preprocessing
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract, TaskMeaning
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.record.export import AudioSteps, ImageSteps, Steps, StoredFile, Usage, path_text
from edgegauge.worker.pytorch.resizing import Sides
from edgegauge.worker.tensors import Sample

# A list that numbers its classes higher than this has no place in a record.
MAX_CLASSES = 100_000


class GivenByData(NamedTuple):
    # What the data's images were given, if it had any.
    preprocessing: Preprocessing | None = None
    names: ClassNames | None = None
    offset: int = 0
    labels_file: Path | None = None
    # For a classifier: the names that its scores were shown with.
    shown: Mapping[int, str] | None = None


class _UnknownError(Exception):
    """The text says what is unknown of the inputs, and follows "since"."""


def describe_usage(
    model: ModelUnderTest,
    reference: ReferenceData,
    contract: Contract,
    given: GivenByData | None = None,
) -> Usage:
    source, task, given = model.source, contract.task, given or GivenByData()
    usage = Usage(
        source_name=source.name,
        source_path=path_text(source.text) if os.path.exists(source.text) else source.text,
        labels=model.facts.labels or model.reference_facts.labels,
    )
    try:
        usage.steps = _steps(model, contract, given)
    except _UnknownError as error:
        usage.why_no_steps = str(error)
    with contextlib.suppress(OSError):
        for path in contract.tokenizers[:1]:
            usage.tokenizer = StoredFile(path_text(path), sha256_of(Path(path)))
    if reference.expectation and task.name and not contract.doubt:
        outputs = reference.expectation.outputs
        if task.name == "detection" or task.output in outputs[0]:
            usage.class_names = _class_names(task, outputs[0], usage.labels, given)
            usage.has_given_names = bool(given.labels_file or not usage.labels)
        if task.decoding == "threshold" and task.output in outputs[0]:
            values = (sample[task.output] for sample in outputs[:SAMPLES_INSPECTED])
            usage.gives_logits = not scores_of(task, values).is_probability
    return usage


def _steps(model: ModelUnderTest, contract: Contract, given: GivenByData) -> Steps:
    if model.facts.stateful:
        raise _UnknownError("the model keeps a state inside, so the order of its calls matters")
    steps: Steps
    try:
        encoder = model.known_encoder()
        steps = encoder.steps() if encoder else _image_steps(model, contract, given)
    except InputError:
        kind, flag = ("text", "--tokenizer") if contract.of_kind("text") else ("sound", "--input")
        raise _UnknownError(
            f"it is not known how {kind} becomes its inputs (measure it with {flag}, or state "
            "that with --contract)"
        ) from None
    filled = {*(encoder.names if encoder else ())}
    if isinstance(steps, ImageSteps):
        filled.add(steps.input)
    if isinstance(steps, AudioSteps):
        states = contract.of_kind("state").items()
        steps.states = {
            n: e.fed_by for n, e in states if e.fed_by and e.fed_by in model.counted_outputs
        }
        filled |= {*steps.states}
    if rest := [tensor.name for tensor in model.fixed.tensors if tensor.name not in filled]:
        raise _UnknownError(f'it is not known what an application gives input "{rest[0]}"')
    return steps


def _image_steps(model: ModelUnderTest, contract: Contract, given: GivenByData) -> ImageSteps:
    tensors = model.fixed.tensors
    was_fed = {tensors[0].name} if given.preprocessing else model.given_images
    tensor = next((t for t in tensors if t.name in {*was_fed, *contract.of_kind("image")}), None)
    if not tensor or not (layout := image_layout(tensor)) or _channels(tensor, layout) not in MODES:
        raise _UnknownError("it is not known what its inputs are (state that with --contract)")
    used, meaning = given.preprocessing or model.options.preprocessing, contract.input(tensor.name)
    if used.refusal:
        raise _UnknownError(used.refusal.partition(". Pass")[0])
    is_stated = bool(meaning.mean or meaning.std or used.mean or used.std)
    # A shape alone shows no image: a spectrogram has the same.
    if tensor.name not in was_fed and not is_stated:
        raise _UnknownError(
            "it was given no image, and nothing says how one is scaled (measure it with --input "
            "IMAGE)"
        )
    mean, std = used.normalisation(tensor) or ((), ())
    return ImageSteps(
        input=tensor.name,
        layout=layout,
        mean=tuple(map(float, mean)),
        std=tuple(map(float, std)),
        is_scaling_assumed="float" in tensor.dtype and not is_stated,
        bgr=used.bgr,
        crop=used.crop and float(used.crop),
        resize=used.resize,
        filter=used.filter,
        resize_as=used.resize_as,
        sides=(*used.sides,) if isinstance(used.sides, Sides) else None,
        least_width=used.sides.least_width if isinstance(used.sides, LineSides) else None,
    )


def _channels(tensor: Tensor, layout: str) -> int:
    return shape_of(tensor)[layout.index("C")] if "C" in layout else 1


def _class_names(
    task: TaskMeaning, outputs: Sample, labels: list[str], given: GivenByData
) -> list[str]:
    """Return none where the names do not fit the classes, since a shifted name is a wrong one."""
    names = given.names or ClassNames.of(labels)
    if task.name == "detection":
        is_sure = given.names is not None or _fits_detector(task, outputs, names)
        return _listed(names.names, given.offset - names.has_background) if is_sure else []
    if task.name not in ("classification", "sequence", "segmentation"):
        return []
    if task.decoding == "labels":
        return _listed(names.names, given.offset)
    shape = outputs[str(task.output)].shape
    count = shape[task.class_axis or -1] if shape else 1
    if task.decoding == "ctc":
        with contextlib.suppress(InputError):
            return Vocabulary.of(labels, given.labels_file, count, task.blank or 0).symbols
        return []
    names = names.without_heading(count)
    found = given.shown or (names.names if names.names and names.fit(max(2, count)) else {})
    if count == 1:
        # One score says yes for the second of two classes.
        return [found[1]] if 1 in found else labels if len(labels) == 1 else []
    return _listed(found, 0)


def _fits_detector(task: TaskMeaning, outputs: Sample, names: ClassNames) -> bool:
    """Whether its classes count through the names, less a first one for the background."""
    if task.classes:
        # TensorFlow's lists leave the background out. Others may count it, as torchvision's do.
        return task.box_format == "yxyx" or not names.has_background
    try:
        count = Detector(task, outputs).read(outputs).scores.shape[1]
    except (MisfitError, KeyError):
        return False
    return bool(max(names.names, default=-1) + 1 - names.has_background == count)


def _listed(names: Mapping[int, str], shift: int) -> list[str]:
    count = max(names) + shift + 1 if names else 0
    return [names.get(n - shift, "") for n in range(count if count <= MAX_CLASSES else 0)]
