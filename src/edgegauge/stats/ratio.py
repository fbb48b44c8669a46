"""From estimates to intervals and verdicts, which together are wrong in at most 5% of tables."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from edgegauge.stats.intervals import ALPHA, trimmed_interval
from edgegauge.stats.paired import EQUAL, ROUND_SETS, Estimate, Samples, estimate

# Identical processes differ by about this much for life, so less is never called a difference.
SMALLEST_DIFFERENCE = math.log(1.01)
# With a band of 1%, identical candidates rarely reach "same" in a few seconds.
SAME_WITHIN = math.log(1.02)
# Two generations and many comparisons give an interval of any width; past this it says nothing.
WIDEST = math.log(1e6)
# A few generations give no useful interval, but chance does not put them all this far apart.
BEYOND_CHANCE = math.log(8)
# Pooling never makes an interval narrower than its own error would among this many comparisons.
# With fewer, simulated tables with one noisy candidate missed the truth in over 5% of trials.
LEAST_SHARED = 3

Verdict = Literal["faster", "slower", "same", "unclear"]


class Ratio(NamedTuple):
    ratio: float
    low: float | None
    high: float | None
    verdict: Verdict

    @property
    def margin(self) -> float:
        """The interval's half-width, as a fraction of the ratio."""
        return self.high / self.ratio - 1 if self.high else math.inf


class Ranking(NamedTuple):
    baseline: int
    # Each candidate over the baseline. None for the baseline, and where there are no pairs.
    ratios: list[Ratio | None]
    # The estimates behind them, with EQUAL for the baseline.
    estimates: list[Estimate | None]


def compare(samples: Samples, baseline: Samples, alpha: float = ALPHA) -> Ratio | None:
    return with_intervals([estimate(samples, baseline)], alpha)[0]


def rank(
    candidates: Sequence[Samples],
    baseline: int | None,
    alpha: float = ALPHA,
    *,
    by_data: bool = False,
) -> Ranking:
    """Against the candidate of that index, or else against the fastest.

    `by_data` says that the index is the fastest's, chosen from these same samples.
    """

    def against(anchor: int) -> list[Estimate | None]:
        theirs = candidates[anchor]
        return [EQUAL if ours is theirs else estimate(ours, theirs) for ours in candidates]

    def lowest(found: Sequence[Estimate | None]) -> int:
        return min((each.log, index) for index, each in enumerate(found) if each)[1]

    # Whoever played the most rounds has pairs with all the others.
    rounds = [len(each.by_round) for each in candidates]
    anchor = max(range(len(candidates)), key=lambda n: (rounds[n], n == baseline))
    found, by_data = against(anchor), by_data or baseline is None
    if baseline is None:
        if lowest(found) != anchor and rounds[lowest(found)] == rounds[anchor]:
            found = against(lowest(found))
        baseline = lowest(found)
    elif not found[baseline]:
        found = against(baseline)
    # By subtraction, so that the ratios of one table are those of one set of times.
    base = found[baseline] or EQUAL
    found = [each and each.over(base) for each in found]
    found[baseline] = None
    ratios = with_intervals(found, alpha)
    if by_data:
        # Choosing the fastest has, in effect, looked at every pair that one of them could win.
        others = [(e, r.verdict == "slower") for e, r in zip(found, ratios, strict=True) if e and r]
        unseen = [
            first.over(second)
            for (first, first_lost), (second, second_lost) in itertools.combinations(others, 2)
            if not (first_lost and second_lost)
        ]
        ratios = with_intervals(found, alpha, unseen)
    return Ranking(baseline, ratios, [EQUAL if n == baseline else e for n, e in enumerate(found)])


def with_intervals(
    found: Sequence[Estimate | None], alpha: float = ALPHA, unseen: Sequence[Estimate] = ()
) -> list[Ratio | None]:
    """Like `intervals_of`, but a ratio that is far from 1 has a verdict in any case."""

    def decided(each: Estimate, own: Ratio) -> Ratio:
        is_far = each.groups > 1 and abs(each.log) - each.groups * each.error > BEYOND_CHANCE
        if own.verdict == "unclear" and is_far:
            return Ratio(own.ratio, None, None, "slower" if each.log > 0 else "faster")
        return own

    pairs = zip(found, intervals_of(found, alpha, unseen), strict=True)
    return [decided(each, own) if each and own else None for each, own in pairs]


def intervals_of(
    found: Sequence[Estimate | None], alpha: float = ALPHA, unseen: Sequence[Estimate] = ()
) -> list[Ratio | None]:
    """Return ratios that share `alpha` with the `unseen` ones by Holm's step-down (Holm 1979).

    A difference that is beyond doubt cannot be a false alarm, so only the rest widen the intervals.
    Those pool their degrees of freedom, at the largest of their errors, since spreads differ.
    """
    from scipy.special import stdtr, stdtrit  # a third of a second, so only when there is a result

    seen = [each for each in found if each and each.groups > 1]
    tested = [*seen, *(each for each in unseen if each.groups > 1)]
    scores = np.array([abs(each.log) / max(each.error, 1e-12) for each in tested])
    chances = 2 * stdtr([each.degrees_of_freedom for each in tested], -scores)
    order = np.argsort(chances).tolist()
    while len(order) > 1 and chances[order[0]] <= alpha / len(order):
        del order[0]
    undecided = [tested[index] for index in order]

    def factor(degrees: float, comparisons: int) -> float:
        return float(stdtrit(degrees, 1 - alpha / comparisons / 2))

    # The unseen ones are differences of the others, and bring no degrees of freedom.
    independent = max(1, sum(index < len(seen) for index in order))
    pooled_degrees = independent * min((each.degrees_of_freedom for each in undecided), default=1)

    def finish(each: Estimate) -> Ratio:
        if each.groups < 2:
            return Ratio(math.exp(each.log), None, None, "unclear")
        pooled = factor(pooled_degrees, len(undecided)) * max(other.error for other in undecided)
        least, most = (
            factor(each.degrees_of_freedom, comparisons) * each.error
            for comparisons in (min(len(undecided), LEAST_SHARED), len(undecided))
        )
        by_rounds = factor(ROUND_SETS - 1, len(undecided)) * each.least_error
        half_width = min(max(min(pooled, most), least, by_rounds), WIDEST)
        return with_verdict(each.log, each.log - half_width, each.log + half_width)

    return [each and finish(each) for each in found]


def generation_logs(samples: Samples, baseline: Samples) -> list[float]:
    """One log ratio for each generation that both took part in."""
    found = (estimate(samples, baseline, index) for index in samples.generations)
    return [each.log for each in found if each]


def from_logs(logs: Sequence[float], comparisons: int = 1) -> Ratio | None:
    """For figures that a generation has once. `comparisons` share the 5% (Bonferroni)."""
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
