"""Times candidates in generations of fresh workers that take short turns in shuffled order.

A policy says how long, and a planner in which order. docs/method.md gives the reasons.
"""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from edgegauge.errors import DeviceFullError
from edgegauge.record.schema import Generation
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import WorkerPool
from edgegauge.stats.latency import time_per_call
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.policies import Policy
from edgegauge.timing.rounds import Round, RoundPlanner
from edgegauge.timing.turns import LoadedWorker, TurnPlayer, queue_turns
from edgegauge.timing.warm_up import warm_up

REPORT_SECONDS = 1.0
# The kernel counts in ticks of 10 ms, so shorter turns say nothing of other programs' load.
MIN_LOAD_SECONDS = 0.02
# Of the budget: for a first generation's warm-up, and for one call that only times the copies.
MAX_WARMUP_FRACTION, MAX_COPY_FRACTION = 0.08, 0.02
COPY_CALLS, GENERATIONS_WITH_COPIES = 5, 3


@dataclass(frozen=True)
class Plan:
    # Warm-up calls for each worker. None: until its latency is steady.
    warmup: int | None = None
    together: bool = True
    seed: int = 0
    # One-thread workers that were given no cores share one of these for a generation, and the
    # next for the next.
    cores: Sequence[int] = ()


class Scheduler:
    def __init__(
        self,
        pool: WorkerPool,
        policy: Policy,
        planner: RoundPlanner,
        plan: Plan,
        clock: Callable[[], float] = time.monotonic,
        *,
        report: Callable[[float], None] = lambda done: None,
        busy_seconds: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`report` gets the fraction done during a long generation. `busy_seconds` reads the
        processor time that all the target's programs have used."""
        self._pool, self._policy, self._planner, self._plan = pool, policy, planner, plan
        self._clock, self._report, self._busy_seconds = clock, report, busy_seconds
        self._random = random.Random(plan.seed)
        self._reported = clock()
        # What the last generation took after its turns, and for programs.
        self._closing_seconds = 0.0
        # The quickest start of a generation so far. One slow load says little of those to come.
        self._opening_seconds = math.inf
        # How much of this generation's turns has been played.
        self._played = 0.0
        self._last_order: list[Measurement] = []

    def generations(self, measurements: Sequence[Measurement]) -> Iterator[float]:
        """Measure until the policy ends it, and yield the fraction done after each generation."""
        done = 0.0
        while done < 1 and (live := [c for c in measurements if not (c.failure or c.is_dropped)]):
            started = self._reported = self._clock()
            self.one_generation(live, self._policy.completed)
            yield (done := self._policy.end_generation(self._clock() - started))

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
                self._run_program(measurement, index, len(live))
                self._closing_seconds += self._clock() - started
            elif measurement is residents[0]:
                (self._together if self._plan.together else self._apart)(residents, index, closing)

    def _loading_order(self, live: list[Measurement]) -> list[Measurement]:
        """Shuffle the order, and reverse it in the next generation.

        Whoever loads first gets other memory pages, and a few shuffles alone could give one side
        that place nearly every time.
        """
        order = [measurement for measurement in reversed(self._last_order) if measurement in live]
        if len(order) == len(live):
            self._last_order = []
            return order
        # The check has loaded those that it kept, in the order given.
        is_loaded = any(measurement.kept for measurement in live)
        self._last_order = live if is_loaded else self._random.sample(live, len(live))
        return self._last_order

    def _run_program(self, measurement: Measurement, index: int, rivals: int) -> None:
        setup, warmup = measurement.setup, self._plan.warmup
        calls = self._policy.program_calls(measurement, rivals)
        if warmup is None:
            warmup = max(1, measurement.lead_in_calls, calls // 4)
        turns = self._planner.program_turns(
            measurement, index, calls, warmup, exact=self._policy.is_exact
        )
        worker, parts = self._pool.acquire_program(setup.runtime), []
        try:
            worker.set_samples(measurement.calls.samples)
            for turn in turns:
                part, measurement.notes = worker.take_turn(
                    setup, setup.cores_in(index, self._plan.cores), *turn, measurement.call_seconds
                )
                parts.append(part)
            measurement.command = worker.command
            measurement.recheck(worker, turns[-1].sample)
        except CandidateError as error:
            measurement.failure = error
            return
        generation = parts[0]
        generation.index, generation.rounds = index, [*range(len(turns))]
        generation.inputs = [turn.sample for turn in turns]
        generation.turns_ns = [times for part in parts for times in part.turns_ns]
        _keep(measurement, generation)

    def _together(self, live: list[Measurement], index: int, closing: float) -> None:
        # The plan is for generations that all have to load.
        started = self._clock() - sum(each.kept.seconds for each in live if each.kept)
        self._pool.prestart([each.setup.runtime for each in live if not each.kept], ahead=True)
        workers = [loaded for each in live if (loaded := self._load(each, index, len(live)))]
        if workers:
            playing = [loaded.measurement for loaded in workers]
            opening = self._opening_seconds = min(self._opening_seconds, self._clock() - started)
            rounds = self._policy.rounds(self._planner, playing, opening, opening + closing)
            self._play(workers, rounds)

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
                overhead = len(live) * opening + closing
                rounds = rounds or self._policy.rounds(self._planner, live, opening, overhead)
                self._play([loaded], rounds, live)

    def _load(self, measurement: Measurement, index: int, rivals: int) -> LoadedWorker | None:
        """Load and warm one worker while all the others are paused."""
        plan, kept, measurement.kept = self._plan, measurement.kept, None
        worker = kept.worker if kept else self._pool.acquire(measurement.setup.runtime)
        try:
            worker.set_samples(measurement.calls.samples)
            if replay := measurement.calls.replay:
                worker.set_calls(replay.file)
            cores = measurement.setup.cores_in(index, self._plan.cores)
            loaded = kept.loaded if kept else worker.load(measurement.setup, cores)
            if replay:
                warmup_ns = []
            elif plan.warmup is None:
                seconds = MAX_WARMUP_FRACTION * self._policy.seconds / rivals
                warmup_ns = warm_up(measurement, worker, loaded.call_ns, seconds, is_fresh=not kept)
            else:
                warmup_ns = worker.time_calls(0, plan.warmup, measurement.call_seconds)
        except CandidateError as error:
            measurement.failure = error
            self._pool.stop([worker])
            return None
        except DeviceFullError as error:
            measurement.failure = CandidateError("failed", str(error))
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

    def _play(
        self, workers: list[LoadedWorker], rounds: list[Round], rivals: Sequence[Measurement] = ()
    ) -> None:
        try:
            self._take_turns(workers, rounds, rivals or [loaded.measurement for loaded in workers])
            started = self._clock()
            for loaded in workers:
                if loaded.result.inputs and not loaded.measurement.failure:
                    self._finish(loaded)
        finally:
            for loaded in workers:
                if loaded.result.turns_ns and not loaded.measurement.failure:
                    busy = round(loaded.cpu_ns / max(loaded.wall_ns, 1), 2)
                    loaded.result.busy_cores = busy if loaded.cpu_ns else None
                    _keep(loaded.measurement, loaded.result)
        self._pool.stop(loaded.worker for loaded in workers)
        # Only the first generations time the copies.
        copies = sum(ns for loaded in workers for ns in loaded.result.copies_ns) / 1e9
        self._closing_seconds += max(0, self._clock() - started - copies)

    def _take_turns(
        self, workers: list[LoadedWorker], rounds: list[Round], rivals: Sequence[Measurement]
    ) -> None:
        is_exact, lengths = self._policy.is_exact, self._planner.turn_lengths(rivals)
        queue = queue_turns(workers, rounds, lengths, self._random, exact=is_exact)
        busy, started = self._busy_seconds(), self._clock()
        player = TurnPlayer(self._pool, self._clock, self._note_played)
        player.play(queue, self._planner.inputs, may_cut=not is_exact)
        seconds = self._clock() - started
        busy_after = self._busy_seconds() if seconds >= MIN_LOAD_SECONDS else None
        if busy is None or busy_after is None:
            return
        # Between the turns one core is edgegauge's too.
        ours = seconds + sum(each.cpu_ns - each.wall_ns for each in workers) / 1e9
        for each in workers:
            each.result.other_load = round(max(0, busy_after - busy - ours) / seconds, 2)

    def _finish(self, loaded: LoadedWorker) -> None:
        measurement, worker, sample = loaded.measurement, loaded.worker, loaded.result.inputs[-1]
        # Each costs a whole call, so a slow model times them once, and a very slow one never.
        wanted = GENERATIONS_WITH_COPIES if measurement.steady_calls > 1 else 1
        is_affordable = measurement.call_seconds < MAX_COPY_FRACTION * self._policy.seconds
        needs_copies = self._planner.times_copies and len(measurement.generations) < wanted
        try:
            measurement.recheck(worker, sample)
            if needs_copies and is_affordable:
                calls = min(COPY_CALLS, measurement.steady_calls)
                loaded.result.copies_ns = worker.time_copies(
                    sample, calls, measurement.call_seconds
                )
        except CandidateError as error:
            measurement.failure = error

    def _note_played(self, fraction: float) -> None:
        self._played = fraction
        self._report_progress()

    def _report_progress(self) -> None:
        if self._clock() - self._reported >= REPORT_SECONDS:
            self._reported = self._clock()
            self._report(min(self._policy.progress(0.1 + 0.9 * self._played), 0.99))


def _keep(measurement: Measurement, generation: Generation) -> None:
    measurement.generations.append(generation)
    measurement.turns_by_input.update(generation.inputs)
    measurement.is_dropped |= len(measurement.generations) == measurement.max_generations
    if len(measurement.generations) == 1 and not measurement.calls.replay:
        # Fixed from here on: turns of equal count weigh fast and slow periods alike.
        if generation.summary:
            measurement.call_seconds = generation.summary.centre_ns / 1e9
        else:
            measurement.call_seconds = time_per_call(generation.turns_ns, generation.inputs) / 1e9
