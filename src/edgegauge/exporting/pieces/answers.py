"""From scores to classes, text and objects, as `accuracy` reads them."""

import itertools
from typing import Any

import numpy as np

from edgegauge.worker.tensors import Array

Answer = list[dict[str, Any]]


def describe(number: float, names: list[str]) -> dict[str, Any]:
    name = names[int(number)] if 0 <= number < len(names) else ""
    return {"class": int(number), "name": name or None}


def best_classes(scores: Array, names: list[str], count: int = 5) -> Answer:
    """The scores are the model's own, so they may be logits."""
    order = np.argsort(-scores.astype(np.float64), kind="stable")[:count]
    return [{**describe(n, names), "score": float(scores[n])} for n in order]


def yes_or_no(scores: Array, names: list[str], threshold: float) -> Answer:
    return [
        {**describe(n, names), "score": float(score), "yes": bool(score > threshold)}
        for n, score in enumerate(scores)
    ]


def ctc_text(classes: Array, symbols: list[str], blank: int) -> Answer:
    """Take the best class of each frame, without repeats and blanks."""
    kept = [n for n, _ in itertools.groupby(classes.tolist()) if n != blank]
    text = " ".join("".join(symbols[n] for n in kept).split()) if symbols else None
    return [{"text": text, "classes": kept}]


def table(values: Array) -> Array:
    """Return a row for each box."""
    return values.reshape(-1, values.shape[-1])


def suppress_overlaps(boxes: Array, scores: Array, classes: Array, max_iou: float) -> list[int]:
    """Return the boxes that no better one of their class overlaps by more than `max_iou`."""
    areas = (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)
    left, kept = np.argsort(-scores, kind="stable"), []
    while left.size:
        best, left = left[0], left[1:]
        kept.append(int(best))
        low = np.maximum(boxes[best, :2], boxes[left, :2])
        shared = (np.minimum(boxes[best, 2:], boxes[left, 2:]) - low).clip(0).prod(1)
        overlaps = shared > max_iou * (areas[best] + areas[left] - shared)
        left = left[~(overlaps & (classes[left] == classes[best]))]
    return kept


def list_objects(boxes: Array, scores: Array, classes: Array, names: list[str]) -> Answer:
    return [
        {**describe(classes[n], names), "score": float(scores[n]), "box": boxes[n].tolist()}
        for n in np.argsort(-scores, kind="stable")
    ]
