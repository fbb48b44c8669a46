"""Runs public models on every runtime with several seeds, and prints the outcomes as Markdown.

Usage: python benchmarks/corpus_sweep.py CORPUS FOLDER [PATTERN [SEEDS]]

The corpus's models come first, and then those of `real_models.py`, which FOLDER keeps. A cell holds
every outcome that some seed gave. Each `wrong` is listed with its reason, to be confirmed.
Exits with 1 after a traceback or a hang.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from real_models import MODELS

RUNTIMES = ("litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite-micro", "armnn",
            "paddle-lite", "onert")  # fmt: skip
WORDS = {"wrong": "**wrong**", "unsupported": "no"}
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


def all_models(corpus: Path, folder: Path, pattern: str) -> Iterator[tuple[str, Path, list[str]]]:
    for path in models_in(corpus / "models"):
        if re.search(pattern, name := str(path.relative_to(corpus / "models"))):
            yield name, path, FLAGS.get(path.name, [])
    for model in (model for model in MODELS if not model.source.startswith("corpus")):
        if re.search(pattern, model.name):
            shape = ["--shape", ",".join(map(str, model.shape))] if model.shape else []
            yield model.name, model.path(corpus, folder), shape


def outcome(row: dict[str, Any]) -> str:
    word = row["check"]["verdict"] if row["status"] == "ok" else row["status"]
    return ("repaired: " if row["repaired"] else "") + WORDS.get(word, word)


def run(path: Path, flags: list[str]) -> list[dict[str, Any]] | str:
    """The rows, or the error."""
    command = [sys.executable, "-m", "edgegauge", "run", path.name, "-q", "--json", "-"]
    finished = subprocess.run(
        [*command, "--runs", "1", "--warmup", "0", "--one-at-a-time", *flags],
        cwd=path.parent,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    if "Traceback" in finished.stderr:
        sys.exit(finished.stderr)
    return json.loads(finished.stdout)["rows"] if finished.stdout else finished.stderr.strip()


def main(corpus: str, folder: str, pattern: str = "", seeds: str = "5") -> None:
    remarks, counts = [], Counter()
    print(f"| Model | {' | '.join(RUNTIMES)} |\n|---|{'---|' * len(RUNTIMES)}")
    for name, path, flags in all_models(Path(corpus), Path(folder), pattern):
        rows = run(path, flags)
        if isinstance(rows, str):
            print(f"| {name} | refused {'| ' * len(RUNTIMES)}", flush=True)
            remarks.append(f"- {rows.removeprefix('error: ')}")
            continue
        # A runtime that cannot load the model fails with any seed.
        able = {row["runtime"] for row in rows if row["status"] in ("ok", "wrong")}
        flags = [*flags, *(f"--runtime={runtime}" for runtime in RUNTIMES if runtime in able)]
        for seed in range(1, int(seeds) if able else 0):
            rows += run(path, [*flags, f"--seed={seed}"])
        counts.update(map(outcome, rows))
        cells = [
            dict.fromkeys(outcome(row) for row in rows if row["runtime"] == r) for r in RUNTIMES
        ]
        print(f"| {name} | {' | '.join(map(', '.join, cells))} |", flush=True)
        for row in (row for row in rows if row["status"] == "wrong"):
            print(f"{name} on {row['runtime']}: {row['reason']}", file=sys.stderr, flush=True)
    print("", *remarks, ", ".join(f"{n} {word}" for word, n in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
