"""Times one model's contenders on one device, with its state read around every generation."""

import time
from collections.abc import Sequence

from edgegauge.jobs.bench import Bench, Progress
from edgegauge.jobs.options import Timing
from edgegauge.measure.climate import Climate
from edgegauge.measure.contender import Contender
from edgegauge.measure.pacing import pace
from edgegauge.measure.scheduler import Plan, Scheduler
from edgegauge.measure.sustain import sustain
from edgegauge.record.schema import DeviceState, ModelRun

SECONDS_PER_CANDIDATE, USUAL_SECONDS = 2.4, 14.4
# Four generations give an interval worth having, and three one that can decide anything.
FEWEST_GENERATIONS, FEWEST_IN_A_HURRY = 4, 3
# However long the check took, timing gets this much of the budget.
LEAST_TIMING_SHARE = 0.5
NOTEWORTHY_OVERRUN = 1.25
USABLE_MEMORY = 0.7


def usual_budget(candidates: int) -> float:
    """Beyond six candidates each further one adds less, or the default would grow tiresome."""
    usual = SECONDS_PER_CANDIDATE * candidates
    return min(usual, max(USUAL_SECONDS, usual / 2))


class Timekeeper:
    """It writes how the timing went into `model`, and the samples into the contenders."""

    def __init__(
        self,
        bench: Bench,
        climate: Climate,
        timing: Timing,
        model: ModelRun,
        seed: int,
        progress: Progress,
    ) -> None:
        self._bench, self._climate, self._timing, self._model = bench, climate, timing, model
        self._seed, self._progress = seed, progress
        # One-thread workers are pinned to these in turn.
        self.cores = bench.survey.topology.fastest

    def time_all(self, contenders: dict[Contender, str], spent: float, memory_bytes: int) -> None:
        """Each comes with its name. `spent` is what the check took of the budget."""
        climate, model, timing = self._climate, self._model, self._timing
        cooled, started = climate.cooling_seconds, self._clock()
        try:
            self._tight_loop(list(contenders), self._plan(list(contenders), spent, memory_bytes))
            model.seconds = round(spent + self._clock() - started, 3)
            if timing.seconds and model.seconds > NOTEWORTHY_OVERRUN * timing.seconds:
                model.notes.append(
                    f"The check and {FEWEST_IN_A_HURRY} generations are the least that gives a "
                    f"result; they took {model.seconds:.1f} s, past --time {timing.seconds:g}."
                )
            self._under_other_loads(contenders, model.seconds)
        finally:
            model.cooling_seconds = round(climate.cooling_seconds - cooled, 1) or None

    def _clock(self) -> float:
        return time.monotonic() - self._climate.seconds_away

    def _cool(self, *, fully: bool = False) -> DeviceState | None:
        return self._climate.cool(lambda text: self._progress(text, None), fully=fully)

    def _tight_loop(self, contenders: Sequence[Contender], plan: Plan) -> None:
        self._note(self._climate.observe(), 0)
        before = self._note(self._cool(), 0)
        self._progress("timing", 0.0)
        scheduler = Scheduler(self._bench.crew, contenders, plan, self._clock)
        for index, done in enumerate(scheduler.generations()):
            after = self._note(self._climate.observe(), index + 1)
            cause = next(filter(None, (s.throttling for s in (after, before) if s)), None)
            for generation in (g for c in contenders for g in c.generations if g.index == index):
                generation.throttling = cause
            self._progress("timing", done)
            before = self._note(self._cool(), index + 1) if done < 1 else None

    def _note(self, state: DeviceState | None, generations: int) -> DeviceState | None:
        states = self._model.states
        if state and not (states and states[-1] is state):
            state.generations = generations
            states.append(state)
        return state

    def _under_other_loads(self, contenders: dict[Contender, str], seconds: float) -> None:
        timing, crew = self._timing, self._bench.crew
        residents = [each for each in contenders if each.setup.runtime.is_resident]
        if timing.rate:
            for done in pace(crew, self._climate, residents, timing.rate, seconds, self._seed):
                self._cool()
                self._progress(f"{timing.rate:g} calls a second", done)
        for contender in (each for each in residents if not each.failure):
            if timing.sustain:
                self._sustain(contender, contenders[contender], timing.sustain)

    def _sustain(self, contender: Contender, name: str, seconds: float) -> None:
        def report(done: float) -> None:
            self._progress(f"sustaining {name}", done)

        # Or whoever comes second would start warm, and throttle sooner through no fault of its own.
        contender.sustained_from = self._cool(fully=True)
        sustain(self._bench.crew, self._climate, contender, seconds, self._timing.rate, report)

    def _plan(self, contenders: Sequence[Contender], spent: float, memory_bytes: int) -> Plan:
        timing, model = self._timing, self._model
        budget = timing.seconds or usual_budget(len(contenders))
        obstacle = self._obstacle_to_interleaving(contenders, memory_bytes)
        if obstacle:
            model.notes.append(f"The candidates ran one at a time, since {obstacle}.")
        together = not obstacle and not timing.one_at_a_time
        programs = sum(not contender.setup.runtime.is_resident for contender in contenders)
        took_turns = together and (not programs or len(contenders) - programs > 1)
        model.schedule = "interleaved" if took_turns else "one-at-a-time"
        model.budget_seconds = None if timing.runs else budget
        return Plan(
            seconds=max(budget - spent, LEAST_TIMING_SHARE * budget),
            fewest_generations=FEWEST_IN_A_HURRY if timing.seconds else FEWEST_GENERATIONS,
            runs=timing.runs,
            max_runs=timing.max_runs,
            warmup=timing.warmup,
            together=together,
            seed=self._seed,
            cores=self.cores,
        )

    def _obstacle_to_interleaving(self, contenders: Sequence[Contender], needed: int) -> str | None:
        if sum(c.setup.backend.exclusive and c.setup.runtime.is_resident for c in contenders) > 1:
            return "the accelerator admits one process"
        available = self._bench.survey.available_bytes
        if len(contenders) > 1 and available and needed > USABLE_MEMORY * available:
            return "they do not fit in memory together"
        return None
