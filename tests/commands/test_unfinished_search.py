"""A search that did not reach its end recommends nothing and exports nothing."""

import json

import models
import msgspec
import numpy as np
import pytest
from support import need_tool

import edgegauge
from edgegauge.errors import TargetError
from edgegauge.timing.turns import QueuedTurn

WIDTH, CLASSES = 1024, 4
VERDICTS = (
    "Stay with",
    "Use dynamic",
    "best float",
    "recommended<",
    "No variant",
    "did not repeat",
)
LOST = TargetError("The link to the board was lost.")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A model that int8 makes several times faster at no loss, and its data."""
    need_tool("quantizers")
    folder, random = tmp_path_factory.mktemp("job"), np.random.default_rng(0)
    classes, labels = random.normal(size=(CLASSES, WIDTH)).astype("f"), np.arange(40) % CLASSES
    graph = f"""(float[1,{WIDTH}] x) => (float[1,{CLASSES}] y) {{
        first = MatMul(x, a)
        bent = Tanh(first)
        second = MatMul(bent, b)
        y = MatMul(second, head) }}"""
    constants = {
        name: (np.eye(WIDTH) + random.normal(0, 0.01, (WIDTH, WIDTH))).astype("f") for name in "ab"
    }
    model = models.write_onnx(folder / "m.onnx", graph, constants | {"head": classes.T / WIDTH})
    noisy = classes[labels] + random.normal(size=(len(labels), WIDTH)).astype("f")
    np.savez(folder / "val.npz", x=noisy, y=labels)
    return model, folder / "val.npz"


def stopping_at(stage, cause):
    def progress(text, done):
        if stage in text:
            raise cause

    return progress


def record_of(command, *arguments, **flags):
    try:
        return command(*arguments, **flags)
    except edgegauge.Interrupted as interruption:
        return interruption.record


def quantize(job, **flags):
    flags |= {"data": job[1], "recipes": "dynamic-int8", "time": 0.3}
    return record_of(edgegauge.quantize, job[0], "onnxruntime", **flags)


def assert_no_advice(record):
    for form in ("text", "markdown", "html"):
        page = " ".join(edgegauge.render(record, form).split())
        assert "nothing is recommended" in page.lower(), form
        assert not [verdict for verdict in VERDICTS if verdict in page], form
    assert record.advice.winner is None and not any(row.exported for row in record.rows)


@pytest.mark.parametrize(
    ("stage", "cause"),
    [
        *((stage, KeyboardInterrupt()) for stage in ("accuracy", "making", "racing", "confirming")),
        ("confirming", LOST),
    ],
)
def test_a_stopped_quantize_recommends_nothing(stage, cause, job, tmp_path, clock_by_size):
    record = quantize(job, progress=stopping_at(stage, cause), export=tmp_path / "out")
    assert_no_advice(record)
    assert not record.succeeded and "<failure" in edgegauge.render(record, "junit")
    assert not [*tmp_path.glob("out/*")]
    assert not (record.interrupted and (tmp_path / "out").exists())
    # As version 0.1 stored it.
    stored = msgspec.to_builtins(record)
    assert stored["advice"].pop("finished") is False
    for row in stored["rows"][1:]:
        row["variant"]["rejected"] = "its gain did not repeat"
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert_no_advice(edgegauge.load_record(tmp_path / "old.json"))


def test_a_gain_that_the_time_did_not_suffice_to_confirm_is_left_open(job, tmp_path, monkeypatch):
    record_turn = QueuedTurn.record

    def with_scattered_processes(turn, played):
        is_int8 = turn.owner.measurement.setup.artifact.model.facts.arithmetic != "fp32"
        ns = (100, 900, 400)[turn.owner.result.index % 3] if is_int8 else 1000
        record_turn(turn, played._replace(times=[100 * ns] * len(played.times)))

    monkeypatch.setattr(QueuedTurn, "record", with_scattered_processes)
    record = quantize(job, export=tmp_path / "out")
    said = " ".join(edgegauge.render(record).split())
    assert said.startswith("Nothing is recommended") and "Allow more with --time" in said
    assert not record.advice.winner and not [*tmp_path.glob("out/*")]


@pytest.mark.parametrize("cause", [KeyboardInterrupt(), LOST])
def test_a_stopped_tune_names_no_winner(cause, onnx_net, tmp_path):
    progress = stopping_at("confirming", cause)
    flags = {"threads": [1, 2], "time": 2, "progress": progress, "export": tmp_path / "out"}
    record = record_of(edgegauge.tune, onnx_net, "onnxruntime", **flags)
    assert edgegauge.render(record).startswith("It was stopped before there was a winner.")
    assert not (record.search.winner or record.search.snippet or [*tmp_path.glob("out/*")])
