"""What holds for every GPU and NPU: one timed region, no emulated time, and no silent omission."""

import json
import subprocess
import sys

import models
import numpy as np
import pytest
from support import need_vulkan, quick

import edgegauge
from edgegauge.targets import device_info

# Changes an input where it waits in the host's memory, which only an upload in the call can see.
UPLOADS = """
import sys, numpy as np
from edgegauge.runtimes.registry import find_runtime
from edgegauge.worker.adapter import Job
name, backend, model, tensor, output = sys.argv[1:]
runtime, sample = find_runtime(name), {tensor: np.ones((1, 4), "f")}
__import__("os").environ.update(runtime.declared.environment)
job = Job(model, backend, None, runtime.default_options(backend), sample, [output], ".", {})
adapter = runtime.declared.adapter(job)
adapter.load(), adapter.prepare(), adapter.set_inputs(sample), adapter.invoke()
first = adapter.read_outputs()[output].copy()
getattr(adapter, "_feed", sample)[tensor] *= 3
adapter.invoke()
print(float((adapter.read_outputs()[output] / first).mean()))
"""


def said(record):
    return " ".join(edgegauge.render(record).split())


@pytest.mark.parametrize("candidate", ["litert:gpu", "onnxruntime:webgpu"])
def test_the_timed_call_uploads_the_inputs(candidate, tmp_path):
    need_vulkan()
    graph = "(float[1,4] x) => (float[1,4] y) { y = Add(x, x) }"
    model = models.write_onnx(tmp_path / "net.onnx", graph)
    if candidate.startswith("litert"):
        model = models.chain_tflite(tmp_path / "net.tflite", "ADD")
    facts = edgegauge.inspect(model).facts
    shape, names = facts.inputs[0].shape, [facts.inputs[0].name, facts.outputs[0].name]
    script = UPLOADS.replace("(1, 4)", str(tuple(shape)))
    command = [sys.executable, "-c", script, *candidate.split(":"), model, *names]
    printed = subprocess.run(command, capture_output=True, check=True, cwd=tmp_path).stdout
    assert float(printed.split()[-1]) == pytest.approx(3)


def test_an_emulated_gpu_has_a_verdict_and_is_never_ranked(net):
    need_vulkan()
    record = quick(net, ["litert:gpu", "litert", "onnxruntime:webgpu"])
    first, cpu, last = record.rows
    assert record.succeeded and cpu.latency_ms.typical and not cpu.versus
    for row in (first, last):
        assert row.outcome == "ok" and not (row.latency_ms.typical or row.generations or row.versus)
    assert "An emulator gives no time" in said(record)
    assert "gpu" not in edgegauge.tune(net, "litert:gpu", time=1).search.winner


def test_outputs_on_an_emulated_gpu_can_be_scored_and_gated(net, tmp_path):
    need_vulkan()
    pictures = np.random.default_rng(0).random((4, models.SIDE, models.SIDE, 3), "f")
    labels = [models.classifier_in_numpy(each[None]).argmax() for each in pictures]
    np.savez(tmp_path / "set.npz", x=pictures, y=labels)
    record = edgegauge.evaluate(net, "litert:gpu", data=tmp_path / "set.npz")
    assert record.succeeded and record.rows[0].accuracy.headline[0] == 1
    assert "on an emulator, which gives no time" in said(record)
    other = models.classifier_tflite(tmp_path / "other.tflite", seed=1)
    gates = [quick([net, new], "litert:gpu", fail_if_changed=True) for new in (net, other)]
    assert [each.succeeded for each in gates] == [True, False]
    assert "gives other outputs" in said(gates[1])


def test_an_emulated_time_in_an_older_record_leads_no_ranking(net, tmp_path):
    stored = json.loads(edgegauge.render(quick(net, ["litert", "litert:builtin"]), "json"))
    fastest = min(
        stored["rows"], key=lambda row: row["latency_ms"]["time"] or row["latency_ms"]["median"]
    )
    fastest["applied"] = {"backend": "gpu", "device": "llvmpipe (LLVM 15.0.6, 256 bits)"}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert f"{fastest['candidate']} runs net.tflite in" not in said(
        edgegauge.load_record(tmp_path / "old.json")
    )


def test_a_default_run_says_that_it_left_the_gpu_out(net, tmp_path, monkeypatch):
    monkeypatch.setitem(device_info.COMMANDS, "GPU", "echo /dev/dri/renderD128")
    assert "The GPU was not tried" in said(quick(net))
    assert "not tried" not in said(quick(net, "litert"))
