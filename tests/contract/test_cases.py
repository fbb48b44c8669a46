"""The test data's small cases of models and files that are easy to misread."""

import numpy as np
import pytest
from support import need_runtime, quick

import edgegauge
from edgegauge import InputError


def page_of(record):
    return " ".join(edgegauge.render(record).split())


def saved(folder, name):
    return [np.load(path)[name] for path in sorted(folder.glob("*.npz"))]


@pytest.mark.parametrize(
    ("case", "model", "data"),
    [
        ("rtdetr_rows_read_as_corners", "rtdetr.onnx", "set/data.yaml"),
        ("yolo_seg_with_nms", "seg.onnx", "set/data.yaml"),
        ("yolov7_end2end_rows", "v7.onnx", "set/data.yaml"),
        ("roboflow_root_category", "v5.onnx", "valid/_annotations.coco.json"),
        ("export_folder_metadata_ignored", "det_ncnn_model/model.ncnn.param", "set/data.yaml"),
    ],
)
def test_a_perfect_detector_scores_100(case, model, data, test_data):
    need_runtime(*(["ncnn"] if "ncnn" in model else []))
    folder = test_data / "cases" / case
    (row,) = edgegauge.evaluate(folder / model, data=folder / data, time=0.01).rows
    assert row.accuracy.map == pytest.approx(1) and row.outcome == "ok"


def test_oriented_boxes_are_refused_by_name(test_data):
    folder = test_data / "cases" / "yolo_obb_pose_wrong_advice"
    with pytest.raises(InputError, match="oriented-box"):
        edgegauge.evaluate(folder / "obb.onnx", data=folder / "set/data.yaml", time=0.01)


def test_a_ctc_head_is_judged_by_its_text(test_data):
    record = quick(test_data / "cases/ctc_head/rec.onnx", "onnxruntime")
    assert record.rows[0].check.agreement.summary == "same text"
    assert "task sequence (text by CTC decoding), inferred" in page_of(record)


def test_a_capped_probability_is_unchecked(test_data):
    folder = test_data / "cases" / "capped_probability"
    (row,) = quick(folder / "capped.onnx", "onnxruntime", reference=folder / "source.onnx").rows
    assert row.outcome == "unchecked" and "above 0.5" in row.check.reason


def test_a_recording_is_its_samples(test_data, tmp_path):
    case = test_data / "cases/wav_read_as_raw"
    quick(case / "audio.onnx", "onnxruntime", inputs=case / "tone.wav", save_outputs=tmp_path)
    (sound,) = saved(tmp_path / "inputs", "audio")
    assert sound.shape == (1, 8000) and sound.max() == pytest.approx(0.3, abs=0.01)


def test_a_stream_gets_its_state_back(test_data, tmp_path):
    case = test_data / "cases/streaming_state"
    frames = {"input": case / "frames.npy"}
    quick(case / "step.onnx", "onnxruntime", inputs=frames, save_outputs=tmp_path)
    found = np.ravel(saved(tmp_path / "onnxruntime", "output"))
    assert found == pytest.approx(np.load(case / "right.npy").ravel(), abs=1e-5)


def test_a_table_of_features_gives_its_figure(test_data):
    case = test_data / "cases/feature_table_csv"
    (row,) = edgegauge.evaluate(case / "net.tflite", data=case / "samples.csv", time=0.01).rows
    assert (row.accuracy.top1, row.accuracy.samples) == (0.9, 40)


def test_a_float_image_is_refused_by_its_pixel_type(test_data):
    case = test_data / "cases/float_image"
    with pytest.raises(InputError, match="floating-point pixels"):
        quick(case / "id.onnx", "onnxruntime", inputs=case / "scan.tif")
