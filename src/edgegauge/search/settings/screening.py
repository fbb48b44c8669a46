"""Screens one configuration on a real target: checks it, and times it for a moment."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from edgegauge.check.probe import Probe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal
from edgegauge.search.race import Screening
from edgegauge.search.settings.priorities import Factors
from edgegauge.search.settings.searcher import Config
from edgegauge.search.settings.space import Family
from edgegauge.search.trials import Trials, Tried
from edgegauge.timing.measurement import MAX_CALLS_A_TURN
from edgegauge.timing.policies import ByCount
from edgegauge.timing.scheduler import Plan, Scheduler

# The start of the name of a family that is a runtime with its own settings.
DEFAULT = "default "
# Twice over, since the first lets clocks rise and tells how long a call takes.
QUICK_SECONDS = {"cpu": 0.012, "gpu": 0.15, "npu": 0.15}
SPREADING_SECONDS = 0.3
# Longer calls are made one by one, within these limits, and the quickest counts.
MAX_LONG_CALLS, LONG_CALLS_SECONDS = 4, 0.25


class Screener(Trials[Config]):
    def __init__(self, workload: TensorWorkload, limit: AccuracyLimit | None, goal: Goal) -> None:
        super().__init__(workload, limit, goal)
        self._checker = workload.checker()
        # By backend: the changes that the runtime read back as none.
        self.no_effect: dict[str, list[str]] = {}
        if workload.model.call_style == "prepared":
            self._checker.after_check = self._time_quickly
        self._latest_ns: list[int] = []
        # Of the backend being screened, with nothing changed.
        self._usual_ns = math.inf
        self.families: dict[str, Family] = {}
        self.quick_calls_ns: dict[Config, list[int]] = {}

    def factors(self, family: str) -> Factors:
        return self.families[family].factors

    def quick_ms(self, config: Config) -> float | None:
        times = self.quick_calls_ns.get(config)
        return _typical_ns(times) / 1e6 if times and self._objective != "cold" else None

    def screen(self, config: Config) -> Screening:
        started, candidate = self.seconds, self.families[config.family].candidate(config.changes)
        cores = self._session.select_cores(candidate.cpus)
        if config.changes and cores and (candidate.threads or 1) > len(cores):
            return Screening("void")
        self.progress(f"checking {candidate.text}")
        if located := self._session.locate(candidate.runtime, candidate.backends[0]):
            self._session.pool.prestart([located], ahead=bool(config.changes))
        self._usual_ns = 1e6 * (self.quick_ms(Config(config.family)) or math.inf)
        self._latest_ns = []
        checked = self._check(config, candidate)
        if config.changes and self._has_no_effect(config, checked):
            return Screening("void")
        if checked.passed and checked.calls and checked.calls.replay:
            checked = self._replay_once(config, checked)
        elif checked.calls and self._latest_ns:
            self.quick_calls_ns[config] = self._latest_ns
            seconds = statistics.median(self._latest_ns) / 1e9
            checked = replace(checked, calls=replace(checked.calls, seconds=seconds))
        tried = self.tried[config] = Tried(checked, round(self.seconds - started, 3))
        log_time = math.log(ms) if (ms := self.quick_ms(config)) else None
        if not checked.passed:
            return Screening("rejected" if checked.output_check else "void", log_time)
        self.reject_if_too_large(tried)
        return Screening("rejected" if tried.is_rejected else "ok", log_time)

    def _check(self, config: Config, candidate: Candidate) -> CheckedCandidate:
        defects = self._workload.model.facts.defects
        # The default is the file as it is, if that loads at all.
        repaired = any(d.blocks_loading or not config.family.startswith(DEFAULT) for d in defects)
        return self._checker.check(candidate, repaired=repaired)

    def _replay_once(self, config: Config, checked: CheckedCandidate) -> CheckedCandidate:
        """Time one pass in a fresh worker, since the one that was checked has met some shapes."""
        measurement, pool = checked.new_measurement(self._session), self._session.pool
        planner = self._workload.planner([measurement])
        Scheduler(pool, ByCount(1), planner, Plan()).one_generation([measurement], 0)
        if measurement.failure:
            return checked.failed(measurement.failure)
        self.quick_calls_ns[config] = [sum(map(sum, measurement.generations[0].turns_ns))]
        return checked

    def _time_quickly(self, probe: Probe) -> None:
        worker, setup = probe.worker, probe.setup
        if not isinstance(worker, ResidentWorker):
            return
        seconds, times = QUICK_SECONDS[setup.backend.device], [probe.loaded.call_ns]
        long_calls: list[int] = []
        for burst in range(MAX_LONG_CALLS):
            call_seconds = max(min(times), 1) / 1e9
            calls = max(1, min(round(seconds / call_seconds), 4 * MAX_CALLS_A_TURN))
            times = worker.time_calls(0, calls, call_seconds)
            if calls == 1:
                # The check has warmed it up, so none of these is thrown away.
                times = long_calls = long_calls + times
            if (calls > 1 and burst) or sum(long_calls) + min(times) > 1e9 * LONG_CALLS_SECONDS:
                break
        # New threads may spin on one core until the kernel spreads them, at fifty times the cost.
        until = time.monotonic() + (SPREADING_SECONDS if (setup.threads or 1) > 1 else 0)
        while _typical_ns(times) > 2 * self._usual_ns and time.monotonic() < until:
            times = worker.time_calls(0, calls, call_seconds)
        self._latest_ns = times

    def _has_no_effect(self, config: Config, checked: CheckedCandidate) -> bool:
        """Whether the runtime read back that it ignores the changes."""
        twins = (other.checked for key, other in self.tried.items() if key.family == config.family)
        applied = checked.loaded.applied.options if checked.loaded else {}
        is_ignored = any(applied.get(name, value) != value for name, value in config.changes)
        if not is_ignored and not any(is_alike(checked, twin) for twin in twins):
            return False
        if len(config.changes) == 1:
            listed = self.no_effect.setdefault(config.family, [])
            listed.append("=".join(config.changes[0]))
        return True


def _typical_ns(times: Sequence[int]) -> int:
    """Return the lower quartile, since interference only adds time."""
    return max(1, sorted(times)[(len(times) - 1) // 4])


def is_alike(first: CheckedCandidate, second: CheckedCandidate) -> bool:
    """Whether both ran the same file in the same way, as far as can be told."""
    if not (first.loaded and second.loaded and first.setup and second.setup):
        return first is second
    ours, theirs = first.setup.runtime, second.setup.runtime
    same_request = first.candidate.threads == second.candidate.threads
    same_threads = first.loaded.applied.threads or same_request
    same_file = (ours.name, ours.kind, first.route) == (theirs.name, theirs.kind, second.route)
    return bool(same_file and same_threads and first.loaded.applied == second.loaded.applied)
