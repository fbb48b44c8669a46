"""The output check. Every output is judged on its own scale, and the worst one is reported."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgegauge.measure.ranked_lists import reconcile
from edgegauge.worker.tensors import Array, Sample


class Allowance(NamedTuple):
    # Of the output's largest expected magnitude.
    fraction: float
    # Of a quantised output's steps.
    steps: float
    # Of the model's own response to 8-bit noise on its inputs.
    noise: float


# From strictest to loosest. Calibrated on the corpus: see docs/output-check.md.
ALLOWANCES = {
    "fp32": Allowance(1e-3, 1, 0.01),
    "int16": Allowance(5e-3, 4, 0.25),
    "fp16": Allowance(2e-2, 2, 2),
    "hybrid": Allowance(3e-2, 4, 4),
    "bf16": Allowance(5e-2, 4, 6),
    "int8": Allowance(3e-2, 4, 4),
}
# An output that rides on a large constant can be all wrong within the above. So the rms error must
# also stay below this share of how much the output varies between samples.
SHARE_OF_VARIATION = 0.25
# After an argmax a near-tie moves a few values a long way, so this quantile stands for the largest.
QUANTILE_AFTER_SELECTION = 0.75
# Added to the inputs' dither where an output is all but zero: float32 rounding of values near 1.
SMALLEST_ERROR = 1e-7


class Noise(NamedTuple):
    """How far an output moves when the inputs are dithered."""

    largest: float = 0.0
    rms: float = 0.0


class Finding(NamedTuple):
    output: str
    # Both as fractions of the output's scale. None where the outputs cannot be subtracted.
    error: float | None
    tolerance: float | None
    problem: str | None = None


@dataclass(frozen=True)
class Expectation:
    # Real values, one entry a sample.
    outputs: list[Sample]
    noise: dict[str, Noise] = field(default_factory=dict)
    selection: str | None = None
    # The user's bar, which replaces all the allowances.
    tolerance: float | None = None

    @cached_property
    def scales(self) -> dict[str, float]:
        return {name: _largest(_joined(self.outputs, name)) for name in self.outputs[0]}


def loosest(*arithmetics: str | None) -> str:
    return max((a for a in arithmetics if a in ALLOWANCES), key=list(ALLOWANCES).index)


def judge(
    expectation: Expectation, actual: Sequence[Sample], arithmetic: str, steps: dict[str, float]
) -> Finding:
    """`actual` is under the expected names and shapes. `steps` has each quantised output's step."""
    allowance = ALLOWANCES[arithmetic]
    slack = {
        name: _slack(expectation, name, allowance, steps.get(name, 0.0))
        for name in expectation.scales
    }
    if expectation.selection == "ranking":
        actual = [reconcile(e, a, slack) for e, a in zip(expectation.outputs, actual, strict=True)]
    findings = [
        _judge_output(expectation, actual, name, slack[name], allowance, steps.get(name, 0.0))
        for name in expectation.scales
    ]
    return max(findings, key=_severity)


def depends_on_input(expectation: Expectation, arithmetic: str, steps: dict[str, float]) -> bool:
    """Whether the right answer to the wrong sample would fail. If not, a pass proves nothing."""
    outputs = expectation.outputs
    if len(outputs) == 1:
        return not expectation.noise or any(noise.largest for noise in expectation.noise.values())
    return judge(expectation, [*outputs[1:], outputs[0]], arithmetic, steps).problem is not None


def measure_noise(
    plain: Sequence[Sample], dithered: Sequence[Sample], selection: str | None
) -> dict[str, Noise]:
    noise = {}
    for name in plain[0]:
        pairs = [(a[name], b[name]) for a, b in zip(plain, dithered, strict=True)]
        pairs = [(a, b) for a, b in pairs if a.shape == b.shape and a.dtype != "O"]
        with np.errstate(all="ignore"):
            moves = np.concatenate([np.abs(a - b).ravel() for a, b in pairs] or [np.zeros(0)])
        moves = moves[np.isfinite(moves)]
        if selection and moves.size:
            # Reordered entries and jumped maxima are not noise; the typical value's move is.
            moves = np.minimum(moves, np.quantile(moves, 0.25 if selection == "ranking" else 0.75))
        noise[name] = Noise(_largest(moves), _rms(moves))
    return noise


def _slack(expectation: Expectation, name: str, allowance: Allowance, step: float) -> float:
    scale = expectation.scales[name]
    if expectation.tolerance is not None:
        return expectation.tolerance * scale
    noise = allowance.noise * expectation.noise.get(name, Noise()).largest
    return max(allowance.fraction * scale, allowance.steps * step, noise, SMALLEST_ERROR)


def _judge_output(
    expectation: Expectation,
    actual: Sequence[Sample],
    name: str,
    slack: float,
    allowance: Allowance,
    step: float,
) -> Finding:
    for expected, sample in zip(expectation.outputs, actual, strict=True):
        if expected[name].shape != sample[name].shape:
            shapes = f"{list(sample[name].shape)} where {list(expected[name].shape)} is expected"
            return Finding(name, None, None, f"has shape {shapes}")
    ours, theirs = _joined(expectation.outputs, name), _joined(actual, name)
    if ours.dtype == "O" or theirs.dtype == "O":
        same = ours.tolist() == theirs.tolist()
        return Finding(name, 0.0, 0.0) if same else Finding(name, None, None, "holds other strings")
    finite = np.isfinite(ours)
    if broken := int((finite & ~np.isfinite(theirs)).sum()):
        return Finding(name, None, None, f"has {broken} NaN or Inf values that the reference lacks")

    errors = np.abs(ours[finite] - theirs[finite])
    if expectation.selection == "argmax" and errors.size and allowance is not ALLOWANCES["fp32"]:
        errors = np.minimum(errors, np.quantile(errors, QUANTILE_AFTER_SELECTION))
    scale = expectation.scales[name] or 1.0
    finding = Finding(name, _largest(errors) / scale, slack / scale)
    # Steps are exact in theory, and a hair off after dequantising.
    if _largest(errors) > slack * (1 + 1e-6):
        problem = (
            f"is off by {finding.error:.2g} of its scale, and {finding.tolerance:.2g} is allowed"
        )
        return finding._replace(problem=problem)
    variation = _variation(expectation.outputs, name)
    if expectation.tolerance is None and variation:
        floor = max(allowance.noise * expectation.noise.get(name, Noise()).rms, step, slack / 10)
        if _rms(errors) > max(SHARE_OF_VARIATION * variation, floor):
            share = (
                f"{_rms(errors) / variation:.0%} of how much it varies from one input to another"
            )
            return finding._replace(problem=f"is off by {share}")
    return finding


def _severity(finding: Finding) -> tuple[bool, float]:
    if finding.error is None or finding.tolerance is None:
        return True, np.inf
    return finding.problem is not None, finding.error / (finding.tolerance or SMALLEST_ERROR)


def _joined(samples: Sequence[Sample], name: str) -> Array:
    return np.concatenate([sample[name].ravel() for sample in samples])


def _variation(samples: Sequence[Sample], name: str) -> float:
    if len({sample[name].shape for sample in samples}) > 1:
        return 0.0
    stack = np.nan_to_num(np.stack([sample[name] for sample in samples]), posinf=0, neginf=0)
    return _rms(stack - stack.mean(axis=0))


def _largest(values: Array) -> float:
    if values.dtype == "O":
        return 0.0
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0
