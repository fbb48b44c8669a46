"""`eval`'s pass over the data beside a bare loop that decodes and invokes, and its memory.

Usage: EDGEGAUGE_TEST_TOOLS=... python benchmarks/evaluation.py CORPUS

adb is the tests' phone, which is this machine. The two kinds of loop alternate.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import edgegauge

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from rigs.phone import Phone

TRIALS, COPIES = 3, 30
BARE = """
import gzip, sys, time
from pathlib import Path
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
model, data = Interpreter(sys.argv[1], num_threads=1), Path(sys.argv[2])
model.allocate_tensors()
(given,), (taken,) = model.get_input_details(), model.get_output_details()
def samples():
    if data.suffix == ".gz":
        for pixels in np.frombuffer(gzip.open(data).read()[16:], "u1").reshape(-1, 784):
            yield pixels.astype("f") / 255
        return
    for line in data.read_text().splitlines():
        path = data.parent / line.split(",")[0]
        if path.suffix == ".bin":
            yield np.fromfile(path, "i1")
        else:
            size = tuple(given["shape"][1:3])
            pixels = np.asarray(Image.open(path).convert("RGB").resize(size, Image.BILINEAR))
            yield pixels if given["dtype"] == np.uint8 else pixels.astype("f") / 255
start = time.monotonic()
for sample in samples():
    model.set_tensor(given["index"], sample.reshape(given["shape"]))
    model.invoke()
    model.get_tensor(taken["index"]).argmax()
print(time.monotonic() - start)
"""
PEAK = """
import sys, edgegauge
edgegauge.evaluate(sys.argv[1], data=sys.argv[2], limit=int(sys.argv[3]), time=0.1)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def figure_from(script: str, *arguments: object) -> float:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def main(corpus: str) -> None:
    models, data = Path(corpus, "models/tflite"), Path(corpus, "datasets").absolute()
    folder = Path(tempfile.mkdtemp())
    photographs = sorted((data / "coco_val2017/images").iterdir()) * COPIES
    for number, path in enumerate(photographs):
        (folder / f"{number}.jpg").symlink_to(path)
    (folder / "list.csv").write_text("".join(f"{n}.jpg,{n % 2}\n" for n in range(len(photographs))))
    cases = [
        ("mobilenet_v2_1.0_224_quant", folder / "list.csv", len(photographs)),
        ("vww_96_float", folder / "list.csv", len(photographs)),
        ("kws_ref_model", data / "kws01/y_labels.csv", 1000),
        ("conv_fc_mnist", data / "mnist/t10k-images-idx3-ubyte.gz", 10000),
    ]
    phone = Phone(
        Path(tempfile.mkdtemp(prefix="rig")), Path(os.environ["EDGEGAUGE_TEST_TOOLS"], "phone")
    )
    os.environ["PATH"] = f"{phone.bin}:{os.environ['PATH']}"
    print(
        "| Model | Throughput over the bare loop's | Over adb | Peak memory at ten times the "
        "samples |"
    )
    try:
        for name, path, count in cases:
            model, shares = models / f"{name}.tflite", {"local": [], Phone.target: []}
            for _ in range(TRIALS):
                bare = figure_from(BARE, model, path)
                for target, found in shares.items():
                    record = edgegauge.evaluate(model, data=path, target=target, time=0.1)
                    found.append(bare / record.rows[0].accuracy.seconds)
            few, many = (figure_from(PEAK, model, path, n) for n in (count // 10, count))
            medians = " | ".join(f"{statistics.median(found):.0%}" for found in shares.values())
            print(f"| {name} | {medians} | {many / few - 1:+.1%} |", flush=True)
    finally:
        phone.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
