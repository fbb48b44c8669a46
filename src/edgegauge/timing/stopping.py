"""What the evidence so far says about going on: who has lost, and whether the answer is there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from edgegauge.stats import ratio
from edgegauge.stats.latency import summarize
from edgegauge.stats.paired import Estimate, Samples, estimate
from edgegauge.timing.measurement import Measurement

# One that surely takes more than this many times the fastest's time gets no more generations.
LOST_BEYOND = 2.0
MIN_GENERATIONS_TO_DROP = 3
# A lead is known well enough at this margin, or at this part of its size if that is more.
LEAD_MARGIN, PART_OF_LEAD = 0.025, 0.05
# At about this margin, every ratio is either a proven difference or a tie within 2%.
DECIDING_MARGIN = 0.012


class Evidence(NamedTuple):
    # Whether the answer is there, and every figure that goes with it is good enough.
    is_settled: bool
    # The widest of the intervals that matter, as a fraction.
    margin: float
    losers: Sequence[Measurement] = ()
    # Whether `margin` includes theirs.
    losers_matter: bool = False
    # Those that cannot win, and have had the generations that a fair figure needs.
    outpaced: Sequence[Measurement] = ()
    # How many differences it takes as proven. Each could be a false alarm.
    claims: int = 0
    # How many of those are leads, and whether each is so narrow that a tie would end it too.
    leads: int = 0
    is_precise: bool = False
    # Whether the order is known, even if the lead's size is not.
    is_decided: bool = False


class Question(Protocol):
    def evidence(self, alpha: float) -> Evidence: ...


@dataclass(frozen=True)
class WhichIsFastest:
    # Candidates are ranked within their group.
    groups: Sequence[Sequence[Measurement]]
    # Whether the user chose them, which makes the first the baseline and every ratio matter.
    named: bool

    def evidence(self, alpha: float) -> Evidence:
        timed = [[c for c in group if c.generations and not c.failure] for group in self.groups]
        contests = [group for group in timed if group[1:]]
        if not contests:
            alone = [each for group in timed for each in group if not each.is_dropped]
            margins = (_own_margin(each) for series in _by_series(alone) for each in series)
            return Evidence(True, max(margins, default=0))
        rankings = [(group, series) for group in contests for series in _by_series(group)]
        found = [self._rank(group, series, alpha / len(rankings)) for group, series in rankings]
        return Evidence(
            all(each.is_settled for each in found),
            max(each.margin for each in found),
            _in_every_series([loser for each in found for loser in each.losers]),
            self.named,
            _in_every_series([loser for each in found for loser in each.outpaced]),
            sum(each.claims for each in found),
            sum(each.leads for each in found),
            all(each.is_precise for each in found),
            all(each.is_decided for each in found),
        )

    def _rank(
        self, timed: Sequence[Measurement], samples: Sequence[Samples], alpha: float
    ) -> Evidence:
        fastest = ratio.rank(samples, None, alpha)
        shown = ratio.rank(samples, 0, alpha) if self.named else fastest
        behind = sorted((each, n) for n, each in enumerate(fastest.ratios) if each)
        if not behind:
            return Evidence(False, math.inf)
        # The headline needs the runner-up, and every ratio needs the baseline.
        spare = [
            (each, n) for each, n in behind[1:] if _may_leave(timed[n]) and n != shown.baseline
        ]
        lost = [n for each, n in spare if (each.low or 0) > LOST_BEYOND]
        margins = [
            each.margin
            for n, each in enumerate(shown.ratios)
            if each and not timed[n].is_dropped and (self.named or n not in lost)
        ]
        # No more time can help one that has left.
        playing = [each for each, n in behind if not timed[n].is_dropped]
        is_decided = all(each.verdict != "unclear" for each in playing)
        is_settled = is_decided and all(map(_is_narrow, playing[:1]))
        outpaced = [timed[n] for each, n in spare if each.verdict == "slower"]
        losers = [timed[n] for n in lost]
        claims = sum(each.verdict == "slower" for each in playing)
        margin = max(margins, default=0)
        leads = [each for each in playing[:1] if each.verdict == "slower"]
        is_precise = all(each.margin <= DECIDING_MARGIN for each in leads)
        return Evidence(
            is_settled, margin, losers, False, outpaced, claims, len(leads), is_precise, is_decided
        )


@dataclass(frozen=True)
class IsAnySlower:
    # Each with its baseline.
    pairs: Sequence[tuple[Measurement, Measurement]]
    limit: float

    def evidence(self, alpha: float) -> Evidence:
        sound = (pair for pair in self.pairs if not any(each.failure for each in pair))
        estimates = [estimate(ours, theirs) for pair in sound for ours, theirs in _by_series(pair)]
        return evidence_on_limit(estimates, self.limit, alpha)


def evidence_on_limit(estimates: Sequence[Estimate | None], limit: float, alpha: float) -> Evidence:
    found = [each for each in ratio.with_intervals(estimates, alpha) if each]
    is_undecided = any((r.low or 0) <= 1 + limit < (r.high or math.inf) for r in found)
    margin = max((each.margin for each in found), default=0)
    claims = sum((each.low or 0) > 1 + limit for each in found)
    return Evidence(not is_undecided, margin, claims=claims)


def _is_narrow(lead: ratio.Ratio) -> bool:
    return lead.margin <= max(LEAD_MARGIN, PART_OF_LEAD * math.log(lead.ratio))


def _may_leave(measurement: Measurement) -> bool:
    # A whole job has only the generations that all its models have.
    fewest = MIN_GENERATIONS_TO_DROP + bool(measurement.calls.replay)
    return len(measurement.generations) >= fewest


def _in_every_series(found: Sequence[Measurement]) -> list[Measurement]:
    return [each for each in found if found.count(each) == len(each.calls.series)]


def _by_series(measurements: Sequence[Measurement]) -> Iterator[list[Samples]]:
    """Yield the candidates' samples side by side, for one series after the other."""
    whole = not all(each.setup.runtime.is_resident for each in measurements)
    for series in range(min((len(each.calls.series) for each in measurements), default=0)):
        yield [each.timings(series, whole=whole) for each in measurements]


def _own_margin(samples: Samples) -> float:
    found = summarize([*samples.generations.values()], [*samples.inputs.values()])
    return found.high / found.time - 1 if found.high else math.inf
