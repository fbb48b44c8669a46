"""Times one model's contenders on one device, with its state read around every generation."""

import time
from collections.abc import Sequence

from edgegauge.engine.machine_load import warnings_on_load
from edgegauge.engine.options import Timing
from edgegauge.engine.session import Bench, Progress
from edgegauge.record.schema import DeviceState, ModelRun
from edgegauge.stats.intervals import ALPHA
from edgegauge.targets.load import busy_seconds
from edgegauge.timing.measurement import Contender
from edgegauge.timing.pacing import pace
from edgegauge.timing.scheduler import Plan, Scheduler
from edgegauge.timing.stopping import EXTENSION_ALPHA, UNTIL_ALPHA, Evidence, Question
from edgegauge.timing.sustain import sustain
from edgegauge.timing.thermal import Climate

SECONDS_PER_CANDIDATE, USUAL_SECONDS = 2.4, 14.4
# Four generations give an interval worth having, and three one that can decide anything.
FEWEST_GENERATIONS, FEWEST_IN_A_HURRY = 4, 3
# However long the check took, timing gets this much of the budget.
LEAST_TIMING_SHARE = 0.5
NOTEWORTHY_OVERRUN = 1.25
USABLE_MEMORY = 0.7
# Without `--time`, a slow model gets time for this many rounds, up to a limit.
USUAL_ROUNDS, MAX_USUAL_SECONDS = 30, 30.0
# And this fraction of the budget again, if it is undecided or an interval exceeds this margin.
EXTENSION, MAX_USUAL_MARGIN = 1 / 6, 0.05
# For `--until`. The spread of fewer generations is too often small by luck.
UNTIL_CAP_SECONDS, UNTIL_MIN_GENERATIONS = 300.0, 8
# The evidence is weighed again when the generations have grown by this factor.
GROWTH_BETWEEN_LOOKS = 1.15


def usual_budget(candidates: int) -> float:
    """Beyond six candidates each further one adds less, or the default would grow tiresome."""
    usual = SECONDS_PER_CANDIDATE * candidates
    return min(usual, max(USUAL_SECONDS, usual / 2))


def alpha_of(timing: Timing) -> float:
    """The chance of a false verdict that one table may take."""
    return UNTIL_ALPHA if timing.until else EXTENSION_ALPHA if _may_extend(timing) else ALPHA


def _may_extend(timing: Timing) -> bool:
    return not (timing.seconds or timing.runs or timing.max_runs or timing.until)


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
        # What the measuring is for. Without one it spends the budget on all alike.
        self.question: Question | None = None
        self.seconds_per_candidate: float | None = None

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
            cores = self._bench.survey.machine.cores
            model.warnings = list(warnings_on_load(contenders, cores))
            model.cooling_seconds = round(climate.cooling_seconds - cooled, 1) or None

    def _clock(self) -> float:
        return time.monotonic() - self._climate.seconds_away

    def _cool(self, *, fully: bool = False) -> DeviceState | None:
        return self._climate.cool(lambda text: self._progress(text, None), fully=fully)

    def _tight_loop(self, contenders: Sequence[Contender], plan: Plan) -> None:
        bench, timing, question = self._bench, self._timing, self.question
        self._note(self._climate.observe(), 0)
        self._note(self._cool(), 0)
        self._progress("timing", 0.0)
        scheduler = Scheduler(
            bench.crew,
            contenders,
            plan,
            self._clock,
            report=lambda done: None if timing.until else self._progress("timing", done),
            busy_seconds=lambda: busy_seconds(bench.link, bench.survey.topology.usable),
        )
        self._spend(scheduler, contenders, "timing")
        if not question or not (timing.until or _may_extend(timing)):
            return
        evidence = question.evidence(alpha_of(timing))
        if timing.until and evidence.margin > timing.until:
            reached = f"±{evidence.margin:.1%}" if evidence.margin < 1 else "no useful interval"
            self._model.notes.append(
                f"--until {100 * timing.until:g}% was not reached within the limit: it got to "
                f"{reached}. Raise {'--max-runs or ' if timing.max_runs else ''}--time."
            )
        elif not timing.until and (evidence.is_undecided or self._is_loose(evidence, contenders)):
            extra = EXTENSION * (self._model.budget_seconds or 0)
            # A slow model's generation would be no brief addition.
            if scheduler.elapsed / max(scheduler.completed, 1) < 2 * extra:
                scheduler.seconds = scheduler.elapsed + extra
                self._note(self._cool(), scheduler.completed)
                self._spend(scheduler, contenders, "timing a little longer")

    def _is_loose(self, evidence: Evidence, contenders: Sequence[Contender]) -> bool:
        """A lone candidate's time follows the machine's pace, which a moment more does not fix."""
        return len(contenders) > 1 and evidence.margin > MAX_USUAL_MARGIN

    def _spend(self, scheduler: Scheduler, contenders: Sequence[Contender], text: str) -> None:
        until, before, next_look = self._timing.until, self._climate.latest, 2.0
        was_tight, progress = False, 0.0
        for done in scheduler.generations():
            count = scheduler.completed
            after = self._note(self._climate.observe(), count)
            cause = next(filter(None, (s.throttling for s in (after, before) if s)), None)
            for generation in (g for c in contenders for g in c.generations[-1:]):
                if generation.index == count - 1:
                    generation.throttling = cause
            if done < 1 and count >= next_look and (evidence := self._weigh(contenders)):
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

    def _weigh(self, contenders: Sequence[Contender]) -> Evidence | None:
        """Drops those that have clearly lost. None where nothing hangs on the evidence."""
        timing = self._timing
        may_drop = len(contenders) > 2 and not (timing.runs or timing.max_runs)
        if not self.question or not (may_drop or timing.until):
            return None
        evidence = self.question.evidence(alpha_of(timing))
        # The ratio of a row that the user named is held to `--until`, however far behind it is.
        if may_drop and not (timing.until and evidence.losers_matter):
            for loser in evidence.losers:
                loser.is_dropped = True
        return evidence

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
        budget = timing.seconds or self._default_budget(contenders, spent)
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

    def _default_budget(self, contenders: Sequence[Contender], spent: float) -> float:
        if self._timing.until:
            return UNTIL_CAP_SECONDS
        count, each = len(contenders), self.seconds_per_candidate
        usual = each * count if each else usual_budget(count)
        a_round = count * min(contender.call_seconds for contender in contenders)
        return max(usual, round(min(spent + USUAL_ROUNDS * a_round, MAX_USUAL_SECONDS), 1))

    def _obstacle_to_interleaving(self, contenders: Sequence[Contender], needed: int) -> str | None:
        if sum(c.setup.backend.exclusive and c.setup.runtime.is_resident for c in contenders) > 1:
            return "the accelerator admits one process"
        available = self._bench.survey.available_bytes
        if len(contenders) > 1 and available and needed > USABLE_MEMORY * available:
            return "they do not fit in memory together"
        return None
