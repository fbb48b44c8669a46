"""Times candidates in generations of fresh workers that take short turns in shuffled order.

How many generations there are depends on the clock alone, never on the samples, so stopping cannot
favour a verdict. docs/method.md gives the reasons for the rest.
"""

import math
import random
import statistics
import time
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edgegauge.measure.contender import MOST_CALLS_A_TURN, Contender
from edgegauge.measure.crew import Crew, Turn
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.resident_worker import ResidentWorker
from edgegauge.record.schema import Generation
from edgegauge.stats.latency import evenly, steady
from edgegauge.stats.settling import has_settled

# Contenders this close in speed make equally many calls a turn.
CLOSE_IN_SPEED = 1.5
# Bounds the record for models that take a microsecond.
MOST_CALLS_A_GENERATION = 4096
FEWEST_ROUNDS = 3
# Each process has a bias of its own, so more generations help more than longer ones: turns get
# about as much time as it took to start the workers.
TURN_TIME_PER_START_TIME = 0.6
MOST_GENERATIONS = 64
# No one gets more than this many times the quickest's time, or one slow candidate would leave
# those that matter a few calls each. It sits out some rounds.
MOST_TIME_OVER_QUICKEST = 2
MOST_WARMUP_BURSTS = 20
COPY_CALLS = 5
# Copies are cheap to pin down, and on a slow model each costs a whole call.
GENERATIONS_WITH_COPIES = 3
# Programs share the budget as if there were this many, which leaves room for their starts.
PROGRAM_GENERATIONS = 16
# For `--runs`.
FIXED_GENERATIONS = 6
FIXED_ROUNDS = 16


@dataclass(frozen=True)
class Plan:
    seconds: float
    fewest_generations: int = 2
    # Fixed counts: steady calls in all, and warm-up calls for each worker.
    runs: int | None = None
    warmup: int | None = None
    # The most steady calls of any contender, if time does not run out first.
    max_runs: int | None = None
    together: bool = True
    seed: int = 0
    # One-thread workers that were given no cores share one of these for a generation, and the
    # next for the next.
    cores: Sequence[int] = ()


@dataclass
class _Seat:
    """One contender's part in the generation being measured."""

    contender: Contender
    worker: ResidentWorker
    result: Generation


@dataclass(frozen=True)
class _Rounds:
    # For each round, the steady calls of a turn: exactly with `--runs`, or else at most.
    calls: list[int]
    # The numbers of those that each contender plays.
    played_by: Mapping[Contender, Container[int]]


class Scheduler:
    def __init__(
        self,
        crew: Crew,
        contenders: Sequence[Contender],
        plan: Plan,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._crew, self._contenders, self._plan, self._clock = crew, contenders, plan, clock
        self._random = random.Random(plan.seed)
        self._rounds_played = 0

    def generations(self) -> Iterator[float]:
        """Measures, yielding the fraction done after each generation.

        A generation reaches its contender only once it is complete and rechecked, so what an
        interruption leaves is sound.
        """
        started = self._clock()
        for index in range(MOST_GENERATIONS):
            live = [contender for contender in self._contenders if not contender.failure]
            if not live:
                return
            self.one_generation(live, index)
            done, elapsed = index + 1, self._clock() - started
            if self._plan.runs:
                fraction = done / min(FIXED_GENERATIONS, self._plan.runs)
            else:
                out_of_time = elapsed + elapsed / done > self._plan.seconds
                fraction = 1 if out_of_time else elapsed / self._plan.seconds
                fraction = min(fraction, done / self._plan.fewest_generations)
                fraction = 1 if self._allowance() == 0 else fraction
            yield fraction
            if fraction >= 1:
                return

    def one_generation(self, live: list[Contender], index: int) -> None:
        for contender, generation in self._measure(self._random.sample(live, len(live)), index):
            if not contender.failure:
                _keep(contender, generation)

    def _measure(self, live: list[Contender], index: int) -> list[tuple[Contender, Generation]]:
        """The resident workers take turns, and each program runs by itself, in shuffled order."""
        residents = [contender for contender in live if contender.setup.runtime.is_resident]
        play = self._together if self._plan.together else self._apart
        results = []
        for contender in live:
            if contender not in residents:
                results += self._run_program(contender, index, len(live))
            elif contender is residents[0]:
                results += [(seat.contender, seat.result) for seat in play(residents, index)]
        return results

    def _run_program(
        self, contender: Contender, index: int, rivals: int
    ) -> list[tuple[Contender, Generation]]:
        plan, sample = self._plan, index % len(contender.samples)
        seconds = plan.seconds / PROGRAM_GENERATIONS / rivals
        calls = max(
            FEWEST_ROUNDS, min(round(seconds / contender.call_seconds), MOST_CALLS_A_GENERATION)
        )
        calls = min(calls, self._allowance() or calls)
        if plan.runs:
            calls = _split(plan.runs, min(FIXED_GENERATIONS, plan.runs))[index]
        warmup = max(contender.lead_in_calls, calls // 4) if plan.warmup is None else plan.warmup
        worker = self._crew.take_program(contender.setup.runtime)
        try:
            worker.set_samples(contender.samples)
            cores = self._cores(contender, index)
            generation, contender.notes = worker.take_turn(
                contender.setup, cores, sample, calls, warmup, contender.call_seconds
            )
            generation.index, contender.command = index, worker.command
            contender.recheck(worker, sample)
        except CandidateError as error:
            contender.failure = error
            return []
        return [(contender, generation)]

    def _together(self, live: list[Contender], index: int) -> list[_Seat]:
        started = self._clock()
        self._crew.stock([contender.setup.runtime for contender in live], ahead=True)
        seats = [seat for contender in live if (seat := self._seat(contender, index))]
        if seats:
            self._play(seats, self._round_plan(live, index, self._clock() - started))
        self._crew.dismiss(seat.worker for seat in seats)
        return seats

    def _apart(self, live: list[Contender], index: int) -> list[_Seat]:
        seats, rounds = [], None
        for contender in live:
            started = self._clock()
            if seat := self._seat(contender, index):
                # One plan for all, so that their turns still pair up.
                rounds = rounds or self._round_plan(
                    live, index, len(live) * (self._clock() - started)
                )
                self._play([seat], rounds)
                self._crew.dismiss([seat.worker])
                seats.append(seat)
        return seats

    def _seat(self, contender: Contender, index: int) -> _Seat | None:
        """Loads and warms one worker while all the others are paused."""
        worker = self._crew.take(contender.setup.runtime)
        try:
            worker.set_samples(contender.samples)
            cores = self._cores(contender, index)
            loaded = worker.load(contender.setup, cores)
            result = Generation(
                index=index,
                cores=list(loaded.cores) if cores else [],
                load_ns=loaded.load_ns,
                prepare_ns=loaded.prepare_ns,
                first_ns=loaded.first_ns,
                warmup_ns=self._warm_up(contender, worker, loaded.call_ns),
            )
        except CandidateError as error:
            contender.failure = error
            self._crew.dismiss([worker])
            return None
        return _Seat(contender, worker, result)

    def _cores(self, contender: Contender, index: int) -> list[int]:
        """Each core has a pace of its own, which cancels in a ratio only if both sides had it."""
        cores, setup = self._plan.cores, contender.setup
        if setup.cores or not cores or not setup.uses_one_core:
            return list(setup.cores)
        return [cores[index % len(cores)]]

    def _allowance(self) -> int | None:
        """The calls that `--max-runs` leaves this generation: no one may use them all up."""
        if (most := self._plan.max_runs) is None:
            return None
        used = max(sum(map(_calls_in, each.generations)) for each in self._contenders)
        return max(0, min(math.ceil(most / FIXED_GENERATIONS), most - used))

    def _warm_up(self, contender: Contender, worker: ResidentWorker, first_ns: int) -> list[int]:
        if self._plan.warmup is not None:
            return worker.time_calls(0, self._plan.warmup, contender.call_seconds)
        known = 1e9 * contender.call_seconds if contender.generations else None
        # Where one call fills a turn, the first call is as good a burst as any.
        bursts, times = [[first_ns]] if contender.steady_calls == 1 else [], []
        while len(bursts) < MOST_WARMUP_BURSTS and not has_settled(bursts, known):
            steady_calls = contender.steady_calls
            calls = contender.lead_in_calls - 1 + steady_calls
            times += worker.time_calls(0, calls, contender.call_seconds)
            bursts.append(times[-steady_calls:])
            if known is None:
                contender.call_seconds = statistics.median(bursts[-1]) / 1e9
        return times

    def _round_plan(self, live: list[Contender], index: int, start_seconds: float) -> _Rounds:
        if runs := self._plan.runs:
            share = _split(runs, min(FIXED_GENERATIONS, runs))[index]
            calls = _split(share, min(FIXED_ROUNDS, share))
            return _Rounds(calls, dict.fromkeys(live, range(len(calls))))
        turns = {c: (c.lead_in_calls + c.steady_calls) * c.call_seconds for c in live}
        longest = MOST_TIME_OVER_QUICKEST * min(turns.values())
        a_round = sum(min(turn, longest) for turn in turns.values())
        even_share = self._plan.seconds / MOST_GENERATIONS - start_seconds
        rounds = round(max(TURN_TIME_PER_START_TIME * start_seconds, even_share) / a_round)
        affordable = (self._plan.seconds / FIXED_GENERATIONS - start_seconds) / a_round
        most = MOST_CALLS_A_GENERATION // max(contender.steady_calls for contender in live)
        rounds = min(most, max(1, rounds, min(FEWEST_ROUNDS, math.floor(affordable))))
        calls = [MOST_CALLS_A_TURN] * rounds
        if allowance := self._allowance():
            calls = _split(allowance, min(rounds, allowance))
        counts = {c: math.ceil(min(1, longest / turn) * len(calls)) for c, turn in turns.items()}
        return _Rounds(calls, {c: {*evenly(range(len(calls)), n)} for c, n in counts.items()})

    def _play(self, seats: list[_Seat], rounds: _Rounds) -> None:
        order, turns, last_samples = [], [], {}
        setters = _pace_setters([seat.contender for seat in seats])
        for number, planned in enumerate(rounds.calls):
            # Every turn of a round gets the same input, and the next round another.
            sample = self._rounds_played % min(len(seat.contender.samples) for seat in seats)
            self._rounds_played += 1
            playing = [seat for seat in seats if number in rounds.played_by[seat.contender]]
            for seat in self._random.sample(playing, len(playing)):
                setter, last_samples[seat.contender] = setters[seat.contender], sample
                calls = planned if self._plan.runs else min(planned, setter.steady_calls)
                calls += setter.lead_in_calls
                order.append(seat)
                turns.append(Turn(seat.worker, sample, calls, calls * seat.contender.call_seconds))
        pinned = (seat.result.cores for seat in seats if len(seat.result.cores) == 1)
        played, failures = self._crew.play(turns, max(pinned, default=[]))
        for seat in seats:
            ours = [turn for owner, turn in zip(order, played, strict=True) if owner is seat]
            try:
                if seat.worker in failures:
                    raise failures[seat.worker]
                lead_in = setters[seat.contender].lead_in_calls
                seat.result.lead_ins_ns = [turn.times[:lead_in] for turn in ours]
                seat.result.turns_ns = [turn.times[lead_in:] for turn in ours]
                busy = sum(turn.cpu_ns for turn in ours) / sum(turn.wall_ns for turn in ours)
                seat.result.busy_cores = round(busy, 2)
                self._finish(seat, last_samples[seat.contender])
            except CandidateError as error:
                seat.contender.failure = error

    def _finish(self, seat: _Seat, sample: int) -> None:
        contender = seat.contender
        contender.recheck(seat.worker, sample)
        if len(contender.generations) < GENERATIONS_WITH_COPIES:
            calls = min(COPY_CALLS, contender.steady_calls)
            seat.result.copies_ns = seat.worker.time_copies(sample, calls, contender.call_seconds)


def _keep(contender: Contender, generation: Generation) -> None:
    contender.generations.append(generation)
    if len(contender.generations) == 1:
        # Fixed from here on: turns of equal count weigh fast and slow periods alike.
        times = [generation.summary.mean_ns] if generation.summary else steady(generation.turns_ns)
        contender.call_seconds = statistics.median(times) / 1e9


def _calls_in(generation: Generation) -> int:
    summarized = generation.summary and generation.summary.calls
    return summarized or sum(map(len, generation.turns_ns))


def _pace_setters(contenders: Sequence[Contender]) -> dict[Contender, Contender]:
    """Whose counts of calls each uses. Between close rivals a longer turn is a small advantage."""
    setters, leader = {}, None
    for contender in sorted(contenders, key=lambda each: -each.steady_calls):
        if leader is None or leader.steady_calls > CLOSE_IN_SPEED * contender.steady_calls + 0.5:
            leader = contender
        setters[contender] = leader
    return setters


def _split(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]
