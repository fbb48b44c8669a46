"""Shape sweeps: their points, their runs, the gate, and what the page says."""

import json

import models
import msgspec
import numpy as np
import pytest
from support import cli, quick

import edgegauge
from edgegauge.engine.sweep import sweep_points
from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_dims, parse_shapes
from edgegauge.lab.job_requests import JobRequest
from edgegauge.record.schema import Latency, Versus
from edgegauge.report.kinds import conclusion_of

PAIR = ["onnxruntime", "onnxruntime,optimize=off"]


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    weights = {"w": np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype("f")}
    graph = "(float[batch,seq,8] x) => (float[batch,seq,8] y) { m = MatMul(x, w) y = Tanh(m) }"
    return models.write_onnx(tmp_path_factory.mktemp("sweep") / "dense.onnx", graph, weights)


@pytest.fixture(scope="module")
def swept(dense):
    return quick(dense, PAIR, dims={"batch": 2, "seq": [4, 16, 64]})


def test_flags_give_one_size_or_several():
    assert parse_dims(["a=1,b=2,3", "c=4"]) == {"a": 1, "b": [2, 3], "c": 4}
    assert parse_shapes(["x=1,2", "m=1", "x=1,4"]) == {"x": [(1, 2), (1, 4)], "m": (1,)}
    for texts in (["16,32"], ["a=1", "2"], ["a=1", "a=2"], ["a=1,,2"], ["a=1,=2"], ["a=1,x"]):
        with pytest.raises(InputError, match="--dim"):
            parse_dims(texts)


def test_dimensions_multiply_and_the_longest_is_the_axis():
    points = sweep_points({}, {"seq": [4, 8, 16], "batch": [1, 2], "heads": 3})
    assert len({point.label for point in points}) == 6
    assert (points[-1].label, points[-1].axis, points[-1].size) == ("batch=2, seq=16", "seq", 16)
    assert points[-1].dims == {"seq": 16, "batch": 2, "heads": 3}


def test_shapes_go_in_step():
    _, last = sweep_points({"x": [[1, 4], [1, 8]], "m": [[4], [8]], "k": [3]}, {})
    assert last.shapes == {"x": [1, 8], "m": [8], "k": [3]}
    assert (last.label, last.axis, last.size) == ("x=1x8", "axis 1 of x", 8)
    _, last = sweep_points({"": [[2, 2], [3, 3]]}, {})
    assert (last.label, last.axis, last.size) == ("shape=3x3", "elements of input", 9)


def test_a_list_of_one_is_no_sweep():
    (point,) = sweep_points({"x": [[1, 4]], "scalar": []}, {"a": [3]})
    assert (point.shapes, point.dims, point.label) == ({"x": [1, 4], "scalar": []}, {"a": 3}, "")


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"dims": {name: range(1, 100) for name in "abcdefgh"}}, "limit for a sweep is 32"),
        ({"dims": {"seq": [4, 4]}}, "seq=4 more than once"),
        ({"dims": {"seq": []}}, "Give a whole number"),
        ({"dims": {"seq": "4,8"}}, "Give a whole number"),
        ({"dims": {"seq": [4, -1]}}, "--dim cannot be -1"),
        ({"dims": {"length": [4, 8]}}, 'no dynamic dimension "length"'),
        ({"shapes": {"x": [[1], [2]], "m": [[1], [2], [3]]}}, "go in step"),
        ({"shapes": {"x": [1, [2]]}}, "a list of such lists"),
        ({"shapes": {"x": [1, 4, 8]}, "dims": {"seq": [4, 8]}}, "Give it one size"),
    ],
)
def test_a_bad_sweep_is_refused(dense, sizes, message):
    with pytest.raises(InputError, match=message):
        quick(dense, **sizes)


def test_a_sweep_that_changes_nothing_is_refused(tmp_path):
    path = models.write_onnx(tmp_path / "m.onnx", "(float[?,8] x) => (float[?,8] y) { y = Neg(x) }")
    with pytest.raises(InputError, match="give the same input shapes"):
        quick(path, shapes={"x": [2, 8]}, dims={"batch": [1, 2]})


@pytest.mark.parametrize("command", ["tune", "inspect", "profile", "micro", "eval --data none"])
def test_other_commands_take_one_size(dense, command):
    done = cli(*command.split(), dense, "--dim", "seq=4,8")
    assert done.returncode == 2 and "only `run` sweeps" in done.stderr


def test_each_size_has_its_own_ranking(swept):
    assert swept.succeeded
    for size, (model, rows) in zip([4, 16, 64], swept.by_model(), strict=True):
        assert model.name == f"dense.onnx (seq={size})" and model.inputs[0].shape == [2, size, 8]
        assert (model.sweep.model, model.sweep.axis, model.sweep.size) == (
            "dense.onnx",
            "seq",
            size,
        )
        assert len(rows) == 2 and model.baseline == rows[0].id


def test_every_format_shows_the_sweep(swept):
    assert "| runtime | seq=4 | seq=16 | seq=64 |" in edgegauge.render(swept, "markdown")
    text, html = edgegauge.render(swept), edgegauge.render(swept, "html")
    assert conclusion_of([swept]) in text and "Overview" not in text
    assert html.count("<b>Latency against size</b>") == 1 and html.count('<g class="series') == 2


def planted(record, *ratios):
    """The second candidate takes that many times as long as the first, give or take 5%."""
    record = msgspec.json.decode(msgspec.json.encode(record), type=type(record))
    for ratio, (_, (first, second)) in zip(ratios, record.by_model(), strict=True):
        low, high = 0.95 * ratio, 1.05 * ratio
        verdict = "slower" if low > 1 else "faster" if high < 1 else "unclear"
        first.latency_ms, second.latency_ms = Latency(time=1.0), Latency(time=ratio)
        second.versus = Versus(baseline=first.id, ratio=ratio, low=low, high=high, verdict=verdict)
    return record


def test_the_headline_claims_only_what_the_verdicts_support(swept):
    assert conclusion_of([planted(swept, 2, 2, 0.5)]) == (
        f"For dense.onnx, {PAIR[0]} is fastest at seq=4 and 16; {PAIR[1]} is fastest at seq=64."
    )
    assert conclusion_of([planted(swept, 2, 2, 2)]).endswith("is fastest at every size.")
    record = planted(swept, 1.01, 0.99, 2)
    record.rows[-1].status = "wrong"
    assert conclusion_of([record]) == (
        f"For dense.onnx, {PAIR[0]} and {PAIR[1]} are too close to tell apart at seq=4 and 16; "
        f"only {PAIR[0]} has a result at seq=64. No time in 1 of 6 cells: 1 wrong."
    )


def test_the_gate_holds_each_size_to_the_same_size(dense, tmp_path):
    new = tmp_path / "new.onnx"
    new.write_bytes(dense.read_bytes())
    record = quick([dense, new], "onnxruntime", dims={"seq": [1, 512]}, fail_if_slower=100, runs=6)
    assert {row.id: row.versus.baseline for row in record.rows if row.gate} == {
        f"new.onnx (seq={size})/onnxruntime": f"dense.onnx (seq={size})/onnxruntime"
        for size in (1, 512)
    }
    with pytest.raises(InputError, match="Give two models"):
        quick(dense, "onnxruntime", dims={"seq": [1, 512]}, fail_if_slower="3%")


def test_saved_files_do_not_collide(dense, tmp_path):
    shapes = ["--shape", "1,4,8", "--shape", "1,6,8"]
    files = ["--save-outputs", tmp_path / "saved", "--export", tmp_path / "exported"]
    done = cli("run", dense, "-r", "mnn", "--runs", "1", *shapes, *files)
    assert done.returncode == 0 and "mnn runs dense.onnx in" in done.stdout
    for size in (4, 6):
        stem = f"dense-shape-1x{size}x8"
        assert np.load(tmp_path / "saved" / stem / "mnn/sample_00.npz")["y"].shape == (1, size, 8)
        contract = json.loads((tmp_path / "exported" / f"{stem}-mnn/contract.json").read_text())
        assert contract["inputs"][0]["shape"] == [1, size, 8]


def test_a_suite_resumes_each_size_by_itself(dense, tmp_path):
    def run(sizes):
        (tmp_path / "suite.toml").write_text(f"""
            runtimes = "onnxruntime"
            runs = 1
            [[models]]
            path = "{dense}"
            name = "mine"
            {sizes}
        """)
        return edgegauge.run_suite(tmp_path / "suite.toml", resume=True)

    before, after = run("dims = { seq = [2, 4] }"), run("dims = { seq = [2, 4, 8] }")
    assert [model.name for model in after.models] == [f"mine (seq={n})" for n in (2, 4, 8)]
    assert [row.generations for row in after.rows[:2]] == [row.generations for row in before.rows]
    assert "mine (seq=8)" in cli("run", tmp_path / "suite.toml", "--dry-run").stdout
    assert [m.sweep.size for m in run("shapes = [[1, 2, 8], [1, 3, 8]]").models] == [2, 3]


def test_a_lab_takes_a_sweep_only_for_run():
    sizes = {"dims": {"a": [1, 2], "b": 3}, "shapes": {"x": [[1], [2]], "y": [4]}}
    arguments = {"models": ["zoo:mobilenet_v2"], **sizes}
    assert JobRequest(kind="run", arguments=arguments).given == arguments
    with pytest.raises(ValueError, match="only `run` sweeps"):
        JobRequest(kind="tune", arguments=arguments)
    with pytest.raises(ValueError, match="limit for a sweep"):
        JobRequest(kind="run", arguments=arguments | {"dims": {"a": [*range(40)]}})
