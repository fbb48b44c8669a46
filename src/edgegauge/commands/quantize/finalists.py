"""Tunes the threads and options of one row, whose file stays as it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgegauge.accuracy.drop_limit import gives_same_outputs
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.runtimes.candidates import Candidate
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal
from edgegauge.search.settings.priorities import PRECISION_OPTIONS
from edgegauge.search.settings.screening import Screener
from edgegauge.search.settings.searcher import Config, Searcher
from edgegauge.search.settings.space import Family, Scope, factors_of, thread_counts
from edgegauge.search.trials import Tried

# A smaller gain in so short a race may be luck, and is not worth a setting.
MIN_GAIN = 1.05


class Tuned(NamedTuple):
    # None if no change helps.
    tried: Tried | None
    # The `-r` texts of what there was no time for.
    untried: list[str]


@dataclass(frozen=True)
class FinalistTuner:
    workload: TensorWorkload
    limit: AccuracyLimit
    goal: Goal
    # What each `-r` and `--threads` leave open.
    scopes: Sequence[Scope]
    threads: Sequence[int | None] | None

    def tune(self, finalist: Tried, seconds: float, fraction: float) -> Tuned:
        family = self._family(finalist.checked)
        if not family.factors:
            return Tuned(None, [])
        # A float row that is too large to win is still the measure of the variants' speed.
        is_only_baseline = finalist.is_rejected and not finalist.checked.variant
        screener = _FileScreener(self, finalist.checked, Goal() if is_only_baseline else self.goal)
        screener.fraction = lambda: fraction
        base, searcher = Config(finalist.checked.label), Searcher(screener, max(seconds, 1e-3))
        screener.families[base.family] = family
        searcher.explore([base.family], base.family)
        untried = [family.candidate(each.changes).text for each in searcher.untried]
        leader = searcher.challenger() if {*searcher.entrants()} - {base} else None
        scores = searcher.race.scores()
        to_beat = scores.get(base, math.inf) - math.log(MIN_GAIN)
        if not leader or scores[leader] > to_beat:
            return Tuned(None, untried)
        found = screener.tried[leader]
        return Tuned(Tried(found.checked, found.check_seconds), untried)

    def on_threads(self, tried: Tried, count: int | None) -> Tried:
        """Return the row checked again on that many threads, or itself if it cannot take them."""
        old, started = tried.checked, self.workload.seconds
        is_open = old.setup and old.setup.backend.sets_threads and tried.is_sound
        if (
            not is_open
            or count == old.candidate.threads
            or count not in self._thread_counts(old.candidate)
        ):
            return tried
        new = _check_again(self.workload.checker(), old, replace(old.candidate, threads=count))
        return Tried(new, self.workload.seconds - started) if new.passed else tried

    def most_threads(self, checked: CheckedCandidate) -> int:
        cores = self.workload.session.device.machine.cores
        return max(count or cores for count in self._thread_counts(checked.candidate))

    def _thread_counts(self, asked: Candidate) -> Sequence[int | None]:
        named = (asked.runtime.name, asked.backend, asked.options)
        own = (
            s
            for s in self.scopes
            if (s.candidate.runtime.name, s.candidate.backend, s.candidate.options) == named
        )
        scope = next(own, Scope(asked, self.threads))
        return thread_counts(scope, self.workload.session)

    def _family(self, checked: CheckedCandidate) -> Family:
        assert checked.setup
        asked, setup = replace(checked.candidate, named=False), checked.setup
        counts = [count for count in self._thread_counts(asked) if count != asked.threads]
        facts, session = setup.artifact.model.facts, self.workload.session
        factors = factors_of(asked, setup.backend, counts, session, facts, with_caches=False)
        if not checked.variant:
            # The float row is what accuracy is measured against, so it keeps its precision.
            factors = {
                name: each for name, each in factors.items() if name not in PRECISION_OPTIONS
            }
        return Family(asked, factors)


class _FileScreener(Screener):
    def __init__(self, tuner: FinalistTuner, finalist: CheckedCandidate, goal: Goal) -> None:
        super().__init__(tuner.workload, None, goal)
        self._accuracy, self._finalist = tuner.limit, finalist
        self._started = tuner.workload.seconds

    @property
    def seconds(self) -> float:
        return self._workload.seconds - self._started

    def qualifies(self, key: Config) -> bool:
        """A variant is scored with its new settings, on the samples that choose."""
        tried, limit = self.tried[key], self._accuracy
        if not (key.changes and self._finalist.variant):
            return tried.is_sound
        limit.score(self._workload, tried.checked)
        tried.checked = limit.review(tried.checked)
        return tried.is_sound and limit.is_met(tried.checked)

    def _check(self, config: Config, candidate: Candidate) -> CheckedCandidate:
        return _check_again(self._checker, self._finalist, candidate)


def _check_again(
    checker: CandidateChecker, finalist: CheckedCandidate, candidate: Candidate
) -> CheckedCandidate:
    """Check the finalist's file with other settings."""
    assert finalist.setup
    blank = CheckedCandidate(
        candidate,
        finalist.model_name,
        finalist.repaired,
        finalist.variant,
        steps=finalist.steps,
    )
    checked = checker.check_file(blank, finalist.setup.backend, finalist.setup.artifact)
    # The finalist's score may have outweighed the check, and holds for the same outputs too.
    is_same = not checked.failure and gives_same_outputs(checked, finalist)
    return replace(checked, evidence=finalist.evidence, advice=()) if is_same else checked
