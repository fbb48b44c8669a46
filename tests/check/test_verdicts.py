"""The output check, on made-up outputs and then on real runtimes."""

import models
import numpy as np
import pytest
from support import need_runtime, only_row, quick, verdicts

from edgegauge import InputError
from edgegauge.check.compare import compare_outputs
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.matching import match_outputs

RANDOM = np.random.default_rng(0)


def passes(expected, actual, arithmetic="fp32", steps=None, **settings):
    return (
        compare_outputs(
            ExpectedOutputs(expected, **settings), actual, arithmetic, steps or {}
        ).problem
        is None
    )


def test_a_small_output_is_judged_on_its_own_scale():
    expected = [{"big": RANDOM.normal(0, 180, 63), "small": RANDOM.normal(0, 0.001, 63)}]
    actual = [expected[0] | {"small": 1.1 * expected[0]["small"]}]
    finding = compare_outputs(ExpectedOutputs(expected), actual, "fp32", {})
    assert (
        finding.part.output == "small" and finding.error == pytest.approx(0.1) and finding.problem
    )


def test_tolerance_follows_the_arithmetic():
    expected = [{"y": RANDOM.normal(0, 1, 100)}]
    actual = [{"y": 1.005 * expected[0]["y"]}]
    assert not passes(expected, actual, "fp32")
    assert passes(expected, actual, "fp16")
    assert not passes(expected, actual, "fp16", tolerance=0.001)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_new_nan_or_inf_is_wrong_at_any_tolerance(bad):
    assert not passes([{"y": np.ones(3)}], [{"y": np.array([1, bad, 1])}], "int8", tolerance=1e6)
    assert passes([{"y": np.array([1, bad])}], [{"y": np.array([1, bad])}])


@pytest.mark.parametrize("seed", range(10))
def test_an_output_riding_on_a_constant_cannot_hide_behind_it(seed):
    random = np.random.default_rng(seed)
    expected = [{"y": 100 + random.normal(0, 1, 50)} for _ in range(4)]
    assert passes(expected, [{"y": np.round(2 * each["y"]) / 2} for each in expected], "bf16")
    assert not passes(expected, [{"y": np.full(50, 100.0)}] * 4, "bf16")


def detections(order=range(6)):
    scores = np.array([0.9, 0.801, 0.8, 0.6, 0.5, 0.4])
    boxes, classes = np.random.default_rng(1).random((6, 4)), np.array([3.0, 1, 7, 7, 2, 5])
    return {"boxes": boxes[None, order], "classes": classes[None, order], "scores": scores[None]}


def test_detections_may_differ_in_the_order_of_near_ties_only():
    def agrees(actual):
        return passes([detections()], [actual], "int8", selection="ranking")

    assert agrees(detections([0, 2, 1, 3, 4, 5]))
    assert not agrees(detections([3, 1, 2, 0, 4, 5]))
    assert not agrees(detections() | {"classes": detections()["classes"] + 1})


def test_renamed_reordered_and_transposed_outputs_are_matched_by_meaning():
    first, second, image = RANDOM.random(5), RANDOM.random(5), RANDOM.random((1, 4, 4, 4))
    actual = {"out0": image.transpose(0, 3, 1, 2), "out1": second, "out2": first}
    found = match_outputs([{"a": first, "b": second, "c": image}], [actual], {}, converted=True)
    assert {name: match.name for name, match in found.items()} == {
        "a": "out2",
        "b": "out1",
        "c": "out0",
    }
    np.testing.assert_array_equal(found["c"].arrange(actual["out0"], image.shape), image)


@pytest.mark.parametrize("model", ["zoo:mobilenet_v1_0.25_96", "zoo:mobilenet_v2_0.35_96_int8"])
def test_planted_faults_are_caught_on_generated_models(model):
    faults = ["swapped_channels", "transposed", "zeroed_layer"] + ["zero_point"] * ("int8" in model)
    record = quick(model, ["litert", "litert:builtin", *(f"faulty,fault={f}" for f in faults)])
    assert verdicts(record) == [("ok", "ok")] * 2 + [("wrong", "wrong")] * len(faults)
    assert not any(row.latency_ms.median or row.versus for row in record.rows[2:])
    assert record.models[0].untrained


def test_a_classifier_that_wants_0_to_255_gets_such_inputs(tmp_path):
    """On small inputs its bias saturates it, and any fault would pass."""
    weights = RANDOM.normal(0, 0.002, (768, 4))
    graph = """(float[1,3,16,16] x) => (float[1,4] y) {
        flat = Flatten(x) logits = Gemm(flat, weights, bias) y = Softmax(logits) }"""
    constants = {"weights": weights.astype("f"), "bias": np.array([9, 0, 0, 0], "f")}
    record = quick(models.write_onnx(tmp_path / "m.onnx", graph, constants), "onnxruntime")
    assert verdicts(record) == [("ok", "ok")]
    assert record.models[0].inputs[0].values.endswith(("to 255", "to 127"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [("y = Sub(x, x)", "hardly depends"), ("y = RandomNormalLike(x)", "random numbers")],
)
def test_a_check_that_proves_nothing_is_unchecked_and_still_timed(body, cause, tmp_path):
    model = models.write_onnx(tmp_path / "m.onnx", f"(float[8] x) => (float[8] y) {{ {body} }}")
    row = only_row(model, "onnxruntime")
    assert (row.status, row.check.verdict) == ("ok", "unchecked")
    assert cause in row.check.reason and row.latency_ms.median


def test_a_runtime_is_not_its_own_second_opinion(net, tmp_path):
    need_runtime("mnn")
    converted = only_row(net, "mnn", export=tmp_path).exported
    alone = only_row(converted, "mnn")
    assert (alone.status, alone.check.verdict) == ("ok", "unchecked")
    assert "--reference" in alone.check.reason
    assert only_row(converted, "mnn", reference=net).check.verdict == "ok"


def test_reference_checks_a_conversion_against_its_source(net, onnx_net, tmp_path):
    assert only_row(onnx_net, "onnxruntime", reference=net).check.verdict == "ok"
    other = models.classifier_tflite(tmp_path / "other.tflite", seed=1)
    row = only_row(onnx_net, "onnxruntime", reference=other)
    assert row.status == "wrong" and "other.tflite" in row.check.reference
    with pytest.raises(InputError, match=r"--reference.*takes float32\[1,16\]"):
        quick(net, "litert", reference=models.chain_tflite(tmp_path / "chain.tflite", "ADD"))


def test_outputs_picks_the_ones_that_count(tmp_path):
    def write(name, second):
        graph = f"(float[8] x) => (float[8] a, float[8] b) {{ a = Neg(x) b = {second}(x) }}"
        return models.write_onnx(tmp_path / name, graph)

    ours, source = write("ours.onnx", "Sin"), write("source.onnx", "Cos")
    assert only_row(ours, "onnxruntime", reference=source).check.output == "b"
    assert only_row(ours, "onnxruntime", reference=source, outputs="a").check.verdict == "ok"
    with pytest.raises(InputError, match='no tensor "c"'):
        quick(ours, outputs="c")


def test_state_is_reset_between_checked_samples(tmp_path):
    model, sample = models.accumulator_tflite(tmp_path / "rnn.tflite"), np.ones((1, 8), "f")
    record = quick(model, "litert", inputs=[sample, sample], save_outputs=tmp_path, runs=20)
    assert record.rows[0].status == "ok"
    first, second = (np.load(path)["y"] for path in sorted((tmp_path / "litert").iterdir()))
    assert first.any() and np.array_equal(first, second)
