"""A loss of accuracy lowers a row's verdict."""

import models
import numpy as np
import pytest
from support import need_tool, verdicts

import edgegauge
from edgegauge.check.verdict import Evidence, Loss, decide
from edgegauge.record.check import Check


@pytest.mark.parametrize(
    ("before", "loss", "after"),
    [
        ("ok", Loss(50, 35, 100, "a"), "wrong"),
        ("unchecked", Loss(50, 35, 100, "a"), "wrong"),
        ("ok", Loss(50, 50, 4, "a"), "inexact"),
        ("ok", Loss(50, 0, 10, "a"), "inexact"),
        ("ok", Loss(50, 35, 100, "a", limit=60), "inexact"),
        ("ok", Loss(3, 1, 1000, "a"), "inexact"),
        ("ok", Loss(3, 0, 100, "a"), "ok"),
        ("ok", Loss(0.5, 0.2, 10000, "a"), "ok"),
        ("ok", Loss(3, 1, 1000, "a", limit=5), "ok"),
        ("ok", Loss(2, 0, 100, "a", limit=1, is_past_limit=True), "inexact"),
        ("unchecked", Loss(2, 0, 100, "a", limit=1, is_past_limit=True), "unchecked"),
    ],
)
def test_the_verdict_follows_the_size_and_certainty_of_a_loss(before, loss, after):
    check = decide(Evidence(Check(verdict=before), loss=loss))
    assert check.verdict == after
    assert before == after or f"it loses {loss.points:.1f} points against a" in check.reason


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Half of the samples are a thousand times larger than those that the check sees."""
    folder, random = tmp_path_factory.mktemp("loss"), np.random.default_rng(0)
    weights = random.normal(size=(32, 4)).astype(np.float32)
    values = random.normal(size=(200, 32)).astype(np.float32)
    np.savez(folder / "small.npz", x=values[:100], y=(values[:100] @ weights).argmax(1))
    values[100:] = 1000 * np.abs(values[100:])
    np.savez(folder / "data.npz", x=values, y=(values @ weights).argmax(1))
    ports, constants = "(float[1,32] x) => (float[1,4] y)", {"w": weights, "top": np.float32(9)}
    models.write_onnx(folder / "source.onnx", f"{ports} {{ y = MatMul(x, w) }}", constants)
    clipped = f"{ports} {{ c = Min(x, top) y = MatMul(c, w) }}"
    models.write_onnx(folder / "clipped.onnx", clipped, constants)
    return folder


@pytest.mark.parametrize("names", [["clipped"], ["source", "clipped"]])
def test_eval_holds_a_row_to_the_score_of_its_reference(folder, names):
    paths = [folder / f"{name}.onnx" for name in names]
    source, data = folder / "source.onnx", folder / "data.npz"
    record = edgegauge.evaluate(paths, data=data, reference=source, time=0.1)
    assert verdicts(record) == [("ok", "ok"), ("wrong", "wrong")][-len(names) :]
    assert "points against source.onnx on onnxruntime on 200 samples" in record.rows[-1].reason


def test_eval_does_not_hold_one_model_to_another(folder):
    paths = [folder / "source.onnx", folder / "clipped.onnx"]
    record = edgegauge.evaluate(paths, data=folder / "data.npz", time=0.1)
    assert verdicts(record) == [("ok", "ok")] * 2


def test_quantize_marks_a_variant_that_fails_beyond_the_checked_samples(folder):
    need_tool("quantizers")
    record = edgegauge.quantize(
        folder / "source.onnx",
        "onnxruntime",
        data=folder / "data.npz",
        calibration=folder / "small.npz",
        recipes=["static-int8"],
        time=0.2,
    )
    lossy = [row for row in record.rows if row.variant and (row.variant.drop or 0) > 15]
    assert {row.check.verdict for row in lossy} == {"wrong"}
    assert "against the float model" in lossy[0].reason
