"""The expected outputs of one model, and the scale on which each part of them is judged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgegauge.check.noise import Noise
from edgegauge.check.padding import Padding
from edgegauge.check.parts import Part, find_parts, split
from edgegauge.check.reductions import Differences, finite_range, largest_finite, variations
from edgegauge.check.spool import LazySamples, mapped
from edgegauge.contract.outputs.observed import UNBOUNDED_OPERATORS
from edgegauge.formats.facts import Facts
from edgegauge.worker.tensors import Sample

PROBABILITY_OPERATORS = ("sigmoid", "logistic", "softmax", "qlinearsigmoid", "qlinearsoftmax")
# A kernel's rounding may leave the range by this much.
PROBABILITY_RANGE = -1e-6, 1.001


class Scale(NamedTuple):
    # The largest expected magnitude.
    largest: float
    is_probability: bool

    @property
    def unit(self) -> float:
        """What an error is reported as a fraction of."""
        return 1.0 if self.is_probability else self.largest or 1.0

    @property
    def rounded(self) -> float:
        """What rounding errors grow with. A probability p inherits those of its logit, ln p."""
        if self.is_probability and self.largest:
            return min(1.0, self.largest * (1 + abs(math.log(self.largest))))
        return self.largest


@dataclass(frozen=True)
class ExpectedOutputs:
    # Real values, one entry a sample.
    outputs: Sequence[Sample]
    # By the part's name.
    noise: Mapping[str, Noise] = field(default_factory=dict)
    selection: str | None = None
    # The user's bar, which replaces all the others.
    tolerance: float | None = None
    # Where they are not given, the values alone decide them.
    known_parts: Sequence[Part] = ()
    # One for each sample, or none.
    padding: Sequence[Padding] = ()
    # Each quantised output's step.
    steps: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def parts(self) -> Sequence[Part]:
        return self.known_parts or find_parts(None, self.outputs)

    @cached_property
    def shapes(self) -> list[dict[str, tuple[int, ...]]]:
        return [{name: values.shape for name, values in each.items()} for each in self.outputs]

    @cached_property
    def kept(self) -> Sequence[Sample]:
        """The outputs with NaN where they are padding."""
        outputs, padding = self.outputs, self.padding
        if not any(each.masks for each in padding):
            return outputs
        return LazySamples(len(outputs), lambda index: padding[index].blank(outputs[index]))

    @cached_property
    def scales(self) -> dict[str, Scale]:
        ranges = {part.name: (math.inf, -math.inf) for part in self.parts}
        for sample in self.kept:
            for part in self.parts:
                (low, high), (least, most) = finite_range(part.of(sample)), ranges[part.name]
                ranges[part.name] = min(low, least), max(high, most)
        return {part.name: _scale(part, *ranges[part.name]) for part in self.parts}

    @cached_property
    def variations(self) -> dict[str, float]:
        return variations(mapped(lambda sample: split(self.parts, sample), self.outputs))

    @cached_property
    def signals(self) -> dict[str, list[float]]:
        """For each sample: how far a part lies from one that was not computed at all.

        That is zero, or for a probability any constant: "background" is 1 everywhere.
        """
        found = [self._signals_of(index) for index in range(len(self.outputs))]
        return {part.name: [each[part.name] for each in found] for part in self.parts}

    def _signals_of(self, index: int) -> dict[str, float]:
        scales, sample, signals = self.scales, self.kept[index], {}
        for part in self.parts:
            values = part.of(sample)
            signals[part.name] = largest_finite(values)
            if scales[part.name].is_probability and len(self.outputs) > 1:
                other = part.of(self.outputs[index - 1])
                if other.shape == values.shape and not np.array_equal(other, values):
                    signals[part.name] = Differences().add(values, other).summary().largest
        return signals

    @cached_property
    def sensitivity(self) -> dict[object, bool]:
        """What `depends_on_input` has found, since most candidates ask the same."""
        return {}

    @property
    def is_constant(self) -> bool:
        first, others = self.outputs[0], self.outputs[1:]
        same = all(np.array_equal(first[name], other[name]) for other in others for name in first)
        return bool(others) and same


def quantization_steps(facts: Facts) -> dict[str, float]:
    """Also of an output that the graph dequantises, or casts to an integer, at its very end."""
    steps = {}
    for tensor in facts.outputs:
        origin = tensor.origin
        if tensor.quantization:
            steps[tensor.name] = tensor.quantization.scale
        elif origin and origin.step:
            steps[tensor.name] = origin.step
        elif origin and origin.is_cast and tensor.dtype.endswith(("int8", "int16")):
            steps[tensor.name] = 1.0
    return steps


def _scale(part: Part, low: float, high: float) -> Scale:
    is_bounded = PROBABILITY_RANGE[0] <= low <= high <= PROBABILITY_RANGE[1]
    is_probability = is_bounded and not part.is_labels and part.operator not in UNBOUNDED_OPERATORS
    return Scale(max(0.0, -low, high), is_probability)
