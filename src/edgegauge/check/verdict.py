"""The one place where evidence about a candidate's outputs becomes its verdict."""

from dataclasses import dataclass

from msgspec.structs import replace

from edgegauge.record.check import Check
from edgegauge.runners.failure import CandidateError

NO_CROSS_CHECK = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)


@dataclass(frozen=True)
class Evidence:
    """A later step adds to it by making a copy."""

    # What comparing the outputs with the reference's showed.
    comparison: Check
    # Set if it did not repeat its own outputs: after a reset, or after being timed.
    mismatch: Check | None = None
    # Another fault that came to light later, e.g. NaN on a sample of the data set.
    fault: str | None = None
    # False if only the reference's own kernels agree with the reference.
    is_cross_checked: bool = True
    # The labelled samples on which its only output was within the user's limit on accuracy.
    accurate_samples: int = 0


class NotRepeatedError(CandidateError):
    """A worker's outputs differ from those that it gave when it was checked."""

    def __init__(self, mismatch: Check) -> None:
        super().__init__("wrong", mismatch.reason or "")
        self.mismatch = mismatch


def decide(evidence: Evidence) -> Check:
    check = evidence.comparison
    if check.verdict == "wrong":
        if not evidence.accurate_samples or check.error is None:
            return check
        # The comparison saw a few samples. A score on many says more.
        reason = (
            f"{check.reason}, but it is within the limit on {evidence.accurate_samples} samples"
        )
        check = replace(check, verdict="inexact", reason=reason)
    if evidence.mismatch:
        return evidence.mismatch
    if evidence.fault:
        return replace(check, verdict="wrong", reason=evidence.fault)
    if not evidence.is_cross_checked:
        return replace(
            check, verdict="unchecked", reason=NO_CROSS_CHECK, error=None, agreement=None
        )
    return check
