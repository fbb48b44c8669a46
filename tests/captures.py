"""Captures for tests: small models with open sizes, and folders in the documented format."""

import json
import shutil

import numpy as np
from models import write_onnx

FEATURES, CLASSES = 24, 12


def tagger_onnx(path, seed=0, classes=CLASSES):
    """Scores each position of a batch of sequences."""
    random = np.random.default_rng(seed)
    constants = {
        "first": random.normal(0, 0.3, (FEATURES, 64)).astype("f"),
        "second": random.normal(0, 0.3, (64, classes)).astype("f"),
    }
    graph = f"""(float[batch,length,{FEATURES}] x) => (float[batch,length,{classes}] logits) {{
        hidden = MatMul(x, first)
        bent = Tanh(hidden)
        logits = MatMul(bent, second) }}"""
    return write_onnx(path, graph, constants)


def smoother_onnx(path):
    """An image in, and an image of the same size out."""
    kernel = np.random.default_rng(0).normal(0, 0.3, (4, 3, 3, 3)).astype("f")
    graph = """(float[1,3,height,width] image) => (float[1,4,height,width] map) {
        map = Conv<pads = [1, 1, 1, 1]>(image, kernel) }"""
    return write_onnx(path, graph, {"kernel": kernel})


def sequences(*lengths, batch=1, seed=0):
    random = np.random.default_rng(seed)
    return [{"x": random.normal(size=(batch, n, FEATURES)).astype("f")} for n in lengths]


def images(*sides):
    random = np.random.default_rng(1)
    return [{"image": random.random((1, 3, n, n + 4), "f")} for n in sides]


def write_capture(folder, calls, *, ending="finished", kept=None, **session):
    """`calls` are (model's file, inputs) or (model's file, inputs, nanoseconds), 1 ms apart.

    Those after the first `kept` have no values.
    """
    (folder / "calls").mkdir(parents=True)
    header = {"format": 1, "max_bytes": 2**20, "run_ns": 10**9, "ending": ending}
    (folder / "capture.json").write_text(json.dumps(header))
    ids, now = {}, 0
    with open(folder / "calls/1.jsonl", "w") as lines, open(folder / "calls/1.bin", "wb") as values:
        for number, (model, sample, *given) in enumerate(calls):
            if model not in ids:
                ids[model] = len(ids)
                (folder / "models" / model.stem).mkdir(parents=True)
                shutil.copy(model, folder / "models" / model.stem)
                runtime = "litert" if model.suffix == ".tflite" else "onnxruntime"
                line = {"kind": "session", "id": ids[model], "runtime": runtime, "threads": 1}
                line |= {"model": f"{model.stem}/{model.name}", **session}
                print(json.dumps(line), file=lines)
            inputs, ns = [], given[0] if given else 3_000_000
            for name, array in sample.items():
                offset = values.tell() if kept is None or number < kept else None
                values.write(b"" if offset is None else array.tobytes())
                inputs.append([name, array.dtype.name, array.shape, offset, array.nbytes])
            line = {"kind": "call", "session": ids[model], "start_ns": now, "ns": ns}
            print(json.dumps({**line, "inputs": inputs}), file=lines)
            now += ns + 1_000_000
    return folder
