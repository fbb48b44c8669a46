"""Whether a user of a model would get another answer. Nothing here comes from edgegauge.

Each function takes one sample's inputs, its right outputs and its other outputs, as lists.
"""

import itertools
from collections.abc import Callable

import numpy as np

Arrays = list[np.ndarray]
Differs = Callable[[Arrays, Arrays, Arrays], bool]


def top_class(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    return bool(right[0].argmax() != other[0].argmax())


def decision(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    return bool((right[0].item() > 0.5) != (other[0].item() > 0.5))


def mask(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    ours, theirs = right[0] > 0.5, other[0] > 0.5
    return bool((ours ^ theirs).sum() > max(0.1 * (ours | theirs).sum(), 20))


def notes(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    """Basic Pitch's second output, at its usual threshold of 0.3."""
    return mask(inputs, [right[1] + 0.2], [other[1] + 0.2])


def transcript(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    def decoded(scores: np.ndarray) -> list[int]:
        return [token for token, _ in itertools.groupby(scores.argmax(-1).ravel()) if token]

    return decoded(right[0]) != decoded(other[0])


def next_tokens(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    return bool((right[0].argmax(-1) != other[0].argmax(-1))[inputs[1] == 1].any())


def embedding(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    ours, theirs = (
        each[0][inputs[1] == 1].mean(0) if each[0].ndim == 3 else each[0].ravel()
        for each in (right, other)
    )
    return bool(ours @ theirs <= 0.97 * np.linalg.norm(ours) * np.linalg.norm(theirs))


def landmarks(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    return bool(np.abs(right[0] - other[0]).max() > 0.05 * np.ptp(right[0]))


def pose(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    ours, theirs = right[0].reshape(-1, 3), other[0].reshape(-1, 3)
    return bool((np.abs(ours - theirs)[ours[:, 2] > 0.4].max(axis=1, initial=0) > 0.15).any())


def detections(read: Callable[[Arrays], tuple[np.ndarray, np.ndarray]]) -> Differs:
    """`read` gives a box, and a score for each class, for each anchor."""

    def differs(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
        (boxes, scores), (other_boxes, other_scores) = read(right), read(other)
        is_lost = (scores > 0.45) & (other_scores < 0.25)
        is_invented = (other_scores > 0.45) & (scores < 0.25)
        is_moved = np.abs(boxes - other_boxes).max(axis=1) > 0.2 * np.abs(boxes).max(axis=1)
        return bool((is_lost | is_invented).any() or is_moved[scores.max(axis=1) > 0.45].any())

    return differs


def detection_list(inputs: Arrays, right: Arrays, other: Arrays) -> bool:
    def lacks(ours: Arrays, theirs: Arrays) -> bool:
        boxes, classes, scores = (values[0] for values in theirs[:3])
        return any(
            not ((classes == label) & (scores > 0.4) & (np.abs(boxes - box).max(1) < 0.1)).any()
            for box, label, score in zip(*(values[0] for values in ours[:3]), strict=True)
            if score > 0.6
        )

    return lacks(right, other) or lacks(other, right)


yolo = detections(lambda y: (y[0][0, :4].T, y[0][0, 4:].T))
yolox = detections(lambda y: (y[0][0, :, :4], y[0][0, :, 4:5] * y[0][0, :, 5:]))
ultraface = detections(lambda y: (y[1][0], y[0][0, :, 1:]))
blaze = detections(lambda y: (y[0][0, :, :4], (1 + np.tanh(y[1][0] / 2)) / 2))
