"""Sets of masks and of boxes, in the forms that labelling tools write."""

import json

import numpy as np
import pytest
from PIL import Image
from support import cli

import edgegauge
from edgegauge.data.labelled.mask_files import MaskReader
from edgegauge.data.labelled.opening import open_dataset
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Unmatched

OBJECT = np.array([[0, 1, 1], [0, 0, 1]], np.uint8)
CLASSES = np.array([[0, 1, 2], [0, 2, 2]], np.uint8)
BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0)


def with_palette(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette([level for colour in colours for level in colour])
    return image


def painted(indices, *colours):
    return Image.fromarray(np.array(colours, np.uint8)[indices])


def greys(*levels):
    return [(level,) * 3 for level in levels]


def reader_of(folder, *images, suffix="png"):
    paths = [str(folder / f"{number}.{suffix}") for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    return MaskReader(paths), paths


@pytest.mark.parametrize("form", ["palette", "turned", "alpha", "bits16"])
def test_each_form_of_mask_scores_in_full(test_data, form):
    case = test_data / "cases" / "mask_forms"
    record = edgegauge.evaluate(case / "seg.onnx", data=case / form, time=0.1)
    assert record.rows[0].accuracy.miou == 1
    assert record.models[0].data.unmatched == Unmatched(0, 0)


FORMS = {
    "one bit": (Image.fromarray(OBJECT > 0), 255 * OBJECT),
    "white first": (with_palette(1 - OBJECT, WHITE, BLACK), 255 * OBJECT),
    "web palette": (painted(OBJECT, BLACK, WHITE).convert("P"), 255 * OBJECT),
    "colour palette": (with_palette(CLASSES, BLACK, RED, GREEN), CLASSES),
    "a grey class": (with_palette(2 * OBJECT, BLACK, RED, (128,) * 3), 2 * OBJECT),
    "visible greys": (with_palette(CLASSES, *greys(0, 128, 255)), CLASSES),
    "shrunk greys": (with_palette(CLASSES, *greys(7, 0, 3)), np.array([7, 0, 3])[CLASSES]),
    "red on nothing": (painted(OBJECT, (0, 0, 0, 0), (*RED, 255)), 255 * OBJECT),
    "black on nothing": (painted(OBJECT, (255, 0), (0, 255)), 255 * OBJECT),
    "opaque": (painted(OBJECT, (*BLACK, 255), (*WHITE, 255)), 255 * OBJECT),
    "a class on nothing": (painted(OBJECT, (0, 0), (3, 255)), 3 * OBJECT),
    "wide white": (Image.fromarray(OBJECT * np.uint16(65535)), 255 * OBJECT),
    "wide classes": (Image.fromarray(CLASSES * np.uint16(300)), CLASSES * np.uint16(300)),
    "widened classes": (Image.fromarray(np.uint16([[0, 257, 65535]])), [[0, 1, 255]]),
    "wide border": (Image.fromarray(np.uint16([[0, 2, 65535]])), [[0, 2, 255]]),
    "fractions": (Image.fromarray(np.float32([[0, 0.2, 1]])), [[0, 51, 255]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_mask_is_read_as_it_is_meant(tmp_path, form):
    image, meant = FORMS[form]
    reader, paths = reader_of(tmp_path, image, suffix="tif" if image.mode == "F" else "png")
    assert reader.read(paths[0]).tolist() == np.asarray(meant).tolist()


def test_a_wholly_opaque_mask_is_read_as_the_others_are(tmp_path):
    masks = (painted(each, (0, 0), (0, 255)) for each in (OBJECT, np.ones_like(OBJECT)))
    reader, paths = reader_of(tmp_path, *masks)
    assert (reader.read(paths[1]) == 255).all()


def test_palettes_in_different_orders_are_refused(tmp_path):
    masks = with_palette(CLASSES, BLACK, RED, GREEN), with_palette(CLASSES, BLACK, GREEN, RED)
    with pytest.raises(InputError, match="Save the masks with one palette"):
        reader_of(tmp_path, *masks)


def opened(folder, files, name=""):
    """A file without text is an image."""
    for place, text in files.items():
        (path := folder / place).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (100, 100)).save(path) if text is None else path.write_text(text)
    return open_dataset(folder / name, None, for_detector=True, is_dense=True)


def boxes_of(dataset):
    return np.round([each["bbox"] for each in dataset.coco["annotations"]], 6).tolist()


def test_label_files_may_differ_in_letter_case(test_data):
    case = test_data / "cases" / "yolo_labels_unmatched"
    page = cli("eval", "det.onnx", "--data", "set/data.yaml", "--time", "0.1", cwd=case).stdout
    assert "mAP of 100.00%" in page
    assert "images without labels: 0; labels without images: 0" in page


def test_a_yolo_set_counts_what_is_unmatched(tmp_path):
    labels = ("a.txt", "B.TXT", "c.png.txt", "gone.txt", "lost/x.txt", "other.txt")
    files = {f"images/{name}.png": None for name in ("a", "A", "b", "c", "other")}
    files |= {f"Labels/{name}": "0 .5 .5 .2 .2" for name in labels} | {"Labels/classes.txt": "cat"}
    dataset = opened(tmp_path, files)
    assert dataset.unmatched == Unmatched(1, 2, "A.png", "gone.txt")
    # The labels of images that a list leaves out belong to another split.
    files = {"data.yaml": "val: val.txt\nnames: [cat]", "val.txt": "images/a.png"}
    assert opened(tmp_path, files, "data.yaml").unmatched == Unmatched(0, 2, None, "gone.txt")


def test_a_set_of_masks_counts_what_is_unmatched(tmp_path):
    names = ("images/A.jpg", "images/b.jpg", "images/c.jpg", "masks/a_Mask.png", "masks/z.png")
    dataset = opened(tmp_path, dict.fromkeys([*names, "masks/b.jpg.png"]))
    assert dataset.unmatched == Unmatched(1, 1, "c.jpg", "z.png")


def coco(categories, labelled=(1,), category=1):
    images = [{"id": n, "file_name": f"{n}.png"} for n in (1, 2, 3)]
    boxes = [{"image_id": n, "category_id": category, "bbox": [0, 0, 5, 5]} for n in labelled]
    listed = [
        {"id": n, "name": name, "supercategory": parent}
        for n, (name, parent) in enumerate(categories)
    ]
    text = json.dumps({"images": images, "annotations": boxes, "categories": listed})
    return {"set.json": text, "1.png": None, "2.png": None}


def test_a_coco_set_counts_what_is_unmatched(tmp_path):
    dataset = opened(tmp_path, coco([("a", None), ("b", None)], (1, 3, 9, 9)), "set.json")
    assert dataset.unmatched == Unmatched(1, 2, "2.png", "3.png")


@pytest.mark.parametrize(
    ("categories", "used", "kept"),
    [
        ([("pets", "none"), ("cat", "pets"), ("dog", "pets")], 1, [1, 2]),
        ([("cat", "none"), ("cat", "cat")], 1, [1]),
        ([("renamed", "none"), ("cat", "pets")], "1", [1]),
        ([("pets", "none"), ("cat", "pets")], 0, [0, 1]),
        ([("person", "person"), ("rider", "person")], 1, [0, 1]),
        ([("cat", "none"), ("dog", "none")], 1, [0, 1]),
    ],
)
def test_only_roboflows_empty_root_is_no_class(tmp_path, categories, used, kept):
    dataset = opened(tmp_path, coco(categories, category=used), "set.json")
    assert [each["id"] for each in dataset.coco["categories"]] == kept


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("0 .5 .5 .2 .4 .45 .5 2 .55 .6 1", None),
        ("0 .5 .5 .2 .4 .45 .5 2 0 0 0 .5 .5 2", ""),
        ("0 .5 .5 .2 .4 .45 .5 1.2 .6", "kpt_shape: [2, 2]"),
        ("0 .5 .3 .6 .4 .5 .7 .4 .6", None),
        ("0 .4 .3 .6 .3 .5 .7", ""),
    ],
    ids=["points", "points in a yaml", "points without flags", "oriented", "outline"],
)
def test_points_and_corners_give_their_box(tmp_path, line, settings):
    files = {"images/a.png": None, "labels/a.txt": line}
    if settings is not None:
        files["data.yaml"] = f"val: images\nnames: [cat]\n{settings}"
    assert boxes_of(opened(tmp_path, files)) == [[40, 30, 20, 40]]


def test_points_that_may_be_an_outline_are_not_guessed(tmp_path):
    files = {"images/a.png": None, "labels/a.txt": "0 .5 .5 .2 .4 .45 .5 .55 .6"}
    with pytest.raises(InputError, match=r"kpt_shape: \[2, 2\]"):
        opened(tmp_path, files)
    with pytest.raises(InputError, match="has 4 values after its box, not 51"):
        opened(tmp_path, {"data.yaml": "val: images\nnames: [cat]\nkpt_shape: [17, 3]"})
