"""The default length of an open token dimension."""

import models
import numpy as np
import pytest
from support import only_row

from edgegauge.formats.facts import Role, Tensor
from edgegauge.formats.shapes import fix_shapes
from edgegauge.sources.resolve import resolve

COUNT = "shape = Shape(ids) length = Gather(shape, one) "
POSITIONS = {
    "range": COUNT + "at = Range(zero, length, one) p = Gather(places, at)",
    "offset": COUNT + "r = Range(zero, length, one) at = Add(r, two) p = Gather(places, at)",
    "stored ids": "end = Shape<start = 1>(ids) at = Slice(numbers, start, end, axes) "
    "p = Gather(places, at)",
    "sliced table": "end = Shape<start = 1>(ids) p = Slice(places, start, end, start)",
    "cumulative": "sum = CumSum(mask, one) kept = Mul(sum, mask) at = Add(kept, one) "
    "p = Gather(places, at)",
    "none": "p = Identity(e)",
}


def encoder(path, positions, rows, more_inputs=""):
    random = np.random.default_rng(0)
    graph = f"""(int64[batch,seq] ids, int64[batch,seq] mask{more_inputs})
        => (float[batch,seq,4] y) {{ e = Gather(words, ids) {POSITIONS[positions]} y = Add(e, p) }}
    """
    constants = {
        "words": random.normal(size=(50, 4)).astype("f"),
        "places": random.normal(size=(rows, 4)).astype("f"),
        "numbers": np.arange(rows)[None],
        "zero": 0,
        "one": 1,
        "two": 2,
        "start": [0],
        "axes": [1],
    }
    return models.write_onnx(path, graph, constants)


def shapes_of(path, **dims):
    return fix_shapes(resolve(path).model.facts.inputs, {}, dims).shapes


@pytest.mark.parametrize(
    ("positions", "rows", "length"),
    [
        ("none", 40, 128),
        ("range", 512, 128),
        ("range", 40, 40),
        ("offset", 40, 38),
        ("stored ids", 40, 40),
        ("sliced table", 40, 40),
        ("cumulative", 40, 38),
    ],
)
def test_an_encoder_gets_as_many_tokens_as_fit(tmp_path, positions, rows, length):
    path = encoder(tmp_path / "encoder.onnx", positions, rows)
    assert shapes_of(path) == {"ids": (1, length), "mask": (1, length)}
    assert only_row(path, "onnxruntime").status == "ok"


def test_a_given_length_wins(tmp_path):
    assert shapes_of(encoder(tmp_path / "encoder.onnx", "range", 512), seq=7)["ids"] == (1, 7)


@pytest.mark.parametrize("past", ["float[batch,2,n,4] past_key", "float[batch,2,past_len,4] k"])
def test_a_decoder_with_its_past_keeps_one_token(tmp_path, past):
    assert shapes_of(encoder(tmp_path / "decoder.onnx", "range", 512, f", {past}"))["ids"] == (1, 1)


def test_unnamed_axes_share_one_length():
    def inputs(stored):
        roles = {"ids": Role("index", limit=50), "mask": Role("mask")}
        return [Tensor(name, "int32", ("?", "?"), stored, role=roles[name]) for name in roles]

    assert fix_shapes(inputs((1, 1)), {}, {}).shapes == {"ids": (1, 128), "mask": (1, 128)}
    assert fix_shapes(inputs((1, 1)), {"ids": (1, 9)}, {}).shapes["mask"] == (1, 9)
    assert fix_shapes(inputs((1, 64)), {}, {}).shapes["ids"] == (1, 64)


def test_other_open_axes_stay_at_one():
    signal = Tensor("x", "float32", ("batch", "seq"), role=Role("values"))
    assert fix_shapes([signal], {}, {}).shapes == {"x": (1, 1)}
