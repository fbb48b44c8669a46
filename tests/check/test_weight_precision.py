"""A file is judged at the precision of its weights, where they are coarser than its reference's."""

import struct

import models
import numpy as np
import onnxruntime
import pytest
from support import need_runtime, only_row

from edgegauge.formats.tflite.writer import TfliteWriter
from edgegauge.sources.resolve import resolve

WIDTH, CLASSES = 64, 8
RANDOM = np.random.default_rng(0)
# Nearly cancelling weights, whose rounding to fp16 moves the outputs far past fp32's tolerance.
WEIGHTS = RANDOM.normal(size=(CLASSES, WIDTH)).astype(np.float32)
WEIGHTS[:, :2] = np.float32([[40.014, -39.986]]) + WEIGHTS[:, :1] / 1000
INPUTS = RANDOM.normal(size=(6, 1, WIDTH)).astype(np.float32)
INPUTS[..., 1] = INPUTS[..., 0]
PORTS = f"(float[1,{WIDTH}] x) => (float[1,{CLASSES}] y)"
GEMM = "y = Gemm<transB=1>(x, w)"


def as_onnx(folder, weights=WEIGHTS):
    return models.write_onnx(folder / "fp32.onnx", f"{PORTS} {{ {GEMM} }}", {"w": weights})


def as_cast_onnx(folder, weights=WEIGHTS):
    graph = f"{PORTS} {{ w = Cast<to=1>(h) {GEMM} }}"
    return models.write_onnx(folder / "fp16.onnx", graph, {"h": weights.astype(np.float16)})


def as_ort(folder, weights=WEIGHTS, source=as_cast_onnx):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / f"{source.__name__}.ort")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(source(folder, weights), options)
    return options.optimized_model_filepath


def as_tflite(folder, weights=WEIGHTS):
    writer = TfliteWriter("half")
    x, y = writer.tensor("x", (1, WIDTH), "float32"), writer.tensor("y", (1, CLASSES), "float32")
    widened = writer.tensor("w", weights.shape, "float32")
    writer.operator("DEQUANTIZE", [writer.constant("h", weights.astype(np.float16))], [widened])
    writer.operator("FULLY_CONNECTED", [x, widened, -1], [y], "FullyConnectedOptions")
    (path := folder / "fp16.tflite").write_bytes(writer.finish([x], [y]))
    return path


def as_ncnn(folder, weights=WEIGHTS):
    layers = f"Input x 0 1 x 0={WIDTH}\nInnerProduct fc 1 1 x y 0={CLASSES} 2={weights.size}\n"
    (path := folder / "fp16.param").write_text(f"7767517\n2 2\n{layers}")
    content = struct.pack("<I", 0x01306B47) + weights.astype("<f2").tobytes()
    path.with_suffix(".bin").write_bytes(content)
    return path


def as_mnn(folder, weights=WEIGHTS):
    (folder / "source").mkdir(exist_ok=True)
    return models.onnx_to_mnn(as_onnx(folder / "source", weights), folder / "fp16.mnn", "--fp16")


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "x.npy", INPUTS)
    return tmp_path / "x.npy"


@pytest.mark.parametrize(
    ("write", "runtime"),
    [(as_ort, "onnxruntime"), (as_tflite, "litert"), (as_ncnn, "ncnn"), (as_mnn, "mnn")],
)
def test_fp16_weights_are_allowed_their_rounding(tmp_path, inputs, write, runtime):
    need_runtime(runtime)
    source = as_onnx(tmp_path)
    row = only_row(write(tmp_path), runtime, reference=source, inputs=inputs)
    assert (row.status, row.check.verdict, row.arithmetic) == ("ok", "ok", "fp32")
    assert row.check.error > 3e-4
    assert "judged at the precision of its weights, fp16" in row.notes


def test_a_fault_is_not_taken_for_rounding(tmp_path, inputs):
    need_runtime("litert")
    spoiled = as_tflite(tmp_path, WEIGHTS * 1.3)
    assert only_row(spoiled, "litert", reference=as_onnx(tmp_path), inputs=inputs).status == "wrong"


def test_what_openvino_saves_by_default_is_timed(test_data):
    need_runtime("openvino")
    case = test_data / "cases" / "fp16_weights_false_wrong"
    row = only_row(case / "model.xml", "openvino", reference=case / "source.onnx")
    assert (row.status, row.check.verdict) == ("ok", "ok")


def test_a_conversion_keeps_the_precision_of_the_users_file(tmp_path, inputs):
    need_runtime("litert")
    row = only_row(as_tflite(tmp_path), "onnxruntime", reference=as_onnx(tmp_path), inputs=inputs)
    assert (row.check.verdict, bool(row.route)) == ("ok", True)


def test_weights_as_fine_as_the_references_earn_nothing(tmp_path, inputs):
    need_runtime("litert")
    half = as_tflite(tmp_path)
    assert only_row(half, "litert", inputs=inputs).check.tolerance < 1e-2
    (other := tmp_path / "other").mkdir()
    spoiled = as_tflite(other, WEIGHTS * 1.02)
    assert only_row(spoiled, "litert", reference=half, inputs=inputs).check.verdict != "ok"
    assert resolve(as_ort(tmp_path, source=as_onnx)).model.facts.stored_weights == "fp32"


def test_expected_outputs_of_unknown_origin_make_it_inexact(tmp_path, inputs):
    need_runtime("litert")
    np.save(expected := tmp_path / "y.npy", INPUTS @ WEIGHTS.T)
    row = only_row(as_tflite(tmp_path), "litert", inputs=inputs, expect=expected)
    assert (row.status, row.check.verdict) == ("ok", "inexact")


def test_integers_that_are_cast_and_scaled_are_weights(tmp_path, inputs):
    weights = RANDOM.normal(size=WEIGHTS.shape).astype(np.float32)
    constants = {"q": np.rint(weights * 30).astype(np.int8), "step": np.float32(1 / 30)}
    graph = f"{PORTS} {{ f = Cast<to=1>(q) w = Mul(f, step) {GEMM} }}"
    path = models.write_onnx(tmp_path / "int8.onnx", graph, constants)
    row = only_row(path, "onnxruntime", reference=as_onnx(tmp_path, weights), inputs=inputs)
    assert row.check.verdict == "ok"
    assert "judged at the precision of its weights, int8" in row.notes
