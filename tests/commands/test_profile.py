"""`profile`, with each runtime's real profiler."""

import csv
import json
from itertools import pairwise

import models
import pytest
from support import cli, need_runtime, need_tool, need_vulkan

import edgegauge
from edgegauge.profiling.operator_times import summarize_profile
from edgegauge.runners.worker import Profiled, ProfiledCall
from edgegauge.worker.profiler import Event

BRIEFLY = {"time": 0.01}
NET_OPERATIONS = models.FEATURES * (2 * 2 * 3 + models.CLASSES)


@pytest.mark.parametrize(
    "candidate",
    [
        *("litert", "litert:builtin", "onnxruntime", "openvino", "mnn", "ncnn"),
        *("tflite-micro", "armnn:CpuRef", "onert"),
    ],
)
def test_every_operator_counts_once(candidate, net):
    need_runtime(candidate.partition(":")[0])
    need_tool(*["pnnx"] * (candidate == "ncnn"))
    (row,) = edgegauge.profile(net, candidate, **BRIEFLY).rows
    profile = row.profile
    assert profile.operators, (row.reason, profile.reason)
    operations = sum(op.multiply_accumulates or 0 for op in profile.operators)
    # Debian's Arm NN does not name its layers, so nothing ties them to the file.
    assert operations == NET_OPERATIONS or (operations, candidate) == (0, "armnn:CpuRef")
    assert sum(each.ms for each in profile.types) == pytest.approx(profile.operators_ms)
    assert profile.gap or profile.operators_ms == pytest.approx(profile.total_ms, rel=0.15)
    assert profile.overhead.ratio > 0 and profile.method


@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_the_native_worker_profiles_too(runtime, net):
    (row,) = edgegauge.profile(net, f"{runtime},worker=native", **BRIEFLY).rows
    assert row.worker == "native" and row.profile.operators, (row.reason, row.profile)
    assert sum(op.multiply_accumulates or 0 for op in row.profile.operators) == NET_OPERATIONS


def test_blockers_partitions_and_files(tmp_path):
    model = models.chain_tflite(tmp_path / "m.tflite", "ABS", "SIGN", "ADD", name="=cmd()")
    files = {flag: tmp_path / flag for flag in ("json", "csv", "trace")}
    finished = cli(
        *("profile", model, "-r", "litert", "-r", "litert:builtin", "--time=.01"),
        *(f"--{flag}={path}" for flag, path in files.items()),
    )
    assert finished.returncode == 0, finished.stderr
    assert "SIGN (1): not taken" in finished.stdout and "Side by side" in finished.stdout
    profile = edgegauge.load_record(files["json"]).rows[0].profile
    assert [part.backend for part in profile.partitions] == ["xnnpack", "builtin", "xnnpack"]
    lines = csv.DictReader(files["csv"].read_text().splitlines())
    assert [line["type"] for line in lines if line["blocks_delegation"] == "true"] == ["SIGN"]
    events = json.loads(files["trace"].read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X" and event["pid"] == 2]
    assert [span["name"] for span in spans] == ["ABS", "SIGN", "ADD"]
    assert all(b["ts"] == pytest.approx(a["ts"] + a["dur"]) for a, b in pairwise(spans))


def test_a_partition_and_its_kernels_are_not_both_counted():
    events = [
        Event("Delegate", 900, part="partition"),
        *[Event("Conv", 400, part="kernel")] * 2,
        Event("Delegate", 100, part="partition"),
    ]
    profile = summarize_profile([Profiled("", [ProfiledCall(1000, events)])], [], "gpu")
    assert [op.ms for op in profile.operators] == [0.0004, 0.0004, 0.0001] and not profile.gap


def test_a_fault_planted_in_a_file_is_found_at_its_layer(tmp_path):
    source = models.layered_onnx(tmp_path / "source.onnx")
    spoiled = models.layered_onnx(tmp_path / "spoiled.onnx", spoiled=2)
    record = edgegauge.profile(spoiled, reference=source, diverge=True, **BRIEFLY)
    found = record.rows[0].divergence
    assert (found.first.position, found.first.tensor, found.unmatched) == (4, "m2", 0)
    assert [bool(layer.problem) for layer in found.layers] == [False] * 4 + [True] * 4


def test_a_fault_planted_in_a_runtime_is_found_at_its_layer(tmp_path):
    model = models.overflowing_tflite(tmp_path / "m.tflite", side=8)
    finished = cli("profile", model, "-r", "faulty,fault=zeroed_layer", "--diverge")
    assert finished.returncode == 1 and 'First at #2, CONV_2D: "y2"' in finished.stdout


def test_an_overflow_is_found_through_a_conversion(tmp_path):
    need_runtime("ncnn")
    need_tool("pnnx")
    need_vulkan()
    model = models.overflowing_tflite(tmp_path / "m.tflite", side=8)
    (row,) = edgegauge.profile(model, "ncnn:vulkan,precision=fp16", diverge=True, **BRIEFLY).rows
    assert row.status == "wrong" and row.divergence.first.tensor == "y1"


def test_tensors_that_cannot_be_matched_are_said_to_be(tmp_path):
    other = models.classifier_tflite(tmp_path / "other.tflite", seed=1)
    source = models.write_onnx(
        tmp_path / "plain.onnx",
        "(float[1,3,24,24] picture) => (float[1,10] logits) "
        "{ a = Flatten(picture) logits = MatMul(a, w) }",
        {"w": models.classifier_weights()[1].repeat(2, 1)[:, :1728].T.copy()},
    )
    (row,) = edgegauge.profile(other, reference=source, diverge=True, **BRIEFLY).rows
    assert row.divergence.first is None and "none of its inner tensors" in row.divergence.reason


def test_profiles_in_the_makers_logs(test_data):
    found = []
    for log in (test_data / "transcripts").glob("*/*.txt"):
        text = log.read_text(errors="replace")
        if "Run Order" in text or "inference_measurements" in text:
            rows = [row for row in edgegauge.import_logs(log).rows if row.status == "ok"]
            found += ((log, row.profile) for row in rows if row.profile)
    assert {log.parent.name for log, _ in found} == {
        "benchmark_model",
        "executenetwork",
        "mace_run",
    }
    for log, profile in found:
        assert profile.operators and profile.operators_ms <= 1.15 * profile.total_ms, log
