"""example.py, where edgegauge cannot be imported, gives the answer that edgegauge recorded."""

import json
from pathlib import Path

import numpy as np
import pytest
import shipping
from feeding import recording, saved, tone, written
from models import write_onnx
from shipping import answer_of, photo, run_example
from support import need_runtime, quick

import edgegauge

RUNTIMES = ["litert", "onnxruntime", "openvino", "mnn"]


def exports(record, folder):
    """Yield each row's model, from the saved record."""
    for row in record.rows:
        assert row.outcome == "ok", row.reason or row.check.reason
        yield row, Path(edgegauge.export(record.path, row=row.id, to=folder)[0].path)


def scores_in(answer):
    return {each["class"]: each["score"] for each in answer}


def assert_best_classes(answer, logits):
    order = np.argsort(-logits)[:5].tolist()
    assert [each["class"] for each in answer] == order
    assert [each["score"] for each in answer] == pytest.approx(logits[order], abs=1e-5)


def check_classes(model, runtimes, argument, tmp_path, **flags):
    need_runtime(*runtimes)
    record = quick(model, runtimes, save_outputs=tmp_path / "saved", **flags)
    for row, path in exports(record, tmp_path / "ship"):
        logits = saved(tmp_path / "saved" / row.runtime)["logits"]
        assert_best_classes(answer_of(path, argument), logits[0, 0])


def test_a_classifier(net, tmp_path):
    image = photo(tmp_path / "a.jpg")
    check_classes(net, RUNTIMES, image, tmp_path, inputs=image, preset="imagenet")


def test_a_text_model(tmp_path):
    model = shipping.text_tflite(tmp_path / "text.tflite")
    flags = {"tokenizer": shipping.tokenizer_file(tmp_path / "words.json")}
    flags["inputs"] = written(tmp_path / "a.txt", "very good film\nbad\nfilm bad\n")
    check_classes(model, RUNTIMES, "very good film", tmp_path, **flags)


def test_an_audio_model(tmp_path):
    model = shipping.audio_tflite(tmp_path / "audio.tflite")
    stereo = np.stack([tone(9000, 11025), tone(9000, 11025, 950)], axis=1)
    sound = recording(tmp_path / "a.wav", stereo, 11025)
    check_classes(model, RUNTIMES, sound, tmp_path, inputs=sound, sample_rate=8000)


def test_a_detector(tmp_path):
    need_runtime(*RUNTIMES)
    image = photo(tmp_path / "a.png")
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 53, "height": 37}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}],
    }
    contract = """[task]
        name = "detection"
        boxes = "head[0:4]"
        scores = "head[4:6]"
        box_format = "cxcywh"
        box_units = "pixels"
        max_iou = 0.5"""
    record = edgegauge.evaluate(
        shipping.detector_tflite(tmp_path / "detector.tflite"),
        RUNTIMES,
        data=written(tmp_path / "coco.json", json.dumps(coco)),
        labels=written(tmp_path / "names.txt", "cat\ndog\n"),
        contract=written(tmp_path / "contract.toml", contract),
        detections=tmp_path / "found",
        time=0.1,
    )
    for row, path in exports(record, tmp_path / "ship"):
        recorded = json.loads(Path(row.accuracy.detections).read_text())
        expected = [each for each in recorded if each["score"] > 0.25]
        found = answer_of(path, image)
        assert 2 < len(found) == len(expected) < len(recorded)
        for ours, theirs in zip(found, expected, strict=True):
            left, top, width, height = theirs["bbox"]
            assert ours["name"] == ["cat", "dog"][theirs["category_id"] - 1]
            assert ours["score"] == pytest.approx(theirs["score"], abs=1e-4)
            assert ours["box"] == pytest.approx([left, top, left + width, top + height], abs=0.02)
        assert path.with_name("labels.txt").read_text() == "cat\ndog\n"


def test_a_sentence_may_be_longer_than_the_measured_ones(tmp_path):
    runtimes = ["onnxruntime", "openvino", "mnn"]
    need_runtime(*runtimes)
    table = np.random.default_rng(0).normal(0, 1, (len(shipping.WORDS), 3)).astype("f")
    graph = """(int64[1,length] input_ids) => (float[1,3] logits) {
        rows = Gather(table, input_ids)  logits = ReduceSum<keepdims = 0>(rows, axis) }"""
    record = quick(
        write_onnx(tmp_path / "open.onnx", graph, {"table": table, "axis": [1]}),
        runtimes,
        inputs=written(tmp_path / "a.txt", "good film\nvery bad\nbad bad\n"),
        tokenizer=shipping.tokenizer_file(tmp_path / "tokenizer.json"),
    )
    for _, path in exports(record, tmp_path / "ship"):
        found = answer_of(path, "very very very bad film")
        assert_best_classes(found, table[[2, 7, 7, 7, 5, 6, 3]].sum(0))
        (port,) = json.loads(path.with_name("contract.json").read_text())["inputs"]
        assert port["shape"] == [1, 4] and isinstance(port["declared_shape"][1], str)


def test_a_stream_carries_its_state(tmp_path):
    graph = """(float[1,400] audio, float[1,1] state) => (float[1,1] prob, float[1,1] state_out) {
        power = Mul(audio, audio)  level = ReduceMean<axes = [1]>(power)
        state_out = Add(state, level)  shifted = Sub(state_out, bias)  prob = Sigmoid(shifted) }"""
    contract = """[inputs.audio]
        kind = "audio"
        features = "waveform"
        sample_rate = 16000
        context = 80
        [inputs.state]
        kind = "state"
        fed_by = "state_out"
        """
    sound = recording(tmp_path / "a.wav", tone(1500))
    (row,) = quick(
        write_onnx(tmp_path / "vad.onnx", graph, {"bias": np.float32(0.1)}),
        "onnxruntime",
        inputs=sound,
        contract=written(tmp_path / "contract.toml", contract),
        export=tmp_path / "ship",
        save_outputs=tmp_path / "saved",
    ).rows
    found, expected = answer_of(Path(row.exported), sound), saved(tmp_path / "saved/onnxruntime")
    assert [each["score"] for each in found] == pytest.approx(expected["prob"].ravel(), abs=1e-6)
    assert [each["start_seconds"] for each in found] == [0, 0.02, 0.04, 0.06, 0.08]
    assert [each["yes"] for each in found] == [False, False, True, True, True]


def test_what_is_unknown_stays_tensors_and_names_stay_text(tmp_path):
    """The conversion moves the channels of both the input and the output."""
    odd = 'a\'"""\n{b}\\'
    graph = shipping._Graph()
    given = graph.writer.tensor(odd, (1, 8, 6, 3), "float32")
    inputs = [
        given,
        graph.constant(graph.random.normal(0, 1, (5, 1, 1, 3))),
        graph.constant([0] * 5),
    ]
    taken = graph.op("CONV_2D", inputs, (1, 8, 6, 5), "Conv2DOptions", "y'", strideH=1, strideW=1)
    model = tmp_path / 'it\'s "{a}".tflite'
    model.write_bytes(graph.writer.finish([given], [taken]))
    record = quick(model, "onnxruntime", export=tmp_path / "ship", save_outputs=tmp_path / "saved")
    (row,) = record.rows
    assert row.file.inputs[0].shape == (1, 3, 8, 6) and row.file.outputs[0].shape == (1, 5, 8, 6)
    notes = " ".join(row.export.notes)
    assert "not known what its inputs are" in notes and "the task is unknown" in notes
    sample = tmp_path / "saved/inputs/sample_00.npz"
    run_example(Path(row.exported), sample, "--save", tmp_path / "out.npz")
    expected = saved(tmp_path / "saved/onnxruntime")["y'"][0]
    assert np.allclose(np.load(tmp_path / "out.npz")["y'"], expected, atol=1e-6)


def test_quantised_inputs_and_outputs(corpus, datasets, tmp_path):
    image = datasets / "imagenet_smoke" / "parrot.jpg"
    flags = {"inputs": image, "save_outputs": tmp_path / "saved", "export": tmp_path / "ship"}
    (row,) = quick(corpus / "tflite" / "vww_96_int8.tflite", "litert", **flags).rows
    (expected,) = saved(tmp_path / "saved/litert").values()
    found = scores_in(answer_of(Path(row.exported), image))
    assert found == pytest.approx(dict(enumerate(expected.ravel())))
