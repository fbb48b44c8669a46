"""The third step: times the candidates that passed, and reads the device's state around that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, Literal

from msgspec import structs

from edgegauge.engine.budget import MIN_GENERATIONS_WITH_TIME, budget_for, choose_policy
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.machine_load import warnings_on_load
from edgegauge.engine.session import Progress
from edgegauge.engine.workload import AnyWorkload, Workload
from edgegauge.record.schema import DeviceState
from edgegauge.record.timing import Timing
from edgegauge.stats.intervals import ALPHA
from edgegauge.targets.load import busy_seconds
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.pacing import pace
from edgegauge.timing.policies import Policy
from edgegauge.timing.scheduler import Plan, Scheduler
from edgegauge.timing.stopping import Question
from edgegauge.timing.sustain import sustain

NOTEWORTHY_OVERRUN = 1.25
USABLE_MEMORY = 0.7

Measurements = Mapping[CheckedCandidate, Measurement]
# What the measuring is for. Without a question, it spends the budget on all alike.
Ask = Callable[[Measurements], Question | None]


@dataclass(frozen=True)
class CheckedModel(Generic[AnyWorkload]):
    workload: AnyWorkload
    checked: Sequence[CheckedCandidate]
    # What the first two steps took of the budget.
    seconds: float = 0.0


@dataclass
class Timings:
    measurements: Measurements = field(default_factory=dict)
    # False if the session was stopped first. The turns that were finished are there all the same.
    is_complete: bool = False
    # The chance of a false verdict that all comparisons of these measurements may take together.
    alpha: float = ALPHA
    # The rest is as in the record's `ModelRun`.
    schedule: Literal["interleaved", "one-at-a-time"] | None = None
    seconds: float | None = None
    budget_seconds: float | None = None
    cooling_seconds: float | None = None
    states: list[DeviceState] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_models(
    workloads: Sequence[AnyWorkload], *, share_inputs: bool = True
) -> list[CheckedModel[AnyWorkload]]:
    """Take the first two steps for models that will be timed together."""
    models: list[CheckedModel[AnyWorkload]] = []
    for workload in workloads:
        workload.compute_reference(like=workloads[0] if models and share_inputs else None)
        checked = workload.check_candidates(keep_workers=True)
        models.append(CheckedModel(workload, checked, workload.seconds))
    return models


def time_candidates(
    models: Sequence[CheckedModel[AnyWorkload]],
    ask: Ask = lambda measurements: None,
    seconds_per_row: float | None = None,
) -> Timings:
    """Let all the models' candidates that passed take turns, as the user's options say."""
    first = models[0].workload
    budget = first.timing.time and len(models) * first.timing.time
    timing = structs.replace(first.timing, time=budget)
    timer = Timer(first, timing, first.session.progress if models[1:] else first.progress)
    timings = timer.time(
        [each for model in models for each in model.checked if each.passed],
        ask,
        sum(model.seconds for model in models),
        first.seconds_per_row or seconds_per_row,
    )
    if budget and timings.schedule and (timings.seconds or 0) > NOTEWORTHY_OVERRUN * budget:
        timings.notes.append(
            f"The check and {MIN_GENERATIONS_WITH_TIME} generations are the least that gives a "
            f"result; they took {timings.seconds:.1f} s, more than the budget of {budget:g} s."
        )
    return timings


class Timer:
    def __init__(
        self,
        workload: Workload,
        timing: Timing,
        progress: Progress,
        cores: Sequence[int] | None = None,
    ) -> None:
        """One-thread workers are pinned to each of `cores` in turn: by default, the fastest."""
        self._workload, self._session = workload, workload.session
        self._timing, self._progress, self._thermal = timing, progress, workload.session.thermal
        self._cores = self._session.device.topology.fastest if cores is None else cores
        self._timings = Timings()

    def time(
        self,
        passed: Sequence[CheckedCandidate],
        ask: Ask = lambda measurements: None,
        spent: float = 0.0,
        seconds_per_row: float | None = None,
    ) -> Timings:
        session, cooled = self._session, self._thermal.cooling_seconds
        if session.stopped_by:
            return Timings()
        if not passed:
            return Timings(is_complete=True, seconds=round(spent, 3))
        measurements = {each: each.new_measurement(session) for each in passed}
        names = {measurements[each]: _name_of(each, passed) for each in passed}
        plan = self._plan([*names], sum(each.resident_bytes for each in passed))
        question = ask(measurements)
        budget = budget_for(self._timing, [*names], spent, seconds_per_row, question)
        policy = choose_policy(self._timing, budget, spent, [*names], question, session.clock)
        session.attempt(partial(self._take_turns, [*names], policy, plan, spent))
        session.attempt(partial(self._under_other_loads, names))
        return replace(
            self._timings,
            measurements=measurements,
            is_complete=not session.stopped_by,
            alpha=policy.alpha,
            budget_seconds=None if self._timing.runs else budget,
            cooling_seconds=round(self._thermal.cooling_seconds - cooled, 1) or None,
            warnings=list(warnings_on_load(names, session.device.machine.cores)),
        )

    def _plan(self, measurements: Sequence[Measurement], memory_bytes: int) -> Plan:
        residents = [each for each in measurements if each.setup.runtime.is_resident]
        available, obstacle = self._session.device.available_bytes, None
        if sum(each.setup.backend.exclusive for each in residents) > 1:
            obstacle = "the accelerator admits one process"
        elif measurements[1:] and available and memory_bytes > USABLE_MEMORY * available:
            obstacle = "they do not fit in memory together"
        if obstacle:
            self._timings.notes.append(f"The candidates ran one at a time, since {obstacle}.")
        together = not obstacle and not self._timing.one_at_a_time
        took_turns = together and (len(residents) == len(measurements) or len(residents) > 1)
        self._timings.schedule = "interleaved" if took_turns else "one-at-a-time"
        return Plan(self._timing.warmup, together, self._workload.seed, self._cores)

    def _take_turns(
        self, measurements: Sequence[Measurement], policy: Policy, plan: Plan, spent: float
    ) -> None:
        session, started = self._session, self._session.clock()

        def show(done: float) -> None:
            if policy.ends_early:
                self._progress(f"{policy.activity}: generation {policy.completed + 1}", None)
            else:
                self._progress(policy.activity, done)

        def report(done: float) -> None:
            # The time limit of `--until` says nothing about how far it is.
            if not self._timing.until:
                show(done)

        scheduler = Scheduler(
            session.pool,
            policy,
            self._workload.planner(measurements),
            plan,
            session.clock,
            report=report,
            busy_seconds=lambda: busy_seconds(session.connection, session.device.topology.usable),
        )
        self._keep_state(self._thermal.observe(), 0)
        self._keep_state(self._cool(), 0)
        show(0.0)
        before = self._thermal.latest
        for done in scheduler.generations(measurements):
            after = self._keep_state(self._thermal.observe(), policy.completed)
            cause = next(filter(None, (s.throttling for s in (after, before) if s)), None)
            for generation in (g for each in measurements for g in each.generations[-1:]):
                if generation.index == policy.completed - 1:
                    generation.throttling = cause
            if done < 1 or not policy.ends_early:
                show(done)
            before = self._keep_state(self._cool(), policy.completed) if done < 1 else None
        self._timings.notes += filter(None, [policy.shortfall()])
        self._timings.seconds = round(spent + session.clock() - started, 3)

    def _under_other_loads(self, names: Mapping[Measurement, str]) -> None:
        timing, pool, thermal = self._timing, self._session.pool, self._thermal
        residents = [each for each in names if each.setup.runtime.is_resident]
        if timing.rate:
            seconds = self._timings.seconds or 0
            for done in pace(pool, thermal, residents, timing.rate, seconds, self._workload.seed):
                self._cool()
                self._progress(f"{timing.rate:g} calls a second", done)
        for each in residents:
            if timing.sustain and not each.failure:
                # Or whoever comes second would start warm, and throttle sooner.
                each.sustained_from = self._cool(fully=True)
                report = partial(self._progress, f"sustaining {names[each]}")
                sustain(pool, thermal, each, timing.sustain, timing.rate, report)

    def _cool(self, *, fully: bool = False) -> DeviceState | None:
        return self._thermal.cool(lambda text: self._progress(text, None), fully=fully)

    def _keep_state(self, state: DeviceState | None, generations: int) -> DeviceState | None:
        states = self._timings.states
        if state and not (states and states[-1] is state):
            state.generations = generations
            states.append(state)
        return state


def _name_of(checked: CheckedCandidate, among: Sequence[CheckedCandidate]) -> str:
    is_one_model = all(each.model_name == checked.model_name for each in among)
    name = checked.label if is_one_model else f"{checked.model_name} on {checked.label}"
    return f"{name}, profiled" if checked.setup and checked.setup.profiling else name
