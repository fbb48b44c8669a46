"""Chooses which configurations to screen: the promising ones first, as time allows."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from edgegauge.search.budget import (
    OPENING_UNTIL,
    PLANNED_FIELD,
    PLANNED_ROUNDS,
    RACING_UNTIL,
    SCREENING_UNTIL,
)
from edgegauge.search.race import CLEARLY_SLOWER, MIN_ROUNDS, RaceSearch, Screening, TrialSource
from edgegauge.search.settings.priorities import Change, Factors, max_gain, stages

# A promise adds up several quick timings. One that looked worse than the second figure may only
# have been unlucky.
CLEAR_BY_PROMISE, MAX_HELD_AGAINST = math.log(1.8), math.log(1.2)
OUT_OF_TIME, TOO_FAR_BEHIND = "the time ran out", "it is too far behind for any setting to help"


class Config(NamedTuple):
    # A backend of a runtime.
    family: str
    changes: tuple[Change, ...] = ()


class ConfigSource(TrialSource[Config], Protocol):
    def screen(self, config: Config) -> Screening:
        """Check it, and time it for a moment."""

    def factors(self, family: str) -> Factors:
        """Return the values that each setting can take besides its first."""


class Searcher(RaceSearch[Config]):
    def __init__(
        self, runner: ConfigSource, seconds: float | None, *, exhaustive: bool = False
    ) -> None:
        super().__init__(runner, seconds, exhaustive=exhaustive)
        self._runner = runner
        self._default_family: str | None = None
        # Where the smallest file wins, a backend counts however far behind it is.
        self.leaves_slow_backends = not exhaustive
        # By backend: why some of its settings were left out.
        self.not_tried: dict[str, str] = {}
        # What could have won and was not screened for lack of time, the most important first.
        self.untried: list[Config] = []
        self.configurations = 0

    @property
    def fraction(self) -> float:
        # An exhaustive search screens everything, whatever the clock says.
        if self._exhaustive and not self.race.rounds:
            screened = len(self.screenings) / (self.configurations or math.inf)
            return SCREENING_UNTIL * min(1, screened)
        return super().fraction

    def screen(self, config: Config) -> None:
        if config not in self.screenings:
            started = self._runner.seconds
            self.screenings[config] = self._runner.screen(config)
            self.screening_seconds[config] = self._runner.seconds - started

    def screen_backend(self, family: str) -> None:
        """Screen it, unless it is late and there is already something that could win."""
        if self.entrants():
            self._screen_in_time(Config(family), OPENING_UNTIL)
        else:
            self.screen(Config(family))

    def explore(self, families: Sequence[str], default_family: str | None) -> None:
        """Screen the settings that matter most on every backend, before the lesser ones on any."""
        self._default_family = default_family
        for family in families:
            self.screen_backend(family)
        ran = {config for config, found in self.screenings.items() if found.state != "void"}
        live = [family for family in families if Config(family) in ran]
        self.configurations = sum(map(self._count, live))
        if live:
            self._plan_budget(live)
        for stage, until in enumerate((RACING_UNTIL, RACING_UNTIL, OPENING_UNTIL)):
            for family in sorted(live, key=lambda name: self._promise(self._favourite(name))):
                self._try_changes(family, stages(self._runner.factors(family))[stage], until)
        self._try_combinations(live)
        self.untried = [config for config in self.untried if config not in self.screenings]
        self.configurations = sum(map(self._count, live))

    def _plan_budget(self, live: Sequence[str]) -> None:
        seconds, costs = self._runner.seconds, []
        for family in live:
            if family == self._default_family or not self._is_hopeless(family):
                costs.append(self.screening_seconds[Config(family)])
                singles = sum(map(len, self._runner.factors(family).values()))
                # And one combination of them.
                seconds += costs[-1] * (singles + (singles > 1))
        race = PLANNED_ROUNDS * PLANNED_FIELD * statistics.median(costs or [0])
        self.plan_budget(seconds, race)

    def _try_changes(self, family: str, changes: Sequence[Change], until: float) -> None:
        """Screen each change by itself, and then together those that have helped so far."""
        may_give_up = self.leaves_slow_backends and family != self._default_family
        for change in changes:
            if may_give_up and self._is_hopeless(family):
                self.not_tried.setdefault(family, TOO_FAR_BEHIND)
                break
            self._screen_in_time(Config(family, (change,)), until)
        favourite = self._favourite(family)
        if favourite.changes[1:] and self._is_promising(favourite):
            self._screen_in_time(favourite, RACING_UNTIL)

    def _try_combinations(self, live: Sequence[str]) -> None:
        promises = {}
        for family in live:
            for choice in itertools.product(*self._gains(family).values()):
                config = Config(family, tuple(change for change in choice if change))
                promises[config] = self._promise(config)
        for config in sorted(promises, key=promises.__getitem__):
            if self._exhaustive or promises[config] < self._best_quick_time():
                self._screen_in_time(config, OPENING_UNTIL)
            elif self._is_promising(config) and not self._is_past(SCREENING_UNTIL):
                self.screen(config)

    def _screen_in_time(self, config: Config, until: float) -> None:
        if self._exhaustive or not self._is_past(until):
            self.screen(config)
        elif config not in self.screenings and config not in self.untried:
            self.untried.append(config)
            self.not_tried[config.family] = OUT_OF_TIME

    def _is_next_to(self, key: Config, leader: Config) -> bool:
        """Whether it differs only in threads, or has one more change that helped by itself."""
        if key.family != leader.family:
            return False
        difference = {*key.changes} ^ {*leader.changes}
        if all(name == "threads" for name, _ in difference):
            return True
        is_one_more = len(difference) == 1 and difference <= {*key.changes}
        return is_one_more and (self._gain(key.family, *difference) or 0) < 0

    def _guests(self, entrants: Sequence[Config], field: Sequence[Config]) -> list[Config]:
        """Return the single changes to the leading and the default backend, for their effects."""
        if len(self.race.rounds) >= PLANNED_ROUNDS:
            return []
        timed = (each.family for each in entrants if self.screenings[each].log_time is not None)
        leading = next((family for family in timed if self._runner.factors(family)), None)
        singles: list[Config] = []
        for family in dict.fromkeys((leading, self._default_family)):
            more = [c for c in entrants if c.family == family and len(c.changes) < 2]
            players = {*field[:PLANNED_FIELD], *singles, *more}
            if more[1:] and self.has_time_for(players, MIN_ROUNDS):
                singles += more
        return singles

    def _gain(self, family: str, change: Change) -> float | None:
        """Return a change's log effect, or None if it is untried or cannot be part of a winner."""
        base = self.screenings[Config(family)]
        found = self.screenings.get(Config(family, (change,)))
        # Where the base is rejected too, another change may be the cure for both.
        if found is None or found.state not in ("ok", base.state):
            return None
        if found.log_time is None or base.log_time is None:
            return 0.0
        return min(found.log_time - base.log_time, MAX_HELD_AGAINST)

    def _gains(self, family: str) -> dict[str, dict[Change | None, float]]:
        """Return the gains of each setting's usable values. None stands for its first value."""
        gains: dict[str, dict[Change | None, float]] = {}
        for name, values in self._runner.factors(family).items():
            gains[name] = {None: 0.0}
            for change in ((name, value) for value in values):
                if (gain := self._gain(family, change)) is not None:
                    gains[name][change] = gain
        return gains

    def _pending(self, family: str) -> list[Change]:
        changes = itertools.chain(*stages(self._runner.factors(family)))
        return [change for change in changes if Config(family, (change,)) not in self.screenings]

    def _count(self, family: str) -> int:
        pending = [name for name, _ in self._pending(family)]
        return math.prod(len(each) + pending.count(n) for n, each in self._gains(family).items())

    def _favourite(self, family: str) -> Config:
        best = (min(each, key=each.__getitem__) for each in self._gains(family).values())
        return Config(family, tuple(change for change in best if change))

    def _promise(self, config: Config) -> float:
        gains = (self._gain(config.family, change) or 0 for change in config.changes)
        return self._quick_time(Config(config.family)) + sum(gains)

    def _is_promising(self, config: Config) -> bool:
        return self._promise(config) <= self._best_quick_time() + CLEAR_BY_PROMISE

    def _is_hopeless(self, family: str) -> bool:
        """Whether it would stay out of the race even if what is left to try did its best."""
        known = {name: min(each.values()) for name, each in self._gains(family).items()}
        further = {"threads": 0.0, "cpus": 0.0, "options": 0.0}
        for change in self._pending(family):
            # Options speed up the same kernels, so their gains do not add up.
            kind = change[0] if change[0] in further else "options"
            further[kind] = max(further[kind], max_gain(change) + known[change[0]])
        hope = self._promise(self._favourite(family)) - sum(further.values())
        return hope > self._best_quick_time() + CLEARLY_SLOWER

    def _hope(self, key: Config) -> float:
        # A combination has two chances: its own quick timing, and those of its parts.
        promise = self._promise(key) if key.changes[1:] else math.inf
        return min(self._quick_time(key), promise + MAX_HELD_AGAINST)

    def _best_quick_time(self) -> float:
        times = (self.screenings[config].log_time for config in self.entrants())
        return min((time for time in times if time is not None), default=math.inf)

    def _is_past(self, share: float) -> bool:
        return self._runner.seconds >= share * self.seconds
