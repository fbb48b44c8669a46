"""Holds a conversion's coarse weights to what its finer ones showed.

A faulty conversion has its fault at every width, and the rounding of 4 bits can hide it.
"""

from collections.abc import Sequence
from dataclasses import replace

from edgegauge.engine.tokens.candidate import LanguageCandidate
from edgegauge.runners.failure import CandidateError

# From here on, rounding is too small to hide a fault that matters.
TELLING_BITS = 8


def needs_finer(widths: Sequence[LanguageCandidate]) -> bool:
    """Whether a row of these passed, and none has weights that are fine enough to vouch for it."""
    is_scored = any(each.passed and each.check.verdict == "ok" for each in widths)
    return is_scored and all(_bits(each) < TELLING_BITS for each in widths)


def held_to_finer(
    checked: LanguageCandidate, widths: Sequence[LanguageCandidate]
) -> LanguageCandidate:
    finer = [each for each in widths if _bits(each) > _bits(checked)]
    if not checked.passed or checked.check.verdict != "ok":
        return checked
    for each in finer:
        if each.error and each.error.status == "wrong":
            reason = f"the same conversion is wrong with {each.variant} weights: {each.reason}"
            return checked.failed(CandidateError("wrong", reason))
    vouching = [each for each in finer if each.passed and _bits(each) >= TELLING_BITS]
    # The tests that a finer width passed hold for the conversion.
    untested = [text for text in checked.untested if all(text in e.untested for e in vouching)]
    if _bits(checked) < TELLING_BITS and not vouching:
        failed = next((each for each in finer if each.error), None)
        cause = f" ({failed.reason})" if failed else ""
        untested.append(
            f"its conversion could not be checked at {TELLING_BITS} bits{cause}, so rounding may "
            "hide a fault"
        )
    return replace(checked, untested=tuple(untested))


def _bits(checked: LanguageCandidate) -> int:
    return checked.result.weights or 32
