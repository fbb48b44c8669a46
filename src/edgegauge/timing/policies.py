"""How long to measure: by count, by time, or until the result is precise or the answer plain.

A policy sizes each generation, and says after it how much of the work is done.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgegauge.record.schema import Generation
from edgegauge.stats.intervals import ALPHA
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.rounds import Round, RoundPlanner, split
from edgegauge.timing.stopping import Evidence, Question

# `--runs` and `--max-runs` are spread over this many generations.
COUNTED_GENERATIONS = 6


class Policy(ABC):
    # The chance of a false verdict that one table may take.
    alpha = ALPHA
    # The time that it may spend.
    seconds: float
    # Whether the turns make exactly the planned calls, however long they take.
    is_exact = False
    # Whether it may end at any time, so that the fraction done says nothing of the time left.
    ends_early = False
    activity = "timing"
    completed = 0

    @abstractmethod
    def rounds(
        self, planner: RoundPlanner, live: Sequence[Measurement], opening: float, overhead: float
    ) -> list[Round]:
        """Plan a generation that costs `overhead` besides its turns, `opening` of it just spent."""

    @abstractmethod
    def program_calls(self, measurement: Measurement, rivals: int) -> int:
        """Return the calls for one process of a maker's program."""

    @abstractmethod
    def progress(self, played: float) -> float:
        """Return the fraction done, when that fraction of this generation has been played."""

    @abstractmethod
    def end_generation(self, seconds: float) -> float:
        """Count a generation of that length, and return the fraction done. At 1, timing ends."""

    def shortfall(self) -> str | None:
        """Say what the user asked for and did not get."""
        return None


class ByCount(Policy):
    is_exact = True

    def __init__(self, runs: int, generations: int = COUNTED_GENERATIONS) -> None:
        self.seconds = math.inf
        self._calls = split(runs, min(generations, runs))

    def rounds(
        self, planner: RoundPlanner, live: Sequence[Measurement], opening: float, overhead: float
    ) -> list[Round]:
        return planner.fixed(live, self._calls[self.completed])

    def program_calls(self, measurement: Measurement, rivals: int) -> int:
        return self._calls[self.completed]

    def progress(self, played: float) -> float:
        return (self.completed + played) / len(self._calls)

    def end_generation(self, seconds: float) -> float:
        self.completed += 1
        return self.progress(0)


@dataclass(eq=False)
class ByTime(Policy):
    # These bound the record for models that take a microsecond.
    MAX_CALLS_A_GENERATION, MAX_CALLS_A_RUN = 4096, 500_000
    # Turns get this many times the time that starting the workers took. Each process has a bias of
    # its own, so where calls are plentiful, more generations help more than longer ones.
    TURN_TIME, TURN_TIME_WITH_SPARE_CALLS = 2.5, 0.6
    # Even past the budget: with less, the starts would be paid for next to no evidence.
    MIN_TURN_TIME = 0.25
    # Generations are shortened until this many fit, while their turns get this many times the
    # starts' time. A table of more than two needs the degrees of freedom more than the calls.
    WANTED_FOR_A_PAIR, WANTED_FOR_A_TABLE = (6, 1.25), (12, 0.3)
    # Programs share the budget as if there were this many, which leaves room for their starts.
    PROGRAM_GENERATIONS, MIN_PROGRAM_CALLS = 16, 3
    # The evidence is weighed again when the generations have grown by this factor.
    GROWTH_BETWEEN_LOOKS = 1.15

    seconds: float
    measurements: Sequence[Measurement]
    clock: Callable[[], float]
    fewest_generations: int = 2
    max_runs: int | None = None
    question: Question | None = None

    def __post_init__(self) -> None:
        self._started, self._is_last, self._next_look = self.clock(), False, 2.0

    def rounds(
        self, planner: RoundPlanner, live: Sequence[Measurement], opening: float, overhead: float
    ) -> list[Round]:
        has_spare = planner.has_calls_to_spare(live)
        factor = self.TURN_TIME_WITH_SPARE_CALLS if has_spare else self.TURN_TIME
        left, overhead = self.seconds - self._elapsed + opening, max(overhead, 1e-3)
        wanted, least = self.WANTED_FOR_A_TABLE if live[2:] else self.WANTED_FOR_A_PAIR
        count = max(
            round(left / overhead / (1 + factor)),
            min(wanted - self.completed, math.floor(left / overhead / (1 + least))),
            self.fewest_generations - self.completed,
            1,
        )
        self._is_last = count == 1
        seconds = max(left / count - overhead, self.MIN_TURN_TIME * overhead)
        if allowance := self._allowance():
            return planner.timed(live, seconds, allowance, exact=True)
        most = round(self.MAX_CALLS_A_RUN * overhead / self.seconds)
        return planner.timed(live, seconds, min(most, self.MAX_CALLS_A_GENERATION))

    def program_calls(self, measurement: Measurement, rivals: int) -> int:
        share = self.seconds / self.PROGRAM_GENERATIONS / rivals
        calls = min(round(share / measurement.call_seconds), self.MAX_CALLS_A_GENERATION)
        calls = max(self.MIN_PROGRAM_CALLS, calls)
        return min(calls, self._allowance() or calls)

    def progress(self, played: float) -> float:
        generations = (self.completed + played) / self.fewest_generations
        return min(self._elapsed / self.seconds, generations)

    def end_generation(self, seconds: float) -> float:
        self.completed += 1
        is_late = self._is_last or self._elapsed + seconds / 2 > self.seconds
        spent = 1 if is_late else self._elapsed / self.seconds
        done = min(spent, self.completed / self.fewest_generations)
        if done >= 1 or self._allowance() == 0:
            return 1
        if self.question and self.completed >= self._next_look:
            self._next_look = self.completed * self.GROWTH_BETWEEN_LOOKS
            return max(done, self._look(self.question))
        return done

    @property
    def _elapsed(self) -> float:
        return self.clock() - self._started

    def _allowance(self) -> int | None:
        """Return the calls that `--max-runs` leaves this generation, which may not use them all."""
        if (most := self.max_runs) is None:
            return None
        used = max(sum(map(_calls_in, each.generations)) for each in self.measurements)
        return max(0, min(math.ceil(most / COUNTED_GENERATIONS), most - used))

    def _look(self, question: Question) -> float:
        """Act on the evidence so far, and return the fraction done that it alone shows."""
        if self.measurements[2:]:
            self._drop_losers(question.evidence(self.alpha))
        return 0

    def _drop_losers(self, evidence: Evidence) -> None:
        for loser in () if self.max_runs else evidence.losers:
            loser.is_dropped = True


@dataclass(eq=False)
class ByDecision(ByTime):
    """Ends as soon as the question is settled, and times only those that bear on it.

    `seconds` is its limit.
    """

    # Every look is a chance of a false verdict. The table gets about half of the 5%. To act on a
    # difference earlier, it must hold at the second figure over the number of generations.
    alpha, EARLY_ALPHA = 0.025, 0.02
    # Where a round scatters this many times as much as a process's bias, in variance, a generation
    # gains most for its cost with sqrt(this * overhead / a round's time) rounds.
    ROUND_OVER_PROCESS = 8
    # Of the overhead. Turns that are a little too long or too short lose next to nothing.
    USUAL_TURN_TIME = 0.4
    ends_early = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.activity = f"timing until it is decided, usually within {self.seconds:.0f} s"

    def shortfall(self) -> str | None:
        if not self.question or (evidence := self.question.evidence(self.alpha)).is_settled:
            return None
        what = "the size of the lead was precise" if evidence.is_decided else "the answer was plain"
        return f"The usual time ran out before {what}. `--until 1%` measures longer."

    def rounds(
        self, planner: RoundPlanner, live: Sequence[Measurement], opening: float, overhead: float
    ) -> list[Round]:
        lengths, overhead = planner.turn_lengths(live), max(overhead, 1e-3)
        a_round = len(live) * min(sum(lengths[each]) * each.call_seconds for each in live)
        best = math.sqrt(self.ROUND_OVER_PROCESS * a_round * overhead)
        # A table's first generations mostly show who can win, which takes few calls.
        most = self.TURN_TIME_WITH_SPARE_CALLS if live[2:] else self.TURN_TIME
        left = self.seconds - self._elapsed + opening
        room = left / max(1, self.fewest_generations - self.completed) - overhead
        seconds = max(min(best, most * overhead, room), self.USUAL_TURN_TIME * overhead)
        return planner.timed(live, seconds, self.MAX_CALLS_A_GENERATION)

    def _look(self, question: Question) -> float:
        shown = question.evidence(self.alpha)
        if not (shown.is_settled or shown.outpaced):
            return 0
        certain = question.evidence(self.EARLY_ALPHA / self.completed)
        for measurement in certain.outpaced:
            measurement.is_dropped = True
        # An end that comes with the precision, whatever the verdict, favours no false one.
        waived = max(0, shown.leads - certain.leads) if shown.is_precise else 0
        is_plain = shown.is_settled and certain.claims + waived >= shown.claims
        return float(is_plain and self.completed >= self.fewest_generations)


@dataclass(eq=False, kw_only=True)
class ByPrecision(ByTime):
    """Ends early when the intervals that matter are narrow enough. `seconds` is its limit."""

    # Stopping on narrow intervals favours those that are narrow by luck.
    alpha = 0.02
    # The spread of fewer generations is too often small by luck.
    MIN_GENERATIONS = 8

    margin: float
    _was_narrow = False

    def shortfall(self) -> str | None:
        margin = self.question.evidence(self.alpha).margin if self.question else 0
        if margin <= self.margin:
            return None
        reached = f"±{margin:.1%}" if margin < 1 else "no useful interval"
        return (
            f"--until {100 * self.margin:g}% was not reached within the limit: it got to "
            f"{reached}. Allow more with {'--max-runs or ' if self.max_runs else ''}--time."
        )

    def _look(self, question: Question) -> float:
        evidence, count = question.evidence(self.alpha), self.completed
        # The ratio of a row that the user named is held to the margin, however far behind it is.
        if not evidence.losers_matter:
            self._drop_losers(evidence)
        # Twice running, so that one lucky look does not end it.
        is_narrow = evidence.margin <= self.margin and count >= self.MIN_GENERATIONS - 1
        if is_narrow and self._was_narrow:
            return 1
        self._was_narrow = is_narrow
        needed = count * max(evidence.margin / self.margin, 1) ** 2
        return count / max(self.GROWTH_BETWEEN_LOOKS * needed, self.MIN_GENERATIONS)


def _calls_in(generation: Generation) -> int:
    summarized = generation.summary and generation.summary.calls
    return summarized or sum(map(len, generation.turns_ns))
