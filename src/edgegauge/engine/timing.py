"""The third step: times the candidates that passed, and reads the device's state around that."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from edgegauge.engine.budget import (
    UNTIL_CAP_SECONDS,
    UNTIL_MIN_GENERATIONS,
    TimeBudget,
    alpha_of,
    may_extend,
    usual_budget,
)
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.machine_load import warnings_on_load
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.record.schema import DeviceState
from edgegauge.targets.load import busy_seconds
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.pacing import pace
from edgegauge.timing.scheduler import Plan, Scheduler
from edgegauge.timing.stopping import (
    Evidence,
    Question,
    WhichIsFastest,
)
from edgegauge.timing.sustain import sustain

# Four generations give an interval worth having, and three one that can decide anything.
MIN_GENERATIONS, MIN_GENERATIONS_WITH_TIME = 4, 3
# However long the check took, timing gets this much of the budget.
MIN_TIMING_FRACTION = 0.5
NOTEWORTHY_OVERRUN = 1.25
USABLE_MEMORY = 0.7
# Without `--time`, a slow model gets time for this many rounds, up to a limit.
USUAL_ROUNDS, MAX_USUAL_SECONDS = 30, 30.0
# And this fraction of the budget again, if it is undecided or an interval exceeds this margin.
EXTENSION, MAX_USUAL_MARGIN = 1 / 6, 0.05
# The evidence is weighed again when the generations have grown by this factor.
GROWTH_BETWEEN_LOOKS = 1.15


@dataclass
class Timings:
    measurements: dict[CheckedCandidate, Measurement] = field(default_factory=dict)
    # False if the session was stopped first. The turns that were finished are there all the same.
    is_complete: bool = False
    # The rest is as in the record's `ModelRun`.
    schedule: Literal["interleaved", "one-at-a-time"] | None = None
    seconds: float | None = None
    budget_seconds: float | None = None
    cooling_seconds: float | None = None
    states: list[DeviceState] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


# What the measuring is for. Without a question, it spends the budget on all alike.
Ask = Callable[[Mapping[CheckedCandidate, Measurement]], Question | None]


def which_is_fastest(measurements: Mapping[CheckedCandidate, Measurement]) -> Question:
    named = any(each.candidate.named and not each.repaired for each in measurements)
    return WhichIsFastest([*measurements.values()], named)


def time_candidates(
    job: ModelJob,
    checked: Iterable[CheckedCandidate],
    ask: Ask | None = None,
    *,
    budget: TimeBudget | None = None,
    cores: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> Timings:
    """Those that passed take turns. One-thread workers are pinned to each of `cores` in turn."""
    session, budget = job.session, budget or TimeBudget(job.timing, job.seconds)
    passed = [each for each in checked if each.passed]
    if session.stopped_by:
        return Timings()
    if not passed:
        return Timings(is_complete=True, seconds=round(budget.spent, 3))
    measurements = {each: each.new_measurement() for each in passed}
    timer = Timer(session, budget, job.model.options.seed, progress or job.progress)
    timer.question = ask(measurements) if ask else None
    timer.cores = timer.cores if cores is None else cores
    names = dict(zip(measurements.values(), _names(passed), strict=True))
    memory_bytes = sum(each.resident_bytes for each in passed)
    session.attempt(lambda: timer.time_all(names, memory_bytes))
    return replace(timer.timings, measurements=measurements, is_complete=not session.stopped_by)


def _names(passed: Sequence[CheckedCandidate]) -> Iterator[str]:
    has_several_models = len({each.model_name for each in passed}) > 1
    for each in passed:
        model = f"{each.model_name} on " if has_several_models else ""
        suffix = ", profiled" if each.setup and each.setup.profiling else ""
        yield f"{model}{each.label}{suffix}"


class Timer:
    """Decides how long the scheduler runs."""

    def __init__(
        self, session: TargetSession, budget: TimeBudget, seed: int, progress: Progress
    ) -> None:
        self._session, self._thermal, self._timing = session, session.thermal, budget.timing
        self._budget, self._seed, self._progress = budget, seed, progress
        self.cores: Sequence[int] = session.device.topology.fastest
        self.question: Question | None = None
        self.timings = Timings()

    def time_all(self, measurements: dict[Measurement, str], memory_bytes: int) -> None:
        """Each comes with its name."""
        spent = self._budget.spent
        thermal, timings, timing = self._thermal, self.timings, self._timing
        cooled, started = thermal.cooling_seconds, self._clock()
        try:
            self._tight_loop(
                list(measurements), self._plan(list(measurements), spent, memory_bytes)
            )
            timings.seconds = round(spent + self._clock() - started, 3)
            if timing.seconds and timings.seconds > NOTEWORTHY_OVERRUN * timing.seconds:
                timings.notes.append(
                    f"The check and {MIN_GENERATIONS_WITH_TIME} generations are the least that "
                    f"gives a result; they took {timings.seconds:.1f} s, more than the budget "
                    f"of {timing.seconds:g} s."
                )
            self._under_other_loads(measurements, timings.seconds)
        finally:
            cores = self._session.device.machine.cores
            timings.warnings = list(warnings_on_load(measurements, cores))
            timings.cooling_seconds = round(thermal.cooling_seconds - cooled, 1) or None

    def _clock(self) -> float:
        return time.monotonic() - self._thermal.seconds_away

    def _cool(self, *, fully: bool = False) -> DeviceState | None:
        return self._thermal.cool(lambda text: self._progress(text, None), fully=fully)

    def _tight_loop(self, measurements: Sequence[Measurement], plan: Plan) -> None:
        session, timing, question = self._session, self._timing, self.question
        self._note(self._thermal.observe(), 0)
        self._note(self._cool(), 0)
        self._progress("timing", 0.0)
        scheduler = Scheduler(
            session.pool,
            measurements,
            plan,
            self._clock,
            report=lambda done: None if timing.until else self._progress("timing", done),
            busy_seconds=lambda: busy_seconds(session.connection, session.device.topology.usable),
        )
        self._spend(scheduler, measurements, "timing")
        if not question or not (timing.until or may_extend(timing)):
            return
        evidence = question.evidence(alpha_of(timing))
        if timing.until and evidence.margin > timing.until:
            reached = f"±{evidence.margin:.1%}" if evidence.margin < 1 else "no useful interval"
            self.timings.notes.append(
                f"--until {100 * timing.until:g}% was not reached within the limit: it got to "
                f"{reached}. Allow more with {'--max-runs or ' if timing.max_runs else ''}--time."
            )
        elif not timing.until and (evidence.is_undecided or self._is_loose(evidence, measurements)):
            extra = EXTENSION * (self.timings.budget_seconds or 0)
            # A slow model's generation would be no brief addition.
            if scheduler.elapsed / max(scheduler.completed, 1) < 2 * extra:
                scheduler.seconds = scheduler.elapsed + extra
                self._note(self._cool(), scheduler.completed)
                self._spend(scheduler, measurements, "timing a little longer")

    def _is_loose(self, evidence: Evidence, measurements: Sequence[Measurement]) -> bool:
        """A lone candidate's time follows the machine's speed, which a moment more does not fix."""
        return len(measurements) > 1 and evidence.margin > MAX_USUAL_MARGIN

    def _spend(self, scheduler: Scheduler, measurements: Sequence[Measurement], text: str) -> None:
        until, before, next_look = self._timing.until, self._thermal.latest, 2.0
        was_tight, progress = False, 0.0
        for done in scheduler.generations():
            count = scheduler.completed
            after = self._note(self._thermal.observe(), count)
            cause = next(filter(None, (s.throttling for s in (after, before) if s)), None)
            for generation in (g for c in measurements for g in c.generations[-1:]):
                if generation.index == count - 1:
                    generation.throttling = cause
            if done < 1 and count >= next_look and (evidence := self._weigh(measurements)):
                next_look = count * GROWTH_BETWEEN_LOOKS
                if until:
                    # Twice running, so that one lucky look does not end it.
                    is_tight = evidence.margin <= until and count >= UNTIL_MIN_GENERATIONS - 1
                    if is_tight and was_tight:
                        self._progress(text, 1.0)
                        return
                    was_tight = is_tight
                    needed = count * max(evidence.margin / until, 1) ** 2
                    progress = count / max(GROWTH_BETWEEN_LOOKS * needed, UNTIL_MIN_GENERATIONS)
            self._progress(text, max(done, progress))
            before = self._note(self._cool(), count) if done < 1 else None

    def _weigh(self, measurements: Sequence[Measurement]) -> Evidence | None:
        """Drops those that have clearly lost. None where nothing hangs on the evidence."""
        timing = self._timing
        may_drop = len(measurements) > 2 and not (timing.runs or timing.max_runs)
        if not self.question or not (may_drop or timing.until):
            return None
        evidence = self.question.evidence(alpha_of(timing))
        # The ratio of a row that the user named is held to `--until`, however far behind it is.
        if may_drop and not (timing.until and evidence.losers_matter):
            for loser in evidence.losers:
                loser.is_dropped = True
        return evidence

    def _note(self, state: DeviceState | None, generations: int) -> DeviceState | None:
        states = self.timings.states
        if state and not (states and states[-1] is state):
            state.generations = generations
            states.append(state)
        return state

    def _under_other_loads(self, measurements: dict[Measurement, str], seconds: float) -> None:
        timing, pool = self._timing, self._session.pool
        residents = [each for each in measurements if each.setup.runtime.is_resident]
        if timing.rate:
            for done in pace(pool, self._thermal, residents, timing.rate, seconds, self._seed):
                self._cool()
                self._progress(f"{timing.rate:g} calls a second", done)
        for measurement in (each for each in residents if not each.failure):
            if timing.sustain:
                self._sustain(measurement, measurements[measurement], timing.sustain)

    def _sustain(self, measurement: Measurement, name: str, seconds: float) -> None:
        def report(done: float) -> None:
            self._progress(f"sustaining {name}", done)

        # Or whoever comes second would start warm, and throttle sooner through no fault of its own.
        measurement.sustained_from = self._cool(fully=True)
        sustain(self._session.pool, self._thermal, measurement, seconds, self._timing.rate, report)

    def _plan(self, measurements: Sequence[Measurement], spent: float, memory_bytes: int) -> Plan:
        timing, timings = self._timing, self.timings
        budget = timing.seconds or self._default_budget(measurements, spent)
        obstacle = self._obstacle_to_interleaving(measurements, memory_bytes)
        if obstacle:
            timings.notes.append(f"The candidates ran one at a time, since {obstacle}.")
        together = not obstacle and not timing.one_at_a_time
        programs = sum(not measurement.setup.runtime.is_resident for measurement in measurements)
        took_turns = together and (not programs or len(measurements) - programs > 1)
        timings.schedule = "interleaved" if took_turns else "one-at-a-time"
        timings.budget_seconds = None if timing.runs else budget
        return Plan(
            seconds=max(budget - spent, MIN_TIMING_FRACTION * budget),
            fewest_generations=MIN_GENERATIONS_WITH_TIME if timing.seconds else MIN_GENERATIONS,
            runs=timing.runs,
            max_runs=timing.max_runs,
            warmup=timing.warmup,
            together=together,
            seed=self._seed,
            cores=self.cores,
        )

    def _default_budget(self, measurements: Sequence[Measurement], spent: float) -> float:
        if self._timing.until:
            return UNTIL_CAP_SECONDS
        count, each = len(measurements), self._budget.seconds_per_candidate
        usual = each * count if each else usual_budget(count)
        a_round = count * min(measurement.call_seconds for measurement in measurements)
        return max(usual, round(min(spent + USUAL_ROUNDS * a_round, MAX_USUAL_SECONDS), 1))

    def _obstacle_to_interleaving(
        self, measurements: Sequence[Measurement], needed: int
    ) -> str | None:
        if sum(c.setup.backend.exclusive and c.setup.runtime.is_resident for c in measurements) > 1:
            return "the accelerator admits one process"
        available = self._session.device.available_bytes
        if len(measurements) > 1 and available and needed > USABLE_MEMORY * available:
            return "they do not fit in memory together"
        return None
