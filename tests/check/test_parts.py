"""The rules of the comparison, on made-up outputs."""

import models
import numpy as np
import pytest
from msgspec.structs import replace

from edgegauge.check.compare import compare_outputs
from edgegauge.check.coverage import ClassCoverage
from edgegauge.check.expected import ExpectedOutputs, quantization_steps
from edgegauge.check.noise import Noise
from edgegauge.check.padding import find_padding
from edgegauge.check.parts import Part, find_parts
from edgegauge.check.rules import CandidateOutputs
from edgegauge.check.tasks.task import Task
from edgegauge.check.tolerance import TOLERANCES
from edgegauge.formats.facts import Facts, Origin, Quantization, Tensor
from edgegauge.formats.onnx import reader as onnx
from edgegauge.record.check import Agreement

SAMPLES = 5


@pytest.fixture
def random():
    return np.random.default_rng(0)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def outputs(arrays):
    return [{"y": np.array(values, np.float64)} for values in arrays]


def check(expected, actual, precision="fp32", steps=None, task=None, approximates=(), **settings):
    if not isinstance(expected, ExpectedOutputs):
        expected = ExpectedOutputs(outputs(expected), **settings)
    actual = outputs(actual)
    diff = compare_outputs(expected, actual, precision, steps)
    return CandidateOutputs(expected, actual, precision, steps or {}, task, approximates).verdict(
        diff
    )


def rounded(values, random, precision):
    return values * (1 + TOLERANCES[precision].fraction / 30 * random.normal(size=values.shape))


def head(random, classes=6, logit=-3.0):
    boxes = 640 * random.random((SAMPLES, 1, 4, 300))
    scores = sigmoid(random.normal(logit, 1, (SAMPLES, 1, classes, 300)))
    return np.concatenate([boxes, scores], axis=2)


def facts_of(tmp_path, graph, constants=None):
    return onnx.read(models.write_onnx(tmp_path / "m.onnx", graph, constants or {}).read_bytes())


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "bf16"])
@pytest.mark.parametrize("classes", [1, 80])
@pytest.mark.parametrize("channels_last", [False, True])
def test_scores_beside_boxes_are_judged_by_themselves(random, precision, classes, channels_last):
    def verdict(actual):
        arrays = [each.swapaxes(2, 3) if channels_last else each for each in (expected, actual)]
        return check(*arrays, precision).verdict

    expected = head(random, classes)
    sound = rounded(expected, random, precision)
    assert verdict(sound) == "ok"
    for channels, gain in [(slice(4, None), 0), (slice(4, None), 0.5), (-1, 0)]:
        broken = sound.copy()
        broken[:, :, channels] *= gain
        assert verdict(broken) == "wrong", (channels, gain)


def test_the_graph_parts_pieces_that_their_sizes_do_not(tmp_path, random):
    graph = """(float[1,4,50] a, float[1,2,50] b) => (float[1,50,6] y) {
        boxes = Mul(a, a) scores = Sigmoid(b) both = Concat<axis=1>(boxes, scores)
        y = Transpose<perm=[0,2,1]>(both) }"""
    parts = find_parts(facts_of(tmp_path, graph), outputs(random.random((2, 1, 50, 6))))
    assert [(p.operator, p.axis, p.spans) for p in parts] == [
        ("mul", -1, ((0, 4),)),
        ("sigmoid", -1, ((4, 6),)),
    ]
    assert parts[1].describe() == 'output "y" (channels 4 to 5)'


def test_levels_of_one_head_keep_their_fields(tmp_path, random):
    level = "s{0} = Sigmoid(b{0}) x{0} = Exp(a{0}) l{0} = Concat<axis=2>(x{0}, s{0})"
    graph = f"""(float[1,9,4] a0, float[1,9,1] b0, float[1,3,4] a1, float[1,3,1] b1)
        => (float[1,12,5] y) {{ {level.format(0)} {level.format(1)} y = Concat<axis=1>(l0, l1) }}"""
    parts = find_parts(facts_of(tmp_path, graph), outputs(random.random((2, 1, 12, 5))))
    assert [(part.operator, part.spans) for part in parts] == [
        ("exp", ((0, 4),)),
        ("sigmoid", ((4, 5),)),
    ]


@pytest.mark.parametrize("shape", [(1, 384), (1, 64, 7, 7), (1, 20, 96)])
@pytest.mark.parametrize("rectified", [False, True])
def test_ordinary_features_stay_one_part_and_pass(shape, rectified):
    for seed in range(40):
        random = np.random.default_rng(seed)
        sums = random.normal(0, 1, shape) + random.normal(0, 0.3, (SAMPLES, *shape))
        noisy = sums + random.normal(0, 0.01, sums.shape)
        expected, actual = (each.clip(0) if rectified else each for each in (sums, noisy))
        assert find_parts(None, outputs(expected)) == [Part("y")]
        assert check(expected, actual, "fp16").verdict == "ok"


@pytest.mark.parametrize("fault", ["dead", "swapped"])
def test_one_broken_channel_shows_beneath_a_wide_tolerance(random, fault):
    expected = random.normal(0, 1, (SAMPLES, 1, 30, 64))
    expected[..., 0] *= 30
    actual = expected + random.normal(0, 0.02, expected.shape)
    assert check(expected, actual, "bf16").verdict == "ok"
    actual[..., 17] = 0 if fault == "dead" else actual[..., 18]
    found = check(expected, actual, "bf16")
    assert found.verdict == "wrong" and "channel 17" in found.reason


def test_faint_scores_are_unchecked_until_a_difference_is_plain(random):
    expected = sigmoid(random.normal(-15, 0.5, (SAMPLES, 16, 32)))
    found = check(expected, np.round(expected / 6e-8) * 6e-8)
    assert found.verdict == "unchecked" and "--input" in found.reason
    assert check(expected, expected + 0.01).verdict == "wrong"


def test_faint_scores_are_not_vouched_for_by_their_boxes(random):
    expected = head(random, logit=-13)
    found = check(expected, rounded(expected, random, "fp16"), "fp16")
    assert found.verdict == "unchecked" and "channels 4 to 9) is too faint" in found.reason


def test_a_feature_that_training_switched_off_leaves_an_embedding_checked(random):
    expected = random.normal(size=(SAMPLES, 1, 384))
    expected[..., 127] = 1e-33 * random.uniform(1, 2, (SAMPLES, 1))
    assert check(expected, rounded(expected, random, "fp32")).verdict == "ok"


def test_an_output_of_a_few_steps_cannot_convict(random):
    step = 1 / 256
    expected = step * np.array([[0], [1], [7], [2], [0]])
    off = step * np.array([[0], [1], [2], [2], [0]])
    settings = {"precision": "int8", "steps": {"y": step}}
    assert check(expected, off, **settings).verdict == "unchecked"
    assert check(expected, off + 100 * step, **settings).verdict == "wrong"
    assert check(30 * expected, 30 * expected + step, **settings).verdict == "ok"


def test_a_step_that_loses_the_scores_is_no_excuse(random):
    expected, step = head(random), 640 / 255
    found = check(expected, np.round(expected / step) * step, "requantized", {"y": step})
    assert found.verdict == "wrong" and "channels 4 to 9" in found.reason


def test_a_final_dequantisation_gives_the_step(tmp_path):
    graph = """(float[8] x) => (float[8] y) {
        q = QuantizeLinear(x, step) y = DequantizeLinear(q, step) }"""
    assert quantization_steps(facts_of(tmp_path, graph, {"step": np.float32(0.25)})) == {"y": 0.25}


def test_noise_does_not_excuse_the_opposite_decision():
    expected, noise = [[0.95], [0.1], [0.55], [0.02]], {"y": Noise((0.05,) * 4, 0.05)}
    assert check(expected, [[0.95], [0.1], [0.45], [0.02]], "bf16", noise=noise).verdict == "ok"
    found = check(expected, [[0.4], [0.1], [0.55], [0.02]], "bf16", noise=noise)
    assert found.verdict == "wrong" and "opposite decision" in found.reason


def test_labels_are_counted_and_not_subtracted(random):
    labels = random.integers(0, 90, (SAMPLES, 128, 128))
    expected = ExpectedOutputs(outputs(labels), known_parts=[Part("y", "argmax", is_labels=True)])
    tied = labels.copy()
    tied[:, 0, 0] += 50
    assert check(expected, tied).verdict == "ok"
    assert check(expected, labels + 1, "bf16").verdict == "wrong"


@pytest.mark.parametrize(
    ("mask", "dtype", "judged"),
    [("attention_mask", "int64", [1, 1, 1, 0]), ("padding_mask", "bool", [0, 0, 0, 1]),
     ("args_1", "bool", [1, 1, 1, 1])],
)  # fmt: skip
def test_only_positions_that_a_mask_keeps_are_judged(tmp_path, random, mask, dtype, judged):
    graph = f"(float[1,T,4] x, {dtype}[1,T] {mask}) => (float[1,T,4] y) {{ y = Neg(x) }}"
    facts, values = facts_of(tmp_path, graph), random.normal(size=(SAMPLES, 1, 4, 4))
    inputs = {mask: np.array([[1, 1, 1, 0]], dtype)}
    padding = [find_padding(facts, facts.inputs, inputs, each) for each in outputs(values)]
    expected = ExpectedOutputs(outputs(values), padding=padding)
    for position, is_judged in enumerate(judged):
        actual = values.copy()
        actual[:, :, position] = np.nan
        assert check(expected, actual).verdict == ("wrong" if is_judged else "ok")


def test_a_pooled_vector_as_long_as_the_mask_is_judged_whole(tmp_path):
    graph = "(float[1,4] x, int64[1,T] attention_mask) => (float[1,4] y) { y = Neg(x) }"
    facts, inputs = facts_of(tmp_path, graph), {"attention_mask": np.array([[1, 1, 1, 0]])}
    assert not find_padding(facts, facts.inputs, inputs, {"y": np.ones((1, 4))}).masks


class Says(Task):
    def __init__(self, agrees, outputs=("y",)):
        self.agrees, self.outputs = agrees, outputs

    def agreement(self, expected, actual):
        return Agreement(task="embedding", value=0.99, agrees=self.agrees, summary="cosine 0.99")


def test_agreement_makes_an_error_inexact_only_where_the_values_follow(random):
    expected = random.normal(size=(SAMPLES, 1, 200))
    off = expected + random.normal(0, 0.15, expected.shape)
    found = check(expected, off, "int8", task=Says(True))
    assert found.verdict == "inexact" and "cosine 0.99" in found.reason
    assert check(expected, 1.1 * expected, task=Says(True)).verdict == "inexact"
    for task in (None, Says(None), Says(False), Says(True, ("other",))):
        assert check(expected, off, "int8", task=task).verdict == "wrong"
    # At fp32 no rounding explains this much scatter.
    assert check(expected, off, task=Says(True)).verdict == "wrong"
    assert check(expected, expected[::-1], "int8", task=Says(True)).verdict == "wrong"
    assert check(expected, off, "int8", task=Says(True), tolerance=0.01).verdict == "wrong"


def test_another_answer_is_never_ok(random):
    expected = random.normal(size=(SAMPLES, 1, 200))
    assert check(expected, 1.01 * expected, "bf16", task=Says(False)).verdict == "unchecked"


def test_only_a_runtime_that_declares_an_approximation_gets_its_tolerance(random):
    expected = random.normal(size=(SAMPLES, 1, 200))
    assert check(expected, 1.002 * expected).verdict == "wrong"
    found = check(expected, 1.002 * expected, approximates=["GELU"])
    assert (found.verdict, found.approximates) == ("ok", ["GELU"])
    assert check(expected, expected, approximates=["GELU"]).approximates == []
    assert check(expected, 1.02 * expected, approximates=["GELU"]).verdict == "wrong"


def test_a_larger_approximation_is_for_the_answer_to_judge(random):
    expected = random.normal(size=(SAMPLES, 1, 200))
    verdicts = [
        check(expected, 1.02 * expected, task=Says(same), approximates=["GELU"]).verdict
        for same in (True, None, False)
    ]
    assert verdicts == ["inexact", "unchecked", "wrong"]
    assert check(expected, 1.02 * expected, task=Says(None)).verdict == "wrong"
    assert (
        check(expected, expected[::-1], task=Says(None), approximates=["GELU"]).verdict == "wrong"
    )


def test_a_jump_at_a_maximum_is_neither_ok_nor_wrong(random):
    expected = 100 * random.random((SAMPLES, 17, 2))
    jumped = expected.copy()
    jumped[1, 3] = 100 - jumped[1, 3] / 100
    assert check(expected, jumped, "int8", selection="argmax").verdict == "unchecked"
    assert check(expected, expected[:, ::-1], "int8", selection="argmax").verdict == "wrong"


def test_an_improbable_class_is_held_to_its_leading_digits_at_fp32(random):
    logits = random.normal(size=(SAMPLES, 1, 6)) - [0, 0, 0, 0, 0, 20]
    right = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    settings = {
        "known_parts": [Part("y", "softmax")],
        "noise": {"y": Noise((1e-4,) * SAMPLES, 1e-5)},
    }
    assert check(right, right * 1.00001, **settings).verdict == "ok"
    assert check(right, right * [1, 1, 1, 1, 1, 0], **settings).verdict == "wrong"


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_below_fp32_an_improbable_class_is_held_to_the_error_of_the_others(random, precision):
    logits = 3 * random.normal(size=(SAMPLES, 1, 200))
    logits[..., 7] = 0
    right, rough = softmax(logits), softmax(logits + 0.01 * random.normal(size=logits.shape))
    settings = {"known_parts": [Part("y", "softmax")]}
    assert check(right, rough, precision, **settings).verdict == "ok"
    flushed = np.where(rough < 1e-3, 0, rough)
    assert check(right, flushed, precision, **settings).verdict == "ok"
    rough[..., 7] = 0
    assert "in class 7" in check(right, rough, precision, **settings).reason


def test_a_dead_logit_shows_among_many_even_within_the_models_noise(random):
    right = np.rint(20 * random.normal(size=(SAMPLES, 1, 100)))
    right[:, 0, 3] = [8, -6, 11, 5, 9]
    settings = {"steps": {"y": 1.0}, "noise": {"y": Noise((6.0,) * SAMPLES, 3.0)}}
    jittered = right + np.rint(random.normal(size=right.shape))
    assert check(right, jittered, "int8", **settings).verdict == "ok"
    dead = right * (np.arange(100) != 3)
    assert "stuck at 0 in channel 3" in check(right, dead, "int8", **settings).reason


def test_samples_are_added_until_each_quantised_class_shows():
    scores = Tensor("y", "int8", (1, 3), quantization=Quantization(1 / 256, -128))
    facts = Facts(format="tflite", inputs=[], outputs=[scores], operators={})
    facts.outputs[0] = replace(scores, origin=Origin("softmax"))
    pool = outputs([[1, 0, 0], [0.99, 0.01, 0], [0.5, 0.5, 0], [1, 0, 0], [0, 0.01, 0.99]])
    coverage = ClassCoverage(facts, pool)
    assert coverage.fraction([0, 1]) == pytest.approx(1 / 3)
    assert coverage.extended([0], range(5), limit=5) == [0, 2, 4]


def test_over_many_values_twice_the_models_noise_is_no_rounding(random):
    right = np.rint(9 * random.normal(size=(SAMPLES, 1, 1000)))
    settings = {"steps": {"y": 1.0}, "noise": {"y": Noise((5.0,) * SAMPLES, 1.2)}}
    for rms, verdict in ((1.5, "ok"), (3.5, "wrong")):
        off = right + np.rint(rms * random.normal(size=right.shape))
        assert check(right, off, "int8", **settings).verdict == verdict
