"""Races the candidates that a screening left, within a budget, and names a challenger.

It knows only a TrialSource, so recorded samples and simulations run the same code as a device.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from edgegauge.search.budget import (
    MAX_DEFAULT_SECONDS,
    PLANNED_FIELD,
    PLANNED_ROUNDS,
    RACING_UNTIL,
    default_budget,
)
from edgegauge.stats.race import Race

Key = TypeVar("Key", bound=Hashable)

# Quick timings are taken one after another, and a busy machine moves them by up to a half.
CLEARLY_SLOWER = math.log(1.5)
# With fewer than the first, a race has not told close rivals apart.
MIN_ROUNDS, MAX_ROUNDS = 3, 40
MAX_LATE_ENTRANTS = 3
# The confirmation takes no more seconds than this, unless so many rounds of the pair do.
MAX_CONFIRMATION, CONFIRMING_ROUNDS = 10.0, 6


class Screening(NamedTuple):
    # "rejected": it ran, and may not win. "void": it did not run, or is another one over again.
    state: Literal["ok", "rejected", "void"]
    # None without a quick timing.
    log_time: float | None = None


class TrialSource(Protocol[Key]):
    @property
    def seconds(self) -> float:
        """The time spent so far."""

    @property
    def has_tries_left(self) -> bool:
        """Whether `qualifies` may be asked about another candidate."""

    def round(self, keys: Sequence[Key]) -> Mapping[Key, float]:
        """Return log times over the first one's. Those that fail are left out."""

    def qualifies(self, key: Key) -> bool:
        """Apply the limits that cost too much to apply before the race."""


class RaceSearch(Generic[Key]):
    def __init__(
        self, trials: TrialSource[Key], seconds: float | None, *, exhaustive: bool = False
    ) -> None:
        """Without `seconds`, the budget follows from what screenings and rounds cost."""
        self._trials, self._exhaustive = trials, exhaustive
        self._scales_budget = seconds is None and not exhaustive
        self.seconds = seconds or MAX_DEFAULT_SECONDS
        # Gets the budget whenever the search sets it.
        self.on_budget: Callable[[float], object] = lambda seconds: None
        self.screenings: dict[Key, Screening] = {}
        self.screening_seconds: dict[Key, float] = {}
        self.race: Race[Key] = Race()
        self.race_cut_short = False
        # What a round costs for a candidate, over what its screening did.
        self._round_per_screening = 1.0

    @property
    def fraction(self) -> float:
        """How much of the whole search is done."""
        return min(self._trials.seconds / self.seconds, RACING_UNTIL)

    def plan_budget(self, screening_seconds: float, race_seconds: float) -> None:
        if self._scales_budget:
            self.seconds = default_budget(screening_seconds, race_seconds)
            self.on_budget(self.seconds)

    def entrants(self) -> list[Key]:
        """Return those that passed their screening."""
        return [key for key, found in self.screenings.items() if found.state == "ok"]

    def challenger(
        self,
        among: Iterable[Key] | None = None,
        is_too_slow: Callable[[Key], bool] = lambda key: False,
    ) -> Key | None:
        """Return the fastest that qualifies, by default of all the entrants."""
        entrants = self.entrants() if among is None else list(among)
        while entrants and self._trials.has_tries_left:
            alive, field = self._race(sorted(entrants, key=self._quick_time))
            leader = self._leader(alive, field) if alive else None
            if leader and is_too_slow(leader):
                return None
            if leader and self._trials.qualifies(leader):
                return leader
            entrants = [each for each in entrants if each not in ([leader] if leader else field)]
        return None

    def play_round(self, keys: Sequence[Key]) -> Mapping[Key, float]:
        started, expected = self._trials.seconds, self.round_seconds(keys)
        logs = self._trials.round(keys)
        self.race.rounds.append(logs)
        if expected > 0:
            self._round_per_screening *= (self._trials.seconds - started) / expected
        return logs

    def round_seconds(self, keys: Iterable[Key]) -> float:
        """Estimate a round. Like a screening, it starts processes, loads, and makes a few calls."""
        return self._round_per_screening * sum(self.screening_seconds[key] for key in keys)

    def has_time_for(
        self, keys: Iterable[Key], rounds: float = 0.5, until: float = RACING_UNTIL
    ) -> bool:
        """By default, whether most of one more round fits the race's part of the budget."""
        return rounds * self.round_seconds(keys) < until * self.seconds - self._trials.seconds

    def confirmation_seconds(self, pair: Iterable[Key]) -> float:
        enough = max(MAX_CONFIRMATION, CONFIRMING_ROUNDS * self.round_seconds(pair))
        return min(enough, (1 - RACING_UNTIL) * self.seconds)

    def _race(self, entrants: list[Key]) -> tuple[list[Key], list[Key]]:
        """Return those that may be the fastest, the leader first, and all that took part."""
        known = [key for key in entrants if self.screenings[key].log_time is not None]
        limit = self._quick_time(known[0]) + CLEARLY_SLOWER if known else math.inf
        field = alive = [key for key in entrants if self._exhaustive or self._hope(key) <= limit]
        if {*field} <= self.race.scores().keys():
            alive = self.race.survivors(field)
            if len(alive) < 2 or not self.has_time_for(alive):
                return alive, field
        guests = self._guests(entrants, field)
        for number in itertools.count(1):
            logs = self.play_round(list(dict.fromkeys([*alive, *guests])))
            alive, guests = ([key for key in each if key in logs] for each in (alive, guests))
            if self._exhaustive:
                alive.sort(key=self.race.scores().__getitem__)
            else:
                alive = self.race.survivors(list(dict.fromkeys([*alive, *guests])))
            if number < MIN_ROUNDS:
                outside = (key for key in entrants if key not in field and key not in logs)
                late = [k for k in outside if any(self._is_next_to(k, each) for each in alive[:2])]
                alive, field = alive + late[:MAX_LATE_ENTRANTS], field + late[:MAX_LATE_ENTRANTS]
            if len(self.race.rounds) == 1:
                self._extend_budget(alive)
            if len(self.race.rounds) >= PLANNED_ROUNDS:
                guests = []
            if not alive or (len(alive) < 2 and not guests) or number >= MAX_ROUNDS:
                break
            if not self.has_time_for({*alive, *guests}):
                self.race_cut_short = len(alive) > 1 and len(self.race.rounds) < MIN_ROUNDS
                break
        return alive, field

    def _extend_budget(self, alive: Sequence[Key]) -> None:
        """Raise a default budget if rounds cost more than the screenings suggested."""
        a_round = self.round_seconds(alive[:PLANNED_FIELD])
        race = self._trials.seconds + (PLANNED_ROUNDS - 1) * a_round
        if len(alive) > 1 and default_budget(0, race) > self.seconds:
            self.plan_budget(0, race)

    def _quick_time(self, key: Key) -> float:
        """Return its log time. One without a quick timing gets the benefit of the doubt."""
        log_time = self.screenings[key].log_time
        return -math.inf if log_time is None else log_time

    # A command's search may know more about its candidates, and refine these four.

    def _hope(self, key: Key) -> float:
        """Return the lowest log time that it may have."""
        return self._quick_time(key)

    def _guests(self, entrants: Sequence[Key], field: Sequence[Key]) -> list[Key]:
        """Return those that stay for the planned rounds, whatever their results."""
        return []

    def _is_next_to(self, key: Key, leader: Key) -> bool:
        """Whether it is so like a leader that it deserves a round, whatever its quick timing."""
        return False

    def _leader(self, alive: Sequence[Key], field: Sequence[Key]) -> Key:
        return alive[0]
