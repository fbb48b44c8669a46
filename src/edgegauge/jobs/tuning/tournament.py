"""One model's search on one target, from the default to the confirmed winner."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edgegauge.convert.routes import Ways
from edgegauge.jobs.contest import Contest
from edgegauge.jobs.entries import Entry
from edgegauge.jobs.options import Timing
from edgegauge.jobs.timekeeper import SECONDS_PER_CANDIDATE, Timekeeper
from edgegauge.jobs.tuning.objectives import objective_logs
from edgegauge.jobs.tuning.search import RACING_UNTIL, Config, Searcher
from edgegauge.jobs.tuning.space import Family, Scope, families_of, own_settings
from edgegauge.jobs.tuning.standings import summarize_search
from edgegauge.jobs.tuning.track import DEFAULT, DeviceTrack, is_alike
from edgegauge.measure.climate import Climate
from edgegauge.measure.examination import Standard
from edgegauge.measure.runtimes import owner_of
from edgegauge.record.schema import Row, Versus
from edgegauge.record.tuning import Search
from edgegauge.stats import ratio

USUAL_SECONDS = 30.0
LONGEST_CONFIRMATION = 10.0

# Gets the contest, the default and a leader. Returns why that may not win, if it may not.
Gate = Callable[[Contest, Entry | None, Entry], str | None]


@dataclass(eq=False)
class Tournament(Contest):
    search: Search
    # Empty: every runtime that suits the model, with `threads`.
    scopes: Sequence[Scope]
    threads: Sequence[int | None] | None
    cpus: str | None
    gate: Gate | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._searched: tuple[Searcher, DeviceTrack] | None = None
        self._default: Entry | None = None
        self._challenger: Entry | None = None
        self._gain: ratio.Ratio | None = None
        self.winner: Entry | None = None

    def admit_all(self, standard: Standard) -> None:
        """The search decides what is checked."""
        self.entries = []

    def measure(self, standard: Standard, climate: Climate, started: float) -> None:
        track = DeviceTrack(self, standard, climate, self.search, started)
        searcher = Searcher(
            track, self.timing.seconds or USUAL_SECONDS, exhaustive=self.search.exhaustive
        )
        self._searched = searcher, track
        scopes = self.scopes or [Scope(candidate, self.threads) for candidate in self.candidates]
        self._default = self._find_default(scopes, searcher, track)
        families = self._find_families(scopes, searcher, track)
        home = next((name for name in families if self._is_home(track.entries[Config(name)])), None)
        searcher.explore(families, home)
        self.doubt_lone_agreement(standard)
        if self.search.exhaustive and not self.timing.seconds:
            entrants = sum(look.state == "ok" for look in searcher.looks.values())
            searcher.seconds = (track.seconds + SECONDS_PER_CANDIDATE * entrants) / RACING_UNTIL
        if gate := self.gate:
            track.gate = lambda entry: gate(self, self._default, entry)
        if leader := searcher.challenger(home):
            self._challenger = track.entries[leader]
            seconds = min(LONGEST_CONFIRMATION, (1 - RACING_UNTIL) * searcher.seconds)
            self._confirm(self._challenger, climate, seconds, track.pinnable_cores())
        self.model.seconds, self.model.budget_seconds = round(track.seconds, 3), searcher.seconds

    def compared(self, rows: list[Row]) -> list[Row]:
        search, default, challenger = self.search, self._default, self._challenger
        search.winner, search.default, search.challenger = (
            entry.row.id if entry else None for entry in (self.winner, default, challenger)
        )
        self.model.baseline = search.default
        self.model.generations = len(self.winner.row.generations) if self.winner else None
        if self._gain and default and challenger:
            challenger.row.versus = Versus(baseline=default.row.id, **self._gain._asdict())
        if self._searched:
            summarize_search(search, *self._searched)

        def place(row: Row) -> tuple[bool, float]:
            return row.id != search.winner, (row.trial and row.trial.relative) or math.inf

        return sorted(rows, key=place)

    def _find_default(
        self, scopes: Sequence[Scope], searcher: Searcher, track: DeviceTrack
    ) -> Entry | None:
        """The model's own runtime; or where that cannot run it rightly, the first that can."""
        owner, given = owner_of(self.subject.facts.format), [scope.candidate for scope in scopes]
        asked = [(c.runtime, c.options) for c in given if owner and c.runtime.name == owner.name]
        asked = asked or [(owner, {})] if owner and (asked or self.bench.locate(owner)) else []
        for number, (runtime, options) in enumerate(
            [*asked[:1], *((c.runtime, c.options) for c in given)]
        ):
            base = own_settings(runtime, options, self.cpus)
            config = Config(DEFAULT + base.text)
            track.families[config.family] = Family(base, {})
            searcher.look(config)
            if track.entries[config].contender:
                if number or not asked:
                    note = f"The model's own runtime gave no result, so {base.text} is the default."
                    self.model.notes.append(note)
                return track.entries[config]
        return None

    def _find_families(
        self, scopes: Sequence[Scope], searcher: Searcher, track: DeviceTrack
    ) -> list[str]:
        with_caches = self.search.objective == "cold"
        names, last_resort = [], []

        def enter(family: Family) -> Sequence[str]:
            name = replace(family.base, threads=1).text
            if name not in track.families:
                names.append(name)
                track.families[name] = family
                searcher.look(Config(name))
            return track.entries[Config(name)].attempt.built_backends

        for scope in scopes:
            runtime, built = scope.candidate.runtime, list[str]()
            can_load = (
                self.bench.locate(runtime)
                and Ways(self.subject.facts, runtime.declared.formats).usable
            )
            for family in families_of(
                scope, self.bench, self.subject.facts, with_caches=with_caches
            ):
                backend = family.base.backends[0]
                if backend.slow and not scope.candidate.backend:
                    last_resort.append(family)
                elif not built or backend.name.partition("+")[0] in built:
                    built += enter(family)
                    if not can_load:
                        break
        if not any(track.entries[Config(name)].contender for name in names):
            for family in last_resort:
                enter(family)
        return names

    def _is_home(self, entry: Entry) -> bool:
        ours, theirs = entry.row, self._default and self._default.row
        return bool(
            theirs
            and (ours.runtime, ours.applied.backend) == (theirs.runtime, theirs.applied.backend)
        )

    def _confirm(
        self, challenger: Entry, climate: Climate, seconds: float, cores: list[int]
    ) -> None:
        """In fresh processes, so that the luck that won the race is no part of the gain."""
        default = self._default
        if default and not (default.contender and not default.contender.failure):
            default = self._default = None
        is_barred = bool(default and default.row.trial and default.row.trial.stage == "rejected")
        if default and not is_barred and is_alike(challenger, default):
            challenger = self._challenger = default
        pair = [challenger, *([default] if default and default is not challenger else [])]
        for entry in pair:
            assert entry.contender and entry.row.trial
            entry.contender = replace(entry.contender, generations=[])
            if entry.row.trial.stage != "rejected":
                entry.row.trial.stage = "confirmed"
        timed = {entry.contender: entry.candidate.text for entry in pair if entry.contender}
        seed = self.subject.options.seed
        keeper = Timekeeper(self.bench, climate, Timing(seconds), self.model, seed, self.progress)
        # Pinning one side alone would be a gain that the user's program does not get.
        keeper.cores = cores if all(each.setup.uses_one_core for each in timed) else []
        keeper.time_all(timed, 0, sum(entry.attempt.resident_bytes for entry in pair))
        sound = [entry for entry in pair if entry.contender and not entry.contender.failure]
        sound = [entry for entry in sound if entry is not default or not is_barred]
        if len(timed) == 2 and not any(each.failure for each in timed):
            ours, theirs = timed
            self._gain = ratio.from_logs(objective_logs(self.search.objective, ours, theirs))
        has_gained = self._gain and self._gain.verdict == "faster"
        self.winner = sound[0 if has_gained else -1] if sound else None
