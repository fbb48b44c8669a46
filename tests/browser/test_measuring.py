"""What is measured in real browsers, and what is refused there."""

import os
import sys

import models
import numpy as np
import pytest
from support import cli, need_browser, quick

import edgegauge

SOFTWARE_GPU = "--enable-unsafe-webgpu --use-webgpu-adapter=swiftshader"
BOTH = pytest.mark.parametrize("kind", ["chromium", "firefox"])


@BOTH
def test_mobilenet_is_checked_and_ranked_on_both_runtimes(kind):
    record = quick("zoo:mobilenet_v2", target=need_browser(kind), runs=4, warmup=2)
    rows = {row.runtime: row for row in record.rows}
    assert record.succeeded and [*rows] == ["litert-js", "onnxruntime-web"]
    assert sum(bool(row.versus) for row in rows.values()) == 1
    for row in rows.values():
        assert (row.outcome, row.applied.backend, row.applied.threads) == ("ok", "wasm", 1)
        assert row.check.error < 1e-4 and row.latency_ms.count == 4 and row.version
        assert 2e6 < row.applied.download_bytes - row.file_bytes < 5e6
    machine = record.machines[0]
    assert machine.system == {"chromium": "Chrome", "firefox": "Firefox"}[kind]
    assert machine.browser.has_threads and machine.browser.timer_step_ns <= 20_000
    assert "cannot pin or pause" in " ".join(record.models[0].notes)
    assert not record.models[0].warnings


@BOTH
def test_each_fault_costs_its_own_row(kind, onnx_net):
    faults = [f"faulty-web,fault={each}" for each in ("wrong", "shape", "type")]
    absent = ["onnxruntime:webgpu", "litert-js:webgpu", "ncnn"]
    record = quick(onnx_net, [*faults, *absent, "onnxruntime,threads=2"], target=need_browser(kind))
    *others, last = record.rows
    assert [row.status for row in others[:4]] == ["wrong", "failed", "failed", "fallback"]
    assert all("cannot be right" in row.reason for row in others[1:3])
    assert "WebGPU" in others[3].reason and "does not run in a browser" in others[5].reason
    assert not any(row.latency_ms.typical for row in others)
    assert (last.runtime, last.outcome, last.applied.threads) == ("onnxruntime-web", "ok", 2)


def test_software_webgpu_is_right_and_counts_its_nodes_and_has_no_time(net, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_BROWSER_FLAGS", SOFTWARE_GPU)
    partly = models.chain_tflite(tmp_path / "a.tflite", "ADD", "LOG_SOFTMAX")
    nothing = models.chain_tflite(tmp_path / "b.tflite", "LOG_SOFTMAX")
    both = ["litert:webgpu", "onnxruntime:webgpu"]
    record = quick([net, partly, nothing], both, target=need_browser())
    assert [row.outcome for row in record.rows] == ["ok"] * 4 + ["fallback"] * 2
    assert not any(row.latency_ms.typical for row in record.rows)
    assert all(
        row.applied.total_nodes - row.applied.delegated_nodes == 1 for row in record.rows[2:4]
    )
    assert "swiftshader" in record.machines[0].browser.adapter


def test_a_page_without_shared_memory_states_its_one_thread_and_groups_short_calls(
    net, monkeypatch, tmp_path
):
    target = need_browser("firefox")
    # Firefox then has neither shared memory nor a timer finer than 1 ms.
    program = tmp_path / "firefox"
    program.write_text(
        f"#!{sys.executable}\nimport os, shutil, sys\n"
        "with open(sys.argv[4] + '/user.js', 'a') as file:\n"
        "    file.write('user_pref(\"browser.tabs.remote.useCrossOriginOpenerPolicy\", false);')\n"
        "real = shutil.which('firefox') or shutil.which('firefox-esr')\n"
        "os.execv(real, [real, *sys.argv[1:]])"
    )
    program.chmod(0o755)
    monkeypatch.setenv("EDGEGAUGE_BROWSER", os.fspath(program))
    record = quick(net, ["litert", "onnxruntime"], target=target, threads=2, runs=4)
    assert record.machines[0].browser.timer_step_ns == 10**6
    for row in record.rows:
        notes = " ".join(row.notes)
        assert row.applied.threads == 1 and "not the 2 asked for" in notes and "too short" in notes
        # Single calls would read as 0 or 1 ms.
        assert row.latency_ms.min > 0.001 and row.latency_ms.median % 1


def test_every_kind_of_tensor_arrives_whole(tmp_path):
    graph = """(int64[2,3] a, float16[3] b, bool[1] c, string[2] d)
        => (int64[2,3] w, float16[3] x, bool[1] y, string[2] z) {
        w = Add(a, a)
        x = Identity(b)
        y = Not(c)
        z = Identity(d)
    }"""
    inputs = {"a": np.arange(6).reshape(2, 3) << 40, "b": np.array([1.5, -2, 7], "f2")}
    inputs |= {"c": np.array([True]), "d": np.array(["né", ""])}
    np.savez(tmp_path / "in.npz", **inputs)
    model = models.write_onnx(tmp_path / "net.onnx", graph)
    record = quick(model, "onnxruntime", target=need_browser(), inputs=tmp_path / "in.npz", rate=50)
    (row,) = record.rows
    assert row.status == "ok" and not row.check.error and row.paced.frames


def test_real_models_with_signatures_side_files_and_int8_ends(corpus):
    names = ["tflite/face_detection_short_range.tflite", "tflite/multi_signatures.bin"]
    names += ["tflite/kws_ref_model.tflite", "onnx/mnist-external"]
    names.insert(3, "tflite/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite")
    paths = [corpus / name for name in names]
    paths[-1] = next(paths[-1].glob("*.onnx"))
    record = edgegauge.run(paths[:4], "litert", target=need_browser(), runs=1)
    assert [row.status for row in record.rows] == ["ok", "ok", "unsupported", "unsupported"]
    assert "only float32, int32, uint8" in record.rows[2].reason
    assert "TFLite_Detection_PostProcess" in record.rows[3].reason
    assert quick(paths[4], "onnxruntime", target=need_browser()).rows[0].outcome == "ok"


def test_tune_eval_and_doctor(net, onnx_net, pictures):
    target = need_browser()
    tuned = edgegauge.tune(onnx_net, "onnxruntime,optimize=all", target=target, time=4)
    assert tuned.succeeded and tuned.search.absent == ["onnxruntime-web:webgpu"]
    assert "gave no result" not in " ".join(tuned.models[0].notes)
    scored = edgegauge.evaluate(net, data=pictures.folder, target=target, time=1)
    assert scored.rows[0].runtime == "litert-js" and scored.rows[0].accuracy.headline[0] == 0.8
    rows = edgegauge.doctor(["litert", "onnxruntime"], target=target).rows
    assert [row.status for row in rows] == ["ok", "unusable"] * 2


def test_a_runtime_for_browsers_says_so_elsewhere(net):
    assert "--target browser" in quick(net, "litert-js").rows[0].reason


@pytest.mark.parametrize("target", ["browser:chrome", "browser:0.0.0.0", "browser:a.b:99999"])
def test_another_form_lists_the_right_ones(target, net):
    done = cli("run", net, "--target", target)
    assert done.returncode == 2 and "browser:chromium" in done.stderr
