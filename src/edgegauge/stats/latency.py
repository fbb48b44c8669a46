"""One candidate's steady figures, with an interval from the spread between generations."""

import math
import statistics
from collections.abc import Mapping, Sequence
from itertools import chain, repeat, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from edgegauge.stats.intervals import mean_interval

# The fewest samples at which the percentile has a 99% bound inside the data: the smallest n with
# BinomCDF(1; n, 1 - p) <= 0.01, which is MLPerf LoadGen's rule.
MIN_SAMPLES = {90: 64, 99: 662}
# The cost is said to depend on the input from this spread on, given this many turns on each.
MIN_INPUT_SPREAD, MIN_TURNS_AN_INPUT = 1.15, 2
# The extremes of many medians lie several standard errors apart by chance.
NOISE_FACTOR = 10
# Two calls on one input that differ by more than this factor are not both undisturbed.
DISTURBED_FACTOR = 1.5
NORMAL_95 = 1.96

Item = TypeVar("Item")
# A generation is a list of turns; a turn is the times of its steady calls.
Turns = Sequence[Sequence[int]]


class Summary(NamedTuple):
    # The median for each input, averaged over the inputs. `low` and `high` are its interval.
    time: float
    median: float
    low: float | None
    high: float | None
    mean: float
    min: float
    max: float
    p90: float | None
    p99: float | None
    # Those medians, where they clearly differ. None for an input that was not timed.
    by_input: list[float | None]


def steady(turns: Turns) -> list[int]:
    # A clock too coarse for the call reads 0, which has no logarithm.
    return [max(1, time) for turn in turns for time in turn]


def median_call(calls: Sequence[float]) -> float:
    """Return the median, but never the mean of a usual call and one that was interrupted."""
    ordered = sorted(calls)
    lower, upper = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return lower if upper > DISTURBED_FACTOR * lower else (lower + upper) / 2


def turn_logs(turns: Turns) -> list[float]:
    return [math.log(median_call(steady([turn]))) for turn in turns]


def time_per_call(turns: Turns, inputs: Sequence[int] = ()) -> float:
    """The median for each input, averaged over the inputs. Without `inputs` there is one."""
    by_input = _by_input(turns, inputs)
    return statistics.fmean(median_call(steady(each)) for each in by_input.values())


def summarize(generations: Sequence[Turns], inputs: Sequence[Sequence[int]] = ()) -> Summary:
    """`inputs` has each turn's input, or nothing for a generation that does not say."""
    inputs = [
        known or [0] * len(turns) for turns, known in zip_longest(generations, inputs, fillvalue=())
    ]
    by_input = _by_input([*chain(*generations)], [*chain(*inputs)])
    costs = {sample: float(median_call(steady(turns))) for sample, turns in by_input.items()}
    time, varies = statistics.fmean(costs.values()), _depends_on_input(by_input, costs)
    pooled = np.concatenate([steady(turns) for turns in generations])
    # A generation that met only cheap inputs was no quicker for that.
    scaled = [
        np.concatenate([
            np.array(steady([turn])) * (time / costs[sample] if varies else 1)
            for turn, sample in zip(turns, samples, strict=True)
        ])
        for turns, samples in zip(generations, inputs, strict=True)
    ]  # fmt: skip
    low = high = None
    # Calls within one process share its luck, so only generations count as evidence.
    if spread := mean_interval([math.log(np.median(calls)) for calls in scaled]):
        # These three estimate the same time, and differ when the machine changes speed or delays
        # most of one input's few calls. The interval allows for each.
        centres = (math.log(time), spread.centre, math.log(np.median(np.concatenate(scaled))))
        low = math.exp(min(centres) - spread.half_width)
        high = math.exp(max(centres) + spread.half_width)
        # Generations can agree while one input's median rests on a few delayed calls.
        low = min(low, statistics.fmean(map(_least_median, by_input.values())))
    p90, p99 = (
        float(np.percentile(pooled, rank)) if len(pooled) >= fewest else None
        for rank, fewest in MIN_SAMPLES.items()
    )
    median, mean, least, most = (float(f(pooled)) for f in (np.median, np.mean, np.min, np.max))
    each = [costs.get(sample) for sample in range(max(costs) + 1)] if varies else []
    return Summary(time, median, low, high, mean, least, most, p90, p99, each)


def _least_median(turns: Turns) -> int:
    """Return the lower end of the median's 95% interval, by the ranks of the calls alone."""
    calls = sorted(steady(turns))
    return calls[max(0, round((len(calls) - NORMAL_95 * math.sqrt(len(calls))) / 2) - 1)]


def _by_input(turns: Turns, inputs: Sequence[int]) -> dict[int, list[Sequence[int]]]:
    groups: dict[int, list[Sequence[int]]] = {}
    for turn, sample in zip(turns, inputs or repeat(0), strict=False):
        groups.setdefault(sample, []).append(turn)
    return groups


def _depends_on_input(by_input: Mapping[int, Turns], costs: Mapping[int, float]) -> bool:
    """Whether the cheapest and the costliest input lie further apart than noise would put them."""
    logs = {sample: turn_logs(turns) for sample, turns in by_input.items()}
    cheap, costly = (end(costs, key=costs.__getitem__) for end in (min, max))
    fewest = min(len(logs[cheap]), len(logs[costly]))
    if fewest < MIN_TURNS_AN_INPUT:
        return False
    noise = statistics.fmean(abs(log - math.log(costs[n])) for n in logs for log in logs[n])
    doubt = NOISE_FACTOR * noise / math.sqrt(fewest - 1)
    return math.log(costs[costly] / costs[cheap]) > max(math.log(MIN_INPUT_SPREAD), doubt)


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """That many of them, evenly spaced from the first."""
    return [items[number * len(items) // count] for number in range(count)]
