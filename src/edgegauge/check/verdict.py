"""The one place where evidence about a candidate's outputs becomes its verdict."""

from dataclasses import dataclass

from msgspec.structs import replace

from edgegauge.record.check import Check
from edgegauge.runners.failure import CandidateError

NO_CROSS_CHECK = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)

# In points. A smaller loss counts as none, unless the user's limit is smaller still.
NOTICEABLE_LOSS = 1.0
# Quantising soundly to 8 bits costs a few points at most.
LARGE_LOSS = 10.0
# Fewer samples can all fail by chance, and then an interval from their spread has no width.
MIN_SAMPLES = 8


@dataclass(frozen=True)
class Loss:
    """The percentage points by which a score lies below a baseline's, on the same samples."""

    points: float
    # The near end of its 95% interval, and 0 if chance could explain it.
    at_least: float
    samples: int
    baseline: str
    # The user's --max-accuracy-drop, and whether these samples or a half of them are past it.
    limit: float | None = None
    is_past_limit: bool = False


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
    accuracy_limit: float = 0
    loss: Loss | None = None
    # The precision of its weights, if only that explains its distance from `--expect`.
    excusing_weights: str | None = None


class NotRepeatedError(CandidateError):
    """A worker's outputs differ from those that it gave when it was checked."""

    def __init__(self, mismatch: Check) -> None:
        super().__init__("wrong", mismatch.reason or "")
        self.mismatch = mismatch


def decide(evidence: Evidence) -> Check:
    check = _from_outputs(evidence)
    return _with_loss(check, evidence.loss) if evidence.loss and check.verdict != "wrong" else check


def _with_loss(check: Check, loss: Loss) -> Check:
    """Lower the verdict for a loss of accuracy. The comparison saw only a few samples."""
    reason = f"it loses {loss.points:.1f} points against {loss.baseline} on {loss.samples} samples"
    certain = loss.at_least if loss.samples >= MIN_SAMPLES else 0.0
    if certain > max(LARGE_LOSS, loss.limit or 0):
        return replace(check, verdict="wrong", reason=f"{reason} (at least {certain:.1f})")
    is_noticeable = loss.limit is None and certain > 0 and loss.points > NOTICEABLE_LOSS
    if check.verdict == "unchecked":
        return check
    if loss.is_past_limit:
        where = "which" if loss.points > (loss.limit or 0) else "and on half of them its loss"
        reason += f", {where} is past --max-accuracy-drop"
    elif not is_noticeable and loss.points < LARGE_LOSS:
        return check
    return replace(check, verdict="inexact", reason="; ".join(filter(None, [check.reason, reason])))


def _from_outputs(evidence: Evidence) -> Check:
    check = evidence.comparison
    if check.verdict == "wrong" and (weights := evidence.excusing_weights):
        reason = f"{check.reason}, as its {weights} weights explain if --expect is from finer ones"
        check = replace(check, verdict="inexact", reason=reason)
    if check.verdict == "wrong":
        if not evidence.accurate_samples or check.error is None:
            return check
        # The comparison saw a few samples. A score on many says more.
        reason = (
            f"{check.reason}, but on {evidence.accurate_samples} samples it loses no more than "
            f"the limit, {evidence.accuracy_limit:.2f} points"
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
