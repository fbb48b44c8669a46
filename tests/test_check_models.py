"""The check on real runtimes, with small models of the kinds that have misled it."""

import models
import numpy as np
import pytest
from support import need_runtime, only_row, quick

RANDOM = np.random.default_rng(0)


def detector(path, gain=1.0, bias=0.0):
    graph = """(float[1,3,64,64] images) => (float[1,10,64] output0) {
        b0 = Conv<strides=[8,8]>(images, box_weights) b1 = Sigmoid(b0) boxes = Mul(b1, side)
        c0 = Conv<strides=[8,8]>(images, class_weights, bias) c1 = Sigmoid(c0)
        scores = Mul(c1, gain) both = Concat<axis=1>(boxes, scores)
        output0 = Reshape(both, flat) }"""
    random = np.random.default_rng(1)
    constants = {
        "box_weights": random.normal(0, 1 / 8, (4, 3, 8, 8)).astype("f"),
        "class_weights": random.normal(0, 1 / 8, (6, 3, 8, 8)).astype("f"),
        "bias": np.full(6, bias, "f"),
        "side": np.float32(640),
        "gain": np.float32(gain),
        "flat": np.array([1, 10, 64]),
    }
    return models.write_onnx(path, graph, constants)


@pytest.mark.parametrize("bias", [0, -8])
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino,precision=bf16"])
def test_a_detector_without_scores_is_wrong(tmp_path, runtime, bias):
    need_runtime(runtime.partition(",")[0])
    source = detector(tmp_path / "source.onnx", bias=bias)
    row = only_row(detector(tmp_path / "dead.onnx", 0, bias), runtime, reference=source)
    assert row.status == "wrong" and "channels 4 to 9" in row.reason
    assert only_row(source, runtime).status == "ok"


def test_faint_scores_make_no_runtime_wrong(tmp_path):
    graph = "(float[1,3,34,34] x) => (float[1,16,32,32] y) { z = Conv(x, w, b) y = Sigmoid(z) }"
    constants = {
        "w": RANDOM.normal(0, 1 / 8, (16, 3, 3, 3)).astype("f"),
        "b": np.full(16, -13, "f"),
    }
    runtimes = ["onnxruntime", "openvino", "mnn"]
    need_runtime(*runtimes)
    record = quick(models.write_onnx(tmp_path / "m.onnx", graph, constants), runtimes)
    assert [row.status for row in record.rows] == ["ok"] * 3


def test_an_encoder_may_differ_at_its_padding_alone(tmp_path):
    def encoder(name, changed):
        graph = f"""(int64[1,T] input_ids, int64[1,T] attention_mask) => (float[1,T,8] y) {{
            found = Gather(table, input_ids) kept = Cast<to=1>(attention_mask)
            padded = Sub(one, kept) where = Unsqueeze({changed}, last) noise = Mul(where, size)
            y = Add(found, noise) }}"""
        constants = {"table": table, "one": np.float32(1), "last": np.array([2])}
        constants["size"] = np.linspace(-9, 9, 8, dtype="f") * (name != "source.onnx")
        return models.write_onnx(tmp_path / name, graph, constants)

    table = RANDOM.normal(size=(50, 8)).astype("f")
    source = encoder("source.onnx", "padded")
    row = only_row(encoder("padded.onnx", "padded"), "onnxruntime", reference=source)
    assert row.outcome == "ok"
    assert only_row(encoder("kept.onnx", "kept"), "onnxruntime", reference=source).status == "wrong"


@pytest.mark.parametrize("fault", ["saturated", "slightly_off"])
def test_a_late_fault_of_a_quantised_detector_is_wrong(corpus, fault):
    model = corpus / "tflite" / "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
    row = only_row(model, f"faulty,fault={fault},after=13", warmup=15)
    assert row.status == "wrong" and row.reason.startswith("after the timed calls")


def test_a_late_fault_is_wrong_however_wide_the_first_tolerance(tmp_path):
    row = only_row("zoo:mobilenet_v2_0.35_96_int8", "faulty,fault=slightly_off,after=13", warmup=15)
    assert row.status == "wrong" and row.check.reference == "its own earlier outputs"
