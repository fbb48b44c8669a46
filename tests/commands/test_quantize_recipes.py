"""What the recipes keep in float, and the steps of the makers' procedures, with the real tools."""

import models
import numpy as np
import onnx
import pytest
from support import need_runtime, need_tool

import edgegauge
from edgegauge.commands.quantize.float_layers import matching, mixed_end
from edgegauge.formats.graph import Operator

RANDOM = np.random.default_rng(0)
SIDE, CHANNELS = 16, 32


@pytest.fixture(autouse=True)
def _tools():
    need_tool("quantizers")


def weights(*shape, scale=0.2):
    return RANDOM.normal(0, scale, shape).astype("f")


def operator(kind, name, *inputs, kernel=()):
    shapes = [[], [*kernel]] if kernel else []
    return Operator(type=kind, name=name, inputs=[*inputs], outputs=[name], input_shapes=shapes)


def quantize(model, values, runtimes="onnxruntime", recipes="static-int8", **flags):
    np.save(model.with_name("samples.npy"), values)
    flags = {"calibration": model.with_name("samples.npy"), "task": "none", "threads": 1} | flags
    return edgegauge.quantize(model, runtimes, recipes=recipes, time=0.01, **flags)


def test_an_end_is_mixed_where_it_decodes_or_joins_layers():
    body = [
        operator("Conv", "a", "x", "k", kernel=(8, 8, 3, 3)),
        operator("Concat", "inner", "a", "a"),
        operator("Conv", "b", "inner", "k", kernel=(8, 8, 3, 3)),
        operator("Shape", "sizes", "b"),
        operator("Concat", "new sizes", "sizes", "one"),
        operator("Reshape", "flat", "b", "new sizes"),
        operator("Conv", "mean", "flat", "steps", kernel=(1, 16, 1, 1)),
    ]
    assert mixed_end(body, decodes=False) == []
    assert mixed_end(body, decodes=True) == ["flat", "mean"]
    joined = [*body, operator("Concat", "y", "mean", "a")]
    assert mixed_end(joined, decodes=False) == ["flat", "mean", "y"]


def test_a_pattern_matches_whole_names_and_modules():
    graph = [operator("Conv", name) for name in ("/m.2/Conv", "/m.22/Conv", "w[0]")]
    graph[0].scopes = ["layer4", "1", "conv2"]
    assert matching(graph, "/m.2/*") == matching(graph, "layer4.1") == ["/m.2/Conv"]
    assert matching(graph, "w[0]") == ["w[0]"] and matching(graph, "Conv") == []


def test_batch_normalisation_is_folded_first(tmp_path):
    graph = f"""(float[1,3,{SIDE},{SIDE}] x) => (float[1,8,12,12] y) {{
        first = Conv(x, a)
        normal = BatchNormalization(first, scale, shift, shift, scale)
        y = Conv(normal, b) }}"""
    constants = {"a": weights(CHANNELS, 3, 3, 3), "b": weights(8, CHANNELS, 3, 3)}
    constants |= {"scale": 1 + weights(CHANNELS), "shift": weights(CHANNELS)}
    model = models.write_onnx(tmp_path / "m.onnx", graph, constants)
    flags = {"objective": "size", "max_accuracy_drop": 20, "export": tmp_path / "out"}
    row = quantize(model, RANDOM.random((40, 3, SIDE, SIDE), "f"), **flags).rows[1]
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(row.exported).graph.node}
    assert row.variant.integer_kernels == 2


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino", "litert"])
def test_a_detector_keeps_its_decoding_and_its_rare_detections(runtime, tmp_path):
    """One image in four has a bright cell, which is an object."""
    need_runtime(runtime)
    if runtime == "litert":
        need_tool("onnx2tf")
    graph = """(float[1,3,128,128] images) => (float[1,6,64] output0) {
        raw = Conv<strides=[16,16]>(images, stem)
        features = Relu(raw)
        offsets = Conv(features, box, zeros)
        logits = Conv(features, kind, bias)
        flat = Reshape(offsets, four)
        boxes = Add(flat, anchors)
        scores = Sigmoid(logits)
        listed = Reshape(scores, two)
        output0 = Concat<axis=1>(boxes, listed) }"""
    centres = 16 * np.indices((8, 8)).reshape(2, 64) + 8
    constants = {
        "stem": np.full((CHANNELS, 3, 16, 16), 1 / 768, "f"),
        "box": weights(4, CHANNELS, 1, 1, scale=0.05),
        "zeros": np.zeros(4, "f"),
        "kind": np.float32([[8 / CHANNELS], [0.001]]).repeat(CHANNELS, 1)[..., None, None],
        "bias": np.float32([-6, -6]),
        "anchors": np.vstack([centres, np.full((2, 64), 14)])[None].astype("f"),
        "four": np.int64([1, 4, 64]),
        "two": np.int64([1, 2, 64]),
    }
    images = 0.1 * RANDOM.random((128, 3, 128, 128), "f")
    for image, (y, x) in zip(images[::4], 16 * RANDOM.integers(0, 8, (32, 2)), strict=True):
        image[:, y : y + 16, x : x + 16] = 1
    model = models.write_onnx(tmp_path / "det.onnx", graph, constants)
    record = quantize(model, images, runtime, task="detection")
    row = record.rows[-1]
    assert row.recipe == "static-int8" and row.variant.float_end and row.accuracy.agreement == 1
    assert 20 <= row.accuracy.with_objects < row.accuracy.samples / 2
    assert row.accuracy.agreement_low == pytest.approx(0.025 ** (1 / row.accuracy.with_objects))


def two_layers(path):
    graph = """(float[1,256] x) => (float[1,256] y) {
        first = MatMul(x, a)
        bent = Relu(first)
        y = MatMul(bent, b) }"""
    return models.write_onnx(path, graph, {name: weights(256, 256) for name in "ab"})


def test_the_layers_of_keep_float_stay_so_in_every_recipe_that_is_made(tmp_path):
    need_runtime("mnn", "openvino")
    model, values = two_layers(tmp_path / "m.onnx"), weights(40, 256)
    recipes = ["fp16", "weight-int8", "dynamic-int8", "static-int8"]
    runtimes = ["onnxruntime", "openvino", "mnn"]
    record = quantize(model, values, runtimes, recipes, keep_float="fir*", max_accuracy_drop=10)
    variants = [row for row in record.rows if row.variant]
    made = [row for row in variants if row.file_bytes]
    assert [row.variant.kept_float for row in made] == [["first"]] * 5
    assert all(0.6 < row.file_bytes / model.stat().st_size < 0.8 for row in made)
    assert all("--keep-float" in row.reason for row in variants if row not in made)
    with pytest.raises(edgegauge.InputError, match=r'"fir" matches no layer.*e.g. "y"'):
        quantize(model, values, keep_float="fir")


def test_clipping_is_named_when_the_calibration_is_too_narrow(tmp_path):
    graph = "(float[1,256] x) => (float[1,10] logits) { logits = MatMul(x, a) }"
    head, x = weights(256, 10), weights(100, 256, scale=1)
    model = models.write_onnx(tmp_path / "m.onnx", graph, {"a": head})
    x += 2 * head.T[np.arange(100) % 10]
    np.savez(tmp_path / "val.npz", x=x, y=(x @ head).argmax(1))
    record = quantize(model, weights(16, 256, scale=0.01), data=tmp_path / "val.npz", task=None)
    found = record.advice.clipping
    assert found.drop == record.rows[1].variant.drop > 10 and found.widened_drop <= 2
    assert "points by clipping" in edgegauge.render(record) and len(record.rows) == 2


def test_no_sample_is_spent_on_calibration_unless_a_recipe_needs_it(tmp_path):
    record = quantize(two_layers(tmp_path / "m.onnx"), weights(40, 256), recipes="dynamic-int8")
    assert (record.advice.calibration_samples, record.rows[1].accuracy.samples) == (0, 40)
