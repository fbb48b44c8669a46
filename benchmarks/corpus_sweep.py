"""Runs every model of the test corpus on every runtime, and prints the outcomes as Markdown.

Usage: python benchmarks/corpus_sweep.py CORPUS/models [PATTERN]

Exits with 1 after a traceback or a hang. Every `wrong` is listed with its error, to be judged.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

RUNTIMES = ("litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite-micro", "armnn",
            "paddle-lite", "onert")  # fmt: skip
WORDS = {"wrong": "**wrong**", "unsupported": "no"}
OWN_RUNTIMES = {"tflite": "litert", "onnx": "onnxruntime", "circle": "onert"}
MODEL_SUFFIXES = (".tflite", ".onnx", ".mnn", ".param", ".circle", ".pte", ".nb", ".pdmodel")
# Where the file does not give its shapes.
FLAGS = {
    "silero_vad_16k_op15.onnx": ["--shape", "input=1,576"],
    "RFB-320.param": ["--shape", "input=3,240,320"],
}
HANG_SECONDS = 900


def models_in(folder: Path) -> list[Path]:
    def is_model(path: Path) -> bool:
        unnamed = (path.parent.name, path.suffix) in (("tflite", ".bin"), ("mace", ".pb"))
        return path.suffix in MODEL_SUFFIXES or unnamed

    return sorted(filter(is_model, folder.rglob("*")))


def cell(row: dict[str, Any]) -> str:
    unchecked = row["status"] == "ok" and row["check"]["verdict"] == "unchecked"
    word = "unchecked" if unchecked else row["status"]
    return ("repaired: " if row["repaired"] else "") + WORDS.get(word, word)


def main(folder: str, pattern: str = "") -> int:
    remarks, broken = [], 0
    print(f"| Model | {' | '.join(RUNTIMES)} |\n|---|{'---|' * len(RUNTIMES)}")
    for path in (path for path in models_in(Path(folder)) if pattern in str(path)):
        name = path.relative_to(folder)
        command = [sys.executable, "-m", "edgegauge", "run", str(name), "-q", "--runs", "1"]
        finished = subprocess.run(
            [*command, "--warmup", "0", "--json", "-", *FLAGS.get(path.name, [])],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
        )
        broken += "Traceback" in finished.stderr
        if not finished.stdout:
            print(f"| {name} | exit {finished.returncode} {'| ' * len(RUNTIMES)}", flush=True)
            remarks.append(f"- {finished.stderr.strip().removeprefix('error: ')}")
            continue
        rows = json.loads(finished.stdout)["rows"]
        cells = [", ".join(cell(row) for row in rows if row["runtime"] == r) for r in RUNTIMES]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        own = OWN_RUNTIMES.get(name.parts[0], name.parts[0])
        owner = next(row for row in rows if row["runtime"] == own)
        for row in rows:
            if row["status"] == "wrong" or (row is owner and row["status"] != "ok"):
                remarks.append(f"- {name} on {row['runtime']}, {row['status']}: {row['reason']}")
    print("", *remarks, sep="\n")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
