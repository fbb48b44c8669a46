"""Each row's time and its interval, on seeded machines whose true times are known."""

import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

from edgegauge.engine.comparison import compare_groups, compare_pairs
from edgegauge.engine.summary import summarize_row
from edgegauge.record.schema import Generation, Row

TRIALS, INPUTS = 300, 5
FLAT = (1.0,) * INPUTS
# A delayed call waits about this long for the processor, in milliseconds.
TIME_SLICE = 4.0


class Candidate(NamedTuple):
    ms: float
    calls_a_turn: int = 1
    # The fraction of its calls that another process delays.
    delayed: float = 0.02
    bias: float = 0.01
    costs: tuple[float, ...] = FLAT
    # It leaves after this many generations, and plays only every so many rounds.
    generations: int | None = None
    stride: int = 1


class Machine(NamedTuple):
    generations: int = 6
    rounds: int = 10
    # Of its speed: the spread between generations, and the change from one to the next.
    wander: float = 0.05
    slope: float = 0.0


def call_times(random, candidate, logs):
    logs = logs + random.normal(0, 0.02, logs.shape)
    delays = (random.random(logs.shape) < candidate.delayed) * random.gamma(4, 1 / 4, logs.shape)
    return candidate.ms * np.exp(logs) + TIME_SLICE * delays


def pace_of(machine, index):
    return machine.slope * (index - (machine.generations - 1) / 2)


@functools.cache
def true_time(candidate, machine):
    """The median call of each input over all such runs, averaged over the inputs."""
    random, count = np.random.default_rng(0), 100_000
    logs = random.normal(0, math.hypot(machine.wander, candidate.bias), count)
    logs += pace_of(machine, random.integers(0, machine.generations, count))
    medians = [
        np.median(call_times(random, candidate, logs + math.log(c))) for c in candidate.costs
    ]
    return float(np.mean(medians))


def measure(random, candidates, machine, named):
    paces = [random.normal(pace_of(machine, n), machine.wander) for n in range(machine.generations)]
    rows = []
    for number, candidate in enumerate(candidates):
        generations = []
        for index, pace in enumerate(paces[: candidate.generations]):
            rounds = np.arange(index % candidate.stride, machine.rounds, candidate.stride)
            inputs = (index * machine.rounds + rounds) % INPUTS
            logs = np.log(candidate.costs)[inputs] + random.normal(pace, candidate.bias)
            times = call_times(random, candidate, np.tile(logs[:, None], candidate.calls_a_turn))
            turns = {"rounds": rounds.tolist(), "inputs": inputs.tolist()}
            turns["turns_ns"] = (1e6 * times).astype(int).tolist()
            generations.append(
                Generation(index=index, load_ns=1, prepare_ns=1, first_ns=1, **turns)
            )
        row = Row(id=str(number), model="m", target="t", runtime="r", candidate="c", named=named)
        summarize_row(row, generations)
        rows.append(row)
    return rows


def busy(delayed, **more):
    return [
        Candidate(0.22, 5, delayed / 2, **more),
        Candidate(0.32, 2, delayed, **more),
        Candidate(3.0, 1, delayed, **more),
    ]


UNEVEN = (1, 4, 2, 9, 1)
SCENES = {
    "quiet": ([Candidate(10), Candidate(10.1), Candidate(30, stride=2)], Machine()),
    "two generations": (busy(0.02), Machine(2, 5)),
    "contention": (busy(0.15), Machine()),
    "heavy contention, three generations": (busy(0.3), Machine(3, 10, 0.01)),
    "heavy contention, one pass each": (busy(0.3), Machine(3, 5, 0.01)),
    "almost half of the calls delayed": (busy(0.42), Machine(3, 10, 0.01)),
    "heavy contention, many generations": (busy(0.3), Machine(12, 10, 0.01)),
    "heavy contention, uneven inputs": (busy(0.3, costs=UNEVEN), Machine(4, 10, 0.01)),
    "a steady winner and noisy rivals": (
        [Candidate(5, bias=0.002), Candidate(8, bias=0.08), Candidate(9, delayed=0.35)],
        Machine(3, 10, 0.002),
    ),
    "losers leave a machine that slows down": (
        [Candidate(5), Candidate(6), Candidate(40, generations=3, stride=3)],
        Machine(12, 10, 0.01, 0.03),
    ),
}


@pytest.mark.parametrize("how", ["ranked", "gated"])
@pytest.mark.parametrize("scene", SCENES)
def test_the_interval_of_every_row_covers_its_true_time(scene, how):
    (candidates, machine), random = SCENES[scene], np.random.default_rng(1)
    # A gate's baseline need not be the fastest.
    candidates = candidates if how == "ranked" else [*candidates[1:], candidates[0]]
    covered = np.zeros(len(candidates))
    for _ in range(TRIALS):
        rows = measure(random, candidates, machine, named=how == "gated")
        if how == "ranked":
            compare_groups([rows])
        else:
            compare_pairs([(row, rows[0]) for row in rows[1:]])
        for number, (row, candidate) in enumerate(zip(rows, candidates, strict=True)):
            latency = row.latency_ms
            assert latency.low <= latency.time <= latency.high
            covered[number] += latency.low <= true_time(candidate, machine) <= latency.high
    assert covered.min() >= 0.93 * TRIALS, covered / TRIALS


def test_a_quiet_machine_keeps_its_intervals_narrow():
    candidates, random = [Candidate(10), Candidate(15)], np.random.default_rng(2)
    tables = [measure(random, candidates, Machine(12, 10, 0.01), False) for _ in range(30)]
    for rows in tables:
        compare_groups([rows])
    assert np.median([rows[1].latency_ms.high / rows[1].latency_ms.time for rows in tables]) < 1.02


def test_one_delayed_call_in_a_turn_of_two_does_not_move_the_time():
    candidates, random = [Candidate(0.22, 5), Candidate(0.32, 2, 0.25)], np.random.default_rng(3)
    tables = [measure(random, candidates, Machine(3, 10, 0.01), False) for _ in range(100)]
    for rows in tables:
        compare_groups([rows])
    assert np.quantile([rows[1].latency_ms.time for rows in tables], 0.9) < 1.05 * 0.32
