"""Lasting steps in a series of separate runs, on a machine whose speed wanders.

A step is the median of some runs after a place, less that of as many before it. The noise of
that figure is taken from the series itself, at the same width, so slow wandering raises the bar.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgegauge.stats.separate import MIN_WANDER
from edgegauge.worker.tensors import Array

# The chance of a false mark on a line. It blames a commit, and a page has many lines.
FALSE_MARKS = 0.02
# Runs on each side. With fewer than the first, one slow run would pass for a step.
WIDTHS = (3, 6, 12)
# The usual noise of a machine counts as this many independent readings of the series' own.
PRIOR_READINGS = 6
MAX_STEPS = 20
# In typical differences between neighbours.
SPIKE = 4
# Wandering is gradual. Of a step, this much lies between the two runs on each side of its place.
MIN_ABRUPT = 0.6
NEARNESS = 0.6
# A normal's deviation over its mean absolute value, and its median's error over its mean's.
DEVIATION_PER_SIZE = MEDIAN_ERROR = math.sqrt(math.pi / 2)


class Step(NamedTuple):
    # The first run after it.
    place: int
    ratio: float


def find_steps(values: Sequence[float]) -> list[Step]:
    """Return the steps in positive values that the noise between runs does not explain."""
    logs, found = _without_spikes(np.log(values)), dict[int, float]()
    while len(found) < MAX_STEPS and (step := _clearest(logs)):
        place, size = step
        found[place] = found.get(place, 0) + size
        logs[place:] -= size
    return [Step(place, math.exp(size)) for place, size in sorted(found.items())]


def _without_spikes(logs: Array) -> Array:
    """Replace one or two runs that stand far from both their sides. A step stands from only one."""
    if len(logs) < 2 * WIDTHS[0]:
        return logs
    around = np.median(sliding_window_view(np.pad(logs, 2, "reflect"), 5), axis=1)
    usual = max(float(np.median(np.abs(np.diff(logs)))), MIN_WANDER / 2)
    return np.where(np.abs(logs - around) > SPIKE * usual, around, logs)


def _clearest(logs: Array) -> tuple[int, float] | None:
    from scipy.special import stdtrit

    widths, best = [width for width in WIDTHS if 2 * width <= len(logs)], None
    for width in widths:
        changes = _changes(logs, width)
        place, size = _locate(logs, width + int(np.abs(changes).argmax()), width)
        # The step itself is no noise.
        noise = _changes(logs - size * (np.arange(len(logs)) >= place), width)
        readings = 2 * len(noise) / width
        own = DEVIATION_PER_SIZE * float(np.abs(noise).mean())
        usual = MEDIAN_ERROR * MIN_WANDER * math.sqrt(2 / width)
        freedom = readings + PRIOR_READINGS
        error = math.sqrt((readings * own**2 + PRIOR_READINGS * usual**2) / freedom)
        # Every independent place is another chance of a false mark.
        bar = error * float(stdtrit(freedom, 1 - FALSE_MARKS / 2 / len(widths) / max(1, readings)))
        jump = logs[place : place + 2].mean() - logs[place - 2 : place].mean()
        if abs(size) > bar and jump / size > MIN_ABRUPT and (not best or abs(size) / bar > best[0]):
            best = abs(size) / bar, place, size
    return best[1:] if best else None


def _changes(logs: Array, width: int) -> Array:
    medians = np.median(sliding_window_view(logs, width), axis=1)
    return np.asarray(medians[width:] - medians[:-width])


def _locate(logs: Array, near: int, width: int) -> tuple[int, float]:
    """Return the place near `near` where the level changes most, and the step there."""
    least = WIDTHS[0]
    # The nearest runs count most, since the machine's speed moves on.
    weights = NEARNESS ** np.arange(WIDTHS[1])

    def rise(place: int) -> float:
        sides = logs[place:][: len(weights)], logs[:place][::-1][: len(weights)]
        after, before = (np.average(side, weights=weights[: len(side)]) for side in sides)
        return abs(float(after - before))

    place = max(range(max(least, near - width), min(len(logs) - least, near + width) + 1), key=rise)
    before, after = logs[max(0, place - width) : place], logs[place : place + width]
    return place, float(np.median(after) - np.median(before))
