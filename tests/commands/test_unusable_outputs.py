"""Outputs that cannot be scored cost their own row in `eval`, `quantize` and `score`."""

import contextlib
import itertools
import json

import models
import msgspec
import numpy as np
import pytest
from PIL import Image
from support import need_tool

import edgegauge
from edgegauge.accuracy.classification import class_scores
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.accuracy.inference import InferencePass
from edgegauge.accuracy.objects import objects_in
from edgegauge.commands.quantize.screening import Screener
from edgegauge.contract.outputs.detector import Detector
from edgegauge.formats.contract import TaskMeaning

SIDE, IMAGES = 32, 8
IMAGE = f"float[1,3,{SIDE},{SIDE}] x"
# An image is all red or all green. That is its class, its mask's value and its object's class.
COLOURS = "means = ReduceMean<axes=[2,3], keepdims=0>(x)"
CONSTANTS = {
    "box": np.array([[[SIDE / 2], [SIDE / 2], [SIDE], [SIDE]]], "f"),
    "corners": np.array([[[0, 0, 1, 1]] * 3], "f"),
    "numbers": np.array([[0, 1, 2]], "f"),
    "last": np.array([2]),
    "repeats": np.array([1, 1, 21]),
}
HEAD = f"{COLOURS} s = Unsqueeze(means, last) t = Concat<axis=1>(box, s) y = Tile(t, repeats)"
LISTS = f"{COLOURS} y = Identity(corners) classes = Identity(numbers) scores = Identity(means)"
GRAPHS = {
    "classifier": ("float[1,3] y", f"{COLOURS} y = Identity(means)"),
    "segmenter": (f"float[1,3,{SIDE},{SIDE}] y", "y = Identity(x)"),
    "head": ("float[1,7,21] y", HEAD),
    "lists": ("float[1,3,4] y, float[1,3] classes, float[1,3] scores", LISTS),
}
FAULTS = {
    "nan": lambda y: y * np.nan,
    "infinite": lambda y: np.where(y > 0, np.inf, -np.inf),
    "past one": lambda y: y + 1.5,
    "huge": lambda y: y * 1e300 + 1e30,
    "negative": lambda y: -7.5 - y,
    "narrower": lambda y: y[:, :, :1] if y.ndim > 2 else y[:, :1],
    "wider": lambda y: np.concatenate([y, y, y], min(2, y.ndim - 1)),
    "empty": lambda y: y[..., :0],
    "flat": lambda y: y.reshape(len(y), -1),
    "one value": lambda y: y.reshape(len(y), -1)[:, 0],
}
RUNTIMES = ["onnxruntime,optimize=off", "onnxruntime"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """For each kind of model: its file, and data on which it is always right."""
    folder = tmp_path_factory.mktemp("kinds")
    for name in ("images", "masks"):
        (folder / "set" / name).mkdir(parents=True)
    for n in range(IMAGES):
        colour = (255 - n, 0, 0) if n % 2 == 0 else (0, 255 - n, 0)
        Image.new("RGB", (SIDE, SIDE), colour).save(folder / f"set/images/{n}.png")
        Image.new("L", (SIDE, SIDE), n % 2).save(folder / f"set/masks/{n}.png")
    (folder / "list.csv").write_text(
        "".join(f"set/images/{n}.png,{n % 2}\n" for n in range(IMAGES))
    )
    coco = {
        "images": [{"id": n, "file_name": f"set/images/{n}.png"} for n in range(IMAGES)],
        "annotations": [
            {"image_id": n, "category_id": 1 + n % 2, "bbox": [0, 0, SIDE, SIDE]}
            for n in range(IMAGES)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate("rgb", 1)],
    }
    (folder / "coco.json").write_text(json.dumps(coco))
    data = {"classifier": "list.csv", "segmenter": "set", "head": "coco.json", "lists": "coco.json"}
    return {
        kind: (
            models.write_onnx(
                folder / f"{kind}.onnx", f"({IMAGE}) => ({out}) {{ {body} }}", CONSTANTS
            ),
            folder / data[kind],
        )
        for kind, (out, body) in GRAPHS.items()
    }


def spoil(predictions, fault):
    return predictions._replace(outputs={n: fault(y) for n, y in predictions.outputs.items()})


def plant(monkeypatch, fault):
    """Spoil the first pass over the data, after the check has found its outputs sound.

    Returns a list that gets the data set and the sound predictions of each pass.
    """
    whole, passes = InferencePass.whole, []

    def spoiled(self, *arguments, **flags):
        passes.append((self.eval_data, sound := [*whole(self, *arguments, **flags)]))
        return sound if passes[1:] else [spoil(each, fault) for each in sound]

    monkeypatch.setattr(InferencePass, "whole", spoiled)
    monkeypatch.setattr(InferencePass, "_batch_size", lambda self: IMAGES // 2)
    return passes


@pytest.mark.parametrize("kind", GRAPHS)
def test_whatever_a_candidate_gives_costs_only_its_row(kind, files, monkeypatch):
    passes = plant(
        monkeypatch, FAULTS[{"head": "past one", "lists": "one value"}.get(kind, "empty")]
    )
    bad, sound = edgegauge.evaluate(files[kind][0], RUNTIMES, data=files[kind][1], time=0.01).rows
    assert sound.status == "ok" and sound.accuracy.headline[0] == pytest.approx(1)
    assert bad.status == bad.check.verdict == "wrong" and not (bad.generations or bad.accuracy)
    assert bad.reason.endswith("though the outputs of onnxruntime can be scored")

    # Every other fault, from the start or from half way, gives that kind of error or a figure.
    eval_data, batches = passes[-1]
    for (name, fault), start in itertools.product(FAULTS.items(), (0, 1)):
        metrics = Evaluator({})._new_metrics(None, eval_data, eval_data.contract)
        with contextlib.suppress(edgegauge.InputError):
            for number, batch in enumerate(batches):
                metrics.take(spoil(batch, fault) if number >= start else batch)
            found = metrics.accuracy()
            assert 0 <= found.headline[0] <= 1, name
            assert msgspec.json.decode(msgspec.json.encode(found), type=type(found)) == found, name


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("kind", GRAPHS)
def test_one_value_that_is_no_number_leaves_its_row_no_score(kind, value, word, files, monkeypatch):
    def fault(y):
        spoiled = y.copy()
        spoiled.flat[-1] = value
        return spoiled

    plant(monkeypatch, fault)
    record = edgegauge.evaluate(files[kind][0], RUNTIMES, data=files[kind][1], time=0.01)
    bad, sound = record.rows
    assert (bad.status, bad.accuracy) == ("wrong", None) and f"holds {word}" in bad.reason
    assert sound.accuracy.headline[0] == pytest.approx(1) and not record.models[0].data.hints


def test_a_model_that_gives_nan_on_the_data_is_named_and_gets_no_hint(files, tmp_path):
    model, data = files["classifier"]
    # The absent colours have a mean of 0.
    graph = f"({IMAGE}) => (float[1,3] y) {{ {COLOURS} y = Div(means, means) }}"
    broken = models.write_onnx(tmp_path / "broken.onnx", graph)
    record = edgegauge.evaluate([broken, model], data=data, time=0.01)
    assert [row.status for row in record.rows] == ["wrong", "ok"] and not record.rows[0].accuracy
    page = " ".join(edgegauge.render(record).split())
    assert "wrong broken.onnx on onnxruntime: " in page and "--label-offset" not in page


def test_the_logarithm_of_zero_is_a_score_and_memory_past_the_count_is_no_object():
    scores = np.array([[-np.inf, 0]])
    assert class_scores({"y": scores}).tolist() == scores.tolist()
    lists = {"boxes": [0, 0, 1, 1, *[np.nan] * 4], "classes": [2, 0], "scores": [0.5, 0], "n": [1]}
    outputs = {name: np.array(values, "f") for name, values in lists.items()}
    meaning = TaskMeaning(boxes="boxes", classes="classes", scores="scores", count="n")
    for obey_count in (True, False):
        found = objects_in(Detector(meaning, outputs), outputs, (1, 1), obey_count=obey_count)
        assert found.tolist() == [[0, 0, 1, 1, 0.5, 2]]


@pytest.mark.parametrize(
    ("odd", "sound"),
    [
        ("head", "classifier"),
        ("classifier", "segmenter"),
        ("classifier", "head"),
        ("lists", "segmenter"),
    ],
)
def test_a_file_of_another_kind_costs_its_row_even_as_the_first(odd, sound, files):
    model, data = files[sound]
    first, second = edgegauge.evaluate([files[odd][0], model], data=data, time=0.01).rows
    assert (first.status, first.accuracy) == ("unsupported", None) and "output" in first.reason
    assert second.status == "ok" and second.accuracy.headline[0] == pytest.approx(1)


def test_if_no_row_can_be_scored_the_request_is_refused(files):
    with pytest.raises(edgegauge.InputError, match=r"classifier\.onnx: .* holds boxes, but"):
        edgegauge.evaluate(files["classifier"][0], RUNTIMES, data=files["head"][1])


def test_score_goes_on_after_a_candidate_with_scores_past_one(files, tmp_path, monkeypatch):
    (tmp_path / "cup.toml").write_text('task = "detect"\nms_per_image = 1000\n[[outputs]]\n')
    plant(monkeypatch, FAULTS["past one"])
    model, data = files["head"]
    bad, sound = edgegauge.score(model, RUNTIMES, rules=tmp_path / "cup.toml", data=data).rows
    assert (bad.status, bad.score) == ("wrong", None) and "scores from 0 to 1" in bad.reason
    assert sound.score.on_classified == pytest.approx(1)


def test_quantize_takes_another_float_row_as_its_baseline(files, monkeypatch):
    plant(monkeypatch, FAULTS["past one"])
    model, data = files["head"]
    record = edgegauge.quantize(model, RUNTIMES, data=data, recipes="fp16", time=0.01)
    bad, sound = sorted(record.rows[:2], key=lambda row: row.status == "ok")
    assert not (bad.generations or bad.latency_ms.typical)
    assert bad.status == "wrong" and record.advice.baseline == sound.id and record.succeeded


def test_an_int8_head_with_scores_past_one_costs_its_row(test_data, monkeypatch):
    need_tool("quantizers")
    # The search for layers to keep in float, which comes next, would take a minute.
    monkeypatch.setattr(Screener, "_mix", lambda self, full: True)
    case = test_data / "cases" / "int8_yolo_aborts_quantize"
    record = edgegauge.quantize(
        case / "det.onnx",
        "onnxruntime",
        data=case / "set/data.yaml",
        recipes="static-int8",
        time=0.01,
    )
    plain, variant, *_ = record.rows
    assert plain.accuracy.map == pytest.approx(1) and record.succeeded
    assert variant.status == "wrong" and "Export" not in variant.reason
