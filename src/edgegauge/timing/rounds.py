"""Plans one generation's rounds: how many, on which inputs, and who plays each."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgegauge.stats.latency import evenly
from edgegauge.timing.measurement import MAX_CALLS_A_TURN, Measurement

# Candidates this close in speed make equally many calls a turn.
CLOSE_IN_SPEED = 1.5
# No one gets more than this many times the quickest's time, or one slow candidate would leave
# those that matter a few calls each. It sits out some rounds.
MAX_TIME_OVER_QUICKEST = 2.5
# One that sits out rounds still meets every input within this many generations.
MAX_GENERATIONS_A_PASS = 3
# With `--runs`, a generation's calls are spread over this many rounds.
FIXED_ROUNDS = 16
# So that most of a turn counts.
MIN_CALLS_AFTER_LEAD_IN, FEW_INPUTS = 2, 8
QUICK_CALL_SECONDS = 0.002


class Round(NamedTuple):
    sample: int
    # The steady calls of a turn: exactly with `--runs`, or else at most.
    calls: int
    players: set[Measurement]


class TurnLength(NamedTuple):
    lead_in: int
    steady: int


class ProgramTurn(NamedTuple):
    """One process of a maker's program."""

    sample: int
    calls: int
    warmup: int


def split(total: int, parts: int) -> list[int]:
    return [total // parts + (part < total % parts) for part in range(parts)]


class RoundPlanner:
    """For samples that do not depend on each other. Each generation goes on with the next input."""

    times_copies = True

    def __init__(self, inputs: int) -> None:
        self.inputs, self.next_input = inputs, 0

    def turn_lengths(self, measurements: Sequence[Measurement]) -> dict[Measurement, TurnLength]:
        """Give close rivals the quickest one's length, since a longer turn is an advantage."""
        lengths, leader = {}, None
        quickest = min(each.call_seconds for each in measurements)
        for measurement in sorted(
            measurements, key=lambda each: (-each.steady_calls, each.call_seconds)
        ):
            if (
                leader is None
                or leader.steady_calls > CLOSE_IN_SPEED * measurement.steady_calls + 0.5
                or measurement.call_seconds > MAX_TIME_OVER_QUICKEST * leader.call_seconds
            ):
                leader = measurement
            lead_in, steady = leader.lead_in_calls, leader.steady_calls
            # With many inputs, or the few turns of one that is far behind, each call is better
            # spent on another input.
            is_close = leader.call_seconds <= MAX_TIME_OVER_QUICKEST * quickest
            if lead_in and is_close and self.inputs <= FEW_INPUTS:
                steady = max(steady, MIN_CALLS_AFTER_LEAD_IN)
            lengths[measurement] = TurnLength(lead_in, steady)
        return lengths

    def has_calls_to_spare(self, live: Sequence[Measurement]) -> bool:
        """Whether more processes would add more precision than more calls in each."""
        return min(each.call_seconds for each in live) < QUICK_CALL_SECONDS

    def program_turns(
        self, measurement: Measurement, index: int, calls: int, warmup: int, *, exact: bool
    ) -> list[ProgramTurn]:
        """Return the processes that a program gets in the generation of that index."""
        return [ProgramTurn(index % self.inputs, calls, warmup)]

    def fixed(self, live: Sequence[Measurement], calls: int) -> list[Round]:
        """Return rounds that give each candidate exactly that many calls."""
        count = self._whole_passes(min(calls, max(FIXED_ROUNDS, self.inputs)))
        return [Round(self._take_input(), each, {*live}) for each in split(calls, count)]

    def timed(
        self, live: Sequence[Measurement], seconds: float, max_calls: int, *, exact: bool = False
    ) -> list[Round]:
        """Return rounds of about that length in all. With `exact`, `max_calls` is the user's."""
        lengths = self.turn_lengths(live)
        costs = {each: sum(lengths[each]) * max(each.call_seconds, 1e-9) for each in live}
        quickest = min(live, key=costs.__getitem__)
        longest = MAX_TIME_OVER_QUICKEST * costs[quickest]
        count = round(seconds / sum(min(cost, longest) for cost in costs.values()))
        most = max_calls if exact else max_calls // max(each.steady for each in lengths.values())
        count = self._whole_passes(max(1, min(count, most)), round_up=count + self.inputs <= most)
        calls = split(max_calls, count) if exact else [MAX_CALLS_A_TURN] * count
        rounds = [Round(self._take_input(), each, set()) for each in calls]
        # Each plays only rounds that the quicker ones play, so that any two have pairs.
        share = rounds
        for measurement in sorted(live, key=costs.__getitem__):
            fewest = math.ceil(self.inputs / MAX_GENERATIONS_A_PASS)
            if count < self.inputs:
                # These inputs may not come round again.
                fewest = sum(not measurement.turns_by_input[each.sample] for each in share)
            turns = max(fewest, math.ceil(min(1, longest / costs[measurement]) * count))
            share = _share_of(share, turns, measurement.turns_by_input)
            for chosen in share:
                chosen.players.add(measurement)
        return rounds

    def _whole_passes(self, count: int, *, round_up: bool = False) -> int:
        if count < self.inputs:
            return count
        return self.inputs * ((count + (self.inputs // 2 if round_up else 0)) // self.inputs)

    def _take_input(self) -> int:
        sample, self.next_input = self.next_input, (self.next_input + 1) % self.inputs
        return sample


def _share_of(rounds: list[Round], count: int, played: Mapping[int, int]) -> list[Round]:
    """Choose that many rounds, spread over the generation, on the inputs played least."""
    if count >= len(rounds):
        return rounds
    by_input: dict[int, list[Round]] = {}
    for each in rounds:
        by_input.setdefault(each.sample, []).append(each)
    wanted: Counter[int] = Counter()
    for _ in range(count):
        left = (sample for sample, all_ in by_input.items() if wanted[sample] < len(all_))
        wanted[min(left, key=lambda sample: played.get(sample, 0) + wanted[sample])] += 1
    chosen = []
    for place, (sample, turns) in enumerate(wanted.items()):
        # Each input starts further on, or all the turns would fall into the first pass.
        skipped = place * len(by_input[sample]) // turns // len(wanted)
        chosen += evenly(by_input[sample][skipped:], turns)
    return chosen
