"""Whether turns and pauses distort a time: edgegauge's median over that of a bare loop.

Usage: python benchmarks/faithfulness.py MODEL [GENERATIONS [RUNTIME...]]

In each generation fresh workers take their usual turns, all runtimes together. Between the rounds
each one also makes a long run of the same call with nobody in between, which is the bare loop.
Unless runtimes are named, LiteRT at two threads beside ONNX Runtime is then set against
LiteRT alone.
"""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence

import edgegauge
from edgegauge.runners import pool as pool
from edgegauge.stats.intervals import mean_interval
from edgegauge.timing.measurement import Calls, Measurement

BARE_SECONDS, MIN_BARE_CALLS = 0.03, 6
SIX = ["litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite-micro"]


def summary(logs: Sequence[float]) -> str:
    centre, half_width = mean_interval(logs)
    low, high = math.exp(centre - half_width), math.exp(centre + half_width)
    return f"{math.exp(centre):.3f} [{low:.3f}, {high:.3f}]"


def lead_in(turn: pool.Turn) -> int:
    setup, call_seconds = turn.worker.setup, turn.expected_seconds / turn.calls
    return min(turn.calls - 1, Measurement(setup, Calls([], call_seconds)).lead_in_calls)


def against_bare_loops(model: str, runtimes: list[str], threads: int, generations: int) -> None:
    # For each worker: the time of a call in its turn, and in the loop after that.
    pairs, play = defaultdict(list), pool.WorkerPool.play

    def play_with_bare_loops(
        self: pool.WorkerPool, turns: list[pool.Turn], cores: list[int]
    ) -> object:
        played = []
        for start in range(0, len(turns), len(runtimes)):
            ours = turns[start : start + len(runtimes)]
            counts = (round(BARE_SECONDS * t.calls / t.expected_seconds) for t in ours)
            long = [
                t._replace(calls=max(MIN_BARE_CALLS, n)) for t, n in zip(ours, counts, strict=True)
            ]
            results, _ = play(self, [*ours, *long], cores)
            played += results[: len(ours)]
            for turn, short, loop in zip(ours, results, results[len(ours) :], strict=False):
                times = short.times[lead_in(turn) :], loop.times[len(loop.times) // 2 :]
                pairs[turn.worker].append([*map(statistics.median, times)])
        return played, {}

    pool.WorkerPool.play = play_with_bare_loops
    try:
        while len(pairs) < generations * len(runtimes):
            record = edgegauge.run(model, runtimes, threads=threads)
            if any(row.status != "ok" for row in record.rows):
                raise SystemExit(edgegauge.render(record))
    finally:
        pool.WorkerPool.play = play
    for name in dict.fromkeys(runtimes):
        own = [each for worker, each in pairs.items() if worker.setup.runtime.name == name]
        logs = [statistics.median(math.log(a / b) for a, b in each) for each in own]
        gap = statistics.median(a - b for each in own for a, b in each) / 1000
        print(f"  {name}: {summary(logs)}, {gap:+.1f} us")


def beside_a_neighbour(model: str, pairs: int) -> None:
    def median(*others: str) -> float:
        record = edgegauge.run(model, ["litert", *others], threads=2, time=1 + len(others))
        return record.rows[0].latency_ms.median

    logs = [math.log(median("onnxruntime") / median()) for _ in range(pairs)]
    print(f"  LiteRT beside ONNX Runtime over LiteRT alone: {summary(logs)}")


def main(model: str, generations: str = "24", *runtimes: str) -> None:
    print("one thread, turns over bare loop")
    against_bare_loops(model, list(runtimes) or SIX, 1, int(generations))
    if runtimes:
        return
    print("two threads")
    against_bare_loops(model, SIX[:2], 2, int(generations))
    beside_a_neighbour(model, int(generations))


if __name__ == "__main__":
    main(*sys.argv[1:])
