"""What every runtime's adapter must do, against the real runtime."""

import subprocess
import sys

import models
import numpy as np
import pytest
from support import (
    need_runtime,
    need_test_tool,
    need_tool,
    need_vulkan,
    need_zig,
    only_row,
    quick,
    time_emulated_devices,
)

import edgegauge
from edgegauge.conformance import check_runtime
from edgegauge.runtimes.registry import ADAPTERS, known_runtimes

CPU = ["litert:xnnpack", "litert:builtin", "litert:reference", "onnxruntime", "openvino", "mnn",
       "ncnn", "tflite-micro", "armnn", "paddle-lite", "onert"]  # fmt: skip
NATIVE = ["litert:xnnpack,worker=native", "litert:builtin,worker=native",
          "litert:reference,worker=native", "onnxruntime,worker=native",
          "litert:xnnpack,libraries=", "litert:builtin,libraries="]  # fmt: skip
GPU = ["litert:gpu", "litert:gpu,worker=native", "onnxruntime:webgpu", "ncnn:vulkan"]


def need(candidate):
    """Returns it with the path of TFLite's C library, where it asks for that."""
    runtime = candidate.partition(",")[0].partition(":")[0]
    need_runtime(runtime)
    if runtime == "ncnn":
        need_tool("pnnx")
    if candidate in GPU:
        need_vulkan()
    if "native" in candidate or "libraries" in candidate:
        need_zig()
    return f"{candidate}{need_test_tool('tflite-c')}" if candidate.endswith("=") else candidate


@pytest.mark.parametrize("candidate", CPU + NATIVE + GPU)
def test_gives_the_outputs_that_numpy_computes_and_every_figure(candidate, net, monkeypatch):
    time_emulated_devices(monkeypatch)
    candidate = need(candidate)
    pictures = np.random.default_rng(1).random((3, 1, models.SIDE, models.SIDE, 3), np.float32)
    expected = np.stack([models.classifier_in_numpy(picture) for picture in pictures])
    row = only_row(net, candidate, inputs=pictures, expect=expected, runs=8, warmup=2)

    assert (row.status, row.check.verdict) == ("ok", "ok"), row.reason
    assert row.check.error < 1e-4
    assert row.version and row.applied.backend
    latency = row.latency_ms
    assert latency.count == 8
    assert 0 < latency.min <= latency.median <= latency.max
    assert latency.low <= latency.typical <= latency.high
    assert latency.p90 is None and latency.p99 is None
    assert row.with_copies_ms > latency.typical
    assert min(row.load_ms, row.prepare_ms, row.first_ms) > 0
    assert row.memory_bytes > 0
    assert all(len(generation.warmup_ns) == 2 for generation in row.generations)


@pytest.mark.parametrize(
    "candidate", ["litert", "onnxruntime", "openvino", "mnn", "ncnn", NATIVE[0], *NATIVE[3:5]]
)
def test_reads_back_its_threads(candidate, net):
    record = quick(net, need(candidate), threads="1,2")
    assert [(row.asked.threads, row.applied.threads) for row in record.rows] == [(1, 1), (2, 2)]


def test_a_runtime_without_threads_gets_one_marked_row(net):
    need_runtime("tflite-micro")
    row = only_row(net, "tflite-micro", threads="1,2,4")
    assert (row.applied.threads_controlled, row.applied.threads) == (False, 1)


def cpu_candidates():
    for runtime in ADAPTERS.all.values():
        backend = runtime.declared.default_backends[-1 if runtime.name == "armnn" else 0]
        # Those that need a model from PyTorch are in tests/convert/test_pytorch.py.
        if runtime.name != "faulty" and not (runtime.declared.own_family_only or runtime.script):
            yield f"{runtime.name}:{backend}"
        if runtime.declared.native and runtime.declared.native.wheel:
            yield f"{runtime.name}:{backend},worker=native"


@pytest.mark.parametrize("candidate", list(cpu_candidates()))
def test_passes_the_suite_that_plug_ins_get(candidate, net):
    problems = check_runtime(need(candidate), str(net))
    assert len(problems) == 4 and not any(problems.values()), problems


@pytest.mark.parametrize("runtime", known_runtimes())
def test_refuses_an_unknown_option_and_backend(runtime, net):
    with pytest.raises(edgegauge.InputError, match='no option "turbo"'):
        quick(net, f"{runtime},turbo=on")
    with pytest.raises(edgegauge.InputError, match='no backend "warp"'):
        quick(net, f"{runtime}:warp")


@pytest.mark.parametrize(
    "candidate",
    [
        "mnn:opencl",
        "mnn:vulkan",
        "onnxruntime:cuda",
        "armnn:GpuAcc+CpuRef",
        "onert:acl_cl+cpu",
        "litert:nnapi",
        "onnxruntime:nnapi,worker=native",
        "onnxruntime:xnnpack,worker=native",
    ],
)
def test_a_backend_that_the_build_lacks_is_fallback_with_no_time(candidate, net):
    candidate = need(candidate)
    row = only_row(net, candidate)
    assert row.status == "fallback" and "would have run on" in row.reason
    assert row.latency_ms.median is None and row.versus is None


@pytest.mark.parametrize("candidate", GPU)
def test_a_gpu_without_a_driver_is_never_timed(candidate, net, monkeypatch):
    candidate = need(candidate)
    monkeypatch.setenv("VK_ICD_FILENAMES", "/nonexistent.json")
    row = only_row(net, candidate)
    assert row.status in ("fallback", "failed") and row.latency_ms.median is None


@pytest.mark.parametrize("how", ["", ",worker=native", ",libraries="])
def test_partial_delegation_is_timed_and_marked_and_none_is_fallback(how, tmp_path):
    litert, xnnpack = need(f"litert{how}"), need(f"litert:xnnpack{how}")
    partly = only_row(models.chain_tflite(tmp_path / "a.tflite", "ADD", "LOG_SOFTMAX"), litert)
    assert (partly.applied.delegated_nodes, partly.applied.total_nodes) == (1, 2)
    assert partly.latency_ms.median and "only 1 of 2 nodes" in partly.notes[0]

    alone = models.chain_tflite(tmp_path / "b.tflite", "LOG_SOFTMAX")
    named, default = quick(alone, [xnnpack, litert]).rows
    assert (named.status, named.latency_ms.median) == ("fallback", None)
    assert (default.status, default.applied.backend) == ("ok", "builtin")


def test_a_gpu_counts_only_its_own_nodes(tmp_path):
    need_vulkan()
    partly = only_row(
        models.chain_tflite(tmp_path / "a.tflite", "ADD", "LOG_SOFTMAX"), "litert:gpu"
    )
    assert (partly.applied.delegated_nodes, partly.applied.total_nodes) == (1, 2)
    assert any("emulated" in note for note in partly.notes)
    nothing = only_row(models.chain_tflite(tmp_path / "b.tflite", "LOG_SOFTMAX"), "litert:gpu")
    assert nothing.status == "fallback"


def test_litert_gpu_time_includes_the_wait_for_the_output(monkeypatch):
    """Were the wait outside the timed region, it would land in the copies and dwarf the call."""
    need_vulkan()
    time_emulated_devices(monkeypatch)
    row = only_row("zoo:mobilenet_v1_0.25_96", "litert:gpu", runs=4)
    assert row.check.verdict == "ok"
    assert row.with_copies_ms < 2 * row.latency_ms.median


def test_the_controller_imports_no_runtime(net):
    modules = [r.declared.module for r in known_runtimes().values() if r.declared.module]
    script = (
        "import sys, edgegauge; edgegauge.run(sys.argv[1], runs=1); edgegauge.inspect(sys.argv[1]);"
        "print(*(name for name in sys.argv[2:] if name in sys.modules))"
    )
    imported = subprocess.check_output([sys.executable, "-c", script, net, *modules], text=True)
    assert imported.split() == []
