"""Finds labels whose classes are the model's in another order."""

import numpy as np

from edgegauge.worker.tensors import Array

# Another order must get this much right, and this much more than the given one.
MIN_RIGHT, MIN_GAIN = 0.75, 0.25
MAX_NAMED = 6


def other_order(confusion: Array) -> str | None:
    """Describe an order that does far better. Rows are the labels, and columns the answers."""
    from scipy.optimize import linear_sum_assignment

    labels, answers = linear_sum_assignment(confusion, maximize=True)
    total = max(1, confusion.sum())
    best, own = confusion[labels, answers].sum() / total, np.trace(confusion) / total
    # Answering with the commonest label always is no skill.
    if best < max(MIN_RIGHT, own + MIN_GAIN) or best <= confusion.sum(axis=1).max() / total:
        return None
    moved = [
        f"{a} as {b}" for a, b in zip(labels, answers, strict=True) if a != b and confusion[a, b]
    ]
    return (
        f"With the labels' classes taken in another order ({', '.join(moved[:MAX_NAMED])}), "
        f"{best:.0%} come out right, against {own:.0%} as it is."
    )
