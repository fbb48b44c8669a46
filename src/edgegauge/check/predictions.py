"""Compares a language model's predictions of the next token with those of its reference."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from edgegauge.check.divergence import STEPS_ALLOWANCE, is_closer, kl_limit
from edgegauge.record.check import Check
from edgegauge.worker.tensors import Array, Sample

# The name of the reference's own predictions, beside those with its rope base changed.
TRUE = "true"
KL = f"kl_{TRUE}"
NO_REFERENCE = "there is nothing to compare it with; name its checkpoint with --reference"


class Summary(msgspec.Struct):
    """What is known of a reference. Only a checkpoint gives more than its perplexity."""

    perplexity: float
    # What rounding its weights to 4 bits costs.
    rounding_kl: float | None = None
    # For each changed rope base: the divergence up to which it can be told from rounding.
    rope_ranges: dict[str, float] = {}


class Expected(NamedTuple):
    label: str
    summary: Summary
    # The fewest bits among the candidate's weights, its cache and the reference's weights.
    bits: int
    # The candidate's and the reference's.
    rope_bases: tuple[float | None, float | None]
    tolerance: float | None
    is_own_reference: bool


class Scores(NamedTuple):
    """For each position: its loss, and its divergence from each of the reference's predictions."""

    # With the text fed in long passages, and a part of it fed token by token.
    whole: Sample
    steps: Sample

    @property
    def are_usable(self) -> bool:
        values = (*self.whole.values(), *self.steps.values())
        return "vocabulary" not in self.whole and all(np.isfinite(each).all() for each in values)


def compare_predictions(scores: Scores, expected: Expected | None) -> Check:
    if "vocabulary" in scores.whole:
        whose = "the reference's" if expected else "its tokenizer's"
        reason = f"its vocabulary of {scores.whole['vocabulary']} tokens is not {whose}"
        return Check(verdict="wrong", reason=reason)
    if not scores.are_usable:
        return Check(verdict="wrong", reason="its logits are not finite")
    if not expected:
        return Check(reason=NO_REFERENCE)
    limit = expected.tolerance
    if limit is None:
        limit = kl_limit(expected.bits, expected.summary.rounding_kl)
    fault = _fault(scores, expected, limit)
    if expected.is_own_reference and not fault:
        return Check(reference=expected.label, reason="it is its own reference")
    return Check(
        verdict="wrong" if fault else "ok",
        error=float(scores.whole[KL].mean()),
        tolerance=limit,
        reference=expected.label,
        reason=fault,
    )


def untested_in(scores: Scores, expected: Expected) -> list[str]:
    """Return a text for each of the check's tests that could not be made."""
    summary = expected.summary
    if expected.tolerance is not None or all(expected.rope_bases):
        return []
    if summary.rounding_kl is None:
        return ["its rope base was not tested, since the reference is no checkpoint"]
    if not summary.rope_ranges:
        return ["no rope base was tested, since the checkpoint states none"]
    if float(scores.whole[KL].mean()) > min(summary.rope_ranges.values()):
        return ["its rope base was not tested, since its rounding could imitate a wrong one"]
    return []


def perplexity_of(losses: Array) -> float:
    return math.exp(min(float(losses.mean(dtype=np.float64)), 700))


def _fault(scores: Scores, expected: Expected, limit: float) -> str | None:
    kl, (ours, theirs) = float(scores.whole[KL].mean()), expected.rope_bases
    # The user's tolerance replaces every test but the divergence.
    is_default = expected.tolerance is None
    if is_default and ours and theirs and abs(ours / theirs - 1) > 1e-3:
        return f"its rope base is {ours:g}, and the reference's is {theirs:g}"
    allowed = f"{expected.bits} bits explain" if is_default else "--tolerance allows"
    beyond = f"from {expected.label}, where {allowed} {limit:.2g}"
    if kl > limit:
        return f"it has a KL divergence of {kl:.2g} {beyond}"
    for name, most in expected.summary.rope_ranges.items():
        if is_default and kl <= most and is_closer(scores.whole[f"kl_{name}"], scores.whole[KL]):
            return f"it predicts as the reference would with a {name} rope base"
    if (stepwise := float(scores.steps[KL].mean())) > STEPS_ALLOWANCE * limit:
        return f"token by token it has a KL divergence of {stepwise:.2g} {beyond}"
    return None
