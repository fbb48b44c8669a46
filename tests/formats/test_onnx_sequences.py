"""ONNX outputs that are sequences or maps, as scikit-learn's classifiers have."""

import models
import numpy as np
import pytest
from support import need_runtime, only_row

import edgegauge
from edgegauge.sources.resolve import resolve

X = np.float32([[1, 2, 3], [6, 5, 4]])
CLASSIFIER = """(float[n,3] x) => ({label}[n] label, seq(map({label}, float)) chances) {{
    label, scores = ai.onnx.ml.LinearClassifier<
        classlabels_{kind} = {keys}, intercepts = [0.0, 0.0, 0.0], post_transform = "SOFTMAX",
        coefficients = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
    >(x)
    chances = ai.onnx.ml.ZipMap<classlabels_{map_kind} = {keys}>(scores)
}}"""
# Each has its classes out of order: the first column of x is the last class.
NUMBERS = CLASSIFIER.format(label="int64", kind="ints", map_kind="int64s", keys="[2, 0, 1]")
NAMES = CLASSIFIER.format(
    label="string", kind="strings", map_kind="strings", keys='["owl", "cat", "dog"]'
)


@pytest.fixture
def write(tmp_path):
    need_runtime("onnxruntime")
    return lambda graph, **constants: models.write_onnx(
        tmp_path / "m.onnx", graph, constants, domains=', "ai.onnx.ml" : 1'
    )


def verdict_against(path, **expected):
    np.savez(path.with_name("in.npz"), x=X)
    np.savez(path.with_name("out.npz"), **expected)
    files = {"inputs": path.with_name("in.npz"), "expect": path.with_name("out.npz")}
    return only_row(path, "onnxruntime", shapes={"x": X.shape}, **files).check.verdict


@pytest.mark.parametrize(("graph", "labels"), [(NUMBERS, []), (NAMES, ["cat", "dog", "owl"])])
def test_maps_become_rows_with_their_keys_in_ascending_order(write, graph, labels):
    path, chances = write(graph), np.exp(X) / np.exp(X).sum(1, keepdims=True)
    facts = resolve(path).model.facts
    assert (facts.outputs[1].describe(), facts.labels) == ("float32[?,3]", labels)
    assert only_row(path, "onnxruntime").check.verdict == "ok"
    assert verdict_against(path, chances=chances[:, [1, 2, 0]]) == "ok"


def test_tensors_of_one_shape_are_stacked(write):
    graph = "(float[2,3] x) => (seq(float[2]) y) { y = SplitToSequence<axis = 1, keepdims = 0>(x) }"
    assert verdict_against(write(graph), y=X.T) == "ok"


@pytest.mark.parametrize(
    "graph",
    [
        "(int32[2] x) => (string[2] y) { y = Cast<to = 8>(x) }",
        "(int32[2] x) => (seq(string[2]) y) { s = Cast<to = 8>(x)  y = SequenceConstruct(s, s) }",
    ],
)
def test_strings_are_read_too(write, graph):
    assert only_row(write(graph), "onnxruntime").check.verdict == "ok"


@pytest.mark.parametrize(
    ("output", "node", "reason"),
    [
        ("seq(float[2,n])", "SplitToSequence<axis = 1>(x, sizes)", "shapes, [2, 1] and [2, 2]"),
        ("optional(float[2,3])", "Optional(x)", "is optional(tensor(float))"),
    ],
)
def test_what_cannot_be_one_tensor_is_unsupported(write, output, node, reason):
    path = write(f"(float[2,3] x) => ({output} y) {{ y = {node} }}", sizes=[1, 2])
    row = only_row(path, "onnxruntime")
    assert row.status == "unsupported" and reason in row.reason


def test_accuracy_is_read_from_the_maps(write, tmp_path):
    # The model answers 2, 0, 1, 2.
    np.savez(tmp_path / "data.npz", x=np.eye(3, dtype="f")[[0, 1, 2, 0]], y=[2, 0, 1, 1])
    flags = {"data": tmp_path / "data.npz", "outputs": ["chances"], "time": 1}
    (row,) = edgegauge.evaluate(write(NUMBERS), "onnxruntime", **flags).rows
    assert (row.accuracy.samples, row.accuracy.top1) == (4, 0.75)
