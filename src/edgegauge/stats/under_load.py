"""Whether a ratio is another one while the machine is slow.

Pairing cancels a slowdown that hits both sides alike. Another guest that takes the cache or half
of a core hits one runtime harder than the other, and then the ratio itself moves.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgegauge.stats.paired import MAD_TO_DEVIATION, Samples

# Against the machine's best speed in the run.
QUICK, SLOW = math.log(1.05), math.log(1.15)
BEST_QUANTILE = 0.1
NEIGHBOURS, MIN_PAIRS = 2, 6
# The quick pairs and the slow ones may come from different processes, each with a bias.
PROCESS_ERROR, STANDARD_ERRORS = 0.015, 3


class Shift(NamedTuple):
    quick_ratio: float
    slow_ratio: float
    # How many times as long the slow pairs took.
    slowdown: float


def shift_under_load(ours: Samples, theirs: Samples) -> Shift | None:
    """Return the two ratios if the machine had both speeds, and they clearly differ."""
    keys = sorted(key for key in ours.by_round if key in theirs.by_round)
    if len(keys) < 2 * MIN_PAIRS or not (ours.took_turns and theirs.took_turns):
        return None
    first, second = (np.log([side.by_round[key] for key in keys]) for side in (ours, theirs))
    inputs = np.array([key[2] for key in keys])
    ratios = _within_inputs(first - second, inputs) + np.median(first - second)
    pace = _within_inputs((first + second) / 2, inputs)
    # By the pairs around it. A pair's own time would blame the machine for one side's hiccup.
    around = np.array([
        np.median([*pace[max(0, n - NEIGHBOURS) : n], *pace[n + 1 : n + 1 + NEIGHBOURS]])
        for n in range(len(keys))
    ])  # fmt: skip
    around -= np.quantile(around, BEST_QUANTILE)
    is_quick, is_slow = around <= QUICK, around >= SLOW
    if min(is_quick.sum(), is_slow.sum()) < MIN_PAIRS:
        return None
    (quick, quick_error), (slow, slow_error) = (
        _median(ratios[each]) for each in (is_quick, is_slow)
    )
    if abs(slow - quick) <= STANDARD_ERRORS * math.hypot(quick_error, slow_error, PROCESS_ERROR):
        return None
    slowdown = np.median(pace[is_slow]) - np.median(pace[is_quick])
    return Shift(math.exp(quick), math.exp(slow), math.exp(slowdown))


def _within_inputs(values: NDArray[np.float64], inputs: NDArray[np.int64]) -> NDArray[np.float64]:
    """Subtract each input's own level, so that a costly input is no slow machine."""
    levels = {each: np.median(values[inputs == each]) for each in np.unique(inputs)}
    return np.array([value - levels[each] for value, each in zip(values, inputs, strict=True)])


def _median(values: NDArray[np.float64]) -> tuple[float, float]:
    """Return the median and its standard error."""
    centre = float(np.median(values))
    deviation = MAD_TO_DEVIATION * float(np.median(np.abs(values - centre)))
    return centre, deviation * math.sqrt(math.pi / 2 / len(values))
