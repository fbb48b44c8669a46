"""Works out a model's task from its graph, its metadata and its outputs.

A wrong guess could pass off a wrong output as merely inexact, so in doubt there is no task.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgegauge.check.expected import PROBABILITY_OPERATORS
from edgegauge.check.parts import holds_labels
from edgegauge.check.spool import mapped
from edgegauge.check.tasks.audio import Audio
from edgegauge.check.tasks.choices import Scores, is_unit_range, sampled, scores_along
from edgegauge.check.tasks.classification import Classification
from edgegauge.check.tasks.detection import Detection
from edgegauge.check.tasks.detector_outputs import find_layout
from edgegauge.check.tasks.embedding import Embedding
from edgegauge.check.tasks.segmentation import Segmentation
from edgegauge.check.tasks.sequence import Decoding
from edgegauge.check.tasks.task import Task
from edgegauge.errors import InputError
from edgegauge.formats.facts import Facts, Tensor, describe_tensor
from edgegauge.worker.tensors import Array, Sample

# Ultralytics writes the task into the metadata.
METADATA_TASKS = {
    "classify": "classification",
    **dict.fromkeys(("detect", "segment", "pose", "obb"), "detection"),
}
SCORE_WORDS = {"logit", "logits", "prob", "probs", "probabilities", "softmax", "scores"}
EMBEDDING_WORDS = {"embedding", "embeddings", "embeds", "hidden", "pooler", "pooled"}
MASK_WORDS = {"mask", "masks", "seg", "segment", "segmentation", "semantic"}
AUDIO_WORDS = {"audio", "wav", "wave", "waveform"}
# MNIST and CIFAR, and ImageNet in its sizes.
USUAL_CLASS_COUNTS = (10, 100, 1000, 1001, 21841, 21843)
NORMALIZING_OPERATORS = ("layernormalization", "l2normalization", "lpnormalization")
MIN_FEATURES, MIN_MASK_SIDE, MAX_MASK_STRIDE, MAX_MASK_CLASSES = 32, 16, 4, 256
MIN_AUDIO_SAMPLES = 2000
SAMPLES_INSPECTED = 5


@dataclass(frozen=True)
class Output:
    tensor: Tensor
    samples: Sequence[Sample]
    is_labels: bool

    @property
    def name(self) -> str:
        return self.tensor.name

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.samples[0][self.name].shape

    @cached_property
    def wide_axes(self) -> list[int]:
        """Counted from the end, and without the batch."""
        axes = range(-len(self.shape) + (len(self.shape) > 1), 0)
        return [axis for axis in axes if self.shape[axis] > 1]

    @property
    def operator(self) -> str:
        return self.tensor.origin.operator if self.tensor.origin else ""

    @property
    def is_scores(self) -> bool:
        return self.operator in (*PROBABILITY_OPERATORS, "logsoftmax") or self.is_named(SCORE_WORDS)

    @property
    def values(self) -> Array:
        return sampled(self.samples[0][self.name])

    def is_named(self, words: set[str]) -> bool:
        # A path such as model/embedding/dense/BiasAdd also names the layers on the way.
        names = f"{self.name.rpartition('/')[2]} {self.tensor.alias or ''}"
        return not words.isdisjoint(re.findall("[a-z]+", names.lower()))

    def sums_to_one(self, axis: int) -> bool:
        if not is_unit_range(self.values):
            return False
        return bool(np.allclose(self.samples[0][self.name].sum(axis), 1, atol=0.02))

    def scores(self, axis: int) -> Scores:
        if self.is_labels:
            return Scores(None)
        return scores_along(axis, (sample[self.name] for sample in self.samples))


@dataclass(frozen=True)
class Evidence:
    facts: Facts
    inputs: Sample
    outputs: list[Output]
    # The task is given, so any output of a fitting shape will do.
    is_given: bool

    @property
    def image_size(self) -> tuple[int, int] | None:
        for tensor in self.facts.inputs:
            shape = self.inputs[tensor.name].shape if tensor.name in self.inputs else tensor.shape
            if tensor.layout and shape and len(shape) == len(tensor.layout):
                height, width = (shape[tensor.layout.index(axis)] for axis in "HW")
                if isinstance(height, int) and isinstance(width, int):
                    return height, width
        return None

    @property
    def takes_tokens(self) -> bool:
        return any(t.role and t.role.kind == "index" for t in self.facts.inputs)

    def first(
        self, fits: Callable[[Output], object], shows: Callable[[Output], object]
    ) -> Output | None:
        fitting = [output for output in self.outputs if fits(output)]
        return next(filter(shows, fitting), fitting[0] if fitting and self.is_given else None)


def find_task(
    facts: Facts, inputs: Sequence[Sample], outputs: Sequence[Sample], named: str | None = None
) -> Task | None:
    """`named` is from --task. Raises InputError if the outputs do not suit that task."""
    if named == "none":
        return None
    samples = outputs[:SAMPLES_INSPECTED]
    ranks: dict[str, set[int | None]] = {}
    for sample in outputs:
        for name, values in sample.items():
            ranks.setdefault(name, set()).add(None if values.dtype == "O" else values.ndim)
    declared = {tensor.name: tensor for tensor in facts.outputs}
    tensors = [
        declared.get(name) or Tensor(name, "", None)
        for name, seen in ranks.items()
        if len(seen) == 1 and None not in seen
    ]
    usable = [Output(tensor, samples, holds_labels(tensor, facts)) for tensor in tensors]
    given = named or METADATA_TASKS.get(facts.metadata.get("task", ""))
    evidence = Evidence(facts, inputs[0], usable, bool(given))
    finders = [FINDERS[given]] if given else FINDERS.values()
    task = next(filter(None, (finder(evidence) for finder in finders)), None)
    if named and not task:
        shapes = (describe_tensor(f'"{name}" ', v.shape) for name, v in outputs[0].items())
        raise InputError(
            f"--task {named} needs {NEEDS[named]}, and the outputs are {', '.join(shapes)}. "
            "Name another task, or leave --task out."
        )
    return task


def _detection(evidence: Evidence) -> Task | None:
    if not evidence.outputs or not (evidence.is_given or evidence.image_size):
        return None
    names = [output.name for output in evidence.outputs]
    layout = find_layout(mapped(lambda s: {n: s[n] for n in names}, evidence.outputs[0].samples))
    return Detection(layout) if layout else None


def _segmentation(evidence: Evidence) -> Task | None:
    def channel_axis(output: Output) -> int:
        first, middle, last = output.shape[-3:]
        height, width = evidence.image_size or (0, 0)
        fits_channels_last = first * width == middle * height
        fits_channels_first = middle * width == last * height
        if height and fits_channels_last != fits_channels_first:
            return -1 if fits_channels_last else -3
        return -3 if first <= last else -1

    def sides(output: Output) -> list[int]:
        axis = channel_axis(output)
        return [output.shape[n] for n in (-3, -2, -1) if n != axis]

    def shows(output: Output) -> bool:
        size, classes = evidence.image_size, output.shape[channel_axis(output)]
        if not size or any(
            a * MAX_MASK_STRIDE < b for a, b in zip(sides(output), size, strict=True)
        ):
            return False
        # One, three or four channels of free values are more often a depth map or an image.
        is_logits = classes not in (1, 3, 4) and classes <= MAX_MASK_CLASSES
        is_resized = output.operator.startswith(("resize", "upsample"))
        is_map = classes == 1 and is_unit_range(output.values)
        is_scores = output.is_scores and (classes != 3 or output.sums_to_one(channel_axis(output)))
        is_mask = output.is_labels or output.is_named(MASK_WORDS)
        return is_mask or is_scores or is_map or (is_logits and is_resized)

    output = evidence.first(
        lambda each: len(each.shape) in (3, 4) and min(sides(each)) >= MIN_MASK_SIDE, shows
    )
    return Segmentation(output.name, output.scores(channel_axis(output))) if output else None


def _sequence(evidence: Evidence) -> Task | None:
    def fits(output: Output) -> bool:
        if output.is_labels:
            return len(output.wide_axes) == 1
        return len(output.shape) == 3 and output.shape[-1] > 1

    def shows(output: Output) -> bool:
        is_softmax = not output.is_labels and output.sums_to_one(-1)
        is_scores = output.is_scores and "sigmoid" not in output.operator
        return (is_softmax or is_scores) and output.operator != "logistic"

    output = evidence.first(fits, shows)
    if not output:
        return None
    is_ctc = not evidence.takes_tokens and not output.is_labels
    return Decoding(output.name, output.scores(-1), is_ctc=is_ctc)


def _embedding(evidence: Evidence) -> Task | None:
    def shows(output: Output) -> bool:
        if output.shape[-1] < MIN_FEATURES and len(output.wide_axes) > 1:
            return False
        values = output.values
        is_unit = len(output.wide_axes) == 1 and abs(np.linalg.norm(values) - 1) < 1e-3
        is_unit = is_unit and values.size >= MIN_FEATURES and values.min() < 0
        # A recurrent model's state is also called hidden.
        is_named = output.is_named(EMBEDDING_WORDS) and output is evidence.outputs[0]
        return bool(is_named or is_unit or output.operator in NORMALIZING_OPERATORS)

    def fits(output: Output) -> bool:
        is_shaped = len(output.wide_axes) == 1 or (len(output.shape) == 3 and output.wide_axes)
        return bool(is_shaped) and not output.is_labels

    output = evidence.first(fits, shows)
    return Embedding(output.name) if output else None


def _classification(evidence: Evidence) -> Task | None:
    def axis_of(output: Output) -> int:
        return (output.wide_axes or [-1])[0]

    def shows(output: Output) -> bool:
        # A regressor may have a confidence beside its main output.
        if output is not evidence.outputs[0] and not output.is_labels:
            return False
        axis = axis_of(output)
        count = output.shape[axis] if output.shape else 1
        if output.is_labels or output.is_scores or (count > 1 and output.sums_to_one(axis)):
            return True
        is_usual = bool(evidence.image_size) and count in USUAL_CLASS_COUNTS
        return len(evidence.outputs) == 1 and (is_usual or count == len(evidence.facts.labels))

    def fits(output: Output) -> bool:
        is_fixed = all(sample[output.name].shape == output.shape for sample in output.samples)
        return len(output.wide_axes) <= 1 and output.values.size > 0 and is_fixed

    output = evidence.first(fits, shows)
    return Classification(output.name, output.scores(axis_of(output))) if output else None


def _audio(evidence: Evidence) -> Task | None:
    def shows(output: Output) -> bool:
        values = output.values
        is_long = max(output.shape) >= MIN_AUDIO_SAMPLES and len(output.wide_axes) == 1
        is_centred = abs(values.mean()) < 0.2 * values.std() and np.abs(values).max() <= 1
        return output.is_named(AUDIO_WORDS) or (is_long and is_centred and not evidence.image_size)

    output = evidence.first(lambda o: o.wide_axes and o.values.size and not o.is_labels, shows)
    return Audio(output.name) if output else None


# The most particular layouts first.
FINDERS: dict[str, Callable[[Evidence], Task | None]] = {
    "detection": _detection,
    "segmentation": _segmentation,
    "sequence": _sequence,
    "classification": _classification,
    "embedding": _embedding,
    "audio": _audio,
}
NEEDS = {
    "detection": "boxes with their scores, as a list or as a raw head",
    "segmentation": "an output with a class or scores for each pixel",
    "sequence": "an output of [batch, positions, tokens]",
    "classification": "an output with one score for each class",
    "embedding": "an output of [batch, features] or [batch, positions, features]",
    "audio": "a waveform",
}
