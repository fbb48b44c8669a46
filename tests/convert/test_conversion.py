import hashlib
import json
import shutil
from pathlib import Path

import models
import numpy as np
import pytest
from support import need_runtime, need_tool, only_row, quick, sound_int8, verdicts

import edgegauge
from edgegauge.convert.step import ConversionError, Converter, apply
from edgegauge.sources.resolve import resolve
from edgegauge.targets.connection import Finished

FLOAT_RUNTIMES = ["onnxruntime", "openvino", "mnn", "ncnn"]


def need_all():
    need_runtime(*FLOAT_RUNTIMES, "tflite-micro")
    need_tool("pnnx")


def steps(row):
    return [step.split()[0] for step in row.route]


def test_one_tflite_file_reaches_every_runtime(net):
    need_all()
    record = quick(net, ["litert", *FLOAT_RUNTIMES, "tflite-micro"])
    assert {row.runtime: steps(row) for row in record.rows} == {
        "litert": [],
        "onnxruntime": ["tflite-to-onnx"],
        "openvino": [],
        "mnn": ["mnnconvert"],
        "ncnn": ["tflite-to-onnx", "pnnx"],
        "tflite-micro": [],
    }
    assert verdicts(record) == [("ok", "ok")] * 6


def test_external_data_reaches_every_runtime_and_the_users_folder_is_untouched(tmp_path):
    need_all()
    folder = tmp_path / 'it\'s "ünï" $HOME; x'
    folder.mkdir()
    model = models.classifier_onnx(
        folder / "модель 1.onnx", save_as_external_data=True, location="w.data", size_threshold=0
    )
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert verdicts(quick(model, FLOAT_RUNTIMES)) == [("ok", "ok")] * 4
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_onnx_reaches_litert_through_onnx2tf(onnx_net):
    need_tool("onnx2tf")
    row = only_row(onnx_net, "litert")
    assert (steps(row), row.check.verdict) == (["onnx2tf"], "ok")


def test_int8_reaches_onnx_runtime_and_mnn_is_never_ranked_on_garbage():
    need_runtime("mnn")
    converted, mnn = quick("zoo:mobilenet_v1_0.25_96_int8", [sound_int8("onnxruntime"), "mnn"]).rows
    assert (steps(converted), converted.check.verdict) == (["tflite-to-onnx"], "ok")
    assert mnn.status in ("wrong", "failed", "unsupported") and mnn.latency_ms.median is None


@pytest.mark.parametrize(("runtime", "tool"), [("ncnn", "pnnx"), ("litert", "onnx2tf")])
def test_a_missing_converter_is_named_with_its_command(
    runtime, tool, onnx_net, tmp_path, monkeypatch
):
    need_runtime(runtime)
    monkeypatch.setenv("EDGEGAUGE_ENVS_DIR", str(tmp_path))
    row = only_row(onnx_net, runtime)
    assert row.status == "unsupported" and f"`edgegauge install {tool}`" in row.reason
    assert not any(tmp_path.iterdir()), "nothing is installed unasked"


def test_conversions_are_cached_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEGAUGE_CACHE_DIR", str(tmp_path / "cache"))

    def conversions(model):
        assert only_row(model, "onnxruntime").check.verdict == "ok"
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/converted/*/*.onnx")}

    model = models.classifier_tflite(tmp_path / "a.tflite")
    first = conversions(model)
    assert conversions(shutil.copy(model, tmp_path / "renamed.lite")) == first
    assert len(conversions(models.classifier_tflite(model, seed=1))) == 2


def test_an_export_runs_by_its_contract_alone(net, tmp_path):
    import onnx.reference

    need_all()
    record = quick(net, ["litert", "onnxruntime", "mnn", "ncnn"], export=tmp_path)
    assert [Path(row.exported).suffix for row in record.rows[1:]] == [".onnx", ".mnn", ".param"]
    exported = Path(record.rows[1].exported)
    contract = json.loads(exported.with_name("contract.json").read_text())
    (given,), (taken,) = contract["inputs"], contract["outputs"]
    assert (given["layout"], given["dtype"], given["source"]) == ("NCHW", "float32", "picture")
    picture = np.random.default_rng(0).random((1, models.SIDE, models.SIDE, 3), np.float32)
    feed = {given["name"]: picture.transpose(given["source_axes"]).reshape(given["shape"])}
    (logits,) = onnx.reference.ReferenceEvaluator(str(exported)).run([taken["name"]], feed)
    np.testing.assert_allclose(logits, models.classifier_in_numpy(picture), atol=1e-4)
    for row in record.rows[2:]:
        assert only_row(row.exported, row.runtime, reference=net).check.verdict == "ok"


def test_weights_listed_as_inputs_get_a_repaired_row(tmp_path):
    model = models.classifier_onnx(tmp_path / "listed.onnx", weights_as_inputs=True)
    digest = hashlib.sha256(model.read_bytes()).hexdigest()
    record = quick(model, "onnxruntime", export=tmp_path / "out")
    original, repaired = record.rows
    assert verdicts(record) == [("ok", "ok")] * 2
    assert (original.repaired, repaired.repaired) == (False, True)
    assert "listed as graph inputs" in record.models[0].notes[0]
    assert (
        edgegauge.inspect(model).facts.defects
        and not edgegauge.inspect(repaired.exported).facts.defects
    )
    assert hashlib.sha256(model.read_bytes()).hexdigest() == digest == record.models[0].sha256


def test_an_ncnn_graph_without_weights_is_timed_and_unchecked(tmp_path):
    need_runtime("ncnn")
    graph = tmp_path / "bare.param"
    graph.write_text("7767517\n2 2\nInput x 0 1 x\nConvolution c 1 1 x y 0=8 1=3 5=1 6=216\n")
    with pytest.raises(edgegauge.InputError, match="--shape x="):
        quick(graph, "ncnn")
    row = only_row(graph, "ncnn", shapes={"x": (3, 32, 32)})
    assert (row.status, row.check.verdict) == ("ok", "unchecked") and row.latency_ms.median
    assert list(tmp_path.iterdir()) == [graph]


@pytest.mark.parametrize(("log", "tries"), [("no such operator", 1), ("No space left", 2)])
def test_a_refusal_is_cached_unless_the_machine_is_at_fault(log, tries, net):
    tasks = []

    def convert(task):
        tasks.append(task)
        return Finished(1, "exited with status 1", b"", log)

    for _ in range(2):
        with pytest.raises(ConversionError, match="exited with status 1") as caught:
            apply(Converter(log, ("tflite",), "onnx", convert), resolve(net).model, {})
        assert caught.value.log == log
    assert len(tasks) == tries
