"""What a row loses against a baseline on the same samples, as evidence for its verdict."""

from dataclasses import replace

from edgegauge.accuracy.metrics import Metrics
from edgegauge.check.verdict import Loss
from edgegauge.engine.checked import CheckedCandidate


def measure_loss(
    ours: Metrics, theirs: Metrics, baseline: str, comparisons: int = 1
) -> Loss | None:
    """Return None if it loses nothing, or the two were scored on different samples."""
    if ours is theirs or ours.scored != theirs.scored:
        return None
    # Rounded, so that one sample in a hundred is exactly one point.
    points = round(100 * (theirs.figure(ours.scored) - ours.figure(ours.scored)), 9)
    found = ours.against(theirs, baseline, comparisons) if points > 0 else None
    if not found:
        return None
    ends = [abs(end) for end in (found.low, found.high) if end is not None]
    least = 100 * min(ends) if found.verdict == "worse" and ends else 0.0
    return Loss(points, least, len(ours.scored), baseline)


def with_loss(checked: CheckedCandidate, loss: Loss | None) -> CheckedCandidate:
    """Return the candidate with that evidence, or itself if nothing changes."""
    if not checked.evidence or checked.evidence.loss == loss:
        return checked
    return replace(checked, evidence=replace(checked.evidence, loss=loss))
