"""`quantize` with the makers' real tools."""

import json
import math
import subprocess
from dataclasses import replace
from pathlib import Path

import models
import numpy as np
import pytest
from support import COMMAND, cli, need_runtime, need_tool
from tracing import traced

import edgegauge
from edgegauge.commands.quantize import command, screening
from edgegauge.commands.quantize.sensitivity import MAX_TRIES, sensitive_operators
from edgegauge.convert.quantizers.registry import RECIPES
from edgegauge.envs.tools import QUANTIZERS
from edgegauge.search.accuracy_limit import AccuracyLimit

WIDTH, CLASSES = 1536, 10
PROTOTYPES = np.random.default_rng(0).normal(size=(CLASSES, WIDTH)).astype("f")


def perceptron(path, *, sensitive=False):
    """Where it is sensitive, one channel between two operators dwarfs all the others."""
    random = np.random.default_rng(1)
    constants = {
        name: (np.eye(WIDTH) + random.normal(0, 0.01, (WIDTH, WIDTH))).astype("f") for name in "ab"
    }
    gains = np.r_[1e5 if sensitive else 1, np.ones(WIDTH - 1)].astype("f")
    constants |= {"gains": gains, "losses": 1 / gains, "head": PROTOTYPES.T / WIDTH}
    graph = f"""(float[1,{WIDTH}] x) => (float[1,{CLASSES}] y) {{
        first = MatMul(x, a)
        bent = Tanh(first)
        widened = Mul(bent, gains)
        narrowed = Mul(widened, losses)
        second = MatMul(narrowed, b)
        y = MatMul(second, head) }}"""
    return models.write_onnx(path, graph, constants)


def samples(path, count, seed=2):
    labels = np.arange(count) % CLASSES
    noise = np.random.default_rng(seed).normal(size=(count, WIDTH))
    np.savez(path, x=(PROTOTYPES[labels] + noise).astype("f"), y=labels)
    return path


@pytest.fixture(autouse=True)
def _tools():
    need_tool("quantizers")


def quantize(model, recipes=("static-int8",), **flags):
    return edgegauge.quantize(model, "onnxruntime", recipes=recipes, time=0.5, **flags)


def test_the_winner_is_exported_rebuilt_and_scored_again(tmp_path, clock_by_size):
    model, data = perceptron(tmp_path / "m.onnx"), samples(tmp_path / "val.npz", 60)
    calibration = samples(tmp_path / "cal.npz", 12, seed=3)
    record = edgegauge.quantize(
        model, "onnxruntime", calibration=calibration, data=data, export=tmp_path / "out",
        recipes=["static-int8"],
    )  # fmt: skip
    plain, winner = record.rows
    assert (record.advice.baseline, record.advice.winner) == (plain.id, winner.id)
    assert winner.file_bytes < 0.3 * plain.file_bytes and winner.variant.confirming_drop == 0
    assert winner.variant.integer_kernels == winner.variant.kernels == 3
    # The headline and the table give one figure, that of the confirmation.
    assert winner.versus.ratio == record.advice.ratio == pytest.approx(0.5, abs=0.02)
    assert min(g.index for g in winner.generations) > min(g.index for g in plain.generations)
    assert edgegauge.render(record).startswith("Use static-int8 on onnxruntime")
    assert edgegauge.load_record(record.path).advice == record.advice
    assert cli("report", record.path, "--html", tmp_path / "r.html").returncode == 0
    assert "Accuracy against size" in (tmp_path / "r.html").read_text()

    exported = Path(winner.exported)
    before = exported.read_bytes()
    exported.unlink()
    subprocess.run([QUANTIZERS.python, "rebuild.py"], cwd=exported.parent, check=True)
    assert exported.read_bytes() == before and exported.with_name("contract.json").exists()
    again = json.loads(cli(*record.advice.eval_command[1:], "--time=0.01", "--json=-").stdout)
    assert again["rows"][0]["accuracy"]["outcomes"] == winner.accuracy.outcomes


def test_a_sensitive_layer_is_found_and_kept_in_float(tmp_path):
    model = perceptron(tmp_path / "m.onnx", sensitive=True)
    _, full, mixed = quantize(model, data=samples(tmp_path / "val.npz", 80)).rows
    assert full.variant.drop > 50 and (mixed.recipe, mixed.variant.drop) == ("mixed-int8", 0)
    assert {"widened", "narrowed"} == {*mixed.variant.kept_float}


@pytest.mark.parametrize("planted", [{7}, {3, 60}, {31, 32}])
def test_the_search_finds_several_layers_in_few_tries(planted):
    tries = []

    def error_of(names):
        tries.append(names)
        return min(1, math.hypot(*(1 if int(name) in planted else 0.004 for name in names)))

    names = [str(n) for n in range(64)]
    first = next(sensitive_operators(names, lambda runs: [*map(error_of, runs)], 1, needed=0.2))
    assert {*map(int, first)} == planted and len(tries) <= MAX_TRIES


def test_the_search_ends_early_where_every_layer_adds_its_noise():
    tries = []

    def errors_of(runs):
        tries.extend(runs)
        return [math.sqrt(len(run) / 64) for run in runs]

    assert not [*sensitive_operators([str(n) for n in range(64)], errors_of, 1, needed=0.2)]
    assert len(tries) == 4


def test_samples_that_calibrate_never_score_even_as_copies(tmp_path):
    data, calibration = samples(tmp_path / "val.npz", 40), tmp_path / "copies.npy"
    np.save(calibration, np.load(data)["x"][5:15])
    model = perceptron(tmp_path / "m.onnx")
    outcomes = quantize(model, calibration=calibration, data=data).rows[1].accuracy.outcomes
    assert outcomes == "1" * 5 + "-" * 10 + "1" * 25
    record = quantize(model, calibration=data, max_accuracy_drop=20, task="classification")
    assert (record.advice.calibration_samples, record.rows[1].accuracy.samples) == (10, 30)
    assert record.rows[1].accuracy.agreement > 0.9 and record.rows[1].accuracy.top1 is None


def test_a_winner_that_fails_on_the_other_half_is_not_recommended(
    tmp_path, monkeypatch, clock_by_size
):
    def drop(self, trial, chosen):
        return 9.0 if chosen == self.confirming else 0.0

    monkeypatch.setattr(AccuracyLimit, "drop", drop)
    record = quantize(perceptron(tmp_path / "m.onnx"), data=samples(tmp_path / "val.npz", 40))
    assert record.rows[1].variant.rejected == "loses 9.0 points on the confirming half"
    assert edgegauge.render(record).startswith("Stay with float") and record.succeeded


@pytest.mark.parametrize("search", ["quantize", "tune"])
def test_labels_that_the_model_only_guesses_prove_no_limit(search, tmp_path, clock_by_size):
    values = np.load(samples(tmp_path / "val.npz", 160))
    np.savez(tmp_path / "noise.npz", x=values["x"], y=np.arange(160) // CLASSES % CLASSES)
    model, flags = perceptron(tmp_path / "m.onnx"), {"data": tmp_path / "noise.npz"}
    if search == "tune":
        with pytest.raises(edgegauge.InputError, match=r"cannot show a loss.*only 10\.0%"):
            edgegauge.tune(model, "onnxruntime", time=0.5, **flags)
        return
    record = quantize(model, ["dynamic-int8"], export=tmp_path / "out", **flags)
    assert not record.advice.winner and record.rows[1].variant.open_because == "accuracy"
    assert record.rows[0].exported and not record.rows[1].exported


def test_a_variant_that_looked_hopeless_is_scored_once_it_proves_fast(
    tmp_path, monkeypatch, clock_by_size
):
    monkeypatch.setattr(screening, "HOPELESS_RATIO", 0)
    monkeypatch.setattr(screening, "WORTH_SAVING_SECONDS", 0)
    record = quantize(perceptron(tmp_path / "m.onnx"), data=samples(tmp_path / "val.npz", 40))
    mixed = [row for row in record.rows if row.recipe == "mixed-int8"]
    assert record.advice.winner == record.rows[1].id and record.rows[1].variant.drop == 0
    assert not mixed


def test_without_data_nothing_is_proven_and_the_answer_says_what_would_help(tmp_path):
    record = quantize(perceptron(tmp_path / "m.onnx"), ["dynamic-int8", "static-int8"])
    assert [row.status for row in record.rows] == ["ok", "ok", "unsupported"]
    said = " ".join(edgegauge.render(record).split())
    assert not record.advice.winner and "Not tried: static-int8, since it needs real inputs" in said


@pytest.mark.parametrize(
    ("values", "cause"),
    [(np.zeros((9, WIDTH), "f"), "too few different samples"), (np.ones((9, 7), "f"), "takes")],
)
def test_an_unusable_calibration_set_costs_only_its_rows(values, cause, tmp_path):
    np.save(tmp_path / "cal.npy", values)
    flags = {"calibration": tmp_path / "cal.npy", "data": samples(tmp_path / "val.npz", 30)}
    rows = quantize(perceptron(tmp_path / "m.onnx"), ["dynamic-int8", "static-int8"], **flags).rows
    assert (
        rows[1].accuracy.top1 == 1 and rows[2].status == "unsupported" and cause in rows[2].reason
    )


def test_a_variant_that_computes_in_float_gets_no_time(tmp_path):
    graph = "(float[1,4,8,8] x) => (float[1,4,6,6] y) { y = Conv(x, k) }"
    random = np.random.default_rng(0)
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"k": random.random((4, 4, 3, 3), "f")})
    np.save(tmp_path / "cal.npy", random.random((16, 4, 8, 8), "f"))
    row = quantize(model, ["static-16x8"], calibration=tmp_path / "cal.npy", task="none").rows[1]
    assert (row.status, row.variant.integer_kernels, row.generations) == ("fallback", 0, [])


def test_a_quantised_model_is_said_to_be_one():
    record = edgegauge.quantize("zoo:mobilenet_v1_0.25_96_int8", "litert", time=0.01)
    assert record.rows[0].status == "ok" and record.succeeded
    assert all("quantised already (int8)" in row.reason for row in record.rows[1:])


def test_a_file_with_the_old_operator_codes_is_quantised(corpus):
    model = corpus / "tflite/mobilenet_v1_0.25_224_1_metadata_1.tflite"
    plain, small = edgegauge.quantize(model, "litert", recipes="fp16", time=0.01).rows
    assert small.status == "ok" and small.file_bytes < 0.6 * plain.file_bytes


def test_a_quantiser_that_crashes_costs_its_row(tmp_path, monkeypatch):
    sound = next(r for r in RECIPES if (r.quantizer.runtime, r.name) == ("onnxruntime", "fp16"))
    crashing = replace(sound, name="crash", code="import ctypes; ctypes.string_at(0)")
    monkeypatch.setattr(command, "RECIPES", (crashing, sound))
    rows = quantize(perceptron(tmp_path / "m.onnx"), ()).rows
    assert [row.status for row in rows] == ["ok", "failed", "ok"] and "SIGSEGV" in rows[1].reason


def test_every_tool_makes_a_variant_that_runs_and_connects_nowhere(tmp_path):
    need_runtime("openvino", "mnn")
    np.save(tmp_path / "cal.npy", np.random.default_rng(0).random((16, 96, 96, 3), "f"))
    flags = [f"--runtime={name}" for name in ("litert", "onnxruntime", "openvino", "mnn")]
    flags += ["--recipe=static-int8", "--recipe=weight-int8", "--calibration", tmp_path / "cal.npy"]
    model = "zoo:mobilenet_v1_0.25_96"
    output, attempts, _ = traced(
        [*COMMAND, "quantize", model, *flags, "--time=.01", "--json=-"], tmp_path
    )
    made = [row for row in json.loads(output)["rows"] if row["variant"]]
    assert len(made) == 6 and all(row["accuracy"] for row in made) and attempts == []


def is_small(setup):
    return setup.artifact.model.facts.arithmetic != "fp32"


def said(record):
    return " ".join(edgegauge.render(record).split())


def test_only_int8_on_two_threads_meets_the_latency(tmp_path, made_up_ms):
    made_up_ms(lambda setup, generation: (10 if is_small(setup) else 20) / setup.threads)
    model, data = perceptron(tmp_path / "m.onnx"), samples(tmp_path / "val.npz", 40)
    # Float is too large to win, and is tuned all the same.
    flags = {"threads": "1,2", "max_latency": "7ms", "max_size": "10MB"}
    record = edgegauge.quantize(model, "onnxruntime", recipes="dynamic-int8", data=data, **flags)
    rows = {row.id: row for row in record.rows}
    winner, baseline = rows[record.advice.winner], rows[record.advice.baseline]
    assert (winner.recipe, winner.asked.threads, baseline.asked.threads) == ("dynamic-int8", 2, 2)
    assert winner.versus.ratio == pytest.approx(0.5) and winner.accuracy.top1 == 1
    assert record.succeeded and winner.meets_limits and not baseline.meets_limits
    assert "takes 5.00 ms" in said(record) and "against 7.00 ms" in said(record)


def test_a_limit_that_nothing_meets_fails_and_names_the_nearest(tmp_path, made_up_ms):
    made_up_ms(lambda setup, generation: 10 if is_small(setup) else 20)
    model, data = perceptron(tmp_path / "m.onnx"), samples(tmp_path / "val.npz", 40)
    flags = {"data": data, "threads": 1, "export": tmp_path / "out"}
    for limit, miss in (
        ({"max_latency": "7ms"}, "takes 10.0 ms, over --max-latency 7.00 ms"),
        ({"max_size": "1MB"}, "MB, over --max-size 1.00 MB"),
    ):
        record = quantize(model, ["dynamic-int8"], **flags, **limit)
        assert said(record).startswith("Nothing fits the limits. The nearest, onnxruntime dynamic")
        assert miss in said(record) and not record.succeeded and not record.advice.winner
        assert not any(row.exported for row in record.rows)


@pytest.mark.parametrize(
    ("flags", "lead", "detail"),
    [
        ({}, "Stay with float", "against float it is 5.00x"),
        ({"objective": "size"}, "Use dynamic-int8", "5.00x"),
        ({"max_size": "10MB"}, "Use dynamic-int8", "5.00x"),
        ({"objective": "size", "max_latency": "20ms"}, "Stay with float", "within the limits"),
        ({"max_size": "10MB", "max_accuracy_drop": 1}, "Nothing is proven", "could prove it"),
    ],
)
def test_a_smaller_file_that_is_slower(tmp_path, made_up_ms, flags, lead, detail):
    made_up_ms(lambda setup, generation: 50 if is_small(setup) else 10)
    model, data = perceptron(tmp_path / "m.onnx"), samples(tmp_path / "val.npz", 40)
    record = edgegauge.quantize(
        model, "onnxruntime", recipes="dynamic-int8", data=data, threads=1, time=3,
        export=tmp_path / "out", **flags,
    )  # fmt: skip
    assert said(record).startswith(lead) and detail in said(record)
    exported = [row.recipe for row in record.rows if row.exported]
    assert exported == {"Sta": ["float"], "Use": ["dynamic-int8"], "Not": []}[lead[:3]]
    assert record.succeeded == bool(exported)
