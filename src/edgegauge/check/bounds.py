"""The error that each part of an output may have, at one precision."""

from collections.abc import Mapping
from typing import NamedTuple

from edgegauge.check.expected import PROBABILITY_OPERATORS, ExpectedOutputs, Scale
from edgegauge.check.noise import Noise
from edgegauge.check.parts import Part
from edgegauge.check.tolerance import TOLERANCES, Tolerance

# For an output that is all but zero: float32's rounding of values near 1.
SMALLEST_ERROR = 1e-7
# A part must span this many times its resolution to be judged. Below that, kernels that are all
# correct differ by as much as the values do.
MIN_SPAN = 4
# A step this coarse is no rounding of a probability, but its loss.
MAX_PROBABILITY_STEP = 1 / 8
# Dither reorders a sorted list, which hides how far its values move. This factor stands in.
ROOM_IN_LISTS = 2
# However much noise a precision allows, only this much may overturn a decision.
DECISION_NOISE = 3
# A softmax divides exponentials, so even its smallest results have all their digits.
SMALLEST_SOFTMAX = 1e-15
# From this many times the resolution on, a value is right to a few percent.
RELIABLE_SPAN = 20


class Bound(NamedTuple):
    part: Part
    scale: Scale
    tolerance: Tolerance
    # The smallest error that the output's type and kernels let anyone see.
    resolution: float
    step: float
    # What every sample is allowed.
    fixed: float
    noise: Noise | None

    def allowed(self, sample: int) -> float:
        return self.fixed + self.tolerance.noise * self._noise(sample)

    def margin(self, sample: int) -> float:
        """How far from 0.5 a probability may lie, and still end up on the other side."""
        return self.fixed + min(self.tolerance.noise, DECISION_NOISE) * self._noise(sample)

    @property
    def smallest_probability(self) -> float:
        """That whose leading digits are still right. A sigmoid's kernel may subtract from 1."""
        is_softmax = self.part.operator == "softmax" and not self.step
        return SMALLEST_SOFTMAX if is_softmax else RELIABLE_SPAN * self.resolution

    @property
    def rms_noise(self) -> float:
        return self.noise.rms if self.noise else 0.0

    def _noise(self, sample: int) -> float:
        return self.noise.largest[sample] if self.noise else 0.0


def bounds_for(
    expected: ExpectedOutputs, precision: str, steps: Mapping[str, float]
) -> list[Bound]:
    """`steps` are those of the candidate's quantised outputs, under the expected names."""
    tolerance = TOLERANCES[precision]
    if expected.selection == "ranking" and precision != "fp32":
        fields = ("fraction", "steps", "noise", "variation")
        widened = {field: ROOM_IN_LISTS * getattr(tolerance, field) for field in fields}
        tolerance = tolerance._replace(**widened)
    return [_bound(expected, p, tolerance, steps.get(p.output, 0.0)) for p in expected.parts]


def is_faint(expected: ExpectedOutputs, bound: Bound) -> bool:
    """Whether a candidate that did not compute this part at all would pass."""
    part, signals = bound.part, expected.signals[bound.part.name]
    if part.is_labels or any(size > bound.allowed(n) for n, size in enumerate(signals)):
        return False
    # Exact zeros, as a one-class detector's classes are, are what they are with any input.
    is_rounded = bound.step or part.operator in PROBABILITY_OPERATORS
    return bool(any(signals) or is_rounded)


def _bound(expected: ExpectedOutputs, part: Part, tolerance: Tolerance, own_step: float) -> Bound:
    scale, noise = expected.scales[part.name], expected.noise.get(part.name)
    if part.is_labels:
        # Its error is the fraction of labels that differ.
        scale, step, resolution = Scale(1.0, False), 0.0, 0.0
    else:
        is_lost = scale.is_probability and own_step > MAX_PROBABILITY_STEP
        step = max(expected.steps.get(part.output, 0.0), 0.0 if is_lost else own_step)
        floor = tolerance.probability if scale.is_probability else SMALLEST_ERROR
        resolution = max(tolerance.steps * step, floor)
    if expected.tolerance is not None:
        fixed = expected.tolerance * scale.unit
        return Bound(part, scale, tolerance, resolution, step, fixed, None)
    fixed = max(tolerance.fraction * scale.rounded, resolution)
    if max(expected.signals[part.name]) < MIN_SPAN * resolution:
        fixed = max(fixed, MIN_SPAN * resolution)
    return Bound(part, scale, tolerance, resolution, step, fixed, noise)
