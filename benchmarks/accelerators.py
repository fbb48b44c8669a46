"""Whether this machine's GPU and NPU rows can be trusted, in under 5 minutes and offline.

Usage: python benchmarks/accelerators.py [--emulated] [CANDIDATE...]

Without a candidate, it takes each accelerator that `doctor` finds. For each it prints a Markdown
row: the check's verdicts at fp32 and fp16, edgegauge's time over that of a bare loop on the
exported example, and the rms error between identical candidates. `--emulated` times a software GPU
too, which tests this script and says nothing of any GPU.
"""

import argparse
import contextlib
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import edgegauge
from edgegauge.record import schema
from edgegauge.runtimes.candidates import Candidate, parse_candidates

# What is started by then ends within the five minutes.
SECONDS, SECONDS_PER_RUN, MAX_TRIALS = 220, 2, 6
TIMED = "zoo:mobilenet_v2_0.5_128"
# Each has its graph, and the shape of each weight.
GRAPHS = {
    "attention": (
        """(float[1,64,96] x) => (float[1,64,96] y) {
            q = MatMul(x, a)
            k = MatMul(x, b)
            t = Transpose<perm = [0, 2, 1]>(k)
            s = MatMul(q, t)
            p = Softmax<axis = -1>(s)
            v = MatMul(p, x)
            r = Add(v, x)
            y = LayerNormalization(r, gain, bias)
        }""",
        {"a": (96, 96), "b": (96, 96), "gain": (96,), "bias": (96,)},
    ),
    "upsampling": (
        """(float[1,3,64,64] x) => (float[1,4,64,64] y) {
            c = Conv<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x, a)
            r = Relu(c)
            u = ConvTranspose<kernel_shape = [2, 2], strides = [2, 2]>(r, b)
            j = Concat<axis = 1>(u, x)
            z = Conv<kernel_shape = [1, 1]>(j, d)
            y = Sigmoid(z)
        }""",
        {"a": (16, 3, 3, 3), "b": (16, 8, 2, 2), "d": (4, 11, 1, 1)},
    ),
    # It must be `wrong` at fp16, or that is not the precision which ran.
    "overflow": (
        """(float[1,8,16,16] x) => (float[1,8,16,16] y) {
            a = Conv<kernel_shape = [1, 1]>(x, large1)
            b = Relu(a)
            c = Conv<kernel_shape = [1, 1]>(b, large2)
            d = Relu(c)
            y = Conv<kernel_shape = [1, 1]>(d, small)
        }""",
        dict.fromkeys(("large1", "large2", "small"), (8, 8, 1, 1)),
    ),
}
SCALES = {"large1": 2e3, "large2": 2e3, "small": 1e-3}
BARE_LOOP = """
import json, statistics, time
import numpy as np
from example import run
ports = json.load(open("contract.json"))["inputs"]
inputs = {p["name"]: np.random.rand(*p["shape"]).astype(p["dtype"]) for p in ports}
for seconds in (0.5, 1.0):
    end, times = time.perf_counter() + seconds, []
    while (start := time.perf_counter()) < end or len(times) < 3:
        run(inputs)
        times.append(time.perf_counter() - start)
print(1000 * statistics.median(times))
"""


def write_models(folder: Path) -> dict[str, str]:
    models = {"MobileNet": TIMED, "MobileNet int8": f"{TIMED}_int8"}
    random = np.random.default_rng(0)
    for name, (graph, shapes) in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> net {graph}')
        for weight, shape in shapes.items():
            values = random.normal(0, SCALES.get(weight, 0.1), shape).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
        onnx.save(model, models.setdefault(name, str(folder / f"{name}.onnx")))
    return models


def present() -> list[str]:
    found = [f"{r.runtime}:{r.backend}" for r in edgegauge.doctor().rows if r.status == "ok"]
    return [text for text in found if parse(text).backends[0].device != "cpu"]


def parse(text: str) -> Candidate:
    return parse_candidates([text], [1])[0]


def verdicts(text: str, model: str) -> str:
    """At fp32 and fp16, or at the one precision of a backend that has no choice."""
    candidate = parse(text)
    has_choice = "precision" in candidate.runtime.options_help(candidate.backends[0].name)
    has_choice &= "precision" not in candidate.options
    texts = [f"{text},precision={each}" for each in ("fp32", "fp16")] if has_choice else [text]
    rows = edgegauge.run(model, texts, runs=1, warmup=0).rows
    cells = (f"{row.applied.precision or ''} {row.outcome}" for row in rows if not row.repaired)
    return ", ".join(dict.fromkeys(map(str.strip, cells)))


def bare_milliseconds(text: str, exported: str) -> float:
    command = [parse(text).runtime.python or sys.executable, "-c", BARE_LOOP]
    done = subprocess.run(command, cwd=Path(exported).parent, capture_output=True, check=True)
    return float(done.stdout.split()[-1])


def timing(text: str, folder: str, deadline: float) -> list[str]:
    """Each trial is a run of two identical candidates, and then the bare loop."""
    errors, ratios, seconds = [], [], 0.0
    while len(errors) < MAX_TRIALS and (started := time.monotonic()) + seconds < deadline:
        record = edgegauge.run(TIMED, [text, text], time=SECONDS_PER_RUN, export=folder)
        first, second = record.rows
        if not second.versus:
            return [first.applied.device or "", "no time", first.reason or "it is emulated"]
        errors.append(math.log(second.versus.ratio))
        with contextlib.suppress(subprocess.CalledProcessError):
            bare = bare_milliseconds(text, first.exported or second.exported)
            ratios.append(first.latency_ms.typical / bare)
        seconds = time.monotonic() - started
    if not errors:
        return ["", "out of time", "name it alone"]
    rms = math.sqrt(statistics.fmean(error**2 for error in errors))
    over = "its example does not run"
    if ratios:
        over = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    return [first.applied.device or "", over, f"{rms:.2%} in {len(errors)} trials"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidates", nargs="*")
    parser.add_argument("--emulated", action="store_true")
    arguments, end = parser.parse_args(), time.monotonic() + SECONDS
    if arguments.emulated:
        schema.SOFTWARE_DEVICE = re.compile("(?!)")
    if not (texts := arguments.candidates or present()):
        raise SystemExit("No GPU or NPU backend works here. `edgegauge doctor` says why.")
    with tempfile.TemporaryDirectory() as folder:
        models = write_models(Path(folder))
        headings = ["Backend", *models, "Device", "Over a bare loop", "Identical candidates"]
        print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        for done, text in enumerate(texts):
            deadline = time.monotonic() + (end - time.monotonic()) / (len(texts) - done)
            cells = [
                verdicts(text, model) if time.monotonic() < deadline else "out of time"
                for model in models.values()
            ]
            cells += timing(text, f"{folder}/export{done}", deadline)
            print(f"| `{text}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
