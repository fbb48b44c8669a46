"""Lets a detector's outputs agree when they differ only in the order of near-ties.

Such a model ends in one list, spread over several outputs (boxes, classes, scores) and sorted by
score. Rounding swaps neighbours, lets a rival win the suppression, and moves the cut-off.
"""

from collections.abc import Mapping

import numpy as np

from edgegauge.worker.tensors import Array, Sample

# If fewer entries than this have a counterpart, the lists differ by more than their near-ties.
MIN_MATCHED = 0.5
# How much longer one list may be, from entries at the score threshold.
LENGTH_ALLOWANCE = 0.25
# In tolerances: rival boxes come from neighbouring anchors, and overlap without being equal.
SAME_PLACE = 5
# Matching takes the square of this in memory.
MAX_LIST = 2000


def reconcile(expected: Sample, actual: Sample, slack: Mapping[str, Array]) -> Sample:
    """Return `actual` with its entries in the expected order, and excusable differences removed.

    `slack` is the absolute error allowed in each expected value.
    """
    length = _list_length(expected)
    names = [name for name, values in expected.items() if _length(values) == length]
    if not length or length > MAX_LIST or len({_length(actual[name]) for name in names}) != 1:
        return actual
    theirs_length = _length(actual[names[0]])
    widths = [expected[name].size // length for name in names]
    if (
        not theirs_length
        or abs(theirs_length - length) > max(1, LENGTH_ALLOWANCE * length)
        or any(
            actual[name].size != width * theirs_length
            for name, width in zip(names, widths, strict=True)
        )
    ):
        return actual
    ours, theirs = (
        np.hstack([side[n].reshape(-1, w) for n, w in zip(names, widths, strict=True)])
        for side in (expected, actual)
    )
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return actual
    columns = [slack[name].reshape(length, -1).max(axis=0) for name in names]
    merged = _merge(ours, theirs, np.concatenate(columns))
    if merged is None:
        return actual
    result = dict(actual)
    for name, part in zip(names, np.split(merged, np.cumsum(widths)[:-1], axis=1), strict=True):
        result[name] = part.reshape(expected[name].shape)
    return result


def _length(values: Array) -> int:
    """Return the size of the first axis, not counting a batch of 1."""
    if values.dtype == "O" or not values.ndim:
        return 0
    return int(values.shape[1] if values.shape[0] == 1 and values.ndim > 1 else values.shape[0])


def _list_length(outputs: Sample) -> int:
    lengths = [_length(values) for values in outputs.values()]
    return max(lengths, key=lambda length: (lengths.count(length), length))


def _merge(ours: Array, theirs: Array, slack: Array) -> Array | None:
    from scipy.optimize import linear_sum_assignment

    # Classes and indices are names: next to each other is as far apart as any two.
    is_label = (ours == np.rint(ours)).all(axis=0) & (theirs == np.rint(theirs)).all(axis=0)
    slack = np.where(is_label, 0.5, np.maximum(slack, 1e-12))
    distance = np.zeros((len(ours), len(theirs)))
    for column, allowed in enumerate(slack):
        distance = np.maximum(distance, np.abs(ours[:, None, column] - theirs[:, column]) / allowed)
    rows, columns = linear_sum_assignment(np.minimum(distance, 2))
    close = distance[rows, columns] <= 1
    rows, columns = rows[close], columns[close]
    unmatched = np.setdiff1d(np.arange(len(ours)), rows)
    is_score = (np.diff(ours, axis=0) <= 0).all(axis=0) & ~is_label
    if is_score.any():
        score = int(is_score.argmax())
        at_cut_off = ours[:, score] <= max(ours[-1, score], theirs[-1, score]) + slack[score]
        rivals = np.delete(theirs, columns, axis=0)
        for entry in unmatched[~at_cut_off[unmatched]]:
            gaps = np.abs(ours[entry] - rivals) / slack
            # A rival has the same score, and either the same class or the same place.
            same_class = (gaps[:, is_label] <= 1).all(axis=1)
            same_place = (gaps[:, ~is_label] <= SAME_PLACE).all(axis=1)
            if not ((gaps[:, score] <= 1) & (same_class | same_place)).any():
                return None
    if len(rows) < MIN_MATCHED * len(ours):
        return None
    merged = ours.copy()
    merged[rows] = theirs[columns]
    return merged
