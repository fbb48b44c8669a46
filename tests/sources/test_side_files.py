"""Ultralytics' metadata, in each place where an export keeps it."""

import json
import shutil
import zipfile

import models
import onnx
import pytest
import yaml
from support import cli, need_runtime, quick

import edgegauge
from edgegauge.errors import InputError
from edgegauge.sources.resolve import resolve

DESCRIBED = {
    "stride": 32,
    "task": "detect",
    "head": "Detect",
    "imgsz": [32, 48],
    "names": {0: "cat", 1: "dog", 2: "eel"},
}


def detector(path, columns=7, shape="1,3,32,48", embedded=None):
    graph = (
        f"(float[{shape}] images) => (float[1,{columns},20] output0) "
        "{ m = ReduceMean(images) f = Squeeze(m) output0 = Expand(f, size) }"
    )
    models.write_onnx(path, graph, {"size": [1, columns, 20]})
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {k: str(v) for k, v in (embedded or {}).items()})
    onnx.save(model, path)
    return path


def beside(path, **changes):
    path.with_name("metadata.yaml").write_text(yaml.safe_dump(DESCRIBED | changes))
    return path


@pytest.mark.parametrize(
    ("changes", "facts", "resize"),
    [
        ({}, {"name": "detection", "oriented": False}, "letterbox"),
        ({"task": "pose"}, {"name": "detection", "oriented": False}, "letterbox"),
        ({"task": "obb"}, {"name": "detection", "oriented": True}, "letterbox"),
        ({"task": "classify"}, {"name": "classification"}, "crop"),
        ({"task": "semantic"}, {"name": "segmentation"}, "letterbox"),
        ({"task": "depth"}, {}, "letterbox"),
        (
            {"head": "RTDETRDecoder"},
            {"name": "detection", "oriented": False, "box_format": "cxcywh"}
            | {"box_units": "fractions", "max_iou": 1},
            "stretch",
        ),
    ],
)
def test_entries_in_the_file_declare_the_task_and_the_image(tmp_path, changes, facts, resize):
    path = detector(tmp_path / "m.onnx", embedded=DESCRIBED | changes)
    declared = resolve(path).model.facts.declared
    assert declared.task.facts == facts
    image = {"kind": "image", "mean": (0,), "std": (255,), "bgr": False, "resize": resize}
    assert declared.input("images").facts == image
    assert declared.input("images").basis["std"].source == "metadata"


def test_an_ncnn_folder_brings_its_size_and_names(test_data):
    need_runtime("ncnn")
    case = test_data / "cases" / "export_folder_metadata_ignored"
    record = edgegauge.evaluate(case / "det_ncnn_model", data=case / "set" / "data.yaml", time=0.1)
    (row,), (model,) = record.rows, record.models
    assert (row.accuracy.map, model.inputs[0].shape) == (1, [3, 160, 160])
    assert [each.name for each in row.accuracy.classes] == ["brick", "leaf", "pond"]
    assert model.contract.task.basis["name"].detail == "metadata.yaml"


def test_a_side_file_gives_the_size_that_the_model_leaves_open(tmp_path):
    path = beside(detector(tmp_path / "m.onnx", shape="1,3,h,w"))
    facts = resolve(path).model.facts
    assert (facts.inputs[0].stored_shape, facts.labels) == ((1, 3, 32, 48), ["cat", "dog", "eel"])
    assert facts.side_files == [str(tmp_path / "metadata.yaml")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"imgsz": [64, 64]}, "it describes images of 64x64"),
        ({"names": ["cat"]}, "it describes 1 classes"),
        ({"task": "classify"}, 'the task "classify"'),
        ({"names": [["cat"], "dog", "eel"]}, "are not plain text"),
    ],
)
def test_another_models_side_file_is_not_used(tmp_path, changes, cause):
    source = resolve(beside(detector(tmp_path / "m.onnx"), **changes))
    assert not source.model.facts.labels
    assert source.model.facts.declared.task.name is None
    assert cause in source.warnings[0]


def test_a_side_file_is_not_overwritten(tmp_path):
    path = beside(detector(tmp_path / "m.onnx"))
    assert "is also an input" in cli("run", path, "--json", tmp_path / "metadata.yaml").stderr


def test_a_folder_of_several_exports_lists_them(tmp_path, net):
    shutil.copy(net, beside(tmp_path / "a_float32.tflite"))
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01\x12\x02\x0a\x00")
    assert resolve(tmp_path).model.path.name == "a_float32.tflite"
    shutil.copy(net, tmp_path / "a_float16.tflite")
    with pytest.raises(InputError, match=r"one of them: a_float16\.tflite, a_float32\.tflite"):
        resolve(tmp_path)


@pytest.mark.parametrize(("name", "spell"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_a_tflite_file_has_them_in_an_archive(tmp_path, net, name, spell):
    path = shutil.copy(net, tmp_path / "m.tflite")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(name, spell(DESCRIBED | {"task": "classify", "end2end": False}))
    assert resolve(path).model.facts.declared.task.name == "classification"


def test_an_mnn_file_has_them_as_its_business_code(tmp_path, onnx_net):
    need_runtime("mnn")
    path = tmp_path / "m.mnn"
    models.onnx_to_mnn(onnx_net, path, "--bizCode", json.dumps(DESCRIBED | {"task": "classify"}))
    assert quick(path, "mnn").models[0].contract.task.name == "classification"
