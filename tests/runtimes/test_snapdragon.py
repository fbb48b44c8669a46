"""The Snapdragon NPU, on Qualcomm's real compiler and emulator."""

import os
import subprocess
from pathlib import Path

import models
import numpy as np
import onnx
import pytest
from support import COMMAND, cli, need_tool, need_zig, only_row, quick
from tracing import traced

import edgegauge
from edgegauge.envs.folders import environments_folder
from edgegauge.envs.tools import TOOLS

NPU = "onnxruntime:qnn,chip=SM8650"
WEIGHTS = np.random.default_rng(0).normal(size=(2, 16, 16)).astype("f")


@pytest.fixture(autouse=True)
def compiler():
    need_tool("qnn")


def two_layers(path, between="Relu", batch=1, scale=1):
    graph = f"""(float[{batch},16] x) => (float[{batch},16] y) {{
        first = MatMul(x, u)
        middle = {between}(first)
        y = MatMul(middle, v)
    }}"""
    return models.write_onnx(path, graph, {"u": WEIGHTS[0] * scale, "v": WEIGHTS[1] / scale})


def test_a_row_has_its_placement_and_verdict_and_no_time_and_connects_nowhere(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", os.fspath(environments_folder()))
    model = two_layers(tmp_path / "net.onnx", "Sinh", scale=0.1)
    flags = ["-r", "onnxruntime", "-r", NPU.lower(), "--runs=2", "--json", tmp_path / "r.json"]
    output, attempts, _ = traced([*COMMAND, "run", model, *flags], tmp_path)
    said, record = " ".join(output.decode().split()), edgegauge.load_record(tmp_path / "r.json")
    assert attempts == [] and record.succeeded
    cpu, npu = record.rows
    assert cpu.latency_ms.typical and not (npu.latency_ms.typical or npu.generations or npu.versus)
    assert (npu.outcome, npu.applied.precision) == ("ok", "fp16")
    assert "SM8650 takes 2 of the 3 nodes of net.onnx, in 2 pieces" in said
    assert "1 Sinh (QNN has no such operator)" in said and "An emulator gives no time" in said


def test_an_overflow_is_wrong_and_its_operator_is_named(tmp_path):
    model = two_layers(tmp_path / "net.onnx", scale=5e4)
    assert [row.outcome for row in quick(model, ["onnxruntime", NPU]).rows] == ["ok", "wrong"]
    said = " ".join(cli("profile", model, "-r", NPU, "--diverge").stdout.split())
    assert "the first wrong operator is #0, MatMul" in said
    assert edgegauge.profile(two_layers(tmp_path / "sound.onnx"), NPU, diverge=True).succeeded


def test_an_open_batch_is_explained_and_repaired_at_each_size(tmp_path):
    model = two_layers(tmp_path / "net.onnx", batch="n")
    for batch in (1, 3):
        given, repaired = quick(model, NPU, dims={"n": batch}).rows
        assert given.status == "fallback" and "a dimension is open" in given.reason
        assert (repaired.outcome, repaired.applied.delegated_nodes) == ("ok", 3)


def test_weights_listed_as_inputs_are_explained_and_repaired(tmp_path):
    record = quick(models.classifier_onnx(tmp_path / "net.onnx", weights_as_inputs=True), NPU)
    applied = record.rows[1].applied
    assert record.rows[1].repaired and record.rows[1].outcome == "ok"
    assert (applied.delegated_nodes, applied.pieces) == (applied.total_nodes, 1)
    assert "listed as graph inputs" in " ".join(edgegauge.render(record).split())


def test_a_chip_without_floats_asks_for_a_quantised_model_and_takes_it(tmp_path):
    need_tool("quantizers")
    model, chip = models.classifier_onnx(tmp_path / "net.onnx"), "onnxruntime:qnn,chip=QCS6490"
    samples = np.random.default_rng(0).random((60, 3, models.SIDE, models.SIDE), "f")
    np.save(calibration := tmp_path / "cal.npy", samples)
    record = edgegauge.quantize(model, chip, calibration=calibration, export=tmp_path / "out")
    rows = {(row.applied.backend, row.recipe): row for row in record.rows}
    assert "only quantised models" in rows[None, "float"].reason
    winner, wider = rows["qnn", "qnn-int8"], rows["qnn", "qnn-16x8"]
    assert record.succeeded and record.advice.winner == winner.id
    assert wider.outcome == "ok" and wider.variant.rejected == "fewer bits are enough"
    assert not any(row.generations for row in record.rows)
    assert "The NPU of QCS6490 takes" in " ".join(edgegauge.render(record).split())
    row = only_row(Path(winner.exported), chip, inputs=calibration)
    assert row.outcome == "ok" and row.applied.pieces == 1


def test_quantize_refuses_to_set_an_emulator_against_a_time(tmp_path):
    model = two_layers(tmp_path / "net.onnx")
    with pytest.raises(edgegauge.InputError, match="Name it alone"):
        edgegauge.quantize(model, ["onnxruntime", NPU])
    with pytest.raises(edgegauge.InputError, match="Leave out the limits"):
        edgegauge.quantize(model, NPU, max_latency="5ms")


def test_an_export_holds_the_compiled_model_and_its_example_runs_that(tmp_path):
    x = np.random.default_rng(1).normal(size=(1, 16)).astype("f")
    np.save(tmp_path / "x.npy", x)
    row = only_row(two_layers(tmp_path / "net.onnx"), NPU, export=tmp_path / "out")
    folder = Path(row.exported).parent
    assert "EPContext" in {n.op_type for n in onnx.load(folder / "net-SM8650.onnx").graph.node}
    again = only_row(folder / "net-SM8650.onnx", NPU, reference=row.exported)
    assert again.outcome == "ok"
    Path(row.exported).unlink()
    example = [TOOLS["qnn"].python, folder / "example.py", "x.npy", "--save", "y.npz"]
    subprocess.run(example, cwd=tmp_path, check=True, capture_output=True)
    expected = np.maximum(x @ WEIGHTS[0], 0) @ WEIGHTS[1]
    assert np.allclose(np.load(tmp_path / "y.npz")["y"], expected, atol=0.05)


def test_the_native_worker_drives_the_users_own_libraries(tmp_path):
    need_zig()
    (packages,) = TOOLS["qnn"].python.parent.parent.glob("lib/*/site-packages")
    model, native = two_layers(tmp_path / "net.onnx", scale=5e4), f"libraries={packages}"
    row, no_chip = quick(model, [f"{NPU},{native}", f"onnxruntime:qnn,{native}"]).rows
    assert (row.worker, row.status, row.applied.delegated_nodes) == ("native", "wrong", 3)
    assert row.applied.checked_only and "libQnnHtp.so" in row.libraries
    assert no_chip.status == "fallback"


def test_a_setting_cannot_name_another_chip_than_the_row(tmp_path):
    row = only_row(two_layers(tmp_path / "net.onnx"), f"{NPU},settings=soc_model:43")
    assert row.status == "unsupported" and "chip=" in row.reason


def test_without_a_known_chip_the_known_ones_are_listed(tmp_path):
    model = two_layers(tmp_path / "net.onnx")
    row = only_row(model, "onnxruntime:qnn")
    assert row.status == "fallback" and "SM8550, SM8650" in row.reason
    with pytest.raises(edgegauge.InputError, match="SM8550, SM8650"):
        quick(model, "onnxruntime:qnn,chip=SM1")


def test_no_gate_or_limit_is_passed_on_the_emulator(tmp_path):
    model = two_layers(tmp_path / "net.onnx")
    assert not quick(model, NPU, max_latency="1s").succeeded
    gate = quick([model, model], NPU, fail_if_slower="5%")
    assert not gate.succeeded and "emulated" in gate.rows[0].reason


def test_a_converted_model_gets_fixed_sizes_at_once(tmp_path):
    need_tool("pytorch")
    script = (
        "import torch, sys; net = torch.nn.Linear(16, 4).eval(); n = torch.export.Dim('n');"
        "torch.export.save(torch.export.export(net, (torch.ones(2, 16),), dynamic_shapes=[{0: n}]),"
        "sys.argv[1])"
    )
    subprocess.run([TOOLS["pytorch"].python, "-c", script, tmp_path / "net.pt2"], check=True)
    row = only_row(tmp_path / "net.pt2", NPU)
    assert row.outcome == "ok" and row.applied.delegated_nodes == row.applied.total_nodes


def test_an_attention_masks_constant_does_not_take_the_range(tmp_path):
    need_tool("quantizers")
    graph = """(float[1,16] x) => (float[1,16] embedding) {
        scores = MatMul(x, u)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        embedding = MatMul(weights, v)
    }"""
    mask = np.array([0] * 12 + [np.finfo("f").min] * 4, "f")
    model = models.write_onnx(
        tmp_path / "net.onnx", graph, {"u": WEIGHTS[0] / 2, "v": WEIGHTS[1], "mask": mask}
    )
    np.save(tmp_path / "cal.npy", np.random.default_rng(0).normal(size=(80, 16)).astype("f"))
    record = edgegauge.quantize(model, NPU, calibration=tmp_path / "cal.npy", recipes="qnn-16x8")
    assert record.rows[-1].status == "ok" and record.rows[-1].check.error < 0.05
