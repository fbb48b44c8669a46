"""One model's search on one target, from the default to the confirmed winner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.tune.backend_cache import BackendCache
from edgegauge.commands.tune.backend_probe import availability_of, may_be_absent
from edgegauge.commands.tune.budget import MAX_DEFAULT_SECONDS, MIN_DEFAULT_SECONDS, RACING_UNTIL
from edgegauge.commands.tune.families import choose_families
from edgegauge.commands.tune.objectives import objective_ratio
from edgegauge.commands.tune.search import MIN_ROUNDS, Config, Searcher
from edgegauge.commands.tune.space import Family, Scope, own_settings
from edgegauge.commands.tune.summary import Confirmed, summarize_search
from edgegauge.commands.tune.trials import DEFAULT, TrialRunner, is_alike
from edgegauge.engine.options import Timing
from edgegauge.engine.rows import Entry
from edgegauge.engine.steps import Contest
from edgegauge.engine.summary import compare_pair
from edgegauge.engine.timing import SECONDS_PER_CANDIDATE, Timekeeper
from edgegauge.record.schema import Row, Versus
from edgegauge.record.tuning import Search
from edgegauge.runtimes.registry import owner_of
from edgegauge.stats import ratio
from edgegauge.timing.thermal import ThermalMonitor

# Unless so many rounds of the pair take longer.
MAX_CONFIRMATION, CONFIRMING_ROUNDS = 10.0, 6

# Gets the contest, the default and a leader. Returns why that may not win, if it may not.
Gate = Callable[[Contest, Entry | None, Entry], str | None]


@dataclass(eq=False)
class Tuner(Contest):
    search: Search
    # Empty: every runtime that suits the model, with `threads`.
    scopes: Sequence[Scope]
    threads: Sequence[int | None] | None
    cpus: str | None
    gate: Gate | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._searched: tuple[Searcher, TrialRunner] | None = None
        self._default: Entry | None = None
        self._challenger: Entry | None = None
        self._gain: ratio.Ratio | None = None
        self.winner: Entry | None = None

    def admit_all(self, reference: ReferenceData) -> None:
        """The search decides what is checked."""
        self.entries = []

    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        runner = TrialRunner(self, reference, thermal, self.search, started)
        searcher = Searcher(runner, self.timing.seconds, exhaustive=self.search.exhaustive)
        runner.fraction, searcher.on_budget = lambda: searcher.fraction, self._announce_budget
        self._searched = searcher, runner
        scopes = self.scopes or [Scope(candidate, self.threads) for candidate in self.candidates]
        with runner.outside_budget():
            usual, last_resort = choose_families(self, scopes, self.search)
        self._default = self._find_default(scopes, searcher, runner)
        families = self._look_at_families(usual, last_resort, searcher, runner)
        bases = ((name, runner.entries.get(Config(name))) for name in families)
        home = next((name for name, entry in bases if entry and self._is_home(entry)), None)
        searcher.explore(families, home)
        self.doubt_lone_agreement(reference)
        if self.search.exhaustive and not self.timing.seconds:
            entrants = [config for config, look in searcher.looks.items() if look.state == "ok"]
            race = max(
                SECONDS_PER_CANDIDATE * len(entrants), MIN_ROUNDS * searcher.round_seconds(entrants)
            )
            searcher.seconds = (runner.seconds + race) / RACING_UNTIL
        if gate := self.gate:
            runner.gate = lambda entry: gate(self, self._default, entry)
        if leader := searcher.challenger(home):
            self._challenger = runner.entries[leader]
            pair = (c for c, e in runner.entries.items() if c == leader or e is self._default)
            enough = max(MAX_CONFIRMATION, CONFIRMING_ROUNDS * searcher.round_seconds(pair))
            seconds = min(enough, (1 - RACING_UNTIL) * searcher.seconds)
            self._confirm(self._challenger, thermal, seconds, runner.pinnable_cores())
        self.model.seconds, self.model.budget_seconds = round(runner.seconds, 3), searcher.seconds

    def compared(self, rows: list[Row]) -> list[Row]:
        search, default, challenger = self.search, self._default, self._challenger
        search.winner, search.default, search.challenger = (
            entry.row.id if entry else None for entry in (self.winner, default, challenger)
        )
        self.model.baseline = search.default
        self.model.generations = len(self.winner.row.generations) if self.winner else None
        confirmed = None
        if self._gain and default and challenger:
            if search.objective == "median":
                # The same ratio, and times that agree with it.
                compare_pair(challenger.row, default.row)
            else:
                challenger.row.versus = Versus(baseline=default.row.id, **self._gain._asdict())
            confirmed = Confirmed(challenger, default, self._gain)
        if self._searched:
            summarize_search(search, *self._searched, confirmed)

        def place(row: Row) -> tuple[bool, float, bool]:
            relative = (row.trial and row.trial.relative) or math.inf
            is_final = row.id in (search.default, search.challenger)
            return row.id != search.winner, relative, not is_final

        return sorted(rows, key=place)

    def _announce_budget(self, seconds: float) -> None:
        assert self._searched
        limits = f"{MIN_DEFAULT_SECONDS:g} to {MAX_DEFAULT_SECONDS:g} s"
        self._searched[1].progress(f"the budget is {seconds:.0f} s ({limits} without --time)")

    def _find_default(
        self, scopes: Sequence[Scope], searcher: Searcher, runner: TrialRunner
    ) -> Entry | None:
        """The model's own runtime; or where that cannot run it rightly, the first that can."""
        owner, given = owner_of(self.subject.facts.format), [scope.candidate for scope in scopes]
        asked = [(c.runtime, c.options) for c in given if owner and c.runtime.name == owner.name]
        asked = asked or [(owner, {})] if owner and (asked or self.session.locate(owner)) else []
        for number, (runtime, options) in enumerate(
            [*asked[:1], *((c.runtime, c.options) for c in given)]
        ):
            base = own_settings(runtime, options, self.cpus)
            config = Config(DEFAULT + base.text)
            runner.families[config.family] = Family(base, {})
            searcher.look(config)
            if runner.entries[config].measurement:
                if number or not asked:
                    note = f"The model's own runtime gave no result, so {base.text} is the default."
                    self.model.notes.append(note)
                return runner.entries[config]
        return None

    def _look_at_families(
        self,
        usual: Sequence[Family],
        last_resort: Sequence[Family],
        searcher: Searcher,
        runner: TrialRunner,
    ) -> list[str]:
        names: list[str] = []
        cache = BackendCache(self.session)
        named = {(s.candidate.runtime, s.candidate.backend) for s in self.scopes}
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
                if (runtime, family.base.backend) in named or (self.scopes and is_first):
                    searcher.look(config)
                else:
                    searcher.look_at_backend(name)
                # Any model that loads proves that the backend exists.
                entry = runner.entries.get(config)
                if entry and entry.attempt.loaded and may_be_absent(family.base):
                    cache.put(family.base, availability_of(entry.attempt))
            bases = (runner.entries.get(Config(name)) for name in names)
            if searcher.untried or any(entry and entry.measurement for entry in bases):
                break
        return names

    def _is_home(self, entry: Entry) -> bool:
        ours, theirs = entry.row, self._default and self._default.row
        return bool(
            theirs
            and (ours.runtime, ours.applied.backend) == (theirs.runtime, theirs.applied.backend)
        )

    def _confirm(
        self, challenger: Entry, thermal: ThermalMonitor, seconds: float, cores: list[int]
    ) -> None:
        """In fresh processes, so that the luck that won the race is no part of the gain."""

        def report(text: str, done: float | None) -> None:
            self.progress(f"confirming: {text}", RACING_UNTIL + (1 - RACING_UNTIL) * (done or 0))

        default = self._default
        if default and not (default.measurement and not default.measurement.failure):
            default = self._default = None
        is_barred = bool(default and default.row.trial and default.row.trial.stage == "rejected")
        if default and not is_barred and is_alike(challenger, default):
            challenger = self._challenger = default
        pair = [challenger, *([default] if default and default is not challenger else [])]
        for entry in pair:
            assert entry.measurement and entry.row.trial
            entry.measurement = replace(entry.measurement, generations=[])
            if entry.row.trial.stage != "rejected":
                entry.row.trial.stage = "confirmed"
        timed = {entry.measurement: entry.candidate.text for entry in pair if entry.measurement}
        seed = self.subject.options.seed
        keeper = Timekeeper(self.session, thermal, Timing(seconds), self.model, seed, report)
        # Pinning one side alone would be a gain that the user's program does not get.
        keeper.cores = cores if all(each.setup.uses_one_core for each in timed) else []
        notes = len(self.model.notes)
        keeper.time_all(timed, 0, sum(entry.attempt.resident_bytes for entry in pair))
        # Its budget was only the confirmation's, which is not the user's --time.
        self.model.notes[notes:] = [n for n in self.model.notes[notes:] if "--time" not in n]
        sound = [entry for entry in pair if entry.measurement and not entry.measurement.failure]
        sound = [entry for entry in sound if entry is not default or not is_barred]
        if len(timed) == 2 and not any(each.failure for each in timed):
            ours, theirs = timed
            self._gain = objective_ratio(self.search.objective, ours, theirs)
        has_gained = self._gain and self._gain.verdict == "faster"
        self.winner = sound[0 if has_gained else -1] if sound else None
