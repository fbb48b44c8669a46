"""Whether a worker has warmed up, and whether its speed held afterwards."""

import math
import statistics
from collections.abc import Sequence
from itertools import repeat, zip_longest

from edgegauge.stats.intervals import mean_interval
from edgegauge.stats.latency import Turns, turn_logs

# Neighbouring bursts of a warm worker differ by about this much on a quiet machine.
STILL_IMPROVING = 0.97
# A fresh worker within this of its predecessors' speed has nothing left to gain.
NEAR_KNOWN_LATENCY = 1.05
STILL_COLD = 1.1
SMALLEST_DRIFT = math.log(1.03)
DRIFT_ALPHA = 0.01


def has_settled(bursts: Sequence[Sequence[int]], known_latency: float | None = None) -> bool:
    """`known_latency` is the steady median of earlier generations, if there were any."""
    medians = [statistics.median(burst) for burst in bursts]
    if known_latency is not None and medians and medians[-1] <= NEAR_KNOWN_LATENCY * known_latency:
        return True
    # Against the burst before the last as well, so that a slow slide does not pass as level.
    return len(medians) >= 3 and medians[-1] >= STILL_IMPROVING * max(medians[-3:-1])


def slow_opening(times: Sequence[int]) -> int:
    """How many calls of a warm-up came before its final speed."""
    if not times:
        return 0
    limit = STILL_COLD * statistics.median(times[-2:])
    return next(number for number, time in enumerate(times) if time <= limit)


def drift(generations: Sequence[Turns], inputs: Sequence[Sequence[int]] = ()) -> float | None:
    """Late turns over early turns, if every generation tells the same story; otherwise None.

    Below 1 the worker was still warming up. Above 1 it slows with use.
    """
    changes = []
    for turns, samples in zip_longest(generations, inputs, fillvalue=()):
        by_input: dict[int, list[float]] = {}
        for log, sample in zip(turn_logs(turns), samples or repeat(0), strict=False):
            by_input.setdefault(sample, []).append(log)
        # On the same input, or a costly last one would read as slowing down.
        found = [
            statistics.median(logs[-third:]) - statistics.median(logs[:third])
            for logs in by_input.values()
            if (third := (len(logs) + 1) // 3)
        ]
        changes += [statistics.median(found)] if found else []
    interval = mean_interval(changes, DRIFT_ALPHA)
    if interval and abs(interval.centre) > max(interval.half_width, SMALLEST_DRIFT):
        return math.exp(interval.centre)
    return None
