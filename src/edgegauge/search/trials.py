"""Runs a search's rounds and its confirmation on a real target."""

import math
import random
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple

from msgspec.structs import replace as replace_struct

from edgegauge.engine.budget import SECONDS_PER_CANDIDATE
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.limits import check_bytes, check_latency
from edgegauge.engine.machine_load import warnings_on_load
from edgegauge.engine.rows import build_result
from edgegauge.engine.summary import latency_of
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.engine.timing import NOTEWORTHY_OVERRUN, USABLE_MEMORY, Timer, Timings
from edgegauge.record.latency import Latency
from edgegauge.record.schema import Row
from edgegauge.record.timing import Timing
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.budget import MAX_DEFAULT_SECONDS, MIN_DEFAULT_SECONDS, RACING_UNTIL
from edgegauge.search.goal import Goal
from edgegauge.search.objectives import LACKS, has_figure, objective_logs, objective_ratio
from edgegauge.search.race import Key
from edgegauge.stats.ratio import Ratio
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.policies import ByTime
from edgegauge.timing.scheduler import Plan, Scheduler

MAX_RESIDENT = 10
# A generation takes at most half of its plan. Where loading is slow, this leaves time for calls.
PLAN_PER_CHECK = 2.5
# A race's time may lie this far over a limit, and the confirmation's still meet it.
WITHIN_REACH = 1.1


@dataclass(eq=False)
class Tried:
    """A candidate's way through a search."""

    checked: CheckedCandidate
    check_seconds: float = 0.0
    measurement: Measurement | None = None
    # What it took of a round, once it has played one.
    round_seconds: float | None = None
    is_confirmed: bool = False
    # A limit keeps it from winning.
    is_rejected: bool = False
    reason: str | None = None

    @property
    def is_sound(self) -> bool:
        return self.checked.passed and not (self.measurement and self.measurement.failure)


class Confirmation(NamedTuple):
    winner: Tried | None
    # The challenger's objective over the default's.
    gain: Ratio | None


class Trials(Generic[Key]):
    def __init__(self, workload: TensorWorkload, limit: AccuracyLimit | None, goal: Goal) -> None:
        self._workload, self._session = workload, workload.session
        self._limit, self._goal, self._objective = limit, goal, goal.timed
        self._random = random.Random(workload.seed)
        self._timings = Timings(schedule="interleaved")
        # Those that may play, under the search's keys for them.
        self.tried: dict[Key, Tried] = {}
        # The generations played so far. Each batch of a round is one.
        self.generations = 0
        # How much of the whole search is done.
        self.fraction: Callable[[], float] = lambda: 0.0

    @property
    def seconds(self) -> float:
        return self._workload.seconds

    @property
    def has_tries_left(self) -> bool:
        return not self._limit or self._limit.has_tries_left

    def progress(self, text: str) -> None:
        self._workload.progress(text, self.fraction())

    def announce_budget(self, seconds: float) -> None:
        limits = f"{MIN_DEFAULT_SECONDS:g} to {MAX_DEFAULT_SECONDS:g} s"
        self.progress(f"the budget is {seconds:.0f} s ({limits} without --time)")

    def round(self, keys: Sequence[Key]) -> Mapping[Key, float]:
        """Time them in batches of a few, which all have the first as their anchor."""
        self._session.thermal.observe()
        self._session.thermal.cool(self.progress)
        started, (anchor, *others) = self.seconds, keys
        self._random.shuffle(others)
        count = math.ceil(len(others) / (self._most_resident(keys) - 1)) or 1
        logs: dict[Key, float] = {}
        for batch in (others[number::count] for number in range(count)):
            self.progress(f"racing: {len(keys)} left")
            found = self._batch([anchor, *batch])
            # Without their anchor the others have no figure, through no fault of their own.
            if anchor not in found:
                return self.round(others) if others else {}
            logs |= found
        for key in logs:
            self.tried[key].round_seconds = round((self.seconds - started) / len(keys), 3)
        return logs

    def qualifies(self, key: Key) -> bool:
        tried = self.tried[key]
        if limit := self._limit:
            limit.score(self._workload, tried.checked)
            checked = tried.checked = limit.review(tried.checked)
            is_accurate = tried.is_sound and limit.is_met(checked) and limit.confirm(checked)
            tried.is_rejected |= not is_accurate
            # The confirming half may have shown a loss too.
            tried.checked = limit.review(checked)
        return tried.is_sound and not tried.is_rejected

    def reject_if_too_large(self, tried: Tried) -> None:
        checked = tried.checked
        for each in check_bytes(self._goal.limits, checked.file_bytes, checked.memory_bytes):
            if each.verdict != "met" and checked.passed:
                tried.is_rejected, tried.reason = True, f"it is not within --max-{each.kind}"

    def fits_file(self, tried: Tried) -> bool:
        checks = check_bytes(self._goal.limits, tried.checked.file_bytes, 0)
        return all(each.verdict == "met" for each in checks)

    def is_in_time(self, tried: Tried) -> bool:
        """Whether its calls so far are proven to be within the limit on latency, if any."""
        checks = check_latency(self._goal.limits, _latency(tried))
        return all(each.verdict == "met" for each in checks)

    def is_out_of_reach(self, key: Key, speed_up: float = 1) -> bool:
        """Whether a search for the smallest should pass it over, since it is clearly too slow."""
        most, ms = self._goal.max_latency_ms, _latency(self.tried[key]).typical
        is_slow = most is not None and ms is not None and ms / speed_up > WITHIN_REACH * most
        return is_slow and self._goal.objective == "size"

    def hold_to_limits(self, tried: Tried, row: Row, *, is_scored: bool) -> None:
        """Give a row its checks. Only a confirmation proves a latency, since a race picks luck."""
        limits = self._goal.limits
        if not limits or row.status != "ok":
            return
        latency = (
            row.latency_ms if tried.is_confirmed else replace_struct(row.latency_ms, high=None)
        )
        row.limits = check_latency(limits, latency)
        row.limits += check_bytes(limits, row.file_bytes, tried.checked.memory_bytes)
        if self._limit and is_scored:
            row.limits.append(self._limit.check(tried.checked))

    def confirm(
        self, challenger: Tried, default: Tried | None, seconds: float, is_smaller: bool = False
    ) -> Confirmation:
        """Time the pair in fresh processes, so that the luck that won the race is no part of the
        gain. If that is finished, their measurements become those of the confirmation.

        A challenger that `is_smaller` needs no gain, and the default cannot take its place.
        """

        def report(text: str, done: float | None) -> None:
            done = RACING_UNTIL + (1 - RACING_UNTIL) * (done or 0)
            self._workload.progress(f"confirming: {text}", done)

        pair = [challenger, *([default] if default and default is not challenger else [])]
        for tried in pair:
            assert tried.checked.calls
            calls = replace(tried.checked.calls, seconds=self._measurement(tried).call_seconds)
            tried.checked = replace(tried.checked, calls=calls)
        # Pinning one side alone would be a gain that the user's program does not get.
        pins = all(tried.checked.setup and tried.checked.setup.uses_one_core for tried in pair)
        timer = Timer(self._workload, Timing(time=seconds), report, self._cores() if pins else [])
        self._timings = timer.time([tried.checked for tried in pair])
        if not self._timings.is_complete:
            return Confirmation(None, None)
        for tried in pair:
            tried.measurement, tried.is_confirmed = self._timings.measurements[tried.checked], True
        gain = None
        if pair[1:] and all(tried.is_sound for tried in pair):
            gain = objective_ratio(self._objective, *map(self._measurement, pair))
        able = [
            tried
            for tried in (pair[:1] if is_smaller else pair)
            if tried.is_sound and not tried.is_rejected and self.is_in_time(tried)
        ]
        has_gained = gain and gain.verdict == "faster"
        return Confirmation(able[0 if has_gained else -1] if able else None, gain)

    def result(self, everyone: Iterable[Tried], budget: float) -> TensorResult:
        """Return their rows, with times and no ratios. A search that was stopped has them too."""
        everyone, timings = list(everyone), self._timings
        measured = {each.checked: each.measurement for each in everyone if each.measurement}
        names = {measurement: checked.label for checked, measurement in measured.items()}
        raced = [*warnings_on_load(names, self._session.device.machine.cores)]
        timings = replace(
            timings,
            measurements=measured,
            is_complete=not self._session.stopped_by,
            seconds=round(self.seconds, 3),
            budget_seconds=budget,
            warnings=timings.warnings if timings.measurements else raced,
        )
        if self._workload.timing.time and self.seconds > NOTEWORTHY_OVERRUN * budget:
            timings.notes.append(
                f"The shortest search that gives a result took {self.seconds:.1f} s, more than "
                f"the budget of {budget:g} s."
            )
        return build_result(self._workload, [each.checked for each in everyone], timings)

    def _batch(self, keys: Sequence[Key]) -> dict[Key, float]:
        objective, index = self._objective, self.generations
        self.generations += 1
        batch = [self.tried[key] for key in keys]
        field = [self._measurement(tried) for tried in batch]
        live = [measurement for measurement in field if not measurement.failure]
        seconds = sum(
            max(SECONDS_PER_CANDIDATE, PLAN_PER_CHECK * each.check_seconds) for each in batch
        )
        together = sum(each.setup.backend.exclusive for each in live) < 2
        plan = Plan(together=together, seed=self._random.getrandbits(32), cores=self._cores())
        planner = self._workload.planner(field)
        policy = ByTime(seconds, live, time.monotonic)
        Scheduler(self._session.pool, policy, planner, plan).one_generation(live, index)
        logs, state = {}, self._session.thermal.latest
        for key, tried, measurement in zip(keys, batch, field, strict=True):
            if measurement.failure:
                continue
            for generation in (each for each in measurement.generations if each.index == index):
                generation.throttling = state.throttling if state else None
            if not has_figure(objective, measurement.generations):
                tried.is_rejected = True
                tried.reason = f"its program does not print {LACKS[objective]}"
            elif found := objective_logs(objective, measurement, field[0], index):
                logs[key] = found[0]
        return logs

    def _measurement(self, tried: Tried) -> Measurement:
        tried.measurement = tried.measurement or tried.checked.new_measurement(self._session)
        return tried.measurement

    def _cores(self) -> list[int]:
        """Return the cores to pin to. Where kinds of core differ, choosing them is a setting."""
        topology = self._session.device.topology
        return [] if topology.kinds[1:] else topology.fastest

    def _most_resident(self, keys: Sequence[Key]) -> int:
        largest = max(self.tried[key].checked.resident_bytes for key in keys)
        room = USABLE_MEMORY * (self._session.device.available_bytes or math.inf)
        return max(2, int(min(MAX_RESIDENT, room / max(largest, 1))))


def _latency(tried: Tried) -> Latency:
    return latency_of(tried.measurement.generations) if tried.measurement else Latency()
