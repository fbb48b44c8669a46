"""How well `--time 10` tells two candidates apart on models of real size, beside a bare loop.

Usage: python benchmarks/real_size.py [TRIALS [MODEL...]]

Three kinds of trial alternate, so that all meet the same machine: two identical candidates, a bare
paired loop of the same wall time, and a planted slowdown. In the loop, two processes on one core
take single calls in shuffled order, and the medians of its generations are averaged.
"""

import math
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import edgegauge
from edgegauge.sources.resolve import resolve

HERE = Path(__file__).parent
sys.path += [str(HERE / "plugin"), str(HERE.parent / "tests" / "plugin")]

MODELS = ("zoo:mobilenet_v2", "zoo:resnet50", "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
SECONDS, PLANTED, TOKENS, LOOP_GENERATIONS = 10, 0.05, 128, 6
# By format: the runtime, and the one that takes `slower=`.
RUNTIMES = {"tflite": ("litert", "faulty"), "onnx": ("onnxruntime", "slowed")}
LOOP_WORKER = f"""
import os, sys, time
import numpy as np
path, core = sys.argv[1:]
os.sched_setaffinity(0, [int(core)])
if path.endswith(".tflite"):
    from ai_edge_litert.interpreter import Interpreter
    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], np.random.rand(*port["shape"]).astype("f"))
    call = interpreter.invoke
else:
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {{port.name: np.ones((1, {TOKENS}), "q") for port in session.get_inputs()}}
    call = lambda: session.run(None, feed)
while os.read(0, 1):
    start = time.perf_counter_ns()
    call()
    print(time.perf_counter_ns() - start, flush=True)
"""


def one_call(process: subprocess.Popen[bytes]) -> float:
    process.stdin.write(b".")
    process.stdin.flush()
    return math.log(int(process.stdout.readline()))


def bare_loop(path: Path, seconds: float) -> float:
    started, cores, medians = time.monotonic(), sorted(os.sched_getaffinity(0)), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    quiet = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
    for number in range(LOOP_GENERATIONS):
        command = [sys.executable, "-c", LOOP_WORKER, str(path), str(cores[number % len(cores)])]
        pair = [subprocess.Popen(command, env=quiet, **pipes) for _ in range(2)]
        for process in pair:
            one_call(process)
        logs = []
        while not logs or time.monotonic() < started + seconds * (number + 1) / LOOP_GENERATIONS:
            times = {process: one_call(process) for process in random.sample(pair, 2)}
            logs.append(times[pair[1]] - times[pair[0]])
        medians.append(statistics.median(logs))
        for process in pair:
            process.kill()
            process.communicate()
    return math.exp(statistics.fmean(medians))


def rms_error(ratios: list[float], truth: float = 1.0) -> str:
    return f"{math.sqrt(statistics.fmean(math.log(r / truth) ** 2 for r in ratios)):.2%}"


def measure(model: str, trials: int) -> None:
    file = resolve(model).model
    runtime, slowed = RUNTIMES[file.facts.format]
    flags = {"dims": {"sequence_length": TOKENS}} if file.facts.format == "onnx" else {}
    edgegauge.run(model, runtime, time=SECONDS, **flags)  # Warms the caches.
    records, kept, loops, planted = [], [], [], []
    for _ in range(trials):
        started = time.monotonic()
        records.append(edgegauge.run(model, [runtime, runtime], time=SECONDS, **flags))
        wall = time.monotonic() - started
        turns = (turn for row in records[-1].rows for g in row.generations for turn in g.turns_ns)
        kept.append(sum(map(sum, turns)) / 1e9 / wall)
        loops.append(bare_loop(file.path, wall))
        rivals = [slowed, f"{slowed},slower={PLANTED}"]
        planted.append(edgegauge.run(model, rivals, time=SECONDS, **flags).rows[1].versus)
    pairs = [record.rows[1].versus for record in records]
    margins = [pair.high / pair.ratio - 1 for pair in pairs]
    call = statistics.median(record.rows[0].latency_ms.typical for record in records)
    generations = statistics.median(record.models[0].generations for record in records)
    print(f"{model}: {call:.1f} ms a call, {trials} trials, {generations:g} generations")
    print(f"  wall time in kept calls: {statistics.median(kept):.0%} (least {min(kept):.0%})")
    print(f"  rms error: {rms_error([p.ratio for p in pairs])}; bare loop: {rms_error(loops)}")
    print(f"  interval: ±{statistics.median(margins):.1%} (widest ±{max(margins):.1%})")
    print("  verdicts:", dict(Counter(pair.verdict for pair in pairs)))
    print(f"  planted {PLANTED:.0%}:", dict(Counter(pair.verdict for pair in planted)), end="")
    print(f", rms error {rms_error([pair.ratio for pair in planted], 1 + PLANTED)}", flush=True)


def main(trials: str = "20", *models: str) -> None:
    for model in models or MODELS:
        measure(model, int(trials))


if __name__ == "__main__":
    main(*sys.argv[1:])
