"""Whether a loss of accuracy is proven to be within `--max-accuracy-drop`."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from edgegauge.accuracy.metrics import Metrics
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.limits import check_limit
from edgegauge.record.limits import LimitCheck
from edgegauge.stats.proportions import unseen_share

# Outputs that are closer than this, relative to their size, differ only by float32's rounding.
ROUNDING_ERROR = 1e-4
# The interval narrows with the root of the count. Further than this, that is no useful estimate.
MAX_MORE_SAMPLES = 100


class Scored(NamedTuple):
    checked: CheckedCandidate
    metrics: Metrics


def check_drop(points: float, ours: Scored | None, baseline: Scored | None) -> LimitCheck:
    """Hold the upper end of the loss's 95% interval to the limit."""
    found = ours and baseline and ours.metrics.against(baseline.metrics, "", 1)
    if not (ours and baseline and found):
        whose = "it has" if baseline and not ours else "its baseline has"
        reason = f"{whose} no score on these samples"
        return replace(check_limit("accuracy", points, None, None), reason=reason)
    # Rounded, so that one sample in a hundred is exactly one point.
    lost, count = round(-100 * found.difference, 9) + 0.0, ours.metrics.telling
    if gives_same_outputs(ours.checked, baseline.checked):
        return check_limit("accuracy", points, lost, lost)
    high = None if found.low is None or not count else -100 * found.low
    if high is not None and found.low == found.high:
        # No sample differed, and the interval from their spread has no width.
        high += 100 * unseen_share(count)
    check = check_limit("accuracy", points, lost, high)
    if check.verdict != "unproven" or high is None or lost >= points:
        return check
    # Where few samples differ, the interval narrows with the count itself.
    is_rare = high - lost < 100 * 4 / count
    factor = ((high - lost) / (points - lost)) ** (1 if is_rare else 2)
    if factor > MAX_MORE_SAMPLES:
        return check
    needed = 50 * math.ceil(count * factor / 50)
    return replace(check, reason=f"{count} samples are too few, and about {needed} could prove it")


def gives_same_outputs(ours: CheckedCandidate, theirs: CheckedCandidate) -> bool:
    """Whether the two compute the same, so that other samples would not tell them apart either."""
    if not (ours.output_check and theirs.output_check):
        return False
    if ours.output_check is theirs.output_check:
        return True
    change = ours.output_check.change_from(theirs.output_check)
    return change.changed is False and (change.error or 0) <= ROUNDING_ERROR
