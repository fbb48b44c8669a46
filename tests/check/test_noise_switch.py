"""A model that draws noise is checked where its inputs switch the noise off."""

import models
import numpy as np
import pytest
from support import only_row, quick

from edgegauge.timing.measurement import Measurement

# As a speech synthesiser: noise, a gain and more noise. A gain of 0 also hides the second noise.
GRAPH = """(float[1,64] x, float[3] knobs) => (float[1,64] y) {
    first, gain, second = Split(knobs)
    a = RandomNormalLike(x) b = RandomNormalLike(x)
    early = Mul(b, second) late = Mul(a, %s)
    moved = Add(x, early) bent = %s(moved) scaled = Mul(bent, gain) y = Add(scaled, late)
}"""


def noisy(path, factor="first", function="Tanh"):
    return models.write_onnx(path, GRAPH % (factor, function), {"tenth": np.float32(0.1)})


@pytest.fixture
def knobs(tmp_path):
    def save(*values):
        np.save(tmp_path / "knobs.npy", np.float32(values))
        return {"knobs": tmp_path / "knobs.npy"}

    return save


def test_it_is_checked_without_noise_and_timed_with_it(tmp_path, knobs, monkeypatch):
    timed, start = [], Measurement.__init__

    def spy(self, setup, calls, **others):
        timed.extend(sample["knobs"].tolist() for sample in calls.samples)
        start(self, setup, calls, **others)

    monkeypatch.setattr(Measurement, "__init__", spy)
    row = only_row(noisy(tmp_path / "m.onnx"), "onnxruntime", inputs=knobs(0.5, 2, 0.75))
    assert (row.status, row.check.verdict) == ("ok", "ok")
    assert row.notes[0].startswith('checked with "knobs" at 0,2,0, which switches')
    assert {*map(tuple, timed)} == {(0.5, 2, 0.75)}


def test_a_fault_shows_without_the_noise(tmp_path):
    source, faulty = noisy(tmp_path / "a.onnx"), noisy(tmp_path / "b.onnx", function="Sigmoid")
    assert only_row(faulty, "onnxruntime", reference=source).status == "wrong"
    gated = quick([source, faulty], "onnxruntime", fail_if_changed=True)
    assert gated.rows[1].output_change.changed


def test_inputs_that_have_it_off_already_are_checked_as_they_are(tmp_path, knobs):
    row = only_row(noisy(tmp_path / "m.onnx"), "onnxruntime", inputs=knobs(0, 2, 0))
    assert row.check.verdict == "ok"
    assert row.notes[0].endswith("switches the model's noise off")


def test_noise_that_no_input_controls_stays_unchecked(tmp_path):
    row = only_row(noisy(tmp_path / "m.onnx", factor="tenth"), "onnxruntime")
    assert row.check.verdict == "unchecked"
    assert "random numbers" in row.check.reason
