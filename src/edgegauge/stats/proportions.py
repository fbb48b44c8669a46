"""Proportions of samples: their intervals, and paired comparisons."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

from edgegauge.stats.intervals import ALPHA, Interval, mean_interval

# Half a point of accuracy.
SAME_WITHIN = 0.005

Verdict = Literal["better", "worse", "same", "unclear"]


class Paired(NamedTuple):
    difference: float
    low: float | None
    high: float | None
    verdict: Verdict
    p: float | None = None


def share_interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's, which stays honest at 0 and at all."""
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    centre, half = hits + z * z / 2, z * math.sqrt(hits * (count - hits) / count + z * z / 4)
    low, high = (centre - half) / (count + z * z), (centre + half) / (count + z * z)
    return (low if hits else 0.0), (high if hits < count else 1.0)


def unseen_share(count: int) -> float:
    """Return the upper end of the exact interval for something that no sample of `count` showed."""
    return 1 - math.pow(ALPHA / 2, 1 / count) if count else 1.0


def paired_shares(wins: int, losses: int, count: int, comparisons: int = 1) -> Paired:
    """McNemar's exact test decides. The interval is Bonett and Price's (2012)."""
    from scipy.special import bdtr

    alpha = ALPHA / comparisons
    p = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5))) if wins + losses else 1.0
    ours, theirs = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
    error = math.sqrt((ours + theirs - (ours - theirs) ** 2) / (count + 2))
    half = NormalDist().inv_cdf(1 - alpha / 2) * error
    low, high = max(-1, ours - theirs - half), min(1, ours - theirs + half)
    return Paired((wins - losses) / count, low, high, _verdict(low, high, p < alpha), p)


def jackknife(whole: float, without_each: Sequence[float], comparisons: int = 1) -> Interval | None:
    """For a figure that is no mean over samples, from its values with one group left out."""
    groups = len(without_each)
    pseudo = [(groups - 1) * (fmean(without_each) - value) for value in without_each]
    found = mean_interval(pseudo, ALPHA / comparisons)
    return found and Interval(whole, found.half_width)


def paired_figures(difference: float, without_each: Sequence[float], comparisons: int) -> Paired:
    found = jackknife(difference, without_each, comparisons)
    if not found:
        return Paired(difference, None, None, "unclear")
    low, high = difference - found.half_width, difference + found.half_width
    return Paired(difference, low, high, _verdict(low, high, low > 0 or high < 0))


def _verdict(low: float, high: float, differs: bool) -> Verdict:
    if differs:
        return "better" if low + high > 0 else "worse"
    return "same" if low >= -SAME_WITHIN and high <= SAME_WITHIN else "unclear"
