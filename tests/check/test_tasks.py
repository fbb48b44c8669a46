"""Which task a model's outputs show, and agreement in that task's terms."""

import numpy as np
import pytest

from edgegauge.check.tasks.inference import find_task
from edgegauge.errors import InputError
from edgegauge.formats.facts import Facts, Origin, Tensor

IMAGE = Tensor("image", "float32", (1, 3, 64, 64), layout="NCHW")
SOUND = Tensor("sound", "float32", (1, 16000))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def task_of(samples, takes=IMAGE, operator="", named=None):
    tensors = [
        Tensor(name, "float32", values.shape, origin=Origin(operator))
        for name, values in samples[0].items()
    ]
    facts = Facts(format="onnx", inputs=[takes], outputs=tensors, operators={})
    return find_task(facts, [{takes.name: np.zeros(takes.shape)}], samples, named)


def agreement(samples, change, **evidence):
    changed = [{name: change(values.copy()) for name, values in each.items()} for each in samples]
    return task_of(samples, **evidence).agreement(samples, changed)


def raw_head(random):
    """As YOLOv8 gives it: three clear objects among 300 anchors."""
    head = np.vstack([random.uniform(20, 44, (2, 300)), random.uniform(4, 9, (2, 300))])
    head[:2, :3] = [[8, 32, 56], [8, 32, 56]]
    scores = random.uniform(0, 0.01, (6, 300))
    scores[[0, 2, 5], [0, 1, 2]] = 0.9
    return {"output0": np.vstack([head, scores])[None]}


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
        return [{"logits": 10 * np.eye(5)[[*ids]][None]}]

    task = task_of(frames(0, 1, 1, 0, 0, 2, 0, 0), takes=SOUND)
    same = task.agreement(frames(0, 1, 1, 0, 0, 2, 0, 0), frames(0, 0, 1, 0, 2, 2, 0, 0))
    assert (same.task, same.agrees, same.summary) == ("sequence", True, "same sequence")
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
    with pytest.raises(InputError, match="--task segmentation needs an output with a class"):
        task_of(samples, named="segmentation")
