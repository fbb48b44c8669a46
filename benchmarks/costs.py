"""What edgegauge itself costs in wall time and memory, and what a repair gains.

Usage: python benchmarks/costs.py CORPUS/models
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import edgegauge

SIX = ["litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite-micro"]
LARGE_SIDE = 11_200
WRITE_LARGE = f"""
import sys, numpy, onnx
model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["" : 17]> '
    'g (float[1,{LARGE_SIDE}] x) => (float[1,{LARGE_SIDE}] y) {{ y = MatMul(x, w) }}'
)
weights = numpy.random.default_rng(0).standard_normal(({LARGE_SIDE}, {LARGE_SIDE}), "f")
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
onnx.save(model, sys.argv[1])
"""
RUN_LARGE = """
import sys, edgegauge
from edgegauge.worker.memory import peak_bytes
(row,) = edgegauge.run(sys.argv[1], "onnxruntime", runs=3).rows
print(f"{row.check.verdict}, controller's peak {peak_bytes() / 1e6:.0f} MB")
"""


def wall_time(repeats: int, *arguments: str) -> str:
    """The median, after one run that warms the caches."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "edgegauge", *arguments], capture_output=True, check=True
        )
        seconds.append(time.perf_counter() - start)
    return f"{statistics.median(seconds[1:]):.2f} s"


def main(folder: str) -> None:
    vww = f"{folder}/tflite/vww_96_float.tflite"
    print("--help:", wall_time(11, "--help"))
    print("one runtime on VWW:", wall_time(5, "run", vww, "-r", "litert"))
    print("six runtimes on VWW:", wall_time(3, "run", vww, *(f"-r{name}" for name in SIX)))
    versus = edgegauge.run(f"{folder}/onnx/version-RFB-320.onnx", "onnxruntime").rows[1].versus
    gain, low, high = (1 / ratio for ratio in (versus.ratio, versus.high, versus.low))
    print(f"repaired RFB-320: {gain:.2f} times as fast [{low:.2f}, {high:.2f}]")
    with tempfile.TemporaryDirectory() as scratch:
        large = Path(scratch, "large.onnx")
        subprocess.run([sys.executable, "-c", WRITE_LARGE, large], check=True)
        print(f"a model of {large.stat().st_size / 1e6:.0f} MB: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", RUN_LARGE, large], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
