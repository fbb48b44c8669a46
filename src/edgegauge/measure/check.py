"""The output check. Every output is judged on its own scale, and the worst one is reported."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgegauge.measure.ranked_lists import reconcile
from edgegauge.measure.reductions import (
    Deviation,
    Differences,
    all_finite,
    chunks,
    combine,
    largest_finite,
    variations,
)
from edgegauge.measure.spool import pick
from edgegauge.worker.tensors import Array, Sample


class Allowance(NamedTuple):
    # Of the output's largest expected magnitude.
    fraction: float
    # Of a quantised output's steps.
    steps: float
    # Of the model's own response to 8-bit noise on that sample.
    noise: float
    # For the rms error: of how much the output varies between samples.
    variation: float = 0.25


# From strictest to loosest. Calibrated on the corpus: see docs/output-check.md.
ALLOWANCES = {
    # Runtimes approximate functions even here: MNN's GELU adds up to 0.14% in a small BERT.
    "fp32": Allowance(3e-3, 1, 0.02),
    "int16": Allowance(5e-3, 4, 0.25),
    "fp16": Allowance(2e-2, 2, 2),
    "hybrid": Allowance(3e-2, 4, 3),
    "int8": Allowance(3e-2, 4, 3),
    "bf16": Allowance(0.1, 4, 12, 0.6),
    # A quantised model against a float one, whose weights were rounded as well.
    "requantized": Allowance(0.1, 4, 12, 0.6),
}
# The share of samples that must pass where a selection may have jumped in the others.
LEAST_STEADY = 0.8
# Dither reorders a sorted list, which hides how far its values move. This factor stands in.
ROOM_IN_LISTS = 2
# After an argmax a near-tie moves a few values a long way, so this quantile stands for the largest.
QUANTILE_AFTER_SELECTION = 0.75
# For an output that is all but zero: float32's rounding of values near 1.
SMALLEST_ERROR = 1e-7
# Reordered entries and jumped maxima are not noise; the move at this quantile is.
NOISE_QUANTILES = {"ranking": 0.25, "argmax": 0.75}


class Noise(NamedTuple):
    """How far an output moves when the inputs are dithered."""

    # One for each sample. A classifier is steady where it is sure, and jumpy where it is not.
    largest: tuple[float, ...]
    rms: float


class Finding(NamedTuple):
    output: str
    # Both as fractions of the output's scale. None where the outputs cannot be subtracted.
    error: float | None
    tolerance: float | None
    problem: str | None = None


@dataclass(frozen=True)
class Expectation:
    # Real values, one entry a sample.
    outputs: Sequence[Sample]
    noise: dict[str, Noise] = field(default_factory=dict)
    selection: str | None = None
    # The user's bar, which replaces all the allowances.
    tolerance: float | None = None

    @cached_property
    def scales(self) -> dict[str, float]:
        scales: dict[str, float] = {}
        for sample in self.outputs:
            scales = {n: max(scales.get(n, 0.0), largest_finite(v)) for n, v in sample.items()}
        return scales

    @cached_property
    def variations(self) -> dict[str, float]:
        return variations(self.outputs)

    @cached_property
    def sensitivity(self) -> dict[object, bool]:
        """What `depends_on_input` has found, since most candidates ask the same."""
        return {}

    @property
    def is_constant(self) -> bool:
        first, others = self.outputs[0], self.outputs[1:]
        same = all(np.array_equal(first[name], other[name]) for other in others for name in first)
        return bool(others) and same


def loosest(*arithmetics: str | None) -> str:
    return max((a for a in arithmetics if a in ALLOWANCES), key=list(ALLOWANCES).index)


def judge(
    expectation: Expectation, actual: Sequence[Sample], arithmetic: str, steps: dict[str, float]
) -> Finding:
    """`actual` is under the expected names and shapes. `steps` has each quantised output's step."""
    allowance = ALLOWANCES[arithmetic]
    # A selection turns low-precision rounding into jumps. A fault would show in most samples.
    may_jump = bool(expectation.selection) and arithmetic != "fp32"
    room = ROOM_IN_LISTS if may_jump and expectation.tolerance is None else 1
    cap = QUANTILE_AFTER_SELECTION if may_jump and expectation.selection == "argmax" else None
    scales = expectation.scales

    def compare(index: int) -> tuple[Finding, dict[str, Deviation]]:
        expected, sample = expectation.outputs[index], actual[index]
        slack = {n: _slack(expectation, n, index, allowance, steps.get(n, 0.0)) for n in expected}
        if expectation.selection == "ranking":
            slack = {name: room * size for name, size in slack.items()}
            sample = reconcile(expected, sample, slack)
        for name in expected:
            if problem := _misfit(expected[name], sample[name]):
                return Finding(name, None, None, problem), {}
        errors = {n: Differences(cap).add(expected[n], sample[n]).summary() for n in expected}
        findings = [_against_slack(n, errors[n].largest, slack[n], scales[n]) for n in errors]
        return max(findings, key=_used_share), errors

    assert len(actual) == len(expectation.outputs)
    judged = []
    for finding, errors in map(compare, range(len(actual))):
        if finding.error is None:
            return finding
        judged.append((finding, errors))
    passing = [entry for entry in judged if not entry[0].problem]
    if may_jump and expectation.tolerance is None and len(passing) >= LEAST_STEADY * len(judged):
        judged = passing
    if expectation.selection == "ranking":
        allowance = allowance._replace(variation=room * allowance.variation)
    worst = max((finding for finding, _ in judged), key=_used_share)
    for name in expectation.scales if not worst.problem and expectation.tolerance is None else ():
        rms = combine(errors[name] for _, errors in judged).rms
        if found := _against_variation(expectation, name, rms, allowance, steps):
            return found
    return worst


def depends_on_input(expectation: Expectation, arithmetic: str, steps: dict[str, float]) -> bool:
    """Whether the right answer to the wrong sample would fail. If not, a pass proves nothing."""
    outputs = expectation.outputs
    if len(outputs) == 1:
        return not expectation.noise or any(noise.rms for noise in expectation.noise.values())
    count, key = len(outputs), (arithmetic, *sorted(steps.items()))
    if key not in expectation.sensitivity:
        ours = expectation
        if expectation.tolerance is not None:
            ours = Expectation(outputs, expectation.noise, expectation.selection)
        orders = ([*range(shift, count), *range(shift)] for shift in {1, count - 1})
        expectation.sensitivity[key] = any(
            judge(ours, pick(outputs, order), arithmetic, steps).problem for order in orders
        )
    return expectation.sensitivity[key]


def measure_moves(
    plain: Sample, dithered: Iterable[Sample], selection: str | None
) -> dict[str, Deviation]:
    """How far each output of one sample moves. `dithered` has those of its dithered inputs."""
    moves = {name: Differences(NOISE_QUANTILES.get(selection or "")) for name in plain}
    for other in dithered:
        for name, differences in moves.items():
            if not _misfit(plain[name], other[name]):
                differences.add(plain[name], other[name])
        # Or it would still be held while the next one is computed.
        del other
    return {name: differences.summary() for name, differences in moves.items()}


def as_noise(moves: Sequence[dict[str, Deviation]], samples: int) -> dict[str, Noise]:
    """`moves` are those of the first samples. Any others get the largest of them."""
    noise = {}
    for name in moves[0]:
        whole, known = combine(each[name] for each in moves), [e[name].largest for e in moves]
        noise[name] = Noise((*known, *[whole.largest] * (samples - len(moves))), whole.rms)
    return noise


def _slack(
    expectation: Expectation, name: str, sample: int, allowance: Allowance, step: float
) -> float:
    scale = expectation.scales[name]
    if expectation.tolerance is not None:
        return expectation.tolerance * (scale or 1.0)
    noise = expectation.noise[name].largest[sample] if name in expectation.noise else 0.0
    fixed = max(allowance.fraction * scale, allowance.steps * step, SMALLEST_ERROR)
    return fixed + allowance.noise * noise


def _misfit(expected: Array, actual: Array) -> str | None:
    if expected.shape != actual.shape:
        return f"has shape {list(actual.shape)} where {list(expected.shape)} is expected"
    if expected.dtype == "O" or actual.dtype == "O":
        return None if expected.tolist() == actual.tolist() else "holds other strings"
    if all_finite(actual):
        return None
    broken = sum(int((np.isfinite(e) & ~np.isfinite(a)).sum()) for e, a in chunks(expected, actual))
    return f"has {broken} NaN or Inf values that the reference lacks" if broken else None


def _against_slack(name: str, largest: float, slack: float, scale: float) -> Finding:
    error, tolerance = largest / (scale or 1.0), slack / (scale or 1.0)
    # Steps are exact in theory, and a hair off after dequantising.
    if error <= tolerance * (1 + 1e-6):
        return Finding(name, error, tolerance)
    problem = f"is off by {error:.2g} of its scale, and {tolerance:.2g} is allowed"
    return Finding(name, error, tolerance, problem)


def _against_variation(
    expectation: Expectation,
    name: str,
    rms: float,
    allowance: Allowance,
    steps: dict[str, float],
) -> Finding | None:
    """An output that rides on a large constant can be all wrong within its slack."""
    if not rms:
        return None
    scale, variation = expectation.scales[name], expectation.variations.get(name, 0.0)
    noise = expectation.noise[name].rms if name in expectation.noise else 0.0
    rounding = max(allowance.fraction * scale / 10, steps.get(name, 0.0), SMALLEST_ERROR)
    allowed = max(allowance.variation * variation, rounding + allowance.noise * noise)
    if not variation or rms <= allowed:
        return None
    problem = f"is off by {rms / variation:.0%} of how much it varies from one input to another"
    return Finding(name, rms / scale, allowed / scale, problem)


def _used_share(finding: Finding) -> float:
    return (finding.error or 0.0) / (finding.tolerance or SMALLEST_ERROR)
