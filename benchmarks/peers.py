"""The error of a ratio from edgegauge, and from the makers' own programs in as much wall time.

Usage: python benchmarks/peers.py TRIALS SECONDS MODEL.tflite...

Each trial compares a model with itself, so the true ratio is 1. A maker's program runs twice, for
half of the time each, as a user would compare two files. All have one thread.
"""

import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from edgegauge.sources.resolve import resolve

PROGRAMS = Path(sys.executable).parent
QUIET = {"OPENVINO_TELEMETRY_OPTOUT": "1"}


def output_of(*command: object) -> str:
    # No route out, since the makers' programs report their use.
    words = ["unshare", "--user", "--map-root-user", "--net", *map(str, command)]
    return subprocess.check_output(
        words, env=os.environ | QUIET, text=True, stderr=subprocess.DEVNULL
    )


def edgegauge_ratio(model: Path, runtime: str, seconds: float) -> float:
    flags = ["-r", runtime, "-r", runtime, f"--time={seconds}", "--json=-", "--quiet"]
    record = json.loads(output_of(sys.executable, "-m", "edgegauge", "run", model, *flags))
    return record["rows"][1]["versus"]["ratio"]


def benchmark_app(model: Path, calls: int) -> float:
    flags = ["-hint", "none", "-nthreads", 1, "-api", "sync", "-infer_precision", "f32"]
    text = output_of(PROGRAMS / "benchmark_app", "-m", model, *flags, "-niter", calls)
    return float(re.findall(r"Median: +([\d.]+) ms", text)[0])


def litert_benchmark(model: Path, calls: int) -> float:
    with tempfile.NamedTemporaryFile("r") as result:
        flags = ["--num_threads", 1, "--num_runs", calls, "--result_json", result.name]
        output_of(PROGRAMS / "litert-benchmark", "--model", model, *flags)
        return json.load(result)["latency"]["median_ms"]


def rms_error(ratios: list[float]) -> float:
    return math.sqrt(statistics.fmean(math.log(ratio) ** 2 for ratio in ratios))


def main(trials: str, seconds: str, *models: str) -> None:
    for name in models:
        model = resolve(name).model.path
        for runtime, program in (("openvino", benchmark_app), ("litert", litert_benchmark)):
            edgegauge_ratio(model, runtime, 0.1)  # Fills the caches.
            started = time.monotonic()
            ms = program(model, 5)
            start_seconds = time.monotonic() - started - 5 * ms / 1000
            ours, theirs = [], []
            for _ in range(int(trials)):
                started = time.monotonic()
                ours.append(edgegauge_ratio(model, runtime, float(seconds)))
                half = (time.monotonic() - started) / 2
                calls = max(1, round(1000 * (half - start_seconds) / ms))
                theirs.append(program(model, calls) / program(model, calls))
            errors = rms_error(ours), rms_error(theirs)
            print(
                f"{name}, {ms:.0f} ms a call: rms error {errors[0]:.2%}, and {program.__name__}'s "
                f"{errors[1]:.2%}; {errors[0] / errors[1]:.2f} of it",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
