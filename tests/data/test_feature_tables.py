"""A table with a label and the input's values on each line is a data set."""

import numpy as np
import pytest
from feeding import data_for, written
from models import write_onnx

import edgegauge
from edgegauge import InputError

VALUES = [[0.5, -1.25, 2], [3, 0.25, 1.5], [1.5, 4, -0.75]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "largest.onnx"
    return write_onnx(path, "(float[1,3] x) => (float[1,3] y) { y = Softmax(x) }")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("2,0.5,-1.25,2\n0,3,0.25,1.5\n1,1.5,4,-0.75\n", None),
        ("0.5,-1.25,2,2.0\n3,0.25,1.5,0.0\n1.5,4,-0.75,1.0\n", None),
        ("0.5 -1.25 2 2\n3 0.25 1.5 0\n1.5 4 -0.75 1\n", None),
        ("\ufeffa;Label;b;c\r\n0,5;2;-1,25;2\r\n3;0;0,25;1,5\r\n1,5;1;4;-0,75\r\n", None),
        (",x,y,z,kind\n0,0.5,-1.25,2,2\n1,3,0.25,1.5,0\n2,1.5,4,-0.75,1\n", None),
        ("0,1,2,3\n0.5,-1.25,2,2\n3,0.25,1.5,0\n1.5,4,-0.75,1\n", None),
        ("0.5,-1.25,2,virginica\n3,0.25,1.5,setosa\n1.5,4,-0.75,versicolor\n", None),
        ("0.5,2,-1.25,2\n3,0,0.25,1.5\n1.5,1,4,-0.75\n", "2"),
    ],
)
def test_the_label_is_found(model, tmp_path, text, column):
    found = data_for(model, written(tmp_path / "a.csv", text), label_column=column)
    assert [sample["x"][0].tolist() for sample in found.first_samples()] == VALUES
    assert found.labelling(3).classes == [2, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0.5,0.5,0\n0,0.5,0.5,1\n", "both the first column and the last.*--label-column"),
        ("0.5,0.5,0.5,0.1\n0.7,0.5,0.5,0.2\n", "neither the first"),
        ("1,0.5,0.5\n0,0.5,0.5\n", 'has 3 columns, and input "x" takes 3 values'),
        ("1,0.5,0.5,0.1\n0,0.5,5 cm,0.2\n", '"5 cm" on line 2'),
        ("1;1,500;2;9\n0;2,250;3;8\n", "decimals or thousands"),
    ],
)
def test_doubt_is_an_error(model, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        data_for(model, written(tmp_path / "a.csv", text))


def test_a_table_is_scored_without_its_incomplete_rows(model, tmp_path):
    features = np.random.default_rng(0).normal(size=(40, 3))
    labels = (features.argmax(1) + (np.arange(40) < 4)) % 3
    lines = [",".join(map(str, [label, *row])) for label, row in zip(labels, features, strict=True)]
    data = written(tmp_path / "a.csv", "\n".join([*lines, "1,0.5,,0.5"]))
    record = edgegauge.evaluate(model, data=data, time=0.1)
    assert (record.rows[0].accuracy.top1, record.rows[0].accuracy.samples) == (0.9, 40)
    assert record.models[0].data.unreadable[0].sample == "line 41"
