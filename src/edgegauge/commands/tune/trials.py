"""The search's track on a real target: its looks are checks, and its rounds are generations."""

import contextlib
import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from edgegauge import limits
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.tune.objectives import LACKS, has_figure, objective_logs
from edgegauge.commands.tune.search import Config, Look
from edgegauge.commands.tune.space import Family
from edgegauge.engine.checking import Admitter, Attempt
from edgegauge.engine.rows import Entry
from edgegauge.engine.steps import Contest
from edgegauge.engine.timing import SECONDS_PER_CANDIDATE, USABLE_MEMORY
from edgegauge.record.schema import Generation
from edgegauge.record.tuning import Search, Trial
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.timing.measurement import MAX_CALLS_A_TURN, Measurement
from edgegauge.timing.scheduler import Plan, Scheduler
from edgegauge.timing.thermal import ThermalMonitor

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


class TrialRunner:
    def __init__(
        self,
        contest: Contest,
        reference: ReferenceData,
        thermal: ThermalMonitor,
        search: Search,
        started: float,
    ) -> None:
        self._contest, self._reference, self._thermal = contest, reference, thermal
        self._search, self._session = search, contest.session
        self._started = started - thermal.seconds_away
        self._admitter = Admitter(contest.session, contest.subject, contest.conversions, reference)
        self._admitter.after_check = self._glance
        self._glances: dict[int, list[int]] = {}
        # Of the backend being looked at, with nothing changed.
        self._usual_ns = math.inf
        self._batches = itertools.count()
        self._random = random.Random(contest.subject.options.seed)
        self.families: dict[str, Family] = {}
        self.entries: dict[Config, Entry] = {}
        # Why an entry that leads may not win, if it may not.
        self.gate: Callable[[Entry], str | None] = lambda entry: None
        # How much of the whole search is done.
        self.fraction: Callable[[], float] = lambda: 0.0

    @property
    def seconds(self) -> float:
        away = self._thermal.seconds_away + self._contest.conversions.seconds
        return time.monotonic() - self._started - away

    @contextlib.contextmanager
    def outside_budget(self) -> Iterator[None]:
        before = self.seconds
        yield
        self._started += self.seconds - before

    def progress(self, text: str) -> None:
        self._contest.progress(text, self.fraction())

    def factors(self, family: str) -> Mapping[str, Sequence[str]]:
        return self.families[family].factors

    def look(self, config: Config) -> Look:
        contest, started = self._contest, self.seconds
        candidate = self.families[config.family].candidate(config.changes)
        cores = self._session.select_cores(candidate.cpus)
        if config.changes and cores and (candidate.threads or 1) > len(cores):
            return Look("void")
        self.progress(f"checking {candidate.text}")
        defects = contest.subject.facts.defects
        # The default is the file as it is, if that loads at all.
        repaired = any(d.blocks_loading or not config.family.startswith(DEFAULT) for d in defects)
        entry = contest.new_entry(candidate, repaired=repaired)
        if located := self._session.locate(candidate.runtime, candidate.backends[0]):
            self._session.pool.prestart([located], ahead=bool(config.changes))
        base = self.entries.get(Config(config.family))
        self._usual_ns = 1e6 * ((base and base.row.trial and base.row.trial.glance_ms) or math.inf)
        entry.admit(self._admitter.admit(candidate, repaired=repaired))
        if config.changes and self._has_no_effect(config, entry):
            return Look("void")
        trial = entry.row.trial = Trial(stage="glanced", family=config.family)
        trial.changes, trial.check_seconds = dict(config.changes), round(self.seconds - started, 3)
        self.entries[config] = entry
        contest.entries.append(entry)
        return self._judge(entry, trial)

    def round(self, configs: Sequence[Config]) -> Mapping[Config, float]:
        """In heats of a few, which all share one pacemaker."""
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
        with self.outside_budget():
            reason = self.gate(self.entries[config])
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

    def _glance(self, attempt: Attempt, worker: Worker) -> None:
        if not isinstance(worker, ResidentWorker) or not attempt.setup or not attempt.loaded:
            return
        seconds, times = GLANCE_SECONDS[attempt.setup.backend.device], [attempt.loaded.call_ns]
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
        until = time.monotonic() + SPREADING_SECONDS * ((attempt.setup.threads or 1) > 1)
        while _glance_ns(times) > 2 * self._usual_ns and time.monotonic() < until:
            times = worker.time_calls(0, calls, call_seconds)
        self._glances[id(attempt)] = times

    def _judge(self, entry: Entry, trial: Trial) -> Look:
        attempt, limit = entry.attempt, self._search.max_memory_bytes
        times = self._glances.pop(id(attempt), None)
        measurement = entry.measurement = entry.new_contender(self._reference)
        if measurement and times:
            measurement.call_seconds = statistics.median(times) / 1e9
            measurement.generations = [self._as_generation(attempt, times)]
        log_time = None
        if times and self._search.objective != "cold":
            trial.glance_ms = _glance_ns(times) / 1e6
            log_time = math.log(trial.glance_ms)
        if not measurement:
            self._reject(trial, None)
            return Look("barred" if attempt.output_check else "void", log_time)
        if limit and (attempt.memory_bytes is None or attempt.memory_bytes > limit):
            used = attempt.memory_bytes and limits.describe_bytes(attempt.memory_bytes)
            self._reject(trial, f"its memory is {used or 'unknown'}, against --max-memory")
            return Look("barred", log_time)
        return Look("ok", log_time)

    def _as_generation(self, attempt: Attempt, times: list[int]) -> Generation:
        assert attempt.loaded
        load, prepare = attempt.loaded.load_ns, attempt.loaded.prepare_ns
        first = attempt.loaded.first_ns
        return Generation(
            index=-1, load_ns=load, prepare_ns=prepare, first_ns=first, turns_ns=[times]
        )

    def _has_no_effect(self, config: Config, entry: Entry) -> bool:
        """By what the runtime read back."""
        twins = (other for key, other in self.entries.items() if key.family == config.family)
        applied = entry.row.applied.options
        is_ignored = any(applied.get(name, value) != value for name, value in config.changes)
        if not is_ignored and not any(is_alike(entry, twin) for twin in twins):
            return False
        if len(config.changes) == 1:
            listed = self._search.no_effect.setdefault(config.family, [])
            listed.append("=".join(config.changes[0]))
        return True

    def _most_resident(self, configs: Sequence[Config]) -> int:
        each = max(self.entries[config].attempt.resident_bytes for config in configs)
        room = USABLE_MEMORY * (self._session.device.available_bytes or math.inf)
        return max(2, int(min(MAX_RESIDENT, room / max(each, 1))))

    def _measurement(self, config: Config) -> Measurement:
        measurement = self.entries[config].measurement
        assert measurement
        return measurement

    def _trial(self, config: Config) -> Trial:
        trial = self.entries[config].row.trial
        assert trial
        return trial

    def _reject(self, trial: Trial, reason: str | None) -> None:
        """Without a reason, the row's own status gives it."""
        trial.stage, trial.reason = "rejected", reason


def _glance_ns(times: Sequence[int]) -> int:
    """Interference only adds time: the lower quartile, or of a few calls the quickest."""
    return max(1, sorted(times)[(len(times) - 1) // 4])


def is_alike(first: Entry, second: Entry) -> bool:
    """Whether both ran the same file in the same way, as far as can be told."""
    ours, theirs = first.row, second.row
    same_threads = ours.applied.threads or ours.asked.threads == theirs.asked.threads
    same_file = (ours.runtime, ours.worker, ours.route) == (
        theirs.runtime,
        theirs.worker,
        theirs.route,
    )
    both_ran = first.attempt.loaded and second.attempt.loaded
    return bool(both_ran and same_file and same_threads and ours.applied == theirs.applied)
