"""Program workers, against stand-ins. docs/evidence.md says which ran against the real program."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from rigs.rig import CORES
from support import cli, need_runtime, need_tool, only_row, quick

import edgegauge
from edgegauge.programs.registry import PROGRAMS

STAND_INS = {
    "armnn:CpuRef": "execute_network",
    "paddle-lite": "benchmark_bin",
    "onert": "onert_run",
    "litert": "benchmark_model",
    "mnn:cpu": "modulebasic",
    "ncnn": "benchncnn",
    "mnn": "benchmark_out",
    "onnxruntime": "perf_test",
}
WITH_OUTPUTS = list(STAND_INS)[:5]


def need_converters(candidate):
    need_tool(*{"paddle-lite": ["paddle-lite"], "ncnn": ["pnnx"]}.get(candidate, []))
    need_runtime(*["mnn"] if candidate.startswith("mnn") else [])


@pytest.mark.parametrize("candidate", STAND_INS)
def test_a_program_gives_a_row_with_what_it_can_tell(candidate, program, net):
    need_converters(candidate)
    ours, row = quick(
        net, ["litert", f"{candidate},{program(STAND_INS[candidate])}"], runs=3, warmup=2
    ).rows
    assert row.status == "ok", row.reason
    assert row.check.verdict == ("ok" if candidate in WITH_OUTPUTS else "unchecked")
    prints_each_call = candidate in ("armnn:CpuRef", "onert")
    assert (row.latency_ms.mean, row.latency_ms.count) == (4, 3)
    assert row.latency_ms.median == (4 if prints_each_call else None)
    assert row.with_copies_ms is None and row.load_ms != 7, "start-up is not the model's load"
    assert row.versus.baseline == ours.id and row.versus.ratio > 1
    assert row.version and len(row.program.sha256) == 64 and row.notes
    assert "4" in subprocess.check_output(row.program.command, shell=True, text=True)


@pytest.mark.parametrize("candidate", WITH_OUTPUTS)
def test_a_programs_wrong_outputs_are_caught(candidate, program, net, monkeypatch):
    need_converters(candidate)
    monkeypatch.setenv("STAND_IN_FAULT", "garbage")
    row = only_row(net, f"{candidate},{program(STAND_INS[candidate])}")
    assert (row.status, row.latency_ms.mean) == ("wrong", None)


@pytest.mark.parametrize(
    ("candidate", "name"),
    [
        ("armnn:GpuAcc+CpuRef", "execute_network"),
        ("onert:acl_cl+cpu", "onert_run"),
        ("litert:nnapi", "benchmark_model"),
        ("ncnn:vulkan", "benchncnn"),
        ("mnn:opencl", "benchmark_out"),
        ("mnn:vulkan", "benchmark_out"),
        ("mnn:opencl", "modulebasic"),
        ("onnxruntime:nnapi", "perf_test"),
        ("onnxruntime:cuda", "perf_test"),
    ],
)
def test_a_gpu_heading_over_a_cpu_run_is_fallback(candidate, name, program, net):
    need_converters(candidate.partition(":")[0])
    row = only_row(net, f"{candidate},{program(name)}")
    assert (row.status, row.latency_ms.mean) == ("fallback", None)


@pytest.mark.parametrize(("candidate", "advice"), [("ncnn", "power_mode"), ("mnn", "ModuleBasic")])
def test_a_program_that_binds_its_own_threads_is_never_called_pinned(
    candidate, advice, program, net
):
    need_converters(candidate)
    spelled = f"{candidate},{program(STAND_INS[candidate])}"
    refused = only_row(net, spelled, cpus=str(CORES[0]))
    assert refused.status == "unsupported" and advice in refused.reason
    assert {tuple(generation.cores) for generation in only_row(net, spelled).generations} == {()}


def test_the_cores_of_a_program_are_those_that_it_ended_on(program, net):
    if len(CORES) < 2:
        pytest.skip("needs two cores")
    everywhere = f"taskset -pc {','.join(map(str, CORES))} $$ >/dev/null"
    script = f"sleep 0.2; {everywhere}; echo 'Average inference time cost: 4 ms'"
    record = quick(net, f"onnxruntime,{program('unpins', script)}", cpus=str(CORES[0]))
    assert record.rows[0].applied.cores == CORES and record.warnings + record.rows[0].notes


def test_openvinos_real_benchmark_app(tmp_path):
    need_runtime("openvino")
    node = helper.make_node("Gather", ["table", "ids"], ["rows"])
    graph = helper.make_graph(
        [node, helper.make_node("Mul", ["rows", "scale"], ["out"])],
        "lookup",
        [
            helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "length"]),
            helper.make_tensor_value_info("scale", TensorProto.FLOAT, [1, 3, 1, 64]),
        ],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, 3, "length", 64])],
        [numpy_helper.from_array(np.ones((50, 64), "f"), "table")],
    )
    model = tmp_path / "lookup.onnx"
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), model)
    app = f"program={Path(sys.executable).with_name('benchmark_app')}"
    cpu, npu = quick(model, [f"openvino,{app}", f"openvino:npu,{app}"], shapes={"ids": (1, 7)}).rows
    assert (cpu.status, cpu.applied.backend, cpu.applied.precision) == ("ok", "cpu", "fp32")
    assert 0 < cpu.latency_ms.min <= cpu.latency_ms.mean < 100
    printed = subprocess.check_output(cpu.program.command, shell=True, text=True)
    assert "i64 / [...] / [1,7]" in printed and "random values" not in printed
    assert npu.status == "failed" and npu.latency_ms.mean is None


def test_partial_delegation_is_read_from_the_log(program, net):
    row = only_row(net, f"litert:gpu,{program('benchmark_model')}")
    assert (row.applied.backend, row.applied.delegated_nodes, row.applied.total_nodes) == (
        "gpu",
        2,
        3,
    )


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("kill -SEGV $$", "SIGSEGV"),
        ("echo 'error while loading shared libraries: libc++.so'; exit 127", "libc++.so"),
        ("echo 'Inference timings in us: Init: 1, Inference (avg): 5'", "wrote no usable outputs"),
        ("echo 'Inference timings in us: Init: 1, Inference (avg): 5'; exit 3", "status 3"),
        ('[ "$1" = --help ] || exec sleep 99', "--timeout"),
        ("exec yes", "flooded"),
    ],
)
def test_a_failing_program_costs_one_row(script, cause, program, net):
    broken, fine = quick(net, [f"litert,{program('broken', script)}", "litert"], timeout=1).rows
    assert (broken.status, fine.status) == ("failed", "ok") and cause in broken.reason


def test_bad_program_options_are_refused(net):
    with pytest.raises(edgegauge.InputError, match="chmod"):
        quick(net, f"litert,program={net}")
    with pytest.raises(
        edgegauge.InputError, match="no benchmark program is known for tflite-micro"
    ):
        quick(net, "tflite-micro,program=/bin/true")
    assert "program=PATH/mace_run" in only_row(net, "mace").reason


def test_doctor_probes_a_programs_backends_and_delegate(program, monkeypatch):
    from edgegauge.sources.probe_models import probe_models

    monkeypatch.setenv("STAND_IN_MODEL", str(probe_models()["tflite"]))
    found = json.loads(
        cli("doctor", "-r", f"armnn,{program('execute_network')}", "--json=-").stdout
    )
    assert {row["backend"]: row["status"] for row in found["rows"]} == {
        "CpuAcc": "unusable",
        "CpuRef": "ok",
        "GpuAcc": "unusable",
        "executor=delegate": "unusable",
        "executor=opaquedelegate": "unusable",
    }


@pytest.fixture
def mace(program, corpus, test_data, monkeypatch):
    monkeypatch.setenv("STAND_IN_MODEL", str(corpus / "tflite/pretrainedResnet.tflite"))
    monkeypatch.setenv("STAND_IN_TRANSCRIPTS", str(test_data / "transcripts"))
    return program("mace_run")


def test_a_mace_model_goes_through_mace_run(mace, corpus):
    model, source = corpus / "mace/resnet8_mace.pb", corpus / "tflite/pretrainedResnet.tflite"
    row, gpu = quick(model, [f"mace,{mace}", f"mace:gpu,{mace}"], reference=source).rows
    assert (row.status, row.check.verdict, row.version) == ("ok", "ok", "0fc55a5")
    assert (row.load_ms, row.first_ms, row.latency_ms.mean) == (1.233, 26.942, 48.277)
    assert gpu.status == "unsupported" and "made for cpu" in gpu.reason


def test_mace_run_is_never_called_pinned(mace, corpus):
    row = only_row(corpus / "mace/resnet8_mace.pb", f"mace,{mace}", cpus=str(CORES[0]))
    assert row.status == "unsupported" and "affinity=" in row.reason


def test_mace_names_and_shapes_come_from_a_deployment_file(mace, corpus, tmp_path):
    for suffix in (".pb", ".data"):
        shutil.copyfile(corpus / f"mace/resnet8_mace{suffix}", tmp_path / f"net{suffix}")
    deployment = tmp_path / "deploy.yml"
    graph = "input_tensors: [input_1], input_shapes: ['1,32,32,3'], output_tensors: Identity"
    deployment.write_text(f"models: {{net: {{subgraphs: [{{{graph}, output_shapes: '1,10'}}]}}}}")
    assert only_row(deployment, f"mace,{mace}").status == "ok"
    deployment.write_text(deployment.read_text().replace("1,10", "1,11"))
    assert edgegauge.inspect(deployment).facts.outputs[0].shape == (1, 11)
    assert only_row(deployment, f"mace,{mace},output_shapes=1x10").status == "ok"
    with pytest.raises(edgegauge.InputError, match=r"mobilenet_v1\.pb"):
        quick(corpus / "mace/mobilenet-v1.yml")


@pytest.mark.parametrize(
    ("transcript", "status", "cause"),
    [
        ("2024-fail-wrong-input-name", 134, "Can not find flow's input"),
        ("2024-fail-shape-count", 0, "do not match"),
    ],
)
def test_mace_runs_real_errors_reach_the_row(
    transcript, status, cause, mace, corpus, test_data, monkeypatch
):
    monkeypatch.setenv("STAND_IN_REPLAY", str(test_data / f"transcripts/mace_run/{transcript}.txt"))
    monkeypatch.setenv("STAND_IN_STATUS", str(status))
    row = only_row(corpus / "mace/resnet8_mace.pb", f"mace,{mace}")
    assert row.status == "failed" and cause in row.reason


def test_a_profile_comes_from_a_program_that_prints_one(program, net):
    candidates = [f"litert,{program('benchmark_model')}", f"onert,{program('onert_run')}"]
    printed, silent = (row.profile for row in edgegauge.profile(net, candidates, time=0.01).rows)
    assert [(op.ms, op.name) for op in printed.operators] == [(3, "features"), (0.9, "scores")]
    assert printed.total_ms == 4 and silent.reason == "onert_run gives no times of operators"


def test_literts_own_program_is_asked_for_a_profile_in_its_own_words():
    program = PROGRAMS.all["litert"]
    assert program.profile_arguments("--use_npu --use_profiler") == ["--use_profiler=true"]
    assert program.profile_arguments("--use_nnapi") == ["--enable_op_profiling=true"]
