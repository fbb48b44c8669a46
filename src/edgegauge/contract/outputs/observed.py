"""What a task is read from: the model's facts, and what its reference really gave."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from edgegauge.formats.contract import Basis, Contract, TaskMeaning, TaskName
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.worker.tensors import Array, Sample

SAMPLED_VALUES = 1 << 14
SIGMOIDS = ("sigmoid", "logistic", "qlinearsigmoid")
SOFTMAXES = ("softmax", "qlinearsoftmax", "logsoftmax")
# What these return is on no fixed scale, even where it happens to lie between 0 and 1.
UNBOUNDED_OPERATORS = (
    "add", "conv", "conv2d", "convtranspose", "fullyconnected", "gemm", "layernormalization",
    "matmul", "relu",
)  # fmt: skip
LABEL_OPERATORS = ("argmax", "argmin", "greater", "greaterorequal", "less", "lessorequal")
LABEL_TYPES = ("int32", "int64")
SCORE_WORDS = {"logit", "logits", "prob", "probs", "probabilities", "softmax", "scores"}


class DataHint(NamedTuple):
    """What the user's labelled data says of the model that is to be scored on it."""

    task: TaskName
    # How many classes a detector should have, and where they were counted.
    classes: int | None = None
    counted_in: str = ""


class Reading(NamedTuple):
    """One way to read the outputs, which their shapes allow."""

    meaning: TaskMeaning
    # What shows that it is the right one. None where it merely fits.
    evidence: str | None
    # What it leaves unknown, and why.
    doubt: str | None = None


@dataclass(frozen=True)
class Output:
    tensor: Tensor
    # One for each inspected sample.
    arrays: Sequence[Array]
    is_labels: bool

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[0].shape

    @property
    def wide_axes(self) -> list[int]:
        """Those of a size above 1, counted from the end, and without the batch."""
        axes = range(-len(self.shape) + (len(self.shape) > 1), 0)
        return [axis for axis in axes if self.shape[axis] > 1]

    @property
    def operator(self) -> str:
        return self.tensor.origin.operator if self.tensor.origin else ""

    @cached_property
    def values(self) -> Array:
        return np.concatenate([*map(sampled, self.arrays)])

    @property
    def is_bounded(self) -> bool:
        """Whether it lies between 0 and 1, and not by chance."""
        return is_unit_range(self.values) and self.operator not in UNBOUNDED_OPERATORS

    def is_named(self, words: set[str]) -> bool:
        # A path such as model/embedding/dense/BiasAdd also names the layers on the way.
        return has_word(f"{self.name.rpartition('/')[2]} {self.tensor.alias or ''}", words)

    def is_distribution(self, axis: int) -> bool:
        """Whether it holds probabilities that add up to 1 along the axis, or their logarithms."""
        first = self.arrays[0]
        if not first.size or not first.ndim or first.shape[axis] < 2 or not self.values.size:
            return False
        if self.values.max() <= 0:
            first = np.exp(first)
        elif not is_unit_range(self.values):
            return False
        # In 8 bits, the small ones of many classes round to nothing.
        is_rounded = self.operator in SOFTMAXES and bool(self.tensor.quantization)
        totals = first.sum(axis)
        return bool(totals.max() <= 1.05 and (is_rounded or totals.min() >= 0.95))


@dataclass(frozen=True)
class Observed:
    facts: Facts
    # What is known before the outputs are looked at.
    contract: Contract
    # With their shapes fixed.
    inputs: Sequence[Tensor]
    outputs: list[Output]
    # The name of the model's file or repository.
    title: str = ""
    data: DataHint | None = None

    @property
    def known(self) -> TaskMeaning:
        return self.contract.task

    @cached_property
    def image_shape(self) -> tuple[int, int, int] | None:
        """The height, width and channels of the first image input."""
        for tensor in self.inputs:
            if tensor.layout and tensor.shape and len(tensor.shape) == len(tensor.layout):
                height, width, channels = (int(tensor.shape[tensor.layout.index(a)]) for a in "HWC")
                return height, width, channels
        return None

    @property
    def token_counts(self) -> list[int]:
        """The length of each input of token ids."""
        return [
            int(tensor.shape[-1])
            for tensor in self.inputs
            if tensor.shape
            if (tensor.role and tensor.role.kind == "index")
            or self.contract.input(tensor.name).field == "ids"
        ]

    @property
    def samples(self) -> list[Sample]:
        count = len(self.outputs[0].arrays) if self.outputs else 0
        return [{each.name: each.arrays[n] for each in self.outputs} for n in range(count)]


def reading(evidence: str | None, doubt: str | None = None, **facts: Any) -> Reading:
    basis = Basis("evidence", evidence or "the outputs' shapes")
    return Reading(TaskMeaning(**facts).stated_by(basis), evidence, doubt)


def first_reason(*reasons: tuple[object, str]) -> str | None:
    """Return the text of the first pair whose condition holds."""
    return next((text for holds, text in reasons if holds), None)


def has_word(text: str, words: set[str]) -> bool:
    return not words.isdisjoint(re.findall("[a-z]+", text.lower()))


def holds_labels(tensor: Tensor, facts: Facts | None) -> bool:
    if tensor.dtype == "bool" or (tensor.origin and tensor.origin.operator in LABEL_OPERATORS):
        return True
    return bool(facts and facts.selection == "argmax" and tensor.dtype in LABEL_TYPES)


def sampled(values: Array) -> Array:
    """Some finite values from all over an array. The odd stride visits every channel."""
    found = values.flat[:: values.size // SAMPLED_VALUES | 1].astype(np.float64)
    return np.asarray(found[np.isfinite(found)])


def is_unit_range(values: Array) -> bool:
    return bool(values.size and values.min() >= -1e-6 and values.max() <= 1.001)


def is_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
