"""One model's search on one target, from the default to the confirmed winner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.tune.budget import MAX_DEFAULT_SECONDS, MIN_DEFAULT_SECONDS, RACING_UNTIL
from edgegauge.commands.tune.families import choose_families
from edgegauge.commands.tune.objectives import objective_ratio
from edgegauge.commands.tune.search import MIN_ROUNDS, Config, Searcher
from edgegauge.commands.tune.space import Family, Scope, own_settings
from edgegauge.commands.tune.summary import Confirmed, summarize_search
from edgegauge.commands.tune.trials import DEFAULT, TrialRunner, Tried, is_alike
from edgegauge.engine.backend_cache import BackendCache
from edgegauge.engine.backend_probe import availability_of, may_be_absent
from edgegauge.engine.budget import SECONDS_PER_CANDIDATE, TimeBudget
from edgegauge.engine.checking import check_candidates, prestart_workers, require_cross_check
from edgegauge.engine.job import ModelJob
from edgegauge.engine.options import Timing
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.rows import ModelResult, build_result, complete_rows
from edgegauge.engine.summary import compare_pair
from edgegauge.engine.timing import Timings, time_candidates
from edgegauge.record.schema import Row, Versus
from edgegauge.record.tuning import Search
from edgegauge.runtimes.registry import owner_of
from edgegauge.stats import ratio

# Unless so many rounds of the pair take longer.
MAX_CONFIRMATION, CONFIRMING_ROUNDS = 10.0, 6

# Gets the default and a leader. Returns why that may not win, if it may not.
Constraint = Callable[[ModelJob, ReferenceData, Tried | None, Tried], str | None]


@dataclass(frozen=True)
class TuneRequest:
    # Empty: every runtime that suits the model, with `threads`.
    scopes: Sequence[Scope]
    threads: Sequence[int | None] | None
    cpus: str | None
    constraint: Constraint | None


def tune_model(request: TuneRequest, search: Search, job: ModelJob) -> ModelResult:
    """What the search found besides the rows goes into `search`."""
    reference = compute_reference(job)
    if not reference.samples:
        return build_result(job, reference, check_candidates(job, reference))
    tuner = Tuner(job, reference, search, request)
    job.session.attempt(tuner.run)
    return tuner.result()


class Tuner:
    def __init__(
        self, job: ModelJob, reference: ReferenceData, search: Search, request: TuneRequest
    ) -> None:
        self._job, self._reference, self._search, self._request = job, reference, search, request
        self._runner = runner = TrialRunner(job, reference, search)
        self._searcher = searcher = Searcher(
            runner, job.timing.seconds, exhaustive=search.exhaustive
        )
        runner.fraction, searcher.on_budget = lambda: searcher.fraction, self._announce_budget
        if constraint := request.constraint:
            runner.gate = lambda tried: constraint(job, reference, self._default, tried)
        self._default: Tried | None = None
        self._challenger: Tried | None = None
        self._winner: Tried | None = None
        self._gain: ratio.Ratio | None = None
        self._timings, self._notes = Timings(), list[str]()

    def run(self) -> None:
        job, searcher, runner = self._job, self._searcher, self._runner
        scopes = self._request.scopes or [Scope(c, self._request.threads) for c in job.candidates]
        prestart_workers(job)
        with job.outside_budget():
            usual, last_resort = choose_families(job, scopes, self._search)
        self._default = self._find_default(scopes)
        families = self._look_at_families(usual, last_resort)
        bases = ((name, runner.tried_configs.get(Config(name))) for name in families)
        home = next((name for name, tried in bases if tried and self._is_home(tried)), None)
        searcher.explore(families, home)
        require_cross_check(
            self._reference, (tried.checked for tried in runner.tried_configs.values())
        )
        if self._search.exhaustive and not job.timing.seconds:
            entrants = [config for config, look in searcher.looks.items() if look.state == "ok"]
            race = max(
                SECONDS_PER_CANDIDATE * len(entrants), MIN_ROUNDS * searcher.round_seconds(entrants)
            )
            searcher.seconds = (runner.seconds + race) / RACING_UNTIL
        if leader := searcher.challenger(home):
            self._challenger = runner.tried_configs[leader]
            pair = (c for c, e in runner.tried_configs.items() if c == leader or e is self._default)
            enough = max(MAX_CONFIRMATION, CONFIRMING_ROUNDS * searcher.round_seconds(pair))
            seconds = min(enough, (1 - RACING_UNTIL) * searcher.seconds)
            self._confirm(self._challenger, seconds, runner.pinnable_cores())

    def result(self) -> ModelResult:
        """Also of a search that was stopped. The winner's row is the first."""
        job, tried_configs = self._job, self._runner.tried_configs.values()
        timings = replace(
            self._timings,
            measurements={e.checked: e.measurement for e in tried_configs if e.measurement},
            is_complete=not job.session.stopped_by,
            seconds=round(job.seconds, 3),
            budget_seconds=self._searcher.seconds,
            # The confirmation's budget is not the user's.
            notes=[
                *self._notes,
                *(note for note in self._timings.notes if "the budget" not in note),
            ],
        )
        result = complete_rows(
            job, self._reference, {e.checked: e.row for e in tried_configs}, timings
        )
        search, default, challenger = self._search, self._default, self._challenger
        search.winner, search.default, search.challenger = (
            tried.row.id if tried else None for tried in (self._winner, default, challenger)
        )
        result.run.baseline = search.default
        result.run.generations = len(self._winner.row.generations) if self._winner else None
        confirmed = None
        if self._gain and default and challenger:
            if search.objective == "median":
                # The same ratio, and times that agree with it.
                compare_pair(challenger.row, default.row)
            else:
                challenger.row.versus = Versus(baseline=default.row.id, **self._gain._asdict())
            confirmed = Confirmed(challenger, default, self._gain)
        summarize_search(search, self._searcher, self._runner, confirmed)

        def place(row: Row) -> tuple[bool, float, bool]:
            relative = (row.trial and row.trial.relative) or math.inf
            is_final = row.id in (search.default, search.challenger)
            return row.id != search.winner, relative, not is_final

        return replace(result, rows=dict(sorted(result.rows.items(), key=lambda p: place(p[1]))))

    def _announce_budget(self, seconds: float) -> None:
        limits = f"{MIN_DEFAULT_SECONDS:g} to {MAX_DEFAULT_SECONDS:g} s"
        self._runner.progress(f"the budget is {seconds:.0f} s ({limits} without --time)")

    def _find_default(self, scopes: Sequence[Scope]) -> Tried | None:
        """The model's own runtime; or where that cannot run it rightly, the first that can."""
        searcher, runner = self._searcher, self._runner
        owner, given = owner_of(self._job.model.facts.format), [scope.candidate for scope in scopes]
        asked = [(c.runtime, c.options) for c in given if owner and c.runtime.name == owner.name]
        asked = (
            asked or [(owner, {})] if owner and (asked or self._job.session.locate(owner)) else []
        )
        for number, (runtime, options) in enumerate(
            [*asked[:1], *((c.runtime, c.options) for c in given)]
        ):
            base = own_settings(runtime, options, self._request.cpus)
            config = Config(DEFAULT + base.text)
            runner.families[config.family] = Family(base, {})
            searcher.look(config)
            if runner.tried_configs[config].measurement:
                if owner and (number or not asked):
                    note = f"The model's own runtime gave no result, so {base.text} is the default."
                    self._notes.append(note)
                return runner.tried_configs[config]
        return None

    def _look_at_families(
        self,
        usual: Sequence[Family],
        last_resort: Sequence[Family],
    ) -> list[str]:
        searcher, runner, scopes = self._searcher, self._runner, self._request.scopes
        names: list[str] = []
        cache = BackendCache(self._job.session)
        named = {(s.candidate.runtime, s.candidate.backend) for s in scopes}
        for families in (usual, last_resort):
            for family in families:
                name = replace(family.base, threads=1).text
                if name in runner.families:
                    continue
                # Each `-r` gets a look, however late.
                runtime, config = family.base.runtime, Config(name)
                earlier = (runner.families[each].base for each in names)
                is_first = all(
                    (each.runtime, each.options) != (runtime, family.base.options)
                    for each in earlier
                )
                names.append(name)
                runner.families[name] = family
                if (runtime, family.base.backend) in named or (scopes and is_first):
                    searcher.look(config)
                else:
                    searcher.look_at_backend(name)
                # Any model that loads proves that the backend exists.
                tried = runner.tried_configs.get(config)
                if tried and tried.checked.loaded and may_be_absent(family.base):
                    cache.put(family.base, availability_of(tried.checked))
            bases = (runner.tried_configs.get(Config(name)) for name in names)
            if searcher.untried or any(tried and tried.measurement for tried in bases):
                break
        return names

    def _is_home(self, tried: Tried) -> bool:
        ours, theirs = tried.row, self._default and self._default.row
        return bool(
            theirs
            and (ours.runtime, ours.applied.backend) == (theirs.runtime, theirs.applied.backend)
        )

    def _confirm(self, challenger: Tried, seconds: float, cores: list[int]) -> None:
        """In fresh processes, so that the luck that won the race is no part of the gain."""

        def report(text: str, done: float | None) -> None:
            self._job.progress(
                f"confirming: {text}", RACING_UNTIL + (1 - RACING_UNTIL) * (done or 0)
            )

        default = self._default
        if default and not default.is_sound:
            default = self._default = None
        is_barred = bool(default and default.row.trial and default.row.trial.stage == "rejected")
        if default and not is_barred and is_alike(challenger, default):
            challenger = self._challenger = default
        pair = [challenger, *([default] if default and default is not challenger else [])]
        for tried in pair:
            assert tried.measurement and tried.row.trial
            tried.checked.call_seconds = tried.measurement.call_seconds
            if tried.row.trial.stage != "rejected":
                tried.row.trial.stage = "confirmed"
        # Pinning one side alone would be a gain that the user's program does not get.
        pins = all(tried.checked.setup and tried.checked.setup.uses_one_core for tried in pair)
        self._timings = time_candidates(
            self._job,
            [tried.checked for tried in pair],
            budget=TimeBudget(Timing(seconds)),
            cores=cores if pins else [],
            progress=report,
        )
        timed = [*self._timings.measurements.values()]
        for tried, measurement in zip(pair, timed, strict=True):
            tried.measurement = measurement
        if not self._timings.is_complete:
            return
        sound = [tried for tried in pair if tried.is_sound]
        sound = [tried for tried in sound if tried is not default or not is_barred]
        if len(timed) == 2 and not any(each.failure for each in timed):
            ours, theirs = timed
            self._gain = objective_ratio(self._search.objective, ours, theirs)
        has_gained = self._gain and self._gain.verdict == "faster"
        self._winner = sound[0 if has_gained else -1] if sound else None
