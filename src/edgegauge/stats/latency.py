"""One candidate's steady figures, with an interval from the spread between generations."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from edgegauge.stats.intervals import mean_interval

# The fewest samples at which the percentile has a 99% bound inside the data: the smallest n with
# BinomCDF(1; n, 1 - p) <= 0.01, which is MLPerf LoadGen's rule.
FEWEST_SAMPLES = {90: 64, 99: 662}

Item = TypeVar("Item")
# A generation is a list of turns; a turn is the times of its steady calls.
Turns = Sequence[Sequence[int]]


class Summary(NamedTuple):
    median: float
    low: float | None
    high: float | None
    mean: float
    min: float
    max: float
    p90: float | None
    p99: float | None


def steady(turns: Turns) -> list[int]:
    # A clock too coarse for the call reads 0, which has no logarithm.
    return [max(1, time) for turn in turns for time in turn]


def turn_logs(turns: Turns, by_least: bool = False) -> list[float]:
    typical = min if by_least else statistics.median
    return [math.log(typical(steady([turn]))) for turn in turns]


def summarize(generations: Sequence[Turns]) -> Summary:
    samples = [steady(turns) for turns in generations]
    pooled = np.concatenate(samples)
    median = float(np.median(pooled))
    low = high = None
    # Calls within one process share its luck, so only generations count as evidence.
    if spread := mean_interval([math.log(np.median(calls)) for calls in samples]):
        # The pooled median and the mean of the generations' medians estimate the same time, and
        # differ when the machine changes pace. The interval allows for either.
        centres = (math.log(median), spread.centre)
        low = math.exp(min(centres) - spread.half_width)
        high = math.exp(max(centres) + spread.half_width)
    p90, p99 = (
        float(np.percentile(pooled, rank)) if len(pooled) >= fewest else None
        for rank, fewest in FEWEST_SAMPLES.items()
    )
    return Summary(
        median, low, high, float(pooled.mean()), float(pooled.min()), float(pooled.max()), p90, p99
    )


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """That many of them, evenly spaced from the first."""
    return [items[number * len(items) // count] for number in range(count)]
