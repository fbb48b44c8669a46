"""Runs the search's trials on a real target: a check with a short timing, and then generations."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from edgegauge import limits
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.tune.objectives import LACKS, has_figure, objective_logs
from edgegauge.commands.tune.search import Config, Look
from edgegauge.commands.tune.space import Family
from edgegauge.engine.budget import SECONDS_PER_CANDIDATE
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import CandidateChecker
from edgegauge.engine.job import ModelJob
from edgegauge.engine.rows import new_row
from edgegauge.engine.timing import USABLE_MEMORY
from edgegauge.record.schema import Generation, Row
from edgegauge.record.tuning import Search, Trial
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.timing.measurement import MAX_CALLS_A_TURN, Measurement
from edgegauge.timing.scheduler import Plan, Scheduler

MAX_RESIDENT = 10
# The start of the name of a family that is a runtime with its own settings.
DEFAULT = "default "
# Twice over, since the first lets clocks rise and tells how long a call takes.
GLANCE_SECONDS = {"cpu": 0.012, "gpu": 0.15, "npu": 0.15}
SPREADING_SECONDS = 0.3
# Calls longer than a glance are made one by one, within these limits, and the quickest counts.
MAX_LONG_CALLS, LONG_CALLS_SECONDS = 4, 0.25
# A generation takes at most half of its plan. Where loading is slow, this leaves time for calls.
PLAN_PER_CHECK = 2.5


@dataclass(eq=False)
class Tried:
    """A configuration that was checked. Only one that passed has a measurement."""

    checked: CheckedCandidate
    row: Row
    measurement: Measurement | None = None

    @property
    def is_sound(self) -> bool:
        return bool(self.measurement and not self.measurement.failure)


class TrialRunner:
    def __init__(self, job: ModelJob, reference: ReferenceData, search: Search) -> None:
        self._job, self._search = job, search
        self._session, self._thermal = job.session, job.session.thermal
        self._checker = CandidateChecker(job, reference, after_check=self._glance)
        self._glances: dict[int, list[int]] = {}
        # Of the backend being looked at, with nothing changed.
        self._usual_ns = math.inf
        self._batches = itertools.count()
        self._random = random.Random(job.model.options.seed)
        self.families: dict[str, Family] = {}
        self.tried_configs: dict[Config, Tried] = {}
        # Why an entry that leads may not win, if it may not.
        self.gate: Callable[[Tried], str | None] = lambda tried: None
        # How much of the whole search is done.
        self.fraction: Callable[[], float] = lambda: 0.0

    @property
    def seconds(self) -> float:
        return self._job.seconds

    def progress(self, text: str) -> None:
        self._job.progress(text, self.fraction())

    def factors(self, family: str) -> Mapping[str, Sequence[str]]:
        return self.families[family].factors

    def look(self, config: Config) -> Look:
        job, started = self._job, self.seconds
        candidate = self.families[config.family].candidate(config.changes)
        cores = self._session.select_cores(candidate.cpus)
        if config.changes and cores and (candidate.threads or 1) > len(cores):
            return Look("void")
        self.progress(f"checking {candidate.text}")
        defects = job.model.facts.defects
        # The default is the file as it is, if that loads at all.
        repaired = any(d.blocks_loading or not config.family.startswith(DEFAULT) for d in defects)
        if located := self._session.locate(candidate.runtime, candidate.backends[0]):
            self._session.pool.prestart([located], ahead=bool(config.changes))
        base = self.tried_configs.get(Config(config.family))
        self._usual_ns = 1e6 * ((base and base.row.trial and base.row.trial.glance_ms) or math.inf)
        checked = self._checker.check(candidate, repaired=repaired)
        tried = Tried(checked, new_row(job, checked))
        if config.changes and self._has_no_effect(config, tried):
            return Look("void")
        trial = tried.row.trial = Trial(stage="glanced", family=config.family)
        trial.changes, trial.check_seconds = dict(config.changes), round(self.seconds - started, 3)
        self.tried_configs[config] = tried
        return self._judge(tried, trial)

    def round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        """In batches of a few, which all share one anchor."""
        self._thermal.observe()
        self._thermal.cool(self.progress)
        started, (anchor, *others) = self.seconds, configs
        self._random.shuffle(others)
        count = math.ceil(len(others) / (self._most_resident(configs) - 1)) or 1
        logs: dict[Config, float] = {}
        for batch in (others[number::count] for number in range(count)):
            self.progress(f"racing: {len(configs)} left")
            logs |= self._batch(anchor, batch)
            if anchor not in logs or self._measurement(anchor).failure:
                return self.round(others) if others else {}
        for config in logs:
            self._trial(config).round_seconds = round((self.seconds - started) / len(configs), 3)
        return logs

    def qualifies(self, config: Config) -> bool:
        with self._job.outside_budget():
            reason = self.gate(self.tried_configs[config])
        if reason:
            self._reject(self._trial(config), reason)
        return not reason

    def pinnable_cores(self) -> list[int]:
        """Where kinds of core differ, choosing them is a setting, and no free gift."""
        topology = self._session.device.topology
        return [] if topology.kinds[1:] else topology.fastest

    def _batch(self, anchor: Config, others: Sequence[Config]) -> dict[Config, float]:
        objective, index = self._search.objective, next(self._batches)
        field = {config: self._measurement(config) for config in (anchor, *others)}
        for measurement in field.values():
            # Its glance is no generation.
            measurement.generations = [each for each in measurement.generations if each.index >= 0]
        checks = (self._trial(config).check_seconds for config in field)
        plan = Plan(
            seconds=sum(max(SECONDS_PER_CANDIDATE, PLAN_PER_CHECK * check) for check in checks),
            together=sum(each.setup.backend.exclusive for each in field.values()) < 2,
            seed=self._random.getrandbits(32),
            cores=self.pinnable_cores(),
        )
        live = [measurement for measurement in field.values() if not measurement.failure]
        Scheduler(self._session.pool, live, plan).one_generation(live, index)
        logs = {}
        for config, measurement in field.items():
            if measurement.failure or not has_figure(objective, measurement.generations):
                lack = not measurement.failure and f"its program does not print {LACKS[objective]}"
                self._reject(self._trial(config), lack or None)
            elif found := objective_logs(objective, measurement, field[anchor], index):
                logs[config], self._trial(config).stage = found[0], "raced"
        return logs

    def _glance(self, checked: CheckedCandidate, worker: Worker) -> None:
        if not isinstance(worker, ResidentWorker) or not checked.setup or not checked.loaded:
            return
        seconds, times = GLANCE_SECONDS[checked.setup.backend.device], [checked.loaded.call_ns]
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
        until = time.monotonic() + SPREADING_SECONDS * ((checked.setup.threads or 1) > 1)
        while _glance_ns(times) > 2 * self._usual_ns and time.monotonic() < until:
            times = worker.time_calls(0, calls, call_seconds)
        self._glances[id(checked)] = times

    def _judge(self, tried: Tried, trial: Trial) -> Look:
        checked, limit = tried.checked, self._search.max_memory_bytes
        times = self._glances.pop(id(checked), None)
        measurement = tried.measurement = checked.new_measurement() if checked.passed else None
        if measurement and times:
            measurement.call_seconds = statistics.median(times) / 1e9
            measurement.generations = [self._as_generation(checked, times)]
        log_time = None
        if times and self._search.objective != "cold":
            trial.glance_ms = _glance_ns(times) / 1e6
            log_time = math.log(trial.glance_ms)
        if not measurement:
            self._reject(trial, None)
            return Look("barred" if checked.output_check else "void", log_time)
        if limit and (checked.memory_bytes is None or checked.memory_bytes > limit):
            used = checked.memory_bytes and limits.describe_bytes(checked.memory_bytes)
            self._reject(trial, f"its memory is {used or 'unknown'}, against --max-memory")
            return Look("barred", log_time)
        return Look("ok", log_time)

    def _as_generation(self, checked: CheckedCandidate, times: list[int]) -> Generation:
        assert checked.loaded
        load, prepare = checked.loaded.load_ns, checked.loaded.prepare_ns
        first = checked.loaded.first_ns
        return Generation(
            index=-1, load_ns=load, prepare_ns=prepare, first_ns=first, turns_ns=[times]
        )

    def _has_no_effect(self, config: Config, tried: Tried) -> bool:
        """By what the runtime read back."""
        twins = (other for key, other in self.tried_configs.items() if key.family == config.family)
        applied = tried.row.applied.options
        is_ignored = any(applied.get(name, value) != value for name, value in config.changes)
        if not is_ignored and not any(is_alike(tried, twin) for twin in twins):
            return False
        if len(config.changes) == 1:
            listed = self._search.no_effect.setdefault(config.family, [])
            listed.append("=".join(config.changes[0]))
        return True

    def _most_resident(self, configs: Sequence[Config]) -> int:
        each = max(self.tried_configs[config].checked.resident_bytes for config in configs)
        room = USABLE_MEMORY * (self._session.device.available_bytes or math.inf)
        return max(2, int(min(MAX_RESIDENT, room / max(each, 1))))

    def _measurement(self, config: Config) -> Measurement:
        measurement = self.tried_configs[config].measurement
        assert measurement
        return measurement

    def _trial(self, config: Config) -> Trial:
        trial = self.tried_configs[config].row.trial
        assert trial
        return trial

    def _reject(self, trial: Trial, reason: str | None) -> None:
        """Without a reason, the row's own status gives it."""
        trial.stage, trial.reason = "rejected", reason


def _glance_ns(times: Sequence[int]) -> int:
    """Interference only adds time: the lower quartile, or of a few calls the quickest."""
    return max(1, sorted(times)[(len(times) - 1) // 4])


def is_alike(first: Tried, second: Tried) -> bool:
    """Whether both ran the same file in the same way, as far as can be told."""
    ours, theirs = first.row, second.row
    same_threads = ours.applied.threads or ours.asked.threads == theirs.asked.threads
    same_file = (ours.runtime, ours.worker, ours.route) == (
        theirs.runtime,
        theirs.worker,
        theirs.route,
    )
    both_ran = first.checked.loaded and second.checked.loaded
    return bool(both_ran and same_file and same_threads and ours.applied == theirs.applied)
