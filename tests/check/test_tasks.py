"""Which task a model's outputs show, and agreement in that task's terms."""

import numpy as np
import pytest
from contracts import IMAGE, SOUND, contract_of, raw_head

from edgegauge.check.compare import compare_outputs
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.parts import Part
from edgegauge.check.rules import CandidateOutputs
from edgegauge.check.tasks import choosing
from edgegauge.errors import InputError


@pytest.fixture
def random():
    return np.random.default_rng(0)


def task_of(samples, takes=IMAGE, operator="", named=None):
    return choosing.task_of(contract_of(samples, takes, operator, name=named), samples)


def agreement(samples, change, **evidence):
    changed = [{name: change(values.copy()) for name, values in each.items()} for each in samples]
    return task_of(samples, **evidence).agreement(samples, changed)


def test_the_top_class(random):
    samples = [{"logits": np.roll([[9.0, 1, 0, -1, 2]], shift)} for shift in range(4)]
    same = agreement(samples, lambda y: 0.8 * y)
    assert (same.task, same.agrees, same.summary) == ("classification", True, "top class 4/4")
    other = agreement(samples, lambda y: y[:, [1, 0, 2, 3, 4]])
    assert (other.agrees, other.value) == (False, 0.5)


def test_a_lost_tie_is_neither_agreement_nor_disagreement():
    samples = [{"logits": np.array([[5.0, 4.99, -5, -5]])}] * 3
    assert agreement(samples, lambda y: y[:, [1, 0, 2, 3]]).agrees is None


@pytest.mark.parametrize("channels_last", [False, True])
def test_detections_of_a_raw_head(random, channels_last):
    def laid_out(change):
        return lambda y: change(y.swapaxes(1, 2)).swapaxes(1, 2) if channels_last else change(y)

    def without_class_2(y):
        y[:, 6] = 0
        return y

    samples = [raw_head(random) for _ in range(2)]
    if channels_last:
        samples = [{name: y.swapaxes(1, 2) for name, y in each.items()} for each in samples]
    same = agreement(samples, lambda y: y * 1.002)
    assert (same.task, same.agrees, same.summary) == ("detection", True, "detections 6/6")
    lost = agreement(samples, laid_out(without_class_2))
    assert (lost.agrees, lost.summary) == (False, "detections 4/6")


@pytest.mark.parametrize("channels_last", [False, True])
def test_class_scores_count_only_where_the_objectness_is_high(random, channels_last):
    head = raw_head(random)["output0"]
    head[:, 4] = random.uniform(0, 0.001, 300)
    head[:, 5:] = random.uniform(0, 0.25, (5, 300))
    head[0, 4, :3] = head[0, [5, 6, 9], [0, 1, 2]] = 0.9
    samples = [{"output": head.swapaxes(1, 2) if channels_last else head}]
    assert agreement(samples, lambda y: y * 1.002).summary == "detections 3/3"


def test_a_list_of_detections_may_come_in_another_order():
    found = {
        "boxes": np.array([[[0, 0, 0.3, 0.3], [0.5, 0.5, 0.9, 0.8], [0.1, 0.6, 0.3, 0.9]]]),
        "scores": np.array([[0.91, 0.9, 0.05]]),
        "classes": np.array([[3.0, 7, 1]]),
    }
    assert agreement([found], lambda y: y[:, [1, 0, 2]]).agrees
    renamed = found | {"classes": np.array([[4.0, 8, 1]])}
    assert task_of([found]).agreement([found], [renamed]).agrees is False


def test_the_cosine_of_pooled_tokens_leaves_out_the_padding(random):
    actual = [{"last_hidden_state": random.normal(size=(1, 8, 64))} for _ in range(3)]
    is_kept = np.arange(8)[None, :, None] < 5
    expected = [{n: np.where(is_kept, y, np.nan) for n, y in each.items()} for each in actual]
    found = task_of(actual, takes=SOUND).agreement(expected, actual)
    assert (found.task, found.agrees, found.summary) == ("embedding", True, "cosine 1.0000")


def test_the_cosine_has_its_true_value(random):
    basis, _ = np.linalg.qr(random.normal(size=(64, 64)))
    samples = [{"embedding": basis[n : n + 1]} for n in range(3)]
    turned = agreement(samples, lambda y: 0.8 * y + 0.6 * basis[9:10])
    assert turned.value == pytest.approx(0.8) and turned.agrees is False


def test_a_transcript_is_the_same_whichever_frame_holds_a_letter():
    def frames(*ids):
        return [{"logits": 10 * np.eye(12)[[*ids]][None]}]

    task = task_of(frames(0, 1, 1, 0, 0, 2, 0, 0), takes=SOUND)
    same = task.agreement(frames(0, 1, 1, 0, 0, 2, 0, 0), frames(0, 0, 1, 0, 2, 2, 0, 0))
    assert (same.task, same.agrees, same.summary) == ("sequence", True, "same text")
    other = task.agreement(frames(0, 1, 1, 0, 0, 2, 0, 0), frames(0, 1, 1, 0, 0, 3, 0, 0))
    assert (other.agrees, other.value) == (False, 0.5)


def test_a_mask_that_loses_its_small_object_disagrees():
    mask = np.full((1, 1, 64, 64), 0.01)
    mask[..., :6, :6] = 0.99
    assert agreement([{"y": mask}], lambda y: y * 0.95, operator="sigmoid").agrees
    lost = agreement([{"y": mask}], lambda y: y * 0, operator="sigmoid")
    assert (lost.task, lost.agrees, lost.value) == ("segmentation", False, 1 - 36 / 4096)


@pytest.mark.parametrize(("gain", "decibels", "agrees"), [(1.01, 40, True), (2, 0, False)])
def test_the_signal_to_noise_ratio_of_a_waveform(gain, decibels, agrees):
    samples = [{"y": 0.5 * np.sin(np.arange(16000) / 9)[None]}]
    found = agreement(samples, lambda y: gain * y, takes=SOUND)
    assert (found.task, found.agrees) == ("audio", agrees)
    assert found.value == pytest.approx(decibels, abs=1e-6)


def test_a_regressor_has_no_task_until_one_is_named(random):
    samples = [{"y": random.normal(size=(1, 42))} for _ in range(3)]
    assert task_of(samples) is None
    assert agreement(samples, lambda y: y, named="embedding").task == "embedding"
    with pytest.raises(
        InputError, match="--task segmentation does not fit: it needs an output with a"
    ):
        task_of(samples, named="segmentation")


def test_key_points_agree_within_a_twentieth_of_their_spread(random):
    samples = [{"y": random.uniform(10, 54, (1, 63))} for _ in range(3)]
    assert agreement(samples, lambda y: y + 1).agrees
    moved = agreement(samples, lambda y: y + 4 * (np.arange(63) < 21))
    assert (moved.task, moved.agrees, moved.value) == ("keypoints", False, pytest.approx(2 / 3))


def verdict(expected, actual, precision="fp32", **evidence):
    parts = [Part(name, evidence["operator"]) for name in expected[0] if "operator" in evidence]
    held = ExpectedOutputs(expected, known_parts=parts)
    outputs = CandidateOutputs(held, actual, precision, {}, task_of(expected, **evidence))
    return outputs.verdict(compare_outputs(held, actual, precision))


@pytest.mark.parametrize(
    ("shape", "low", "high", "word"),
    [
        ((1, 1), 0.05, 0.45, "above 0.5"),
        ((1, 1), 0.55, 0.95, "below 0.5"),
        ((1, 1, 64, 64), 0.05, 0.45, "above 0.5"),
        ((1, 1, 64, 64), 0.04, 0.06, "mask is empty"),
        ((1, 257), 0.05, 0.95, None),
        ((1, 1), 0.05, 0.95, None),
        ((1, 1, 64, 64), 0.05, 0.95, None),
    ],
)
def test_a_decision_that_no_input_exercised_is_unchecked(shape, low, high, word, random):
    samples = [{"y": value + random.uniform(-0.04, 0.04, shape)} for value in (low, high, low)]
    found = verdict(samples, samples, operator="sigmoid")
    assert found.verdict == ("unchecked" if word else "ok") and (word or "") in (found.reason or "")


def test_a_class_of_two_that_never_won_is_unchecked():
    samples = [{"y": np.array([[1 - p, p]])} for p in (0.1, 0.3, 0.4)]
    assert "class 1" in verdict(samples, samples, operator="softmax").reason
    samples.append({"y": np.array([[0.2, 0.8]])})
    assert verdict(samples, samples, operator="softmax").verdict == "ok"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_boxes_count_where_something_is_detected(precision, random):
    def moved(anchor):
        actual = [{"output0": each["output0"].copy()} for each in samples]
        actual[0]["output0"][0, :4, anchor] += 30
        return verdict(samples, actual, precision).verdict

    samples = [raw_head(random) for _ in range(3)]
    samples[1]["output0"][0, 4:, :3] *= 0.5
    assert (moved(anchor=100), moved(anchor=1)) == ("ok", "wrong")
    for each in samples:
        each["output0"][0, 4:, :3] *= 0.05
    assert verdict(samples, samples, precision).verdict == "unchecked"
    assert moved(anchor=100) == ("wrong" if precision == "fp32" else "unchecked")


def test_points_that_the_reference_did_not_find_do_not_count(random):
    def moved(y):
        y[..., 8:, :2] = 0
        return y

    pose = random.uniform(0.5, 0.9, (1, 1, 17, 3))
    assert agreement([{"y": pose}], moved).agrees is False
    pose[..., 8:, 2] = 0.1
    assert agreement([{"y": pose}], moved).agrees


def test_several_labels_agree_only_if_all_do():
    samples = [{"scores": np.array([[0.99, p, *[0.01] * 30]])} for p in (0.9, 0.1)]
    found = agreement(samples, lambda y: np.where(y == 0.9, 0.2, y), operator="sigmoid")
    assert (found.agrees, found.summary) == (False, "same decision 1/2")


def test_a_mask_that_loses_a_class_to_many_near_ties_is_another(random):
    logits = np.zeros((1, 3, 64, 64))
    logits[0, 0, :40], logits[0, 1, 40:], logits[0, 2, 40:] = 9, 9, 8.8
    shift = np.array([0, 0, 0.4])[:, None, None]
    assert agreement([{"seg": logits}], lambda y: y + shift).agrees is False
