"""The search of `tune`: look at what is promising, race what is close, and name a challenger.

It knows only a TrialRunner, so recorded samples and simulations run the same code as a device.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from edgegauge.commands.tune.budget import (
    LOOKING_UNTIL,
    MAX_DEFAULT_SECONDS,
    OPENING_UNTIL,
    PLANNED_FIELD,
    PLANNED_ROUNDS,
    RACING_UNTIL,
    default_budget,
)
from edgegauge.commands.tune.priorities import Change, Factors, max_gain, stages
from edgegauge.stats.race import Race

# Glances are taken one after another, and a busy machine moves them by up to a half.
CLEAR_AT_A_GLANCE = math.log(1.5)
# A promise adds up several glances. One that looked worse than this may only have been unlucky.
CLEAR_BY_PROMISE, MAX_HELD_AGAINST = math.log(1.8), math.log(1.2)
# Single changes to the default's and the leader's backends stay this long, for their verdicts.
ROUNDS_FOR_EFFECTS = 6
MAX_ROUNDS = 40
# With fewer, an effect has no useful interval, and a race has not told close rivals apart.
MIN_ROUNDS = 3
MAX_LATE_ENTRANTS = 3
OUT_OF_TIME, TOO_FAR_BEHIND = "the time ran out", "it is too far behind for any setting to help"


class Config(NamedTuple):
    # A backend of a runtime.
    family: str
    changes: tuple[Change, ...] = ()


class Look(NamedTuple):
    # "barred": it ran, and may not win. "void": it did not run, or is another one over again.
    state: Literal["ok", "barred", "void"]
    # None where a glance would mislead.
    log_time: float | None = None


class TrialSource(Protocol):
    @property
    def seconds(self) -> float:
        """Spent so far."""

    def look(self, config: Config) -> Look:
        """Checks it, and times it for a moment."""

    def factors(self, family: str) -> Factors:
        """The values that each setting can take besides its first."""

    def round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        """Log times over the first one's. Those that fail are left out."""

    def qualifies(self, config: Config) -> bool:
        """A gate that is too dear to put before the race."""


class Searcher:
    def __init__(
        self, runner: TrialSource, seconds: float | None, *, exhaustive: bool = False
    ) -> None:
        """Without `seconds` the budget follows from what looks and rounds turn out to cost."""
        self._runner, self._exhaustive = runner, exhaustive
        self._scales_budget = seconds is None and not exhaustive
        self.seconds = seconds or MAX_DEFAULT_SECONDS
        # Gets the budget whenever the search sets it.
        self.on_budget: Callable[[float], object] = lambda seconds: None
        self.looks: dict[Config, Look] = {}
        self.race: Race[Config] = Race()
        # By backend: why some of its settings were left out.
        self.not_tried: dict[str, str] = {}
        # What could have won and got no look for lack of time, the most important first.
        self.untried: list[Config] = []
        self.race_cut_short = False
        self.configurations = 0
        self._promises: dict[Config, float] = {}
        self._look_seconds: dict[Config, float] = {}
        # What a round costs for a configuration, over what its look did.
        self._round_per_look = 1.0

    @property
    def fraction(self) -> float:
        """Of the whole work. An exhaustive search looks at everything, whatever the clock says."""
        if self._exhaustive and not self.race.rounds:
            return LOOKING_UNTIL * min(1, len(self.looks) / (self.configurations or math.inf))
        return min(self._runner.seconds / self.seconds, RACING_UNTIL)

    def look(self, config: Config) -> Look:
        if config not in self.looks:
            started = self._runner.seconds
            self.looks[config] = self._runner.look(config)
            self._look_seconds[config] = self._runner.seconds - started
        return self.looks[config]

    def look_at_backend(self, family: str) -> None:
        """Unless it is late, and there is already something that could win."""
        if any(look.state == "ok" for look in self.looks.values()):
            self._look_in_time(Config(family), OPENING_UNTIL)
        else:
            self.look(Config(family))

    def explore(self, families: Sequence[str], home: str | None) -> None:
        """The settings that matter most on every backend, before the lesser ones on any."""
        for family in families:
            self.look_at_backend(family)
        live = [n for n in families if self.looks.get(Config(n), Look("void")).state != "void"]
        self.configurations = sum(map(self._count, live))
        if self._scales_budget and live:
            self._plan_budget(live, home)
        for stage, until in enumerate((RACING_UNTIL, RACING_UNTIL, OPENING_UNTIL)):
            for family in sorted(live, key=lambda name: self._promise(self._favourite(name))):
                self._try_changes(family, stages(self._runner.factors(family))[stage], until, home)
        self._try_combinations(live)
        self.untried = [config for config in self.untried if config not in self.looks]
        self.configurations = sum(map(self._count, live))

    def challenger(self, home: str | None) -> Config | None:
        """The fastest that qualifies."""
        entrants = [config for config, look in self.looks.items() if look.state == "ok"]
        while entrants:
            leader, field = self._race(sorted(entrants, key=self._glance), home)
            if leader and self._runner.qualifies(leader):
                return leader
            entrants = [each for each in entrants if each not in ([leader] if leader else field)]
        return None

    def round_seconds(self, configs: Iterable[Config]) -> float:
        """An estimate. Like a look, a round starts a process, loads, and makes a few calls."""
        return self._round_per_look * sum(self._look_seconds[config] for config in configs)

    def _plan_budget(self, live: Sequence[str], home: str | None) -> None:
        looks, costs = self._runner.seconds, []
        for family in live:
            if family == home or not self._is_hopeless(family):
                costs.append(self._look_seconds[Config(family)])
                singles = sum(map(len, self._runner.factors(family).values()))
                # And one combination of them.
                looks += costs[-1] * (singles + (singles > 1))
        race = PLANNED_ROUNDS * PLANNED_FIELD * statistics.median(costs or [0])
        self.seconds = default_budget(looks, race)
        self.on_budget(self.seconds)

    def _extend_budget(self, alive: Sequence[Config]) -> None:
        """Where the first round shows that rounds cost more than the looks suggested."""
        race = (PLANNED_ROUNDS - 1) * self.round_seconds(alive[:PLANNED_FIELD])
        needed = default_budget(0, self._runner.seconds + race)
        if self._scales_budget and len(alive) > 1 and needed > self.seconds:
            self.seconds = needed
            self.on_budget(needed)

    def _try_changes(
        self, family: str, changes: Sequence[Change], until: float, home: str | None
    ) -> None:
        """Each by itself, and then together those that have helped so far."""
        for change in changes:
            if not self._exhaustive and family != home and self._is_hopeless(family):
                self.not_tried.setdefault(family, TOO_FAR_BEHIND)
                break
            self._look_in_time(Config(family, (change,)), until)
        favourite = self._favourite(family)
        if favourite.changes[1:] and self._is_promising(favourite):
            self._look_in_time(favourite, RACING_UNTIL)

    def _try_combinations(self, live: Sequence[str]) -> None:
        for family in live:
            for choice in itertools.product(*self._gains(family).values()):
                config = Config(family, tuple(change for change in choice if change))
                self._promises[config] = self._promise(config)
        for config in sorted(self._promises, key=self._promises.__getitem__):
            if self._exhaustive or self._promises[config] < self._best_glance():
                self._look_in_time(config, OPENING_UNTIL)
            elif self._is_promising(config) and not self._is_past(LOOKING_UNTIL):
                self.look(config)

    def _look_in_time(self, config: Config, until: float) -> None:
        if self._exhaustive or not self._is_past(until):
            self.look(config)
        elif config not in self.looks and config not in self.untried:
            self.untried.append(config)
            self.not_tried[config.family] = OUT_OF_TIME

    def _race(self, entrants: list[Config], home: str | None) -> tuple[Config | None, list[Config]]:
        known = [config for config in entrants if self.looks[config].log_time is not None]
        limit = self._glance(known[0]) + CLEAR_AT_A_GLANCE if known else math.inf
        field = alive = [c for c in entrants if self._exhaustive or self._hope(c) <= limit]
        singles = self._singles_for_effects(entrants, field, home)
        for number in itertools.count(1):
            logs = self._round(list(dict.fromkeys([*alive, *singles])))
            alive, singles = ([c for c in each if c in logs] for each in (alive, singles))
            if self._exhaustive:
                alive.sort(key=self.race.scores().__getitem__)
            else:
                alive = self.race.survivors(list(dict.fromkeys([*alive, *singles])))
            if number < MIN_ROUNDS:
                outside = (c for c in entrants if c not in field and c not in logs)
                late = [c for c in outside if any(self._is_next_to(c, each) for each in alive[:2])]
                late = late[:MAX_LATE_ENTRANTS]
                alive, field = alive + late, field + late
            if len(self.race.rounds) == 1:
                self._extend_budget(alive)
            if len(self.race.rounds) >= ROUNDS_FOR_EFFECTS:
                singles = []
            if not alive or (len(alive) < 2 and not singles) or number >= MAX_ROUNDS:
                break
            # A round is played if most of it fits.
            if self._race_seconds_left() <= self.round_seconds({*alive, *singles}) / 2:
                self.race_cut_short = len(alive) > 1 and len(self.race.rounds) < MIN_ROUNDS
                break
        return (alive[0] if alive else None), field

    def _is_next_to(self, config: Config, leader: Config) -> bool:
        """With other threads, or one more change that helped by itself.

        Such a one deserves a round whatever its glance, which one busy core can spoil.
        """
        if config.family != leader.family:
            return False
        difference = {*config.changes} ^ {*leader.changes}
        if all(name == "threads" for name, _ in difference):
            return True
        is_one_more = len(difference) == 1 and difference <= {*config.changes}
        return is_one_more and (self._gain(config.family, *difference) or 0) < 0

    def _round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        started, expected = self._runner.seconds, self.round_seconds(configs)
        logs = self._runner.round(configs)
        self.race.rounds.append(logs)
        if expected > 0:
            self._round_per_look *= (self._runner.seconds - started) / expected
        return logs

    def _singles_for_effects(
        self, entrants: Sequence[Config], field: Sequence[Config], home: str | None
    ) -> list[Config]:
        """Those of the leader's backend and the default's, as far as the race has time for them."""
        if len(self.race.rounds) >= ROUNDS_FOR_EFFECTS:
            return []
        timed = (config.family for config in entrants if self.looks[config].log_time is not None)
        leading = next((family for family in timed if self._runner.factors(family)), None)
        singles: list[Config] = []
        for family in dict.fromkeys((leading, home)):
            more = [c for c in entrants if c.family == family and len(c.changes) < 2]
            needed = MIN_ROUNDS * self.round_seconds({*field[:PLANNED_FIELD], *singles, *more})
            if more[1:] and needed <= self._race_seconds_left():
                singles += more
        return singles

    def _gain(self, family: str, change: Change) -> float | None:
        """Negative where it helps. None where it was not tried, or cannot be part of a winner."""
        base, look = self.looks[Config(family)], self.looks.get(Config(family, (change,)))
        # Where the base is barred too, another change may be the cure for both.
        if look is None or look.state not in ("ok", base.state):
            return None
        if look.log_time is None or base.log_time is None:
            return 0.0
        return min(look.log_time - base.log_time, MAX_HELD_AGAINST)

    def _gains(self, family: str) -> dict[str, dict[Change | None, float]]:
        """For each setting, those of its usable values. None stands for its first value."""
        gains: dict[str, dict[Change | None, float]] = {}
        for name, values in self._runner.factors(family).items():
            gains[name] = {None: 0.0}
            for change in ((name, value) for value in values):
                if (gain := self._gain(family, change)) is not None:
                    gains[name][change] = gain
        return gains

    def _pending(self, family: str) -> list[Change]:
        changes = itertools.chain(*stages(self._runner.factors(family)))
        return [change for change in changes if Config(family, (change,)) not in self.looks]

    def _count(self, family: str) -> int:
        pending = [name for name, _ in self._pending(family)]
        return math.prod(len(each) + pending.count(n) for n, each in self._gains(family).items())

    def _favourite(self, family: str) -> Config:
        best = (min(each, key=each.__getitem__) for each in self._gains(family).values())
        return Config(family, tuple(change for change in best if change))

    def _promise(self, config: Config) -> float:
        gains = (self._gain(config.family, change) or 0 for change in config.changes)
        return self._glance(Config(config.family)) + sum(gains)

    def _is_promising(self, config: Config) -> bool:
        return self._promise(config) <= self._best_glance() + CLEAR_BY_PROMISE

    def _is_hopeless(self, family: str) -> bool:
        """Whether it would stay out of the race even if what is left to try did its best."""
        known = {name: min(each.values()) for name, each in self._gains(family).items()}
        further = {"threads": 0.0, "cpus": 0.0, "options": 0.0}
        for change in self._pending(family):
            # Options speed up the same kernels, so their gains do not add up.
            kind = change[0] if change[0] in further else "options"
            further[kind] = max(further[kind], max_gain(change) + known[change[0]])
        hope = self._promise(self._favourite(family)) - sum(further.values())
        return hope > self._best_glance() + CLEAR_AT_A_GLANCE

    def _glance(self, config: Config) -> float:
        """One without a glance is given the benefit of the doubt."""
        log_time = self.looks[config].log_time
        return -math.inf if log_time is None else log_time

    def _hope(self, config: Config) -> float:
        """A combination has two chances: its own glance, and those of its parts."""
        promise = self._promise(config) if config.changes[1:] else math.inf
        return min(self._glance(config), promise + MAX_HELD_AGAINST)

    def _best_glance(self) -> float:
        times = (look.log_time for look in self.looks.values() if look.state == "ok")
        return min((time for time in times if time is not None), default=math.inf)

    def _race_seconds_left(self) -> float:
        return RACING_UNTIL * self.seconds - self._runner.seconds

    def _is_past(self, share: float) -> bool:
        return self._runner.seconds >= share * self.seconds
