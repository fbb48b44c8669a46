"""Which reading a model's outputs get, and when they get none."""

import numpy as np
import pytest
from contracts import IMAGE, SOUND, contract_of
from scipy.special import expit, log_softmax, softmax

from edgegauge import InputError
from edgegauge.accuracy.objects import objects_in
from edgegauge.contract.outputs.detector import Detector
from edgegauge.contract.outputs.observed import DataHint
from edgegauge.formats.facts import Role, Tensor

RANDOM = np.random.default_rng(0)
LINE = Tensor("x", "float32", (1, 3, 32, 320), layout="NCHW")
SPECTROGRAM = Tensor("x", "float32", (1, 1, 257, 63), layout="NCHW")
TOKENS = Tensor("ids", "int64", (1, 12), role=Role("index", 100))
# Left, top, right and bottom in the pixels of IMAGE, score and class.
OBJECTS = np.array([[40, 8, 56, 24, 0.9, 2], [4, 36, 20, 60, 0.6, 0], [44, 44, 60, 52, 0.3, 1]])
BOXES, SCORES, CLASSES = OBJECTS[:, :4], OBJECTS[:, 4], OBJECTS[:, 5]
CENTRES = np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])


def normal(*shape):
    return RANDOM.normal(size=shape)


def padded(*columns, rows=100):
    return np.pad(np.column_stack(columns), ((0, rows - len(OBJECTS)), (0, 0)))[None]


def queries(background):
    logits = np.full((100, 4 if background else 3), -9.0)
    if background:
        logits[:, 3] = 0
        logits[:3, 3] = np.log(1 - SCORES)
    logits[[0, 1, 2], CLASSES.astype(int)] = np.log(SCORES if background else SCORES / (1 - SCORES))
    boxes = np.vstack([CENTRES / 64, RANDOM.uniform(0.1, 0.6, (97, 4))])
    return {"logits": logits[None], "pred_boxes": boxes[None]}


def head(*, objectness, extra=0):
    rows = 252 if objectness else 84
    table = np.hstack([RANDOM.uniform(0, 64, (rows, 2)), RANDOM.uniform(2, 9, (rows, 2))])
    table[:3], scores = CENTRES, np.zeros((rows, 3))
    scores[[0, 1, 2], CLASSES.astype(int)] = 1 if objectness else SCORES
    first = [np.pad(SCORES, (0, rows - 3))] if objectness else []
    table = np.column_stack([table, *first, scores, 9 * normal(rows, extra)])
    return table[None] if objectness else table.T[None]


DETECTORS = {
    "YOLOv10": lambda: {"y": padded(OBJECTS)},
    "with masks": lambda: {"y": padded(OBJECTS, normal(3, 32)), "p": normal(1, 32, 16, 16)},
    "YOLOv7": lambda: {"y": np.column_stack([np.zeros(3), BOXES, CLASSES, SCORES])},
    "Paddle": lambda: {"y": np.column_stack([CLASSES, SCORES, BOXES]), "n": np.array([3.0])},
    "Caffe": lambda: {"y": padded(np.zeros(3), CLASSES, SCORES, BOXES / 64)[None]},
    "RT-DETR": lambda: {"y": padded(CENTRES / 64, SCORES, CLASSES, rows=300)},
    "TensorFlow": lambda: {
        "a": SCORES[None],
        "b": BOXES[None, :, [1, 0, 3, 2]] / 64,
        "c": np.array([3.0]),
        "d": CLASSES[None],
    },
    "torchvision": lambda: {"boxes": BOXES, "labels": CLASSES, "scores": SCORES},
    "MMDeploy": lambda: {"dets": OBJECTS[None, :, :5], "labels": CLASSES[None]},
    "DETR": lambda: queries(background=True),
    "Deformable DETR": lambda: queries(background=False),
    "YOLOv5": lambda: {"y": head(objectness=True)},
    "YOLOv8": lambda: {"y": head(objectness=False)},
    "YOLOv8 without a batch": lambda: {"y": head(objectness=False)[0]},
    "YOLOv8 pose": lambda: {"y": head(objectness=False, extra=15)},
    "YOLOv8 masks": lambda: {"y": head(objectness=False, extra=32), "p": normal(1, 32, 16, 16)},
}


@pytest.mark.parametrize("data", [None, DataHint("detection", 3)])
@pytest.mark.parametrize("kind", DETECTORS)
def test_each_layout_of_detector_gives_the_same_objects(kind, data):
    outputs = DETECTORS[kind]()
    contract = contract_of([outputs], data=data)
    assert (contract.task.name, contract.doubt) == ("detection", None)
    found = objects_in(Detector(contract.task, outputs), outputs, (64, 64))
    assert found[found[:, 4] > 0.1] * [64, 64, 64, 64, 1, 1] == pytest.approx(OBJECTS, abs=1e-3)


def test_boxes_that_fit_two_formats_have_none_until_one_is_stated():
    samples = [{"y": padded(np.array([[0.4, 0.4, 0.6, 0.7]] * 3), SCORES, CLASSES)}]
    assert "corners, or centres" in contract_of(samples).doubt
    stated = contract_of(samples, name="detection", box_format="cxcywh")
    assert (stated.doubt, stated.task.box_units) == (None, "fractions")


def test_a_head_with_one_more_column_has_oriented_boxes():
    assert contract_of([{"y": head(objectness=False, extra=1)}]).task.oriented


def test_a_class_too_many_in_the_data_is_not_taken_for_the_objectness():
    table = head(objectness=True)[:, :100]
    table[0, 3:, 5:] = 0.3
    assert contract_of([{"y": table}], data=DataHint("detection", 3)).task.objectness == "y[4]"
    assert "does not fit" in contract_of([{"y": table}], data=DataHint("detection", 4)).doubt


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"boxes": "z[0:4]", "scores": "y[4]"}, 'no output "z'),
        ({"boxes": "y[0:4]", "scores": "y[9]"}, "lacks the scores"),
        ({"boxes": "y[0:4]", "scores": "y[0]", "classes": "y[5]"}, "scores from 0 to 1"),
        ({"boxes": "y[0:4]", "scores": "y[4]", "classes": "y[4]"}, "whole numbers"),
        ({"boxes": "y[0:4]", "scores": "y[4]", "box_units": "fractions"}, "so it is in pixels"),
        ({"boxes": "y[0:4]", "scores": "y[4]", "classes": "y[5]", "box_format": "xyxy"}, "corners"),
    ],
)
def test_a_stated_decoding_is_tested_too(stated, cause):
    with pytest.raises(InputError, match=cause):
        contract_of([{"y": padded(CENTRES, SCORES, CLASSES)}], name="detection", **stated)


def frames(ids, classes=30):
    return 9 * np.eye(classes)[None, ids]


SPOKEN = [0, 0, 5, 0, 5, 0, 0, 7, 0, 0] * 8
CASES = {
    "a line of text": (LINE, "softmax", softmax(normal(1, 80, 97), -1), "sequence", "ctc"),
    "speech": (SOUND, "", log_softmax(frames(SPOKEN), -1), "sequence", "ctc"),
    "speech as logits": (SOUND, "gemm", frames(SPOKEN), "sequence", "ctc"),
    "speakers": (SOUND, "", log_softmax(frames(SPOKEN, 8), -1), "sequence", "best"),
    "tags": (TOKENS, "softmax", softmax(normal(1, 12, 20), -1), "sequence", "best"),
    "classes": (SOUND, "div", softmax(normal(1, 7), -1), "classification", "best"),
    "speech or not": (SOUND, "sigmoid", np.array([[0.3]]), "classification", "threshold"),
    "a matte": (IMAGE, "sigmoid", expit(9 * normal(1, 1, 64, 64)), "segmentation", "threshold"),
    "pixels": (IMAGE, "softmax", softmax(normal(1, 16, 16, 21), -1), "segmentation", "best"),
    "a pose": (IMAGE, "concat", RANDOM.uniform(0, 1, (1, 1, 17, 3)), "keypoints", None),
    "a face": (IMAGE, "batchnormalization", normal(1, 512), "embedding", None),
    "gains": (SOUND, "sigmoid", expit(normal(1, 257)), None, None),
    "gains over time": (SOUND, "sigmoid", expit(normal(1, 100, 161)), None, None),
    "gains of a spectrogram": (SPECTROGRAM, "sigmoid", expit(normal(1, 1, 257, 63)), None, None),
    "gains of its frames": (SPECTROGRAM, "sigmoid", expit(normal(1, 63, 257)), None, None),
    "depth": (IMAGE, "relu", RANDOM.uniform(0, 1, (1, 64, 64)), None, None),
    "an enlarged image": (IMAGE, "clip", RANDOM.uniform(0, 1, (1, 3, 128, 128)), None, None),
    "a disparity": (IMAGE, "sigmoid", expit(normal(1, 1, 64, 64)), None, None),
    "heat maps": (IMAGE, "resize", normal(1, 17, 64, 64), None, None),
    "a rotation": (IMAGE, "lpnormalization", np.full((1, 4), 0.5), None, None),
    "a price": (SOUND, "gemm", np.array([[0.3]]), None, None),
    "ten values": (IMAGE, "gemm", normal(1, 10), None, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_task_that_outputs_show(case):
    takes, operator, values, name, decoding = CASES[case]
    contract = contract_of([{"y": values}], takes, operator)
    assert (contract.task.name, contract.task.decoding) == (name, decoding)
    assert bool(contract.doubt) == (name is None)


def test_two_tasks_that_both_fit_are_named_and_neither_is_taken():
    contract = contract_of([{"embedding": softmax(normal(1, 64), -1)}])
    assert contract.task.name is None and "classification and embedding" in contract.doubt


def test_an_end_mark_is_no_blank():
    ended = [{"logits": frames([3, 4, 4, 5, *[0] * 20])}]
    assert contract_of(ended, LINE).task.blank is None
    assert contract_of([{"logits": frames(SPOKEN)}], LINE).task.blank == 0
    moved = [each or 27 for each in SPOKEN]
    assert contract_of([{"logits": frames(moved)}], SOUND).task.blank == 27
    assert contract_of([{"y": frames(moved)}], SOUND).task.name is None
