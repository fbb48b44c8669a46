"""Every command reads the one contract, on real runtimes."""

import json
from pathlib import Path

import models
import numpy as np
import onnx
import pytest
from PIL import Image
from support import cli, quick

import edgegauge
from edgegauge import InputError
from edgegauge.contract.file import read_contract
from edgegauge.data.labelled.vocabulary import Vocabulary

LETTERS = "abcdefghijk"
FRAMES = 16
# What each image shows, and its label.
LINES = {"a bad cab": "a bad cab", "feed": "FEED", "a big kid": "a bag kid", "hide": "hide a"}


def page_of(record):
    return " ".join(edgegauge.render(record).split())


def recogniser(path):
    """Each pair of columns is a frame, and its brightness names its class."""
    classes = np.arange(len(LETTERS) + 2, dtype="f")
    graph = f"""(float[1,1,16,{4 * FRAMES}] x) => (float[1,{FRAMES},{len(classes)}] y) {{
        p = AveragePool<kernel_shape=[16,4], strides=[16,4]>(x)
        f = Reshape(p, shape)
        d = Sub(f, levels)
        s = Mul(d, d)
        t = Mul(s, sharp)
        y = Softmax<axis=2>(t) }}"""
    constants = {
        "shape": np.array([1, -1, 1]),
        "levels": classes * 16 / 255,
        "sharp": np.float32(-2e3),
    }
    return models.write_onnx(path, graph, constants)


@pytest.fixture
def lines(tmp_path):
    for number, text in enumerate(LINES):
        ids = [each for c in text for each in (1 + f"{LETTERS} ".index(c), 0)][: 2 * len(text) - 1]
        ids = ids if len(ids) <= FRAMES else [each for each in ids if each]
        row = np.repeat(np.pad(ids, (0, FRAMES - len(ids))) * 16, 4).astype(np.uint8)
        Image.fromarray(np.tile(row, (16, 1))).save(tmp_path / f"{number}.png")
    listed = "".join(f"{n}.png,{label}\n" for n, label in enumerate(LINES.values()))
    (tmp_path / "lines.csv").write_text(f"file,text\n{listed}")
    (tmp_path / "keys.txt").write_text("\n".join(LETTERS) + "\n")
    return tmp_path


def test_eval_gives_a_recognisers_error_rates(lines):
    model, data = recogniser(lines / "rec.onnx"), lines / "lines.csv"
    record = edgegauge.evaluate(model, data=data, labels=lines / "keys.txt", time=0.01)
    found = record.rows[0].accuracy
    assert (found.wer, found.cer, found.exact) == (2 / 9, 3 / 28, 0.5)
    assert [each.text for each in found.misreadings] == ["hide", "a big kid"]
    assert "a word error rate of 22.22%" in page_of(record) and "CTC" in page_of(record)
    assert "guess nothing says how x is scaled" in page_of(record)
    with pytest.raises(InputError, match="no list of characters"):
        edgegauge.evaluate(model, data=data, time=0.01)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("keys.txt", "\ufeffa\r\n#\r\n"),
        ("keys.txt", "a\n#\n \n"),
        ("tokens.txt", "<blk> 0\n# 2\na 1\n\u2581 3\n"),
        ("vocab.json", '{"<pad>": 0, "a": 1, "|": 3, "#": 2}'),
    ],
)
def test_a_list_of_characters_as_each_toolkit_writes_it(name, content, tmp_path):
    (tmp_path / name).write_text(content, newline="")
    assert Vocabulary.of([], tmp_path / name, 4, 0).spell([1, 3, 2, 3]) == "a #"
    with pytest.raises(InputError, match="the output has 9 classes"):
        Vocabulary.of([], tmp_path / name, 9, 0)


def test_quantize_asks_for_a_task_that_nothing_shows(tmp_path):
    random = np.random.default_rng(0)
    graph = "(float[1,16] x) => (float[1,257] gains) { s = MatMul(x, w) gains = Sigmoid(s) }"
    model = models.write_onnx(
        tmp_path / "m.onnx", graph, {"w": random.normal(size=(16, 257)).astype("f")}
    )
    np.save(tmp_path / "frames.npy", random.normal(size=(40, 1, 16)).astype("f"))
    flags = {"calibration": tmp_path / "frames.npy", "recipes": "fp16", "time": 0.01}
    with pytest.raises(InputError, match=r"its task is unknown.*--task none"):
        edgegauge.quantize(model, "onnxruntime", **flags)
    record = edgegauge.quantize(model, "onnxruntime", task="none", **flags)
    assert record.rows[0].accuracy.agreement_in == "the values"
    assert "task unknown" in page_of(quick(model, "onnxruntime"))


def test_quantize_holds_a_recogniser_to_whole_lines(lines):
    flags = {"calibration": lines, "recipes": "fp16", "time": 0.01}
    record = edgegauge.quantize(recogniser(lines / "rec.onnx"), "onnxruntime", **flags)
    assert record.rows[0].accuracy.agreement_in == "whole lines of text"


@pytest.fixture
def turned(tmp_path):
    """A list in TensorFlow's form whose boxes are x first, with images of what it always finds."""
    graph = """(float[1,3,32,32] x) => (float[1,2,4] b, float[1,2] c, float[1,2] s) {
        m = ReduceMean<keepdims=0>(x)
        s = Mul(m, weights)
        b = Identity(boxes)
        c = Identity(classes) }"""
    constants = {
        "weights": np.array([[0.9, 0.8]], "f"),
        "boxes": np.array([[[0.5, 0, 1, 0.25], [0.5, 0.25, 0.75, 0.5]]], "f"),
        "classes": np.array([[0, 1]], "f"),
    }
    for number in range(5):
        Image.new("L", (32, 32), 200 + 9 * number).save(tmp_path / f"{number}.png")
    boxes = {1: [16, 0, 16, 8], 2: [16, 8, 8, 8]}
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in range(5)],
        "annotations": [
            {"image_id": n, "category_id": k, "bbox": b} for n in range(5) for k, b in boxes.items()
        ],
        "categories": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    return models.write_onnx(tmp_path / "m.onnx", graph, constants), tmp_path / "coco.json"


def test_labels_that_contradict_a_reading_stop_eval_until_the_contract_is_edited(turned, tmp_path):
    model, data = turned
    with pytest.raises(InputError, match='box_format = "xyxy"'):
        edgegauge.evaluate(model, data=data, time=0.01)
    shown = cli("inspect", model, "--save-contract", path := tmp_path / "contract.toml")
    assert shown.returncode == 0 and "boxes are yxyx in fractions" in " ".join(shown.stdout.split())
    path.write_text(path.read_text().replace('"yxyx"', '"xyxy"'))
    record = edgegauge.evaluate(model, data=data, contract=path, time=0.01)
    assert record.rows[0].accuracy.map == pytest.approx(1)
    assert "task detection, given by contract.toml" in page_of(record)

    # Now the model's classes 0 and 1 are the second and the third category.
    coco = json.loads(data.read_text())
    coco["categories"].insert(0, {"id": 0, "name": "z"})
    data.write_text(json.dumps(coco))
    with pytest.raises(InputError, match="--label-offset -1"):
        edgegauge.evaluate(model, data=data, contract=path, time=0.01)


def test_flags_override_the_contract_and_the_export_carries_the_result(tmp_path):
    model, path = models.classifier_tflite(tmp_path / "m.tflite"), tmp_path / "c.toml"
    name = edgegauge.inspect(model).facts.inputs[0].name
    path.write_text(
        f'[inputs."{name}"]\nkind = "image"\nmean = [10]\nstd = [20]\nbgr = true\ncrop = 0.5'
    )
    Image.new("RGB", (40, 40), (30, 50, 210)).save(image := tmp_path / "a.png")
    flags = {"inputs": image, "contract": path, "crop": 0.75, "export": tmp_path / "out"}
    first = quick(model, "onnxruntime", save_outputs=tmp_path / "first", **flags)
    (meaning,) = first.models[0].contract.inputs.values()
    assert (meaning.crop, meaning.basis["crop"].detail) == (0.75, "the flags")

    again = quick(first.rows[0].exported, "onnxruntime", inputs=image, save_outputs=tmp_path / "b")
    (carried,) = again.models[0].contract.inputs.values()
    assert carried.facts == meaning.facts and again.models[0].contract.task.name == "classification"
    for folder in ("first", "b"):
        (pixels,) = np.load(tmp_path / folder / "inputs/sample_00.npz").values()
        assert np.unique(pixels).tolist() == [1, 2, 10]
    assert Path(first.rows[0].exported).with_name("contract.json").is_file()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[task]\nnme = "audio"', 'line 2: there is no key "nme"'),
        ('[inputs.x]\n\nkind = "picture"', "line 3: .*picture"),
        ("[inputs.x]\nmeen = [1]", 'Did you mean "mean"'),
        ("[inputs.x]\nstd = [0]", "line 2: .*std"),
        ("[inputs.x]\nstd = [0.229]", "line 2: .*255"),
        ("[inputs.x]\ncrop = 7", "line 2: .*crop"),
        ('[inputs.x]\nresize = "squash"', "line 2: .*squash"),
        ('[task]\nboxes = "y"', "line 2: .*name"),
    ],
)
def test_a_flaw_in_a_contract_is_named_with_its_line(text, cause, tmp_path):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_contract(tmp_path / "c.toml")


def test_quantize_gives_no_agreement_on_a_decision_that_is_never_made(tmp_path):
    graph = "(float[1,16] x) => (float[1,1] y) { s = ReduceMean<axes=[1]>(x) y = Sigmoid(s) }"
    model = models.write_onnx(tmp_path / "m.onnx", graph)
    np.save(tmp_path / "quiet.npy", -np.random.default_rng(0).random((40, 1, 16), "f"))
    with pytest.raises(InputError, match=r"no input took .* above 0\.5"):
        edgegauge.quantize(model, "onnxruntime", calibration=tmp_path / "quiet.npy", recipes="fp16")


def test_a_paddleocr_file_reads_lines_of_any_length_without_flags(tmp_path):
    """Each block of 8 columns is a frame, and its blue level names its class."""
    graph = """(float[1,3,h,w] x) => (float[1,t,13] y) {
        b = Gather<axis=1>(x, blue)
        p = AveragePool<kernel_shape=[48,8], strides=[48,8]>(b)
        f = Reshape(p, shape)
        d = Sub(f, levels)
        s = Mul(d, d)
        u = Mul(s, sharp)
        y = Softmax<axis=2>(u) }"""
    levels = np.arange(13, dtype="f") * 10 / 127.5
    constants = {"blue": np.array([0]), "shape": np.array([1, -1, 1]), "levels": levels}
    path = models.write_onnx(tmp_path / "m.onnx", graph, constants | {"sharp": np.float32(-2e3)})
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"character": "\n".join(LETTERS)})
    onnx.save(model, path)
    texts = ["bad", "a big bad kid did hide a badge" * 2]
    for number, text in enumerate(texts):
        ids = np.array([each for c in text for each in (1 + f"{LETTERS} ".index(c), 0)])
        pixels = np.zeros((48, 8 * len(ids), 3), np.uint8)
        pixels[..., 2] = np.repeat(128 + 10 * ids, 8)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    (tmp_path / "gt.txt").write_text("".join(f"{n}.png\t{t}\n" for n, t in enumerate(texts)))
    found = edgegauge.evaluate(path, data=tmp_path / "gt.txt", time=0.01).rows[0].accuracy
    assert (found.samples, found.cer) == (2, 0)
    scaled = edgegauge.evaluate(
        path, data=tmp_path / "gt.txt", preset="signed", bgr=True, time=0.01
    )
    assert scaled.rows[0].accuracy.cer == 0 and scaled.models[0].inputs[0].shape[3] == 960
    narrow = edgegauge.evaluate(
        path, data=tmp_path / "gt.txt", shapes={"x": (1, 3, 48, 480)}, time=0.01
    )
    assert "1 of the lines had to be squeezed" in narrow.warnings[0]


def test_the_scores_behind_a_first_output_of_classes_name_the_task(tmp_path):
    graph = """(int64[1,9] ids) => (int64[1,9] tags, float[1,9,4] logits) {
        logits = Gather(table, ids)
        tags = ArgMax<axis=2, keepdims=0>(logits) }"""
    table = np.random.default_rng(0).normal(size=(30, 4)).astype("f")
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"table": table})
    task = edgegauge.inspect(model).model.contract.task
    assert (task.name, task.output) == ("sequence", "logits")


def test_a_table_as_pandas_saves_it(tmp_path):
    def model(features):
        graph = f"(float[1,{features}] x) => (float[1,2] logits) {{ logits = MatMul(x, w) }}"
        return models.write_onnx(tmp_path / "m.onnx", graph, {"w": np.eye(features, 2, dtype="f")})

    # Sorted, the names give the opposite order to the model's.
    rows = [f"{n},{n % 2},{1 - n % 2},{('fraud', 'normal')[n % 2]}" for n in range(20)]
    (data := tmp_path / "t.csv").write_text("\n".join([",a,b,target", *rows, "20,1,0,NA"]))
    record = edgegauge.evaluate(model(2), data=data, time=0.01)
    assert record.rows[0].accuracy.samples == 20
    assert "in the model's order with --labels" in record.models[0].data.hints[0]
    with pytest.raises(InputError, match="3 columns beside its row numbers"):
        edgegauge.evaluate(model(3), data=data, time=0.01)
    data.write_text(",a,b\n0,0.5,7\n1,1.5,8\n")
    assert quick(model(2), "onnxruntime", inputs=data).models[0].samples == 2
