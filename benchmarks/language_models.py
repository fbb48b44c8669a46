"""The precision of `llm`, its agreement with llama-bench, and its check on planted faults.

Usage: python benchmarks/language_models.py WHAT [TRIALS [CHECKPOINT]]

WHAT is table, identical, families, llama-bench or faults. It needs `edgegauge install llm
llama.cpp`, and for llama-bench that program of the same release on the path.
"""

import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import edgegauge
from edgegauge.convert.checkpoint import convert_checkpoint
from edgegauge.formats.llm.weights import Weights
from edgegauge.sources.language_model import find_language_model

TESTS = Path(__file__).parent.parent / "tests"
sys.path += [str(TESTS), str(TESTS / "plugin")]
CHECKPOINT = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
QUICKLY = {"prompt": 16, "generate": 2, "runs": 1}


def table(checkpoint: str, trials: int) -> None:
    edgegauge.llm(checkpoint, **QUICKLY)  # Converts.
    for _ in range(trials):
        started = time.monotonic()
        record = edgegauge.llm(checkpoint)
        print(
            edgegauge.render(record), f"wall time: {time.monotonic() - started:.0f} s", flush=True
        )


def ratios_by_phase(records: list[edgegauge.Record]) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for phase in (phase for record in records for phase in record.rows[1].llm.phases):
        found.setdefault(phase.label, []).append(phase.versus.ratio)
    return found


def identical(checkpoint: str, trials: int) -> None:
    pair = ["onnxruntime-genai"] * 2
    edgegauge.llm(checkpoint, pair[0], weights=4, **QUICKLY)
    records = [edgegauge.llm(checkpoint, pair, weights=4) for _ in range(trials)]
    for label, ratios in ratios_by_phase(records).items():
        error = math.sqrt(statistics.fmean(math.log(ratio) ** 2 for ratio in ratios))
        print(f"{label}: rms error {error:.2%}")
    verdicts = [phase.versus.verdict for record in records for phase in record.rows[1].llm.phases]
    print(f"false verdicts: {sum(v in ('faster', 'slower') for v in verdicts)} of {len(verdicts)}")
    print(f"seconds: {statistics.median(record.models[0].seconds for record in records):.0f}")


def llama_bench(checkpoint: str, trials: int) -> None:
    """Both are at their defaults."""
    pair = ["llama.cpp,program=llama-bench", "llama.cpp"]
    record = edgegauge.llm(checkpoint, pair, weights=4, time=15 * trials)
    for phase in record.rows[1].llm.phases:
        versus = phase.versus
        print(
            f"{phase.label}: {versus.ratio:.3f} [{versus.low:.3f}, {versus.high:.3f}] of its time"
        )


def faults(checkpoint: str, trials: int) -> None:
    """MNN's files do not state a rope base, so there only the logits can show it."""
    source = find_language_model(checkpoint).fetch().files.path
    rows = edgegauge.llm(checkpoint, ["shifted-ids", "stale-cache"], weights=4, **QUICKLY).rows
    with tempfile.TemporaryDirectory() as folder:
        for file in source.parent.glob("*.*"):
            os.symlink(file, Path(folder, file.name))
        config = json.loads(source.read_bytes())
        Path(folder, source.name).unlink()
        Path(folder, source.name).write_text(
            json.dumps(config | {"rope_theta": config["rope_theta"] / 10})
        )
        broken = find_language_model(folder).fetch()
        files = [convert_checkpoint(broken, "mnn", Weights(n), print).files.path for n in (8, 4)]
    rows += edgegauge.llm([file.parent for file in files], reference=checkpoint, **QUICKLY).rows
    for row in rows:
        print(row.id, row.status, row.llm.kl, row.check.tolerance, row.reason)


def families(checkpoint: str, trials: int) -> None:
    from checkpoints import write_families

    with tempfile.TemporaryDirectory() as folder:
        write_families(Path(folder))
        for family in sorted(filter(Path.is_dir, Path(folder).iterdir())):
            for row in edgegauge.llm(family, **QUICKLY).rows:
                print(row.id, row.outcome, row.llm.kl, row.reason or "", flush=True)


def main(what: str, trials: str = "10", checkpoint: str = CHECKPOINT) -> None:
    jobs = {"table": table, "identical": identical, "llama-bench": llama_bench, "faults": faults}
    jobs["families"] = families
    jobs[what](checkpoint, int(trials))


if __name__ == "__main__":
    main(*sys.argv[1:])
