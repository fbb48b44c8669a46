"""How well a 3-second run tells two candidates apart, beside measuring one after the other.

Usage: python benchmarks/precision.py MODEL.tflite [TRIALS [RECORDING.json]]

The three kinds of trial alternate, so that all meet the same machine. RECORDING gets the raw
turns of the identical pairs, cut short, for the tests of the statistics.
"""

import json
import math
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import edgegauge

sys.path.append(str(Path(__file__).parent.parent / "tests" / "plugin"))

SECONDS = 3
PLANTED = 0.03
RECORDED_PAIRS, RECORDED_TURNS, RECORDED_CALLS = 24, 12, 5
# As the makers' tools do it: one process, a warm-up, and the mean of a fixed time.
ALONE = """
import sys, time
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1], num_threads=1)
interpreter.allocate_tensors()
for seconds in (0.4, 1.0):
    start, calls = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        interpreter.invoke()
        calls += 1
print((time.perf_counter() - start) / calls)
"""


def alone(model: str) -> float:
    command = [sys.executable, "-c", ALONE, model]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def rms_error(ratios: list[float], truth: float = 1.0) -> str:
    errors = [math.log(ratio / truth) for ratio in ratios]
    rms = math.sqrt(statistics.fmean(error**2 for error in errors))
    return f"{rms:.2%} (worst {max(map(abs, errors)):.2%})"


def shortened(record: edgegauge.Record) -> list[list[list[list[int]]]]:
    return [
        [[turn[:RECORDED_CALLS] for turn in g.turns_ns[:RECORDED_TURNS]] for g in row.generations]
        for row in record.rows
    ]


def main(model: str, trials: str = "40", recording: str = "") -> None:
    identical, planted, sequential = [], [], []
    edgegauge.run(model, "litert", runs=1)  # Warms the caches.
    for _ in range(int(trials)):
        identical.append(edgegauge.run(model, ["litert", "litert"], time=SECONDS))
        slowed = ["faulty", f"faulty,slower={PLANTED}"]
        planted.append(edgegauge.run(model, slowed, time=SECONDS).rows[1].versus)
        sequential.append(alone(model) / alone(model))
    pairs = [record.rows[1].versus for record in identical]
    generations = statistics.median(record.models[0].generations for record in identical)
    print(f"{trials} trials of each; {generations:g} generations in {SECONDS} s")
    print("one after the other, rms error:", rms_error(sequential))
    print("edgegauge, rms error:", rms_error([pair.ratio for pair in pairs]))
    print("  verdicts:", dict(Counter(pair.verdict for pair in pairs)))
    print("  intervals that cover 1:", sum(pair.low <= 1 <= pair.high for pair in pairs))
    print(f"planted {PLANTED:.0%}, verdicts:", dict(Counter(pair.verdict for pair in planted)))
    print("  rms error:", rms_error([pair.ratio for pair in planted], 1 + PLANTED))
    if recording:
        recorded = [shortened(record) for record in identical[:RECORDED_PAIRS]]
        Path(recording).write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
