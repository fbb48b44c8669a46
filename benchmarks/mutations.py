"""Plants faults in real models, and counts the output check's verdicts on them.

Usage: python benchmarks/mutations.py CORPUS FOLDER [PATTERN [fp32|fp16 [SEED]]]

A fault counts if it changes the task's answer on any of a few real inputs, as `task_answers.py`
reads it. The check then gets generated inputs, as a user's first run does, and then the real ones.
With fp16, the faulty runtime reports that precision, and so gets its wider tolerance.
FOLDER keeps the models of `real_models.py`. Exits with 1 if a fault that counts is `ok`.
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from real_models import MODELS, Model

import edgegauge
from edgegauge.record.schema import Row
from edgegauge.sources.resolve import resolve

sys.path.append(str(Path(__file__).parent / "plugin"))
from edgegauge_mutant import FILE_FAULTS, INPUT_FAULTS, LATE_CALL

VERDICTS = ("wrong", "unchecked", "inexact", "ok")


def read_samples(folder: Path) -> list[list[np.ndarray]]:
    return [[*np.load(path).values()] for path in sorted(folder.glob("*.npz"))]


def busiest_channels(model: Model, outputs: list[list[np.ndarray]]) -> str:
    """The channel that the real inputs make most use of, and its rival."""
    number, axis = model.channels
    rows = np.hstack(
        [
            np.moveaxis(each[number], axis, 0).reshape(each[number].shape[axis], -1)
            for each in outputs
        ]
    )
    strength = rows.max(axis=1).astype(float)
    # Boxes, and the classes for "nothing", are not the telling ones.
    if model.name.startswith("YOLO"):
        strength[:4] = -np.inf
    elif model.differs.__name__ == "transcript" or model.name == "UltraFace":
        strength[0] = -np.inf
    first, second = np.resize(np.argsort(-strength, kind="stable"), 2)
    return f"{number}/{axis}/{first}/{second}"


def verdicts_on(
    model: Model, corpus: Path, folder: Path, claims: str, seed: int
) -> dict[str, list[Row]]:
    """For each fault that counts, its rows with generated and with real inputs."""
    path = model.path(corpus, folder)
    facts = resolve(path).model.facts
    names = [tensor.name for tensor in facts.inputs]
    samples = model.samples(corpus / "datasets", str(path))
    backend = "cpu" if facts.format == "onnx" else "builtin" if facts.stateful else "xnnpack"
    runtime = f"mutant:{backend},claims={claims}"

    def run(faults: list[str], where: str = "0/-1/0/0", **flags: object) -> dict[str, Row]:
        candidates = [f"{runtime},fault={fault},where={where}" for fault in faults]
        flags = {
            "runs": 1,
            "warmup": 0,
            "seed": seed,
            "one_at_a_time": True,
            **model.flags,
            **flags,
        }
        rows = edgegauge.run(path, candidates, **flags).rows
        return {row.asked.options["fault"]: row for row in rows if not row.repaired}

    with tempfile.TemporaryDirectory() as scratch:
        inputs, saved = Path(scratch, "inputs"), Path(scratch, "saved")
        inputs.mkdir()
        for index, sample in enumerate(samples):
            np.savez(inputs / f"{index:02}.npz", **dict(zip(names, sample, strict=True)))
        (sound,) = run(["none"], inputs=inputs, save_outputs=saved).values()
        assert sound.status == "ok", sound.reason
        right = read_samples(next(saved.glob("*mutant*")))
        where = busiest_channels(model, right)
        faults = [
            *(
                f
                for f, (touches, _) in INPUT_FAULTS.items()
                if any(map(touches, names, samples[0]))
            ),
            *FILE_FAULTS,
            *("channel_dead", "channels_swapped", "stale_output"),
            *(["state_kept"] if facts.stateful else []),
        ]
        real = run(faults, where, inputs=inputs, save_outputs=saved)

        def counts(fault: str) -> bool:
            outputs = (read_samples(each) for each in saved.glob(f"*fault-{fault}-*"))
            return any(any(map(model.differs, samples, right, each)) for each in outputs)

        counted = list(filter(counts, faults))
        generated = run(counted, where)
        late = [run(["late"], where, warmup=LATE_CALL + 2, **f) for f in ({}, {"inputs": inputs})]
    found = {fault: [generated[fault], real[fault]] for fault in counted}
    return found | {"late": [each["late"] for each in late]}


def main(corpus: str, folder: str, pattern: str = "", claims: str = "fp32", seed: str = "0") -> int:
    totals: dict[tuple[bool, int], Counter[str]] = {}
    kinds: Counter[str] = Counter()
    print(
        "| Model | Faults | Not `wrong` with generated inputs | With real ones |\n|---|---|---|---|"
    )
    for model in (model for model in MODELS if re.search(pattern, model.name)):
        found = verdicts_on(model, Path(corpus), Path(folder), claims, int(seed))
        kinds.update(found.keys())
        cells = []
        for column in (0, 1):
            rows = {fault: each[column] for fault, each in found.items()}
            count = totals.setdefault((model.is_held_out, column), Counter())
            count.update(row.outcome for row in rows.values())
            missed = {fault: row for fault, row in rows.items() if row.outcome != "wrong"}
            cells.append(", ".join(f"{fault} `{row.outcome}`" for fault, row in missed.items()))
            for fault, row in missed.items():
                print(f"{model.name}, {fault}: {row.reason or row.check}", file=sys.stderr)
        print(f"| {model.name} | {len(found)} | {' | '.join(cells)} |", flush=True)
    print(f"\n| Models | Inputs | Faults | {' | '.join(VERDICTS)} |\n|{'---|' * 7}")
    for (is_held_out, column), count in totals.items():
        cells = ["Held out" if is_held_out else "Calibration", ("Generated", "Real")[column]]
        print(f"| {' | '.join(map(str, [*cells, count.total(), *(count[v] for v in VERDICTS)]))} |")
    print("\n" + ", ".join(f"{fault} {count}" for fault, count in kinds.most_common()))
    return int(any(count["ok"] for count in totals.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
