"""One run's time over another's, when they did not take turns.

A machine's speed wanders more between runs than within one, and more generations do not average
that away. So the spread of single generations counts in full, and a change must show both in the
typical call and in the quickest generations, which interference disturbs least.
"""

import math
import statistics
from collections.abc import Sequence

from edgegauge.stats.intervals import ALPHA
from edgegauge.stats.ratio import WIDEST, Ratio, with_verdict

# What identical runs differ by although each looks steady, as a standard deviation of logs.
MIN_WANDER = 0.025


def across_runs(new: Sequence[float], old: Sequence[float], comparisons: int = 1) -> Ratio | None:
    """Each has one time for each generation."""
    from scipy.special import stdtrit

    sides = [[math.log(max(time, 1e-9)) for time in side] for side in (new, old)]
    if not all(sides):
        return None
    centre = statistics.median(sides[0]) - statistics.median(sides[1])
    fewest = min(map(len, sides))
    if fewest < 2:
        return Ratio(math.exp(centre), None, None, "unclear")
    floor = min(sides[0]) - min(sides[1])
    spread = math.sqrt(statistics.fmean(map(statistics.variance, sides)) + MIN_WANDER**2)
    half = float(stdtrit(2 * fewest - 2, 1 - ALPHA / comparisons / 2)) * spread
    half = min(half, WIDEST)
    return with_verdict(centre, min(centre, floor) - half, max(centre, floor) + half)
