"""What the evidence so far says about going on: who has lost, and whether the answer is there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from edgegauge.stats import ratio
from edgegauge.stats.latency import summarize
from edgegauge.stats.paired import estimate
from edgegauge.timing.measurement import Measurement

# A run that may be extended has two chances of a false verdict, so each gets this in place of 5%.
# It is Pocock's level (1977), rounded down, for a first look at six sevenths of the data.
EXTENSION_ALPHA = 0.035
# A run that stops on narrow intervals favours those that are narrow by luck.
UNTIL_ALPHA = 0.02
# One that surely takes more than this many times the fastest's time gets no more generations.
LOST_BEYOND = 2.0
MIN_GENERATIONS_TO_DROP = 3


class Evidence(NamedTuple):
    # Whether more time would be likely to change the answer.
    is_undecided: bool
    # The widest of the intervals that matter, as a fraction.
    margin: float
    losers: Sequence[Measurement] = ()
    # Whether `margin` includes theirs.
    losers_matter: bool = False


class Question(Protocol):
    def evidence(self, alpha: float) -> Evidence: ...


@dataclass(frozen=True)
class WhichIsFastest:
    measurements: Sequence[Measurement]
    # Whether the user chose them, which makes the first the baseline and every ratio matter.
    named: bool

    def evidence(self, alpha: float) -> Evidence:
        timed = [each for each in self.measurements if each.generations and not each.failure]
        if len(timed) < 2:
            return Evidence(False, max(map(_own_margin, timed), default=0))
        samples = [each.timings() for each in timed]
        fastest = ratio.rank(samples, None, alpha)
        shown = ratio.rank(samples, 0, alpha) if self.named else fastest
        behind = sorted((each, n) for n, each in enumerate(fastest.ratios) if each)
        if not behind:
            return Evidence(False, math.inf)
        # The headline needs the runner-up, and every ratio needs the baseline.
        lost = [
            n
            for each, n in behind[1:]
            if (each.low or 0) > LOST_BEYOND
            and len(timed[n].generations) >= MIN_GENERATIONS_TO_DROP
            and n != shown.baseline
        ]
        margins = [
            each.margin
            for n, each in enumerate(shown.ratios)
            if each and not timed[n].is_dropped and (self.named or n not in lost)
        ]
        is_undecided = any(each.verdict == "unclear" for each, _ in behind)
        losers = [timed[n] for n in lost]
        return Evidence(is_undecided, max(margins, default=0), losers, self.named)


@dataclass(frozen=True)
class IsAnySlower:
    # Each with its baseline.
    pairs: Sequence[tuple[Measurement, Measurement]]
    limit: float

    def evidence(self, alpha: float) -> Evidence:
        estimates = [
            estimate(ours.timings(), theirs.timings())
            for ours, theirs in self.pairs
            if not ours.failure and not theirs.failure
        ]
        found = [each for each in ratio.with_intervals(estimates, alpha) if each]
        is_undecided = any((r.low or 0) <= 1 + self.limit < (r.high or math.inf) for r in found)
        return Evidence(is_undecided, max((each.margin for each in found), default=0))


def _own_margin(measurement: Measurement) -> float:
    samples = measurement.timings()
    found = summarize([*samples.generations.values()], [*samples.inputs.values()])
    return found.high / found.time - 1 if found.high else math.inf
