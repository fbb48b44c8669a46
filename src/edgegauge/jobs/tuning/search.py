"""The search of `tune`: look at what is promising, race what is close, and name a challenger.

It knows only a Track, so recorded samples and simulations run the same code as a device.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from edgegauge.stats.race import Race

Change = tuple[str, str]

# Of the time: for combinations, for further backends, and for the race. The rest confirms.
LOOKING_UNTIL, OPENING_UNTIL, RACING_UNTIL = 0.5, 0.65, 0.8
# Glances are taken one after another, and a busy machine moves them by up to a half.
CLEAR_AT_A_GLANCE = math.log(1.5)
# A promise adds up several glances. One that looked worse than this may only have been unlucky.
CLEAR_BY_PROMISE, MOST_HELD_AGAINST = math.log(1.8), math.log(1.2)
# Beyond what threads can: fp16 or Winograd may double the speed.
OPTIONS_CAN_GAIN = math.log(2.5)
# Single changes to the default's and the leader's backends stay this long, for their verdicts.
ROUNDS_FOR_EFFECTS = 6
MOST_ROUNDS = 40


class Config(NamedTuple):
    # A backend of a runtime.
    family: str
    changes: tuple[Change, ...] = ()


class Look(NamedTuple):
    # "barred": it ran, and may not win. "void": it did not run, or is another one over again.
    state: Literal["ok", "barred", "void"]
    # None where a glance would mislead.
    log_time: float | None = None


class Track(Protocol):
    @property
    def seconds(self) -> float:
        """Spent so far."""

    def look(self, config: Config) -> Look:
        """Checks it, and times it for a moment."""

    def factors(self, family: str) -> Mapping[str, Sequence[str]]:
        """The values that each setting can take besides its first."""

    def round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        """Log times over the first one's. Those that fail are left out."""

    def qualifies(self, config: Config) -> bool:
        """A gate that is too dear to put before the race."""


class Searcher:
    def __init__(self, track: Track, seconds: float, *, exhaustive: bool = False) -> None:
        self._track, self.seconds, self._exhaustive = track, seconds, exhaustive
        self.looks: dict[Config, Look] = {}
        self.race: Race[Config] = Race()
        self.not_tried: dict[str, str] = {}
        self.configurations = 0
        self._promises: dict[Config, float] = {}

    def look(self, config: Config) -> Look:
        if config not in self.looks:
            self.looks[config] = self._track.look(config)
        return self.looks[config]

    def explore(self, families: Sequence[str], home: str | None) -> None:
        """Single changes first; then their combinations, those that promise most first."""
        live = [name for name in families if self.look(Config(name)).state != "void"]
        promises = self._promises
        for family in sorted(live, key=lambda name: self._glance(Config(name))):
            factors = self._track.factors(family)
            if excuse := self._excuse(family, factors, home):
                self.not_tried[family] = excuse
                self.configurations += math.prod(1 + len(each) for each in factors.values())
                continue
            gains = [self._gains(family, name, values) for name, values in factors.items()]
            for choice in itertools.product(*(each.items() for each in gains)):
                config = Config(family, tuple(change for change, _ in choice if change))
                promises[config] = self._glance(Config(family)) + sum(gain for _, gain in choice)
        self.configurations += len(promises)
        ranked = sorted(promises, key=promises.__getitem__)
        favourites = set({config.family: config for config in reversed(ranked)}.values())
        for config in ranked:
            is_hopeless = promises[config] > self._best_glance() + CLEAR_BY_PROMISE
            is_late = self._is_past(RACING_UNTIL if config in favourites else LOOKING_UNTIL)
            if self._exhaustive or not (is_hopeless or is_late):
                self.look(config)

    def challenger(self, home: str | None) -> Config | None:
        """The fastest that qualifies."""
        entrants = [config for config, look in self.looks.items() if look.state == "ok"]
        while entrants:
            leader, field = self._race(sorted(entrants, key=self._glance), home)
            if leader and self._track.qualifies(leader):
                return leader
            entrants = [each for each in entrants if each not in ([leader] if leader else field)]
        return None

    def _race(self, entrants: list[Config], home: str | None) -> tuple[Config | None, list[Config]]:
        known = [config for config in entrants if self.looks[config].log_time is not None]
        limit = self._glance(known[0]) + CLEAR_AT_A_GLANCE if known else math.inf
        field = alive = [c for c in entrants if self._exhaustive or self._hope(c) <= limit]
        shown = {home, next((c.family for c in known if self._track.factors(c.family)), None)}
        singles = [c for c in entrants if c.family in shown and len(c.changes) < 2]
        for number in itertools.count(1):
            is_shown = len(self.race.rounds) < ROUNDS_FOR_EFFECTS
            logs = self._track.round(list(dict.fromkeys([*alive, *singles * is_shown])))
            self.race.rounds.append(logs)
            alive, singles = ([c for c in each if c in logs] for each in (alive, singles))
            if self._exhaustive:
                alive.sort(key=self.race.scores().__getitem__)
            else:
                alive = self.race.survivors(list(dict.fromkeys([*alive, *singles * is_shown])))
            is_decided = len(alive) < 2 and len(self.race.rounds) >= ROUNDS_FOR_EFFECTS
            if not alive or is_decided or number >= MOST_ROUNDS or self._is_past(RACING_UNTIL):
                break
        return (alive[0] if alive else None), field

    def _excuse(
        self, family: str, factors: Mapping[str, Sequence[str]], home: str | None
    ) -> str | None:
        if self._exhaustive or not factors:
            return None
        threads = max(int(count) for count in ("1", *factors.get("threads", ())) if count.isdigit())
        hope = self._glance(Config(family)) - math.log(threads) - OPTIONS_CAN_GAIN
        if family != home and hope > self._best_glance():
            return "it is too far behind for any setting to help"
        return "--time ran out" if self._is_past(OPENING_UNTIL) else None

    def _gains(self, family: str, name: str, values: Sequence[str]) -> dict[Change | None, float]:
        base = self.looks[Config(family)]
        gains: dict[Change | None, float] = {None: 0.0}
        for change in ((name, value) for value in values):
            if not self._exhaustive and self._is_past(RACING_UNTIL):
                self.not_tried[family] = "--time ran out"
                break
            look = self.look(Config(family, (change,)))
            # Where the base is barred too, another change may be the cure for both.
            if look.state in ("ok", base.state):
                times = look.log_time, base.log_time
                gain = 0 if times[0] is None or times[1] is None else times[0] - times[1]
                gains[change] = min(gain, MOST_HELD_AGAINST)
        return gains

    def _glance(self, config: Config) -> float:
        """One without a glance is given the benefit of the doubt."""
        log_time = self.looks[config].log_time
        return -math.inf if log_time is None else log_time

    def _hope(self, config: Config) -> float:
        """A combination has two chances: its own glance, and those of its parts."""
        promise = self._promises[config] if config.changes[1:] else math.inf
        return min(self._glance(config), promise + MOST_HELD_AGAINST)

    def _best_glance(self) -> float:
        times = (look.log_time for look in self.looks.values() if look.state == "ok")
        return min((time for time in times if time is not None), default=math.inf)

    def _is_past(self, share: float) -> bool:
        return self._track.seconds >= share * self.seconds
