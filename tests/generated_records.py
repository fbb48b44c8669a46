"""Records of `run` whose rows are compared by the real statistics, from made-up samples."""

import numpy as np

from edgegauge.engine.comparison import compare_groups
from edgegauge.engine.summary import summarize_row
from edgegauge.record.schema import (
    Applied,
    Check,
    Generation,
    Machine,
    ModelRun,
    Record,
    Row,
    Settings,
    UsedInput,
)

FAILURES = ("wrong", "fallback", "unsupported", "failed")


def machine(cpu="Some CPU"):
    facts = {"system": "Linux", "release": "6", "architecture": "x86_64", "features": []}
    return Machine(target="local", cpu=cpu, cores=2, memory_bytes=None, python=None, **facts)


def row_of(random, model, name, ms, *, named=False, noise=0.002, generations=8):
    """`ms` is its true time, or the status of a row that has none."""
    row = Row(
        id=f"{model}/{name}", model=model, target="local", runtime=name, candidate=name, named=named
    )
    if isinstance(ms, str):
        row.status, row.reason = ms, f"the cause for {name}"
        return row
    row.status, row.applied = "ok", Applied(backend="cpu", threads=1)
    row.check = Check(verdict="ok", error=float(10 ** random.uniform(-7, -3)))

    def generation(index):
        times = 1e6 * ms * np.exp(random.normal(0, noise) + random.normal(0, 0.002, (4, 3)))
        starts = {"load_ns": 10**6, "prepare_ns": 10**6, "first_ns": 10**6}
        turns = times.astype(int).tolist()
        return Generation(
            index=index, turns_ns=turns, rounds=[0, 1, 2, 3], inputs=[0] * 4, **starts
        )

    summarize_row(row, [generation(index) for index in range(generations)])
    return row


def record_of(groups, *, batch=1, cpu="Some CPU", created="2026-01-01T00:00:00Z"):
    """`groups` has the rows of each model."""
    record = Record(
        edgegauge="0",
        created=created,
        machines=[machine(cpu)],
        settings=Settings(seed=0, timeout=60),
        repeat=["edgegauge", "run", *(rows[0].model for rows in groups)],
    )
    for rows in groups:
        baseline = compare_groups(
            [[row for row in rows if row.generations]], named=any(row.named for row in rows)
        )
        inputs = [UsedInput(name="x", dtype="float32", shape=[batch, 3])]
        record.models.append(
            ModelRun(
                name=rows[0].model,
                target="local",
                source=rows[0].model,
                sha256="0" * 64,
                inputs=inputs,
                baseline=baseline and baseline.id,
            )
        )
        record.rows += rows
    return record


def planted(times, model="net.onnx", *, named=False, seed=0, **noise):
    random = np.random.default_rng(seed)
    return [row_of(random, model, name, ms, named=named, **noise) for name, ms in times.items()]


def random_rows(random, model):
    """With ties, wide intervals, slow baselines and failures."""
    named, generations = bool(random.integers(2)), int(random.choice([1, 2, 3, 8]))
    noise = float(random.choice([0.002, 0.03, 0.5]))
    times = [
        str(random.choice(FAILURES))
        if random.random() < 0.3
        else float(random.choice([0.05, 1, 1, 1.004, 1.1, 6, 400]))
        for _ in range(random.integers(1, 9))
    ]
    return [
        row_of(random, model, f"rt{letter}", ms, named=named, noise=noise, generations=generations)
        for letter, ms in zip("ABCDEFGH", times, strict=False)
    ]
