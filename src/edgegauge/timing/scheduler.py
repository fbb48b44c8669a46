"""Times candidates in generations of fresh workers that take short turns in shuffled order.

It spends a budget, and never looks at a verdict. docs/method.md gives the reasons.
"""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from edgegauge.record.schema import Generation
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import WorkerPool
from edgegauge.stats.latency import time_per_call
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import Round, RoundPlanner, split
from edgegauge.timing.turns import LoadedWorker, TurnPlayer, queue_turns
from edgegauge.timing.warm_up import warm_up

# These bound the record for models that take a microsecond. A long run gets shorter generations.
MAX_CALLS_A_GENERATION, MAX_CALLS_A_RUN = 4096, 500_000
# Turns get this many times the time that starting the workers took. Each process has a bias of its
# own, so where calls are plentiful, more generations help more than longer ones.
TURN_TIME_FOR_QUICK_CALLS, TURN_TIME_FOR_SLOW_CALLS = 0.6, 2.5
QUICK_CALL_SECONDS = 0.002
# Even past the budget: with less, the starts would be paid for next to no evidence.
MIN_TURN_TIME = 0.25
# Generations are shortened until this many fit, while their turns get this many times the starts'
# time. A table of more than two needs the degrees of freedom more than it needs the calls.
WANTED_FOR_A_PAIR, WANTED_FOR_A_TABLE = (6, 1.25), (12, 0.3)
REPORT_SECONDS = 1.0
# The kernel counts in ticks of 10 ms, so shorter turns say nothing of other programs' load.
MIN_LOAD_SECONDS = 0.02
# Of the budget: for a first generation's warm-up, and for one call that only times the copies.
MAX_WARMUP_FRACTION, MAX_COPY_FRACTION = 0.08, 0.02
COPY_CALLS, GENERATIONS_WITH_COPIES = 5, 3
# Programs share the budget as if there were this many, which leaves room for their starts.
PROGRAM_GENERATIONS, MIN_PROGRAM_CALLS = 16, 3
# For `--runs`.
FIXED_GENERATIONS, FIXED_ROUNDS = 6, 16


@dataclass(frozen=True)
class Plan:
    seconds: float
    fewest_generations: int = 2
    # Fixed counts: steady calls in all, and warm-up calls for each worker.
    runs: int | None = None
    warmup: int | None = None
    # The most steady calls of any candidate, if time does not run out first.
    max_runs: int | None = None
    together: bool = True
    seed: int = 0
    # One-thread workers that were given no cores share one of these for a generation, and the
    # next for the next.
    cores: Sequence[int] = ()


class Scheduler:
    def __init__(
        self,
        pool: WorkerPool,
        measurements: Sequence[Measurement],
        plan: Plan,
        clock: Callable[[], float] = time.monotonic,
        *,
        report: Callable[[float], None] = lambda done: None,
        busy_seconds: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`report` gets the fraction done during a long generation. `busy_seconds` reads the
        processor time that all the target's programs have used."""
        self._pool, self._measurements, self._plan, self._clock = pool, measurements, plan, clock
        self._report, self._busy_seconds = report, busy_seconds
        self._random = random.Random(plan.seed)
        self._planner = RoundPlanner(min((len(each.samples) for each in measurements), default=1))
        self._started = self._reported = clock()
        # It may be raised when `generations` has ended, to go on with another call of it.
        self.seconds = plan.seconds
        self.completed = 0
        # What the last generation took after its turns, and for programs.
        self._closing_seconds = 0.0
        # The quickest start of a generation so far. One slow load says little of those to come.
        self._opening_seconds = math.inf
        self._is_last = False
        # How much of this generation's turns has been played.
        self._played = 0.0
        self._last_order: list[Measurement] = []

    @property
    def elapsed(self) -> float:
        return self._clock() - self._started

    def generations(self) -> Iterator[float]:
        """Measures, yielding the fraction done after each generation."""
        plan = self._plan
        while live := [c for c in self._measurements if not c.failure and not c.is_dropped]:
            started = self._reported = self._clock()
            self.one_generation(live, self.completed)
            self.completed += 1
            if plan.runs:
                fraction = self.completed / min(FIXED_GENERATIONS, plan.runs)
            else:
                is_late = self.elapsed + (self._clock() - started) / 2 > self.seconds
                fraction = 1 if is_late or self._is_last else self.elapsed / self.seconds
                fraction = min(fraction, self.completed / plan.fewest_generations)
                fraction = 1 if self._allowance() == 0 else fraction
            yield fraction
            if fraction >= 1:
                return

    def one_generation(self, live: list[Measurement], index: int) -> None:
        """The resident workers take turns, and each program runs by itself, in shuffled order.

        Ctrl-C keeps the turns that were finished, without the check that follows them.
        """
        live, self._played = self._loading_order(live), 0.0
        residents = [measurement for measurement in live if measurement.setup.runtime.is_resident]
        if len(residents) < len(live):
            # A program gets one input a generation, which the others must have too.
            self._planner.next_input = index % self._planner.inputs
        self._closing_seconds, closing = 0.0, self._closing_seconds
        for measurement in live:
            if measurement not in residents:
                started = self._clock()
                if measurement.phases:
                    self._run_phases(measurement, index)
                else:
                    self._run_program(measurement, index, len(live))
                self._closing_seconds += self._clock() - started
            elif measurement is residents[0]:
                (self._together if self._plan.together else self._apart)(residents, index, closing)

    def _loading_order(self, live: list[Measurement]) -> list[Measurement]:
        """Shuffled, and then reversed. Whoever loads first gets other memory pages, and a few
        shuffles alone could give one side that place nearly every time."""
        order = [measurement for measurement in reversed(self._last_order) if measurement in live]
        if len(order) == len(live):
            self._last_order = []
            return order
        # The check has loaded those that it kept, in the order given.
        is_loaded = any(measurement.kept for measurement in live)
        self._last_order = live if is_loaded else self._random.sample(live, len(live))
        return self._last_order

    def _run_program(self, measurement: Measurement, index: int, rivals: int) -> None:
        plan, sample = self._plan, index % self._planner.inputs
        affordable = round(plan.seconds / PROGRAM_GENERATIONS / rivals / measurement.call_seconds)
        calls = max(MIN_PROGRAM_CALLS, min(affordable, MAX_CALLS_A_GENERATION))
        calls = self._fixed_calls(index) or min(calls, self._allowance() or calls)
        warmup = (
            max(1, measurement.lead_in_calls, calls // 4) if plan.warmup is None else plan.warmup
        )
        worker = self._pool.acquire_program(measurement.setup.runtime)
        try:
            worker.set_samples(measurement.samples)
            cores = measurement.setup.cores_in(index, self._plan.cores)
            generation, measurement.notes = worker.take_turn(
                measurement.setup, cores, sample, calls, warmup, measurement.call_seconds
            )
            generation.index, measurement.command = index, worker.command
            generation.rounds, generation.inputs = [0], [sample]
            measurement.recheck(worker, sample)
        except CandidateError as error:
            measurement.failure = error
        else:
            _keep(measurement, generation)

    def _run_phases(self, measurement: Measurement, index: int) -> None:
        """A program gets a process for each sample."""
        generation = Generation(index=index, load_ns=None, prepare_ns=None, first_ns=None)
        generation.inputs = [*range(len(measurement.samples))] * (self._fixed_calls(index) or 1)
        generation.rounds = [*range(len(generation.inputs))]
        worker = self._pool.acquire_program(measurement.setup.runtime)
        worker.set_samples(measurement.samples)
        cores = measurement.setup.cores_in(index, self._plan.cores)
        try:
            for sample in generation.inputs:
                part, measurement.notes = worker.take_turn(
                    measurement.setup, cores, sample, 1, 0, measurement.call_seconds
                )
                generation.turns_ns += part.turns_ns
                generation.cores, measurement.command = part.cores, worker.command
        except CandidateError as error:
            measurement.failure = error
        else:
            _keep(measurement, generation)

    def _together(self, live: list[Measurement], index: int, closing: float) -> None:
        # The plan is for generations that all have to load.
        started = self._clock() - sum(each.kept.seconds for each in live if each.kept)
        self._pool.prestart([each.setup.runtime for each in live if not each.kept], ahead=True)
        workers = [
            loaded for measurement in live if (loaded := self._load(measurement, index, len(live)))
        ]
        if workers:
            playing = [loaded.measurement for loaded in workers]
            opening = self._opening_seconds = min(self._opening_seconds, self._clock() - started)
            self._play(workers, self._rounds(playing, index, opening, opening + closing))

    def _apart(self, live: list[Measurement], index: int, closing: float) -> None:
        rounds = None
        for measurement in live:
            if measurement.kept:
                self._pool.stop([measurement.kept.worker])
            measurement.kept = None
        for measurement in live:
            started = self._clock()
            if loaded := self._load(measurement, index, len(live)):
                # One plan for all, so that their turns still pair up.
                opening = self._clock() - started
                rounds = rounds or self._rounds(live, index, opening, len(live) * opening + closing)
                self._play([loaded], rounds, live)

    def _load(self, measurement: Measurement, index: int, rivals: int) -> LoadedWorker | None:
        """Loads and warms one worker while all the others are paused."""
        plan, kept, measurement.kept = self._plan, measurement.kept, None
        worker = kept.worker if kept else self._pool.acquire(measurement.setup.runtime)
        try:
            worker.set_samples(measurement.samples)
            cores = measurement.setup.cores_in(index, self._plan.cores)
            loaded = kept.loaded if kept else worker.load(measurement.setup, cores)
            if plan.warmup is None:
                seconds = math.inf if plan.runs else MAX_WARMUP_FRACTION * plan.seconds / rivals
                warmup_ns = warm_up(measurement, worker, loaded.call_ns, seconds, is_fresh=not kept)
            else:
                warmup_ns = worker.time_calls(0, plan.warmup, measurement.call_seconds)
        except CandidateError as error:
            measurement.failure = error
            self._pool.stop([worker])
            return None
        result = Generation(
            index=index,
            cores=list(loaded.cores) if cores else [],
            load_ns=loaded.load_ns,
            prepare_ns=loaded.prepare_ns,
            first_ns=loaded.first_ns,
            warmup_ns=warmup_ns,
        )
        self._report_progress()
        return LoadedWorker(measurement, worker, result)

    def _fixed_calls(self, index: int) -> int | None:
        runs = self._plan.runs
        return runs and split(runs, min(FIXED_GENERATIONS, runs))[index]

    def _allowance(self) -> int | None:
        """The calls that `--max-runs` leaves this generation: no one may use them all up."""
        if (most := self._plan.max_runs) is None:
            return None
        used = max(sum(map(_calls_in, each.generations)) for each in self._measurements)
        return max(0, min(math.ceil(most / FIXED_GENERATIONS), most - used))

    def _rounds(
        self, live: list[Measurement], index: int, opening: float, overhead: float
    ) -> list[Round]:
        """`opening` has just been spent, and is part of a generation's `overhead`."""
        if calls := self._fixed_calls(index):
            if live[0].phases:
                return self._planner.passes(live, calls)
            return self._planner.fixed(live, calls, max(FIXED_ROUNDS, self._planner.inputs))
        # A language model's processes differ more than its calls do, so it needs many as well.
        is_quick = live[0].phases or min(each.call_seconds for each in live) < QUICK_CALL_SECONDS
        factor = TURN_TIME_FOR_QUICK_CALLS if is_quick else TURN_TIME_FOR_SLOW_CALLS
        left, overhead = self.seconds - self.elapsed + opening, max(overhead, 1e-3)
        wanted, least = WANTED_FOR_A_TABLE if live[2:] else WANTED_FOR_A_PAIR
        count = max(
            round(left / overhead / (1 + factor)),
            min(wanted - self.completed, math.floor(left / overhead / (1 + least))),
            self._plan.fewest_generations - self.completed,
            1,
        )
        self._is_last = count == 1
        seconds = max(left / count - overhead, MIN_TURN_TIME * overhead)
        if live[0].phases:
            a_pass = sum(len(each.samples) * each.call_seconds for each in live)
            return self._planner.passes(live, max(1, round(seconds / a_pass)))
        if allowance := self._allowance():
            return self._planner.timed(live, seconds, allowance, exact=True)
        most = min(MAX_CALLS_A_GENERATION, round(MAX_CALLS_A_RUN * overhead / self.seconds))
        return self._planner.timed(live, seconds, most)

    def _play(
        self, workers: list[LoadedWorker], rounds: list[Round], rivals: Sequence[Measurement] = ()
    ) -> None:
        try:
            self._take_turns(workers, rounds, rivals or [loaded.measurement for loaded in workers])
            started = self._clock()
            for loaded in (
                each for each in workers if each.result.inputs and not each.measurement.failure
            ):
                self._finish(loaded)
        finally:
            for loaded in workers:
                if loaded.result.turns_ns and not loaded.measurement.failure:
                    loaded.result.busy_cores = round(loaded.cpu_ns / max(loaded.wall_ns, 1), 2)
                    _keep(loaded.measurement, loaded.result)
        self._pool.stop(loaded.worker for loaded in workers)
        # Only the first generations time the copies.
        copies = sum(ns for loaded in workers for ns in loaded.result.copies_ns) / 1e9
        self._closing_seconds += max(0, self._clock() - started - copies)

    def _take_turns(
        self, workers: list[LoadedWorker], rounds: list[Round], rivals: Sequence[Measurement]
    ) -> None:
        is_fixed = bool(self._plan.runs)
        queue = queue_turns(workers, rounds, rivals, self._random, exact=is_fixed)
        busy, started = self._busy_seconds(), self._clock()
        player = TurnPlayer(self._pool, self._clock, self._note_played)
        player.play(queue, self._planner.inputs, may_cut=not is_fixed)
        seconds = self._clock() - started
        busy_after = self._busy_seconds() if seconds >= MIN_LOAD_SECONDS else None
        if busy is None or busy_after is None:
            return
        # Between the turns one core is edgegauge's too.
        ours = seconds + sum(each.cpu_ns - each.wall_ns for each in workers) / 1e9
        for each in workers:
            each.result.other_load = round(max(0, busy_after - busy - ours) / seconds, 2)

    def _finish(self, loaded: LoadedWorker) -> None:
        measurement, plan, sample = loaded.measurement, self._plan, loaded.result.inputs[-1]
        # Each costs a whole call, so a slow model times them once, and a very slow one never.
        wanted = GENERATIONS_WITH_COPIES if measurement.steady_calls > 1 else 1
        is_affordable = plan.runs or measurement.call_seconds < MAX_COPY_FRACTION * plan.seconds
        try:
            measurement.recheck(loaded.worker, sample)
            if len(measurement.generations) < wanted and is_affordable and not measurement.phases:
                calls = min(COPY_CALLS, measurement.steady_calls)
                loaded.result.copies_ns = loaded.worker.time_copies(
                    sample, calls, measurement.call_seconds
                )
        except CandidateError as error:
            measurement.failure = error

    def _note_played(self, fraction: float) -> None:
        self._played = fraction
        self._report_progress()

    def _report_progress(self) -> None:
        plan = self._plan
        if self._clock() - self._reported >= REPORT_SECONDS:
            self._reported = self._clock()
            count = min(FIXED_GENERATIONS, plan.runs) if plan.runs else plan.fewest_generations
            by_clock = 1 if plan.runs else self.elapsed / self.seconds
            self._report(min(by_clock, (self.completed + 0.1 + 0.9 * self._played) / count, 0.99))


def _keep(measurement: Measurement, generation: Generation) -> None:
    measurement.generations.append(generation)
    measurement.turns_by_input.update(generation.inputs)
    measurement.is_dropped |= len(measurement.generations) == measurement.max_generations
    if len(measurement.generations) == 1:
        # Fixed from here on: turns of equal count weigh fast and slow periods alike.
        if generation.summary:
            measurement.call_seconds = generation.summary.centre_ns / 1e9
        else:
            measurement.call_seconds = time_per_call(generation.turns_ns, generation.inputs) / 1e9


def _calls_in(generation: Generation) -> int:
    summarized = generation.summary and generation.summary.calls
    return summarized or sum(map(len, generation.turns_ns))
