"""Wall time and memory on a model with very slow calls, and on one with very large outputs.

Usage: python benchmarks/extremes.py SLOW_MODEL.onnx LARGE_OUTPUT_MODEL.onnx...

Each runs with an empty cache. Memory is the peak of the sum over edgegauge's processes.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time

import psutil


def measure(model: str, *flags: str, pause: float) -> None:
    command = [sys.executable, "-m", "edgegauge", "run", model, "-r", "onnxruntime", "-q", *flags]
    with tempfile.TemporaryDirectory() as cache:
        started, peak = time.monotonic(), 0
        env = {**os.environ, "EDGEGAUGE_CACHE_DIR": cache}
        process = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(pause)
        seconds = time.monotonic() - started
    print(model, *flags, f"exit {process.returncode}, {seconds:.1f} s, {peak / 1e6:.0f} MB")


def main(slow: str, *large: str) -> None:
    measure(slow, "--time", "15", pause=0.2)
    for model in large:
        measure(model, "--runs", "2", pause=0.005)


if __name__ == "__main__":
    main(*sys.argv[1:])
