"""Class names as people keep them, and labels whose order or count does not fit the model."""

import json

import models
import numpy as np
import pytest

import edgegauge
from edgegauge import InputError
from edgegauge.data.labelled.class_names import ClassNames
from edgegauge.data.labelled.classes import label_classes
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.labelled.opening import open_dataset

NAMES = ["yes", "no", "tiger cat"]
BY_INDEX = dict(enumerate(NAMES))


def labelling(folder, text, labels=("tiger cat", "yes"), offset=0, name="names.txt"):
    (folder / name).write_bytes(text.encode())
    dataset = Dataset("list", len(labels), {"label": list(labels)})
    return label_classes(dataset, 3, ClassNames.of([], folder / name), None, offset)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffyes\r\nno\r\ntiger cat\r\n\r\n",
        "# words\nyes\n# and more\nno\ntiger cat",
        "Class Name\nyes\nno\ntiger cat",
        "yes, no, tiger cat",
        "index,name\n0,yes\n1,no\n2,tiger cat",
        "index;name\n0;yes\n;\n1;no\n2;tiger cat\n;",
        "label;id\ntiger cat;2\nyes;0\nno;1",
        'index,mid,display_name\n0,/m/a,yes\n1,/m/b,no\n2,/m/c,"tiger cat, a kind"',
        "2: tiger cat\n0: yes\n1: no",
        json.dumps(NAMES),
        json.dumps(NAMES, indent="\t"),
        json.dumps(BY_INDEX),
        json.dumps({name: n for n, name in reversed(BY_INDEX.items())}),
        json.dumps({n: [f"n0000000{n}", name] for n, name in BY_INDEX.items()}),
        json.dumps({"hidden_size": 8, "id2label": BY_INDEX}),
        json.dumps([{"id": n, "name": name} for n, name in BY_INDEX.items()]),
        repr(BY_INDEX),
        "path: ../data\nnames:\n  0: yes\n  1: no\n  2: tiger cat",
        "nc: 3\nnames: [yes, no, tiger cat]",
    ],
)
def test_every_usual_form_gives_the_same_classes(text, tmp_path):
    found = labelling(tmp_path, text)
    assert (found.classes, found.names, found.warning) == ([2, 0], BY_INDEX, None)


@pytest.mark.parametrize("names", [["#", "name", "?"], ["name", "date", "sum"], ["[PAD]", "a", "b"],
                                   ["30 km/h", "50 km/h", "70 km/h"]])  # fmt: skip
def test_names_that_look_like_something_else_are_kept(names, tmp_path):
    assert labelling(tmp_path, "\n".join(names), names).classes == [0, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Words of 2024\nyes\nno\ntiger cat", '4 class names, from "Words of 2024" on its first'),
        ("yes\ntiger cat", "2 class names.*3 classes.*--label-offset 1"),
        ("1 yes\n2 no\n3 tiger cat", "numbered 1 to 3.*--label-offset -1"),
        ('["yes",\n"no" "tiger cat"]', "JSON or YAML on line 2"),
        ('{"layers": 3, "act": "gelu"}', "no list of class names"),
        ("item {\n id: 1\n name: 'yes'\n}", "label map"),
        ("\n", "no list of class names"),
    ],
)
def test_names_that_do_not_fit_are_refused_where_they_decide_the_accuracy(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        labelling(tmp_path, text)


def test_they_only_cost_a_warning_where_the_labels_are_indices(tmp_path):
    found = labelling(tmp_path, "Words\nyes\nno\ntiger cat", ["2", "0"])
    assert (found.classes, found.names) == ([2, 0], {}) and "4 class names" in found.warning


def test_an_offset_moves_names_that_lack_the_background(tmp_path):
    for labels in (["tiger cat", "no"], ["1", "0"]):
        found = labelling(tmp_path, "no\ntiger cat", labels, offset=1)
        assert (found.classes, found.names) == ([2, 1], {1: "no", 2: "tiger cat"})


def evaluate(folder, width, samples, **flags):
    """`samples` has the outputs of each class folder."""
    graph = f"(float[1,{width}] x) => (float[1,{width}] y) {{ y = Identity(x) }}"
    for label, outputs in samples.items():
        (folder / "data" / label).mkdir(parents=True, exist_ok=True)
        for n, values in enumerate(outputs):
            np.save(folder / "data" / label / f"{n:03}.npy", np.float32(values).reshape(1, -1))
    model = models.write_onnx(folder / "m.onnx", graph)
    return edgegauge.evaluate(model, data=folder / "data", time=0.01, **flags)


@pytest.mark.parametrize(
    ("order", "folders"),
    [("text", sorted(map(str, range(12)))), ("number", [f"class{n}" for n in range(12)])],
)
def test_folders_in_another_order_get_a_hint_and_a_flag(order, folders, tmp_path):
    samples = {name: [row] * 2 for name, row in zip(folders, np.eye(12), strict=True)}
    assert (
        f"`--label-order {order}`, 24 of 24"
        in evaluate(tmp_path, 12, samples).models[0].data.hints[0]
    )
    assert evaluate(tmp_path, 12, samples, label_order=order).rows[0].accuracy.top1 == 1


@pytest.mark.parametrize(
    ("clear", "smoke", "meaning"),
    [([0.3, 0.0], [0.6, 1.0], "a probability"), ([-0.001] * 299 + [-4], [0.2] * 300, "a logit")],
)
def test_one_output_value_is_judged_over_the_whole_set(clear, smoke, meaning, tmp_path):
    record = evaluate(tmp_path, 1, {"clear": clear, "smoke": smoke})
    assert record.rows[0].accuracy.top1 == 1 and meaning in record.models[0].data.labelling


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["images/val/a.jpg", "labels/val/a.txt"], "YOLO detection set"),
        (["valid/images/a.jpg", "valid/labels/a.txt"], "YOLO detection set"),
        (["JPEGImages/a.jpg", "Annotations/a.xml"], "Pascal VOC"),
        (["images/a.jpg", "masks/a.png"], "no classes"),
    ],
)
def test_the_folders_of_other_tasks_are_no_classes(files, message, tmp_path):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        open_dataset(tmp_path, None, for_detector=False)
