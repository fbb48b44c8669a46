"""Shapes, signatures and generated values that are valid for the graph."""

import models
import numpy as np
import pytest
from support import only_row, quick, verdicts

from edgegauge import InputError

LINKED = """(float[batch,length] a, float[batch,length] b) => (float[batch,length] y) {
    y = Mul(a, b) }"""


def generated(model, folder, **options):
    record = quick(model, "onnxruntime", save_outputs=folder / "saved", **options)
    assert verdicts(record) == [("ok", "ok")], record.rows[0].reason
    return [dict(np.load(path)) for path in sorted(folder.glob("saved/inputs/*"))]


def test_indices_stay_inside_their_table_also_behind_a_cast_and_an_offset(tmp_path):
    graph = """(int32[1,64] ids) => (float[1,64,4] y) {
        wide = Cast<to = 7>(ids) moved = Add(wide, offset) y = Gather(table, moved) }"""
    constants = {"table": np.random.default_rng(0).random((12, 4), "f"), "offset": np.int64(2)}
    samples = generated(models.write_onnx(tmp_path / "m.onnx", graph, constants), tmp_path)
    assert set(np.ravel([sample["ids"] for sample in samples])) == set(range(10))


def test_shape_inputs_masks_and_scalars_suit_their_consumers(tmp_path):
    graph = """(float16[2,6] x, int64[2] shape, bool[3,4] keep, float16 fill) => (float16[3,4] y) {
        folded = Reshape(x, shape) y = Where(keep, folded, fill) }"""
    samples = generated(models.write_onnx(tmp_path / "m.onnx", graph), tmp_path)
    assert samples[0]["shape"].tolist() == [3, 4] and samples[0]["fill"].shape == ()
    assert samples[0]["keep"].any() and not samples[0]["keep"].all()


def test_a_divisor_that_the_graph_does_not_reveal_gets_positive_values(tmp_path):
    graph = "(int64[32] n) => (int64[32] y) { y = Div(hundred, n) }"
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"hundred": np.int64(100)})
    assert min(sample["n"].min() for sample in generated(model, tmp_path)) > 0


def test_a_seed_gives_the_same_distinct_inputs_again(onnx_net, tmp_path):
    first, again, other = (
        np.stack([sample["picture"] for sample in generated(onnx_net, tmp_path, seed=seed)])
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert len(np.unique(first, axis=0)) == len(first) > 2
    # Neighbouring pixels agree, as in photographs and unlike noise.
    assert np.corrcoef(first[..., 1:].ravel(), first[..., :-1].ravel())[0, 1] > 0.7


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, [1, 1]),
        ({"dims": {"batch": 4, "length": 7}}, [4, 7]),
        ({"shapes": {"a": (2, 9)}}, [2, 9]),
        ({"inputs": {"b": np.ones((3, 5), "f")}}, [3, 5]),
    ],
)
def test_linked_dimensions_stay_consistent(options, shape, tmp_path):
    record = quick(models.write_onnx(tmp_path / "m.onnx", LINKED), "onnxruntime", **options)
    assert [used.shape for used in record.models[0].inputs] == [shape, shape]
    assert record.succeeded
    assert any("--shape" in note for note in record.models[0].notes) == (not options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"a": (1, 2), "b": (1, 3)}}, 'dimension "length" is 3'),
        ({"shapes": {"c": (1, 2)}}, 'no tensor "c". Choose from "a", "b"'),
        ({"shapes": {"a": (2,)}}, r"takes float32\[batch,length\]"),
        ({"dims": {"width": 2}}, "dynamic dimensions are: batch, length"),
        ({"dims": {"batch": 10**5, "length": 10**5}}, "limit for one tensor is 1 GiB"),
        ({"signature": "x"}, "only .tflite models have signatures"),
    ],
)
def test_impossible_shapes_are_refused_with_the_cause(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        quick(models.write_onnx(tmp_path / "m.onnx", LINKED), **options)


def test_defaults_that_do_not_work_name_the_input_and_the_flag(tmp_path):
    graph = "(float[1,1,time] audio) => (float[1,1,frames] y) { y = Conv(audio, window) }"
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"window": np.ones((1, 1, 9), "f")})
    record = quick(model)
    assert {row.status for row in record.rows} == {"failed"}
    assert "--shape audio=1,1,N" in record.rows[0].reason
    assert only_row(model, "onnxruntime", dims={"time": 40}).check.verdict == "ok"


def test_a_signature_selects_its_own_graph(tmp_path):
    model, x = models.two_signatures_tflite(tmp_path / "two.tflite"), np.arange(6, dtype="f")
    row = only_row(model, "litert", signature="negate", inputs={"x": x}, expect={"y": -x})
    assert row.check.verdict == "ok"
    assert quick(model, "litert").models[0].signature == "double"
    with pytest.raises(InputError, match="It has: double, negate"):
        quick(model, signature="triple")
