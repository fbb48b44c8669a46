"""How many .tflite models the built-in converter takes, and how fast its results are.

Usage: python benchmarks/tflite_conversion.py FOLDER [PEER [PATTERN]]

Without PEER, every model in FOLDER that has no custom operator is checked on ONNX Runtime and ncnn,
with no converter installed but pnnx. PEER is a Python that has tflite2onnx 0.4.1. Each model that
it converts correctly is then timed in pairs against ours, and a ratio above 1 means ours is slower.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import edgegauge
from edgegauge.envs.tools import PNNX

RUNTIMES = ("onnxruntime", "ncnn")
PEER_SCRIPT = "import sys, tflite2onnx; tflite2onnx.convert(*sys.argv[1:])"
CHECK_ONLY = {"runs": 1, "warmup": 0}


def outcome(row: edgegauge.Row) -> str:
    return row.check.verdict if row.status == "ok" else row.status


def coverage(models: list[Path]) -> None:
    counts: Counter[str] = Counter()
    for path in models:
        if edgegauge.inspect(path).facts.special_operators:
            continue
        ours, ncnn = edgegauge.run(path, RUNTIMES, **CHECK_ONLY).rows
        counts[outcome(ours)] += 1
        why = "; ".join(filter(None, (row.reason or row.check.reason for row in (ours, ncnn))))
        print(f"| {path.name} | {outcome(ours)} | {outcome(ncnn)} | {why[:160]} |", flush=True)
    print(f"ONNX Runtime, of {counts.total()}: {dict(counts)}")


def against_peer(path: Path, peer: str, folder: Path) -> None:
    theirs = folder / "peer.onnx"
    if subprocess.run([peer, "-c", PEER_SCRIPT, path, theirs], capture_output=True).returncode:
        return
    ours = edgegauge.run(path, RUNTIMES[0], export=folder / "ours", **CHECK_ONLY).rows[0].exported
    cells = []
    for runtime in RUNTIMES:
        old = edgegauge.run(theirs, runtime, reference=path, **CHECK_ONLY).rows[0]
        if old.status != "ok":
            cells.append(f"peer {old.status}")
            continue
        new = ours and edgegauge.run([theirs, ours], runtime, fail_if_slower="3%", time=8).rows[-1]
        if new and new.versus:
            cells.append(f"{new.versus.ratio:.3f} [{new.versus.low:.3f}, {new.versus.high:.3f}]")
        else:
            cells.append("LOST")
    print(f"| {path.name} | {' | '.join(cells)} |", flush=True)


def main(folder: str, peer: str = "", pattern: str = "") -> None:
    found = (path for path in Path(folder).rglob("*") if path.suffix in (".tflite", ".bin"))
    models = sorted(path for path in found if re.search(pattern, path.name))
    with tempfile.TemporaryDirectory() as environments:
        Path(environments, PNNX.name).symlink_to(PNNX.folder)
        os.environ["EDGEGAUGE_ENVS_DIR"] = environments
        if not peer:
            coverage(models)
            return
        for path in models:
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    against_peer(path, peer, Path(scratch))
                except edgegauge.InputError as error:
                    print(f"| {path.name} | {error} | |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
