"""MediaPipe's bundles, and the files of TensorFlow and Keras."""

import io
import zipfile

import pytest
from support import need_runtime, quick

import edgegauge
from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.sources.resolve import resolve, resolve_all


def zipped(entries, start=b"\0\0"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return start + buffer.getvalue()


def written(path, content):
    path.write_bytes(content)
    return path


def test_run_measures_each_model_in_a_bundle(test_data):
    need_runtime("litert")
    path = test_data / "cases" / "mediapipe_task_bundle" / "hands.task"
    record = quick(path, "litert")
    names = ["hands.task (palm_finder)", "hands.task (joint_points)"]
    assert [(row.model, row.status) for row in record.rows] == [(name, "ok") for name in names]
    assert resolve(record.models[1].source).name == names[1]
    for takes_one in (edgegauge.tune, edgegauge.inspect, lambda p: quick(p, fail_if_slower=0.1)):
        with pytest.raises(InputError, match=r"Name one of \S+/hands\.task/palm_finder, "):
            takes_one(path)
    with pytest.raises(InputError, match="Choose from palm_finder, joint_points"):
        resolve(path / "palm")


def test_nested_bundles_are_opened_and_no_name_decides_a_path(tmp_path, net):
    model = net.read_bytes()
    inner = zipped({"finder.tflite": model, "points.tflite": model, "labels.txt": "a"})
    entries = {"hand.task": inner, "face/finder.tflite": model, "../../out.tflite": model}
    sources = resolve_all(written(tmp_path / "all.task", zipped(entries, b"")))
    parts = [source.model.facts.part for source in sources]
    assert parts == ["hand/finder", "points", "face/finder", "out"]
    assert len({source.model.path.parent for source in sources}) == 1
    assert resolve(tmp_path / "all.task" / "hand" / "finder").name == "all.task (hand/finder)"


def test_a_flawed_bundle_is_refused_with_its_cause(tmp_path, net, monkeypatch):
    model = nested = net.read_bytes()
    for _ in range(6):
        nested = zipped({"inner.task": nested})
    monkeypatch.setattr(limits, "MODEL_BYTES", 2 * len(model))
    for content, cause in [
        (zipped({"a.tflite": model})[:-40], "truncated or damaged"),
        (zipped({"labels.txt": "a"}), "without a .tflite model"),
        (zipped({"a.tflite": model[:100]}), r"b\.task/a: it starts like a TFLite model"),
        (zipped({"a.tflite": model + bytes(2 * len(model))}), "past the limits"),
        (nested, "past the limits"),
    ]:
        with pytest.raises(InputError, match=cause):
            resolve(written(tmp_path / "b.task", content))


def test_a_saved_model_is_named(test_data):
    folder = test_data / "cases" / "saved_model_called_damaged_onnx" / "saved"
    for path in (folder, folder / "saved_model.pb"):
        with pytest.raises(InputError, match=r"is a TensorFlow SavedModel.*from_saved_model"):
            resolve(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.keras", zipped({"config.json": "{}", "model.weights.h5": ""}, b""), "a Keras model"),
        ("m.h5", b"\x89HDF\r\n\x1a\n", "a Keras HDF5 file"),
        ("m.weights.h5", b"\x89HDF\r\n\x1a\n", "a Keras file of weights"),
    ],
    ids=["keras", "h5", "weights"],
)
def test_a_keras_file_is_named(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"is {cause}.*from_keras_model"):
        resolve(written(tmp_path / name, content))
