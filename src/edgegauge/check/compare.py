"""The numeric comparison. Every part is judged on its own scale, and the worst one is reported."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.check.bounds import SMALLEST_ERROR, Bound, bounds_for, is_faint
from edgegauge.check.channels import broken_channel
from edgegauge.check.expected import PROBABILITY_OPERATORS, ExpectedOutputs
from edgegauge.check.parts import Part
from edgegauge.check.ranked_lists import reconcile
from edgegauge.check.reductions import Deviation, Differences, chunks, combine, misfit, unequal
from edgegauge.check.spool import LazySamples, pick
from edgegauge.worker.tensors import Array, Sample

DECISION_THRESHOLD = 0.5
# Errors below this fraction of a part's scale are float32's rounding, in whatever channel.
NEGLIGIBLE = 1e-5
# With `skip_jumps`, the errors beyond this quantile are left out.
STEADY_QUANTILE = 0.75
# From this many values on, luck averages out of the rms error.
MANY_VALUES = 256


class OutputDiff(NamedTuple):
    part: Part
    # Both as fractions of the part's scale. None where the outputs cannot be subtracted.
    error: float | None
    tolerance: float | None
    problem: str | None = None
    # No rounding does this: another shape, a NaN, a dead channel.
    is_broken: bool = False
    # All the parts that have a problem.
    failed: tuple[Part, ...] = ()

    @property
    def used_fraction(self) -> float:
        return (self.error or 0.0) / (self.tolerance or SMALLEST_ERROR)


def compare_outputs(
    expected: ExpectedOutputs,
    actual: Sequence[Sample],
    precision: str,
    steps: Mapping[str, float] | None = None,
    *,
    only: Sequence[int] | None = None,
    skip_jumps: bool = False,
    scan_channels: bool = True,
) -> OutputDiff:
    """Return the difference of the worst part.

    `actual` has the expected names and shapes, and `steps` has its quantisation steps. `only` picks
    samples. `skip_jumps` leaves out the few values that a tie between maxima may have moved.
    """
    assert len(actual) == len(expected.outputs)
    bounds = bounds_for(expected, precision, steps or {})
    aligned = _aligned(expected, actual, bounds)
    indices = range(len(actual)) if only is None else only
    # A row for each sample, and a column for each part.
    judged: list[list[tuple[OutputDiff, Deviation]]] = []
    for index in indices:
        ours, theirs = expected.kept[index], aligned[index]
        for name in ours:
            if problem := misfit(ours[name], theirs[name]):
                return OutputDiff(Part(name), None, None, problem, is_broken=True)
        judged.append([_compare_part(bound, ours, theirs, index, skip_jumps) for bound in bounds])
        del ours, theirs
    diffs: list[OutputDiff] = []
    for bound, column in zip(bounds, zip(*judged, strict=True), strict=True):
        diff = max((diff for diff, _ in column), key=_badness)
        whole = combine(deviation for _, deviation in column)
        if expected.tolerance is None and not bound.part.is_labels:
            if not diff.problem:
                diff = _against_variation(expected, bound, whole.rms, aligned, indices) or diff
            if scan_channels and whole.largest > NEGLIGIBLE * bound.scale.rounded:
                values = _values(bound.part, expected.kept, aligned, indices)
                if problem := broken_channel(values, bound, may_jump=bool(expected.selection)):
                    diff = diff._replace(problem=problem, is_broken=True)
        diffs.append(diff)
    return max(diffs, key=_badness)._replace(failed=tuple(d.part for d in diffs if d.problem))


def depends_on_input(expected: ExpectedOutputs, precision: str, steps: Mapping[str, float]) -> bool:
    """Whether the right answer to the wrong sample would fail. If not, a pass proves nothing."""
    outputs = expected.outputs
    if len(outputs) == 1:
        return not expected.noise or any(noise.rms for noise in expected.noise.values())
    count, key = len(outputs), (precision, *sorted(steps.items()))
    if key not in expected.sensitivity:
        ours = _with_default_tolerance(expected)
        orders = ([*range(shift, count), *range(shift)] for shift in {1, count - 1})
        expected.sensitivity[key] = any(
            compare_outputs(ours, pick(outputs, n), precision, steps, scan_channels=False).problem
            for n in orders
        )
    return expected.sensitivity[key]


def faint_parts(
    expected: ExpectedOutputs, precision: str, steps: Mapping[str, float]
) -> list[Part]:
    ours = _with_default_tolerance(expected)
    return [bound.part for bound in bounds_for(ours, precision, steps) if is_faint(ours, bound)]


def _with_default_tolerance(expected: ExpectedOutputs) -> ExpectedOutputs:
    return expected if expected.tolerance is None else dataclasses.replace(expected, tolerance=None)


def _aligned(
    expected: ExpectedOutputs, actual: Sequence[Sample], bounds: Sequence[Bound]
) -> Sequence[Sample]:
    """Put the near-ties of a sorted list in the expected order."""
    if expected.selection != "ranking":
        return actual

    def align(index: int) -> Sample:
        ours = expected.outputs[index]
        allowed = {name: np.zeros(values.shape) for name, values in ours.items()}
        for bound in bounds:
            part, values = bound.part, allowed[bound.part.output]
            where = part.indices if part.spans else ...
            np.moveaxis(np.atleast_1d(values), part.axis, 0)[where] = bound.allowed(index)
        return reconcile(ours, actual[index], allowed)

    return LazySamples(len(actual), align)


def _values(
    part: Part, expected: Sequence[Sample], actual: Sequence[Sample], indices: Sequence[int]
) -> Iterator[tuple[Array, Array]]:
    return ((part.of(expected[index]), part.of(actual[index])) for index in indices)


def _compare_part(
    bound: Bound, expected: Sample, actual: Sample, sample: int, skip_jumps: bool
) -> tuple[OutputDiff, Deviation]:
    part, unit, allowed = bound.part, bound.scale.unit, bound.allowed(sample)
    ours, theirs = part.of(expected), part.of(actual)
    if part.is_labels:
        deviation = unequal(ours, theirs)
        allowed = max(allowed, 1 - STEADY_QUANTILE) if skip_jumps else allowed
    else:
        deviation = Differences(STEADY_QUANTILE if skip_jumps else None).add(ours, theirs).summary()
    error, tolerance = deviation.largest / unit, allowed / unit
    problem = None
    # Steps are exact in theory, and a hair off after dequantising.
    if error > tolerance * (1 + 1e-6):
        problem = _describe(bound, deviation.largest, allowed)
    elif bound.scale.is_probability and deviation.largest > bound.margin(sample) * (1 + 1e-6):
        problem = _overturned(ours, theirs, bound.margin(sample))
    is_relative = bound.scale.is_probability and bound.noise and not skip_jumps
    if is_relative and deviation.largest and not problem and part.operator in PROBABILITY_OPERATORS:
        problem = _off_by_a_factor(ours, theirs, bound)
        return OutputDiff(part, error, tolerance, problem, is_broken=bool(problem)), deviation
    return OutputDiff(part, error, tolerance, problem), deviation


def _describe(bound: Bound, error: float, allowed: float) -> str:
    if bound.part.is_labels:
        return f"differs in {100 * error:.3g}% of its labels, and {100 * allowed:.2g}% are allowed"
    if bound.step and not bound.scale.is_probability:
        steps = f"{error / bound.step:.3g} quantisation steps"
        return f"is off by {steps}, and {allowed / bound.step:.3g} are allowed"
    unit = bound.scale.unit
    scale = "on a scale from 0 to 1" if bound.scale.is_probability else "of its scale"
    return f"is off by {error / unit:.2g} {scale}, and {allowed / unit:.2g} is allowed"


def _overturned(expected: Array, actual: Array, margin: float) -> str | None:
    for ours, theirs in chunks(expected, actual):
        crosses = (ours > DECISION_THRESHOLD) != (theirs > DECISION_THRESHOLD)
        for at in np.flatnonzero(crosses & (np.abs(ours - DECISION_THRESHOLD) > margin)):
            return f"gives {theirs[at]:.2f} for {ours[at]:.2f}, which is the opposite decision"
    return None


def _off_by_a_factor(expected: Array, actual: Array, bound: Bound) -> str | None:
    """Find a probability with wrong leading digits. Other inputs could make it the top one."""
    factor, least = bound.tolerance.factor, bound.smallest_probability
    for ours, theirs in chunks(expected, actual) if factor else ():
        low, high = np.minimum(ours, theirs), np.maximum(ours, theirs)
        for at in np.flatnonzero((high > least) & (high > (factor or 1) * low)):
            return f"gives a probability of {theirs[at]:.2g} for {ours[at]:.2g}"
    return None


def _against_variation(
    expected: ExpectedOutputs,
    bound: Bound,
    rms: float,
    actual: Sequence[Sample],
    indices: Sequence[int],
) -> OutputDiff | None:
    """Compare the rms error with how much the part varies between samples.

    A part that is mostly a large constant can be all wrong within its tolerance.
    """
    tolerance, unit = bound.tolerance, bound.scale.unit
    rounding = _rms_of_rounding(expected, bound)
    # A constant lies between the samples' outputs, so it is off by half of what tells them apart.
    if rounding / 2 < rms <= rounding and _is_stuck(bound.part, actual, indices):
        rounding /= 2
    if rms <= rounding or is_faint(expected, bound):
        return None
    variation = expected.variations.get(bound.part.name, 0.0)
    allowed = max(tolerance.variation * variation, rounding)
    if not variation or rms <= allowed:
        return None
    problem = f"is off by {rms / variation:.0%} of how much it varies from one input to another"
    return OutputDiff(bound.part, rms / unit, allowed / unit, problem)


def _is_stuck(part: Part, actual: Sequence[Sample], indices: Sequence[int]) -> bool:
    """Whether the part is exactly the same for several samples."""
    first = part.of(actual[indices[0]])
    return len(indices) > 1 and all(np.array_equal(first, part.of(actual[n])) for n in indices[1:])


def _rms_of_rounding(expected: ExpectedOutputs, bound: Bound) -> float:
    tolerance = bound.tolerance
    fixed = tolerance.fraction * bound.scale.rounded / 10
    # A few values carry all of a softmax's error, and a selection's.
    is_even = not bound.scale.is_probability and not expected.selection
    if (
        tolerance.noise_of_many
        and is_even
        and bound.part.of(expected.outputs[0]).size >= MANY_VALUES
    ):
        return math.hypot(max(fixed, bound.step), tolerance.noise_of_many * bound.rms_noise)
    return max(fixed, bound.resolution / 2) + tolerance.noise * bound.rms_noise


def _badness(diff: OutputDiff) -> tuple[bool, bool, float]:
    return diff.is_broken, bool(diff.problem), diff.used_fraction
