"""One candidate's time over another's, from turns that they took side by side."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from edgegauge.stats.intervals import ALPHA, trimmed_interval
from edgegauge.stats.latency import Turns, evenly, steady, turn_logs

# Identical processes differ by about this much for life, so less is never called a difference.
SMALLEST_DIFFERENCE = math.log(1.01)
# With a band of 1%, identical candidates rarely reach "same" in a few seconds.
SAME_WITHIN = math.log(1.02)
# Two generations and many comparisons give an interval of any width; past this it says nothing.
WIDEST = math.log(1e6)
QUICKEST_SHARE = 1 / 3

Verdict = Literal["faster", "slower", "same", "unclear"]


class Samples(NamedTuple):
    # Generation index: its turns.
    generations: Mapping[int, Turns]
    # Whether it ran on one core, where every call of a turn does exactly the same work.
    pinned: bool = False
    # A program runs by itself, and may print nothing but the mean of its calls.
    took_turns: bool = True
    means_only: bool = False


class Ratio(NamedTuple):
    ratio: float
    low: float | None
    high: float | None
    verdict: Verdict


def generation_logs(samples: Samples, baseline: Samples) -> list[float]:
    """One log ratio for each generation that both took part in."""
    logs = []
    for index, ours in samples.generations.items():
        theirs = baseline.generations.get(index)
        if not theirs:
            continue
        if not (samples.took_turns and baseline.took_turns):
            logs.append(_by_process(ours, theirs, samples.means_only or baseline.means_only))
            continue
        # A much slower one sits out some rounds, and is paired with the turns nearest to its own.
        count = min(len(ours), len(theirs))
        ours, theirs = evenly(ours, count), evenly(theirs, count)
        if samples.pinned and baseline.pinned and len(ours[0]) == len(theirs[0]):
            logs.append(_by_rank(ours, theirs))
        else:
            logs.append(_by_round(ours, theirs))
    return logs


def _by_round(ours: Turns, theirs: Turns) -> float:
    """Whatever slows the machine for longer than a round cancels in the pair, and the median
    discards the rounds where it struck one side only."""
    pairs = zip(turn_logs(ours), turn_logs(theirs), strict=True)
    return statistics.median(first - second for first, second in pairs)


def _by_rank(ours: Turns, theirs: Turns) -> float:
    """On one core, calls differ only by interference, which only adds time and comes and goes
    faster than a round. So the least disturbed turns of each side are paired with the other's.
    That is fair because both had as many chances, over the same stretch of time."""
    ranked = (sorted(turn_logs(turns, by_least=True)) for turns in (ours, theirs))
    ratios: list[float] = [first - second for first, second in zip(*ranked, strict=True)]
    return statistics.median(ratios[: math.ceil(QUICKEST_SHARE * len(ratios))])


def _by_process(ours: Turns, theirs: Turns, by_mean: bool) -> float:
    centre: Callable[[list[int]], float] = statistics.fmean if by_mean else statistics.median
    return math.log(centre(steady(ours)) / centre(steady(theirs)))


def compare(samples: Samples, baseline: Samples, comparisons: int = 1) -> Ratio | None:
    """`comparisons` is how many verdicts share the 5% chance of a false one (Bonferroni)."""
    return from_logs(generation_logs(samples, baseline), comparisons)


def from_logs(logs: Sequence[float], comparisons: int = 1) -> Ratio | None:
    if not logs:
        return None
    interval = trimmed_interval(logs, ALPHA / comparisons)
    if interval is None:
        return Ratio(math.exp(logs[0]), None, None, "unclear")
    centre, half_width = interval.centre, min(interval.half_width, WIDEST)
    return with_verdict(centre, centre - half_width, centre + half_width)


def with_verdict(centre: float, low: float, high: float) -> Ratio:
    """From logs."""
    verdict: Verdict = "unclear"
    if low > 0 and centre > SMALLEST_DIFFERENCE:
        verdict = "slower"
    elif high < 0 and centre < -SMALLEST_DIFFERENCE:
        verdict = "faster"
    elif low >= -SAME_WITHIN and high <= SAME_WITHIN:
        verdict = "same"
    return Ratio(math.exp(centre), math.exp(low), math.exp(high), verdict)


def fastest(candidates: Sequence[Samples]) -> int:
    """By paired turns, as the verdicts are, and not by medians taken at different moments."""
    best = 0
    for index, samples in enumerate(candidates):
        found = compare(samples, candidates[best])
        if found and found.ratio < 1:
            best = index
    return best


def count_comparisons(candidates: int, *, baseline_chosen_by_data: bool) -> int:
    """Choosing the fastest as the baseline has, in effect, looked at every pair."""
    pairs = candidates * (candidates - 1) // 2 if baseline_chosen_by_data else candidates - 1
    return max(1, pairs)
