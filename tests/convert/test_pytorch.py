"""From PyTorch into every runtime, through the real exporters and with no network."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, FIXTURES, ROOT, need_runtime, need_tool, only_row, quick
from tracing import traced

import edgegauge
from edgegauge import InputError
from edgegauge.conformance import check_runtime
from edgegauge.envs.tools import EXECUTORCH, PYTORCH
from edgegauge.lab import files
from edgegauge.lab.database import Database
from edgegauge.lab.isolation import Isolation, Task
from edgegauge.sources.resolve import resolve

# They share their conversions, each of which imports PyTorch.
pytestmark = pytest.mark.xdist_group("pytorch")
ROUTES = {
    "pytorch": [],
    "executorch": ["executorch-xnnpack"],
    "litert": ["litert-torch"],
    "onnxruntime": ["torch.onnx"],
    "openvino": ["openvino.convert_model"],
    "ncnn": ["pnnx-traced"],
    "mnn": ["torch.onnx", "mnnconvert"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_tool("pytorch", "executorch", "pnnx")
    made = tmp_path_factory.mktemp("torch")
    # edgegauge's own packages come last, as if it were installed beside PyTorch.
    start = "import runpy, sys; sys.path += sys.argv[2:]; runpy.run_path(sys.argv[1])"
    script = [PYTORCH.python, "-c", start, FIXTURES / "torch_models.py", ROOT / "src", *sys.path]
    subprocess.run(script, cwd=made, check=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    return made


@pytest.fixture(scope="module")
def first_run(folder):
    need_runtime("openvino", "ncnn", "mnn")
    candidates = [f"--runtime={name}" for name in (*ROUTES, "executorch:portable")]
    command = [*COMMAND, "run", folder / "net.pt2", *candidates, "--dim=batch=1", "--runs=1"]
    command += ["--export", folder / "out", "--json=-"]
    output, attempts, _ = traced(command, folder, os.environ["EDGEGAUGE_CACHE_DIR"])
    return json.loads(output)["rows"], attempts


@pytest.fixture(scope="module")
def exported(first_run):
    return {row["candidate"]: row["exported"] for row in first_run[0]}


def test_every_route_gives_pytorchs_outputs_and_connects_nowhere(first_run):
    rows, attempts = first_run
    assert [(row["check"]["verdict"], row["reason"]) for row in rows] == [("ok", None)] * 8
    assert {row["check"]["reference"] for row in rows} == {"pytorch:cpu"}
    routes = {row["candidate"]: [step.split()[0] for step in row["route"]] for row in rows}
    assert routes == ROUTES | {"executorch:portable": ["executorch-portable"]}
    assert attempts == []


def test_a_second_run_converts_nothing_and_an_open_batch_carries_over(first_run, folder):
    converted = set(os.listdir(f"{os.environ['EDGEGAUGE_CACHE_DIR']}/converted"))
    given = {"inputs": folder / "x.npy", "expect": folder / "y.npy"}
    said = []
    given["progress"] = lambda text, done: said.append(text)
    record = quick(folder / "net.pt2", ["onnxruntime", "mnn"], **given)
    assert said and not any("converting" in text for text in said)
    assert [row.outcome for row in record.rows] == ["ok", "ok"]
    assert record.models[0].inputs[0].shape == [2, 3, 32, 32]
    assert set(os.listdir(f"{os.environ['EDGEGAUGE_CACHE_DIR']}/converted")) == converted


def test_a_file_runs_on_the_backend_that_it_was_lowered_for(exported):
    reference = {"reference": exported["litert"]}
    applied = only_row(exported["executorch"], "executorch", **reference).applied
    assert applied.backend == "xnnpack" and 0 < applied.delegated_nodes <= applied.total_nodes
    row = only_row(exported["executorch:portable"], "executorch", **reference)
    assert (row.outcome, row.applied.backend) == ("ok", "portable")
    row = only_row(exported["executorch:portable"], "executorch:xnnpack")
    assert row.status == "unsupported" and "made for portable" in row.reason


def test_executorch_conforms(first_run, folder):
    problems = check_runtime("executorch", str(folder / "net.pt2"))
    assert len(problems) == 4 and not any(problems.values()), problems


@pytest.mark.parametrize("candidate", ["executorch", "executorch:portable"])
def test_executorchs_profile_counts_each_operator_once(candidate, exported):
    (row,) = edgegauge.profile(exported[candidate], "executorch", time=0.01).rows
    families = [operator.family for operator in row.profile.operators]
    assert families.count("convolution") + families.count("dense") == 3
    assert row.profile.operators_ms <= row.profile.total_ms


def test_profiles_add_up_by_module_and_know_a_pointwise_convolution(exported):
    for runtime, stem in (("onnxruntime", "0"), ("litert", "Sequential_0")):
        (row,) = edgegauge.profile(exported[runtime], runtime, time=0.01).rows
        assert [op.family for op in row.profile.operators].count("convolution") == 2
        assert any(stem in module.name.split("/") for module in row.profile.modules)
        assert sum(module.share for module in row.profile.modules) == pytest.approx(1)


def test_tune_prints_a_snippet_that_runs(exported, folder):
    record = edgegauge.tune(
        exported["executorch"], "executorch", time=1, reference=exported["litert"]
    )
    call = "\nprint(run({'input_0': np.load('x.npy')[:1]})[0].tolist())"
    command = [EXECUTORCH.python, "-c", record.search.snippet + call]
    found = json.loads(subprocess.check_output(command, cwd=folder))
    assert np.allclose(found, np.load(folder / "y.npy")[:1], atol=1e-5)


@pytest.mark.parametrize(("fault", "outcome"), [("", "ok"), ("garbage", "wrong")])
def test_executor_runner_is_checked(fault, outcome, exported, program, monkeypatch):
    monkeypatch.setenv("STAND_IN_MODEL", exported["litert"])
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    candidate = f"executorch,{program('executor_runner')}"
    row = only_row(exported["executorch"], candidate, reference=exported["litert"], runs=3)
    assert (row.outcome, row.latency_ms.max) == (outcome, 4 if outcome == "ok" else None)


def test_keywords_constants_and_token_ids(folder):
    record = quick(folder / "encoder.pt2", ["onnxruntime", "executorch"])
    assert [(row.outcome, row.reason) for row in record.rows] == [("ok", None)] * 2
    assert record.models[0].inputs[0].values == "generated indices below 50"


def test_torchscript_keeps_the_shape_that_it_was_traced_with(folder):
    record = quick(folder / "traced.pt", "onnxruntime")
    assert (record.rows[0].outcome, record.models[0].inputs[0].shape) == ("ok", [1, 3, 32, 32])


def test_state_and_training_mode_are_seen_without_pytorch(folder):
    facts = [resolve(folder / f"{name}.pt2").model.facts for name in ("net", "counter", "training")]
    assert [(each.stateful, each.random) for each in facts] == [(0, 0), (1, 0), (1, 1)]
    with pytest.raises(InputError, match="weights but no graph"):
        resolve(folder / "checkpoint.pt")


def test_a_failed_export_names_the_operator(folder):
    row = only_row(folder / "exotic.pt2", "onnxruntime")
    assert row.status != "ok" and "bessel_j0" in row.reason


def test_a_folders_own_preprocessing_and_names_serve_eval(folder, tmp_path):
    command = [*COMMAND, "eval", folder / "timm", "--data", folder / "pictures", "--time=0.01"]
    output, attempts, _ = traced([*command, "--json=-"], tmp_path)
    record = json.loads(output)
    assert record["rows"][0]["accuracy"]["top1"] == 1 and attempts == []
    assert "central 50.0%, cut to fit, bicubic" in record["models"][0]["data"]["preprocessing"]


def test_a_transformers_folder_keeps_its_length_open(folder):
    record = quick(folder / "bert", "onnxruntime", dims={"sequence_length": 9})
    assert record.rows[0].outcome == "ok"
    assert [each.shape for each in record.models[0].inputs] == [[1, 9]] * 3


def test_a_folders_own_code_is_never_run(folder):
    with pytest.raises(InputError, match="own code is never run"):
        resolve(folder / "remote")
    assert not list(folder.glob("remote/*.ran"))


@pytest.mark.parametrize("flag", ["models", "reference"])
@pytest.mark.parametrize("name", ["net.pt2", "traced.pt"])
def test_a_lab_refuses_programs_under_any_name(name, flag, folder, net, tmp_path):
    database = Database(str(tmp_path / "lab")).migrate()
    contents = {"a.tflite": net, "b.tflite": folder / name}
    stored = {
        n: files.store(database, io.BytesIO(path.read_bytes())) for n, path in contents.items()
    }
    arguments = {"models": ["a.tflite"], flag: ["b.tflite"] if flag == "models" else "b.tflite"}
    outcome = Isolation("local", 120, 2**32).perform(database, Task("run", arguments, stored))
    assert "a lab takes none" in outcome.text
