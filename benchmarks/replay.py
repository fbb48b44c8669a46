"""How true a replay is to its program, what recording costs, and the memory of long captures.

python benchmarks/replay.py program PAIRS COMMAND...    # a program that calls ONNX Runtime
python benchmarks/replay.py memory
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import psutil

import edgegauge
from edgegauge.stats.intervals import trimmed_interval

EDGEGAUGE = [sys.executable, "-m", "edgegauge"]
# The program's own time in its calls, from a clock that shares no code with the recorder.
CLOCK = """
import atexit, os, time
import onnxruntime
run, total = onnxruntime.InferenceSession.run, [0]
def timed(*arguments, **keywords):
    start = time.perf_counter_ns()
    outputs = run(*arguments, **keywords)
    total[0] += time.perf_counter_ns() - start
    return outputs
onnxruntime.InferenceSession.run = timed
atexit.register(lambda: total[0] and open(os.environ["CLOCK_FILE"], "w").write(str(total[0])))
"""
CALLER = """
import sys, numpy as np, onnxruntime as ort
calls, size = map(int, sys.argv[2:])
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session, random = ort.InferenceSession(sys.argv[1], options), np.random.default_rng(0)
for number in range(calls):
    session.run(None, {"x": random.random(size + number % 7, "f")})
"""


def wall_seconds(command: list[str], **environment: str) -> float:
    started = time.monotonic()
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.monotonic() - started


def describe(ratios: list[float]) -> str:
    centre, half_width = trimmed_interval([*map(math.log, ratios)])
    low, high = math.exp(centre - half_width), math.exp(centre + half_width)
    return f"{math.exp(centre):.3f} [{low:.3f}, {high:.3f}]"


def compare_with_program(folder: Path, pairs: int, command: list[str]) -> None:
    (folder / "sitecustomize.py").write_text(CLOCK)
    costs, ratios = [], []
    for number in range(pairs):
        capture = folder / f"capture{number}"
        recording = [*EDGEGAUGE, "capture", "--output", str(capture), "--", *command]
        sides = [recording, command][:: 1 if number % 2 else -1]
        seconds = {side is command: wall_seconds(side) for side in sides}
        costs.append(seconds[False] / seconds[True])
    used = edgegauge.run(capture, "onnxruntime", runs=1).models[0].captured
    assert used
    for _ in range(pairs):
        wall_seconds(command, PYTHONPATH=str(folder), CLOCK_FILE=str(folder / "ns"))
        replayed = edgegauge.run(capture, used.candidate, runs=1).rows[0].latency_ms.typical or 0
        ratios.append(1e6 * replayed / int((folder / "ns").read_text()))
    print(f"{used.calls} calls on {used.candidate}")
    print(f"wall time with the recorder over that without: {describe(costs)}")
    print(f"replayed time over the program's own: {describe(ratios)}")


def peak_bytes(command: list[str]) -> int:
    """Return the most that a command and all its children held together."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        try:
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    assert process.returncode == 0
    return peak


def compare_memory(folder: Path) -> None:
    graph = '<ir_version: 8, opset_import: ["" : 17]> g (float[n] x) => (float[n] y) {y = Tanh(x)}'
    onnx.save(onnx.parser.parse_model(graph), model := str(folder / "tanh.onnx"))
    for calls, size in ((10_000, 64), (100_000, 64), (50, 10**6), (500, 10**6)):
        capture = str(folder / f"{calls}x{size}")
        program = [sys.executable, "-c", CALLER, model, str(calls), str(size)]
        wall_seconds([*EDGEGAUGE, "capture", "--output", capture, "--", *program])
        peak = peak_bytes([*EDGEGAUGE, "run", capture, "-q", "-r", "onnxruntime", "--runs", "3"])
        stored = calls * size * np.float32().itemsize
        print(f"{calls:,} calls, {stored / 1e6:,.0f} MB: a peak of {peak / 1e6:.0f} MB in all")


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1] == "memory":
            compare_memory(Path(scratch))
        else:
            compare_with_program(Path(scratch), int(sys.argv[2]), sys.argv[3:])
