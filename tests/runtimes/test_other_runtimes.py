"""What is particular to Arm NN, Paddle-Lite and onert, and runtimes under another interpreter."""

import json
import shutil
import sys
from pathlib import Path

import models
import pytest
from support import need_runtime, need_test_tool, only_row, quick, verdicts

import edgegauge


def armnn_python(architecture):
    return need_test_tool(f"armnn/{architecture}/python")


def test_two_versions_of_one_runtime_in_one_run(net):
    need_runtime("armnn")
    record = quick(net, ["armnn:CpuRef", f"armnn:CpuRef,python={armnn_python('amd64')}"], runs=4)
    old, new = record.rows
    assert verdicts(record) == [("ok", "ok")] * 2
    assert (old.version, new.version) == ("20.08", "23.08")
    assert new.versus.baseline == old.id and "python" in new.asked.options


def test_an_interpreter_without_the_runtime_costs_one_row(net):
    broken, fine = quick(net, [f"armnn,python={sys.executable}", "litert"]).rows
    assert broken.status == "failed" and "pyarmnn" in broken.reason and fine.status == "ok"
    with pytest.raises(edgegauge.InputError, match="python=/nonexistent is not a file"):
        quick(net, "litert,python=/nonexistent")


def test_real_cpuacc_under_emulation_with_its_options(net):
    candidate = f"armnn:CpuAcc,python={armnn_python('arm64')},threads=2,fast_math=on,precision=fp16"
    row = only_row(net, candidate)
    assert (row.status, row.check.verdict) == ("ok", "ok"), row.reason
    applied = row.applied
    assert (applied.backend, applied.threads, applied.precision) == ("CpuAcc", 2, "fp16")
    assert applied.options["fast_math"] == "on" and applied.delegated_nodes == applied.total_nodes


def test_cpuacc_leaves_a_layer_to_cpuref_and_gpuacc_without_opencl_is_fallback(tmp_path):
    model, python = models.chain_tflite(tmp_path / "m.tflite", "ADD", "CEIL"), armnn_python("arm64")
    candidates = [f"armnn:{names},python={python}" for names in ("CpuAcc+CpuRef", "GpuAcc+CpuAcc")]
    partly, gpu = quick(model, candidates).rows
    assert (partly.check.verdict, partly.applied.delegated_nodes, partly.applied.total_nodes) == (
        "ok",
        1,
        2,
    )
    assert "not on CpuAcc: ElementwiseUnary on CpuRef" in partly.notes
    assert gpu.status == "fallback"


def test_paddle_lite_takes_onnx_and_its_export_runs_only_on_its_own_target(onnx_net, tmp_path):
    need_runtime("paddle-lite")
    exported = Path(only_row(onnx_net, "paddle-lite", export=tmp_path).exported)
    assert only_row(exported, "paddle-lite", reference=onnx_net).check.verdict == "ok"
    assert edgegauge.inspect(exported).facts.made_for == "x86"

    for_arm = tmp_path / "arm.nb"
    for_arm.write_bytes(exported.read_bytes().replace(b"/2/1/1\0", b"/4/1/1\0"))
    row = only_row(for_arm, "paddle-lite")
    assert row.status == "unsupported" and "made for arm" in row.reason


def test_paddle_lite_refuses_numpy_2(onnx_net):
    need_runtime("paddle-lite")
    assert "NumPy 2" in only_row(onnx_net, f"paddle-lite,python={sys.executable}").reason


def test_onert_takes_a_circle_file_and_an_nnpackage(net, tmp_path):
    need_runtime("onert")
    (tmp_path / "package/metadata").mkdir(parents=True)
    (tmp_path / "package/net.circle").write_bytes(net.read_bytes().replace(b"TFL3", b"CIR0", 1))
    manifest = tmp_path / "package/metadata/MANIFEST"
    manifest.write_text(json.dumps({"models": ["net.circle"], "model-types": ["circle"]}))
    for model in (tmp_path / "package", tmp_path / "package/net.circle"):
        assert only_row(model, "onert", reference=net).check.verdict == "ok"
    manifest.write_text(json.dumps({"models": [shutil.copy(net, tmp_path)]}, default=str))
    with pytest.raises(edgegauge.InputError, match="outside the package"):
        quick(tmp_path / "package")
