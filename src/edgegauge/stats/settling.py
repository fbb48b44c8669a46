"""Whether a worker has warmed up, and whether its pace held afterwards."""

import math
import statistics
from collections.abc import Sequence

from edgegauge.stats.intervals import mean_interval
from edgegauge.stats.latency import Turns, turn_logs

# Neighbouring bursts of a warm worker differ by about this much on a quiet machine.
STILL_IMPROVING = 0.97
# A fresh worker within this of its predecessors' pace has nothing left to gain.
NEAR_KNOWN_PACE = 1.05
SMALLEST_DRIFT = math.log(1.03)
DRIFT_ALPHA = 0.01


def has_settled(bursts: Sequence[Sequence[int]], known_pace: float | None = None) -> bool:
    """`known_pace` is the steady median of earlier generations, if there were any."""
    medians = [statistics.median(burst) for burst in bursts]
    if known_pace is not None and medians and medians[-1] <= NEAR_KNOWN_PACE * known_pace:
        return True
    # Against the burst before the last as well, so that a slow slide does not pass as level.
    return len(medians) >= 3 and medians[-1] >= STILL_IMPROVING * max(medians[-3:-1])


def drift(generations: Sequence[Turns]) -> float | None:
    """Late turns over early turns, if every generation tells the same story; otherwise None.

    Below 1 the worker was still warming up. Above 1 it slows with use.
    """
    changes = []
    for turns in generations:
        logs, third = turn_logs(turns), len(turns) // 3
        if third:
            changes.append(statistics.median(logs[-third:]) - statistics.median(logs[:third]))
    interval = mean_interval(changes, DRIFT_ALPHA)
    if interval and abs(interval.centre) > max(interval.half_width, SMALLEST_DRIFT):
        return math.exp(interval.centre)
    return None
