"""`eval` on YOLO heads and on segmenters, with models whose answers are known."""

import json

import models
import numpy as np
import pytest
from PIL import Image

import edgegauge
from edgegauge import InputError
from edgegauge.accuracy.objects import _survivors
from edgegauge.check.tasks.detection import iou
from edgegauge.data.images import ImageInput
from edgegauge.data.labelled.yolo import read_yolo
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.formats.facts import Tensor

# The model sees 64 by 64, so an image of 128 by 64 is halved, under a bar of 16.
CELLS = np.array(
    [
        (x + s / 2, y + s / 2, s, s)
        for s in (16, 32)
        for y in range(0, 64, s)
        for x in range(0, 64, s)
    ],
    "f",
)
COLOURS = ((255, 0, 0), (0, 255, 0))
HEADS = {
    "v8": ("Concat<axis=1>(boxes, scores)", "1,6,20"),
    "anchors first": ("Concat<axis=1>(boxes, scores)", "1,20,6"),
    "v5": ("Concat<axis=1>(boxes, ones, scores)", "1,60,7"),
}


def yolo(path, head="v8", unit=1):
    """A cell's score for a class is how red or how green it is."""
    joined, shape = HEADS[head]
    ending = {"v8": "Identity(t)", "anchors first": "Transpose<perm=[0,2,1]>(t)"}
    graph = f"""(float[1,3,64,64] x) => (float[{shape}] y) {{
        c = Conv(x, tint)
        a = AveragePool<kernel_shape=[16,16], strides=[16,16]>(c)
        b = AveragePool<kernel_shape=[32,32], strides=[32,32]>(c)
        p = Reshape(a, flat)
        q = Reshape(b, flat)
        both = Concat<axis=2>(p, q)
        scores = Relu(both)
        t = {joined}
        u = Transpose<perm=[0,2,1]>(t)
        y = {ending.get(head, "Concat<axis=1>(u, u, u)")} }}"""
    constants = {
        "tint": np.array([[1, 0, -1], [0, 1, -1]], "f").reshape(2, 3, 1, 1),
        "flat": np.array([1, 2, -1]),
        "boxes": CELLS.T[None] / np.float32(unit),
        "ones": np.full((1, 1, 20), 0.9, "f"),
    }
    return models.write_onnx(path, graph, constants)


@pytest.fixture
def squares(tmp_path):
    """Eight images with one square each, as Roboflow lays a set out."""
    for kind in ("images", "labels"):
        (tmp_path / "set/valid" / kind).mkdir(parents=True)
    for n in range(8):
        left, top, image = 32 * (n % 4), 32 * (n // 4), Image.new("RGB", (128, 64))
        image.paste(COLOURS[n % 2], (left, top, left + 32, top + 32))
        image.save(tmp_path / f"set/valid/images/{n}.png")
        line = f"{n % 2} {(left + 16) / 128} {(top + 16) / 64} 0.25 0.5\r\n"
        (tmp_path / f"set/valid/labels/{n}.txt").write_text(line)
    (tmp_path / "set/data.yaml").write_text("val: ../valid/images\nnames: [red, 'no']\n")
    return tmp_path / "set"


def accuracy(model, data, **flags):
    return edgegauge.evaluate(model, data=data, time=0.01, **flags).rows[0].accuracy


@pytest.mark.parametrize(("head", "unit"), [("v8", 1), ("v8", 64), ("anchors first", 1), ("v5", 1)])
def test_boxes_come_back_through_the_letterbox_once_each(head, unit, squares, tmp_path):
    found = accuracy(yolo(tmp_path / "m.onnx", head, unit), squares, detections=tmp_path / "out")
    assert found.map == pytest.approx(1) and [each.name for each in found.classes] == ["red", "no"]
    objects = json.loads((tmp_path / "out/row1.json").read_text())
    clear = [(o["image_id"], o["category_id"], *o["bbox"]) for o in objects if o["score"] > 0.5]
    assert clear == [(n, 1 + n % 2, 32 * (n % 4), 32 * (n // 4), 32, 32) for n in range(8)]


def test_saved_detections_and_remarks_name_their_model(squares, tmp_path):
    pair = [yolo(tmp_path / "a.onnx"), yolo(tmp_path / "b.onnx", "v5")]
    record = edgegauge.evaluate(pair, data=squares, time=0.01, detections=tmp_path / "out")
    assert (tmp_path / "out/row-names.csv").read_text().splitlines() == [
        "file,model,candidate,target",
        f"row1.json,a.onnx,{record.rows[0].candidate},local",
        f"row2.json,b.onnx,{record.rows[1].candidate},local",
    ]
    assert record.rows[1].accuracy.detections == str(tmp_path / "out/row2.json")
    record.models[0].notes = ["a note"]
    page = " ".join(edgegauge.render(record).split())
    assert f"b.onnx on onnxruntime: {tmp_path}/out/row2.json" in page and "a.onnx: a note" in page


def test_map_on_a_yolo_set_equals_pycocotools(squares, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    (squares / "valid/labels/1.txt").write_text("1 0.39 0.27 0.25 0.45\n0 0.8 0.7 0.2 0.3\n")
    (squares / "valid/labels/2.txt").unlink()
    found = accuracy(yolo(tmp_path / "m.onnx"), squares / "data.yaml", detections=tmp_path)
    truth = COCO()
    truth.dataset = {"info": {}, **read_yolo(squares).coco}
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(str(tmp_path / "row1.json")), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert 0.3 < found.map < 0.9 and found.map == pytest.approx(judge.stats[0], abs=1e-9)


def test_classes_count_through_cocos_ids_with_their_gaps(squares, tmp_path):
    coco = read_yolo(squares).coco
    for each in coco["annotations"]:
        each["category_id"] *= 7
    coco["categories"] = [{"id": 14, "name": "b"}, {"id": 7, "name": "a"}]
    (tmp_path / "instances.json").write_text(json.dumps(coco))
    data, images = tmp_path / "instances.json", squares / "valid/images"
    assert accuracy(yolo(tmp_path / "m.onnx"), data, images=images).map == pytest.approx(1)


@pytest.mark.parametrize(("head", "names"), [("v8", "[a]"), ("v5", "[a, b, c]")])
def test_one_class_more_or_less_is_never_taken_for_an_objectness(head, names, squares, tmp_path):
    (tmp_path / "names.yaml").write_text(f"names: {names}")
    with pytest.raises(InputError, match="does not fit a YOLO head"):
        accuracy(yolo(tmp_path / "m.onnx", head), squares, labels=tmp_path / "names.yaml")


@pytest.mark.parametrize(("classes", "spread"), [(1, 0.1), (3, 0.2), (80, 1)])
def test_suppression_in_blocks_equals_that_of_one_box_after_another(classes, spread):
    random = np.random.default_rng(0)
    starts = random.uniform(0, spread, (1200, 2))
    corners = np.hstack([starts, starts + random.uniform(0.1, 0.2, starts.shape)])
    kinds, kept = random.integers(classes, size=len(corners)), []
    for n, box in enumerate(corners):
        rivals = [each for each in kept if kinds[each] == kinds[n]]
        if not (iou(box, corners[rivals]) > 0.6).any():
            kept.append(n)
    assert _survivors(corners, kinds, 0.6) == kept[:300]


def test_an_outline_a_repeat_and_a_turned_photograph(squares):
    (squares / "valid/labels/0.txt").write_text("\ufeff1.0 0 0 .5 0 .25 .25\n\n1 .25 .125 .5 .25")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (128, 64)).save(squares / "valid/images/0.png", exif=exif)
    boxes = [a["bbox"] for a in read_yolo(squares).coco["annotations"] if a["image_id"] == 0]
    assert boxes == [[0, 0, 32, 32]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 16 16 32 32", "outside 0 to 1"),
        ("0 0,5 0,5 0,1 0,1", "not a class followed by a box"),
        ("0 .5 .5 .1 .1 .9", "not a class followed by a box"),
        ("2 .5 .5 .1 .1", "class 2, which has no name"),
    ],
)
def test_a_flawed_label_is_named(line, cause, squares):
    (squares / "valid/labels/3.txt").write_text(f"\n{line}")
    with pytest.raises(InputError, match=f"line 2 of .*3.txt .*{cause}"):
        read_yolo(squares)


def test_the_letterbox_samples_without_smoothing(tmp_path):
    from scipy.ndimage import zoom

    pixels = np.random.default_rng(0).integers(256, size=(90, 200, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    tensor = Tensor("x", "float32", (1, 3, 64, 64), layout="NCHW")
    found, _ = ImageInput(tensor, Preprocessing(resize="letterbox")).read(tmp_path / "a.png")
    expected = zoom(pixels / 1, (29 / 90, 64 / 200, 1), order=1, mode="nearest", grid_mode=True)
    assert np.abs(found[17:46] - expected).max() < 0.51
    assert (found[:17] == 114).all() and (found[46:] == 114).all()


SEGMENTERS = {
    "planes": ("1,3,32,32", "Identity(x)"),
    "channels last": ("1,32,32,3", "Transpose<perm=[0,2,3,1]>(x)"),
    "class numbers": ("1,32,32", "Cast<to=1>(best)"),
    "one probability": ("1,1,32,32", "Gather<axis=1>(x, green)"),
}


def segmenter(path, kind):
    """A pixel's class is its strongest colour."""
    shape, last = SEGMENTERS[kind]
    graph = f"""(float[1,3,32,32] x) => (float[{shape}] y) {{
        best = ArgMax<axis=1, keepdims=0>(x)
        y = {last} }}"""
    return models.write_onnx(path, graph, {"green": np.array([1])})


def halves(folder, green):
    """Red on the left and green on the right, where the masks draw the border at a quarter."""
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for n in range(3):
        image, mask = Image.new("RGB", (64, 32), COLOURS[0]), Image.new("L", (64, 32))
        image.paste(COLOURS[1], (32, 0, 64, 32))
        mask.paste(green, (16, 0, 64, 32))
        if green == 1:
            mask.paste(255, (0, 0, 64, 5))
        image.save(folder / f"images/{n}.bmp")
        mask.save(folder / f"masks/{n}.png")
    return folder


@pytest.mark.parametrize(
    ("kind", "green"), [*((kind, 1) for kind in SEGMENTERS), ("one probability", 255)]
)
def test_mean_iou_at_the_masks_size(kind, green, tmp_path):
    data = halves(tmp_path / "set", green)
    (data / "masks/2.png").unlink()
    found = accuracy(segmenter(tmp_path / "m.onnx", kind), data)
    assert (found.samples, found.pixel_accuracy) == (2, 0.75)
    assert found.miou == pytest.approx((1 / 2 + 2 / 3) / 2)


def test_a_class_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds class 3, and the model has 3"):
        accuracy(segmenter(tmp_path / "m.onnx", "planes"), halves(tmp_path / "set", 3))


def test_models_take_turns_and_get_a_ratio_beside_the_difference(tmp_path):
    pair = [segmenter(tmp_path / f"{n}.onnx", kind) for n, kind in enumerate([*SEGMENTERS][:2])]
    record = edgegauge.evaluate(pair, data=halves(tmp_path / "set", 1), time=0.01)
    first, second = record.rows
    assert (second.versus.baseline, second.versus.estimator) == (first.id, "paired-rounds")
    assert second.accuracy.versus.verdict == "same" and "a mean IoU of" in edgegauge.render(record)


def test_masks_whose_meaning_is_in_doubt_get_a_question_or_a_hint(tmp_path):
    planes, data = segmenter(tmp_path / "m.onnx", "planes"), halves(tmp_path / "set", 255)
    with pytest.raises(InputError, match="one kind of thing, and the model has 3"):
        accuracy(planes, data)
    Image.new("L", (64, 32), 1).save(data / "masks/0.png")
    with pytest.raises(InputError, match="with 1 and others with 255"):
        accuracy(segmenter(tmp_path / "one.onnx", "one probability"), data)
    for n in range(3):
        mask = Image.new("LA", (64, 32), (2, 0))
        mask.paste((2, 255), (32, 0, 64, 32))
        mask.save(data / f"masks/{n}.png")
    record = edgegauge.evaluate(planes, data=data, time=0.01)
    assert record.rows[0].accuracy.pixel_accuracy == 0.5
    assert "(2 as 1), 100% come out right" in record.models[0].data.hints[0]
