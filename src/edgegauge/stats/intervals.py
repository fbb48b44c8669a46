"""Intervals for the centre of a few values, one from each generation."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05
# From each end. The usual choice: little is lost on normal data.
TRIMMED_FRACTION = 0.2
# Trimming costs degrees of freedom, which fewer values than this cannot spare.
MIN_TO_TRIM = 7


class Interval(NamedTuple):
    centre: float
    half_width: float


def mean_interval(values: Sequence[float], alpha: float = ALPHA, trim: int = 0) -> Interval | None:
    """Student's interval, or with `trim` values off each end, Tukey and McLaughlin's.

    None for a single value, which says nothing of its own spread.
    """
    if len(values) < 2:
        return None
    from scipy.special import stdtrit  # a third of a second, so only when there is a result

    kept = sorted(values)[trim : len(values) - trim]
    winsorized = [kept[0]] * trim + kept + [kept[-1]] * trim
    squares = statistics.variance(winsorized) * (len(values) - 1)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Interval(statistics.fmean(kept), float(stdtrit(len(kept) - 1, 1 - alpha / 2)) * error)


def trimmed_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval | None:
    """Not thrown by the odd generation that met a burst of noise or an unlucky process."""
    trim = math.floor(TRIMMED_FRACTION * len(values)) if len(values) >= MIN_TO_TRIM else 0
    return mean_interval(values, alpha, trim)
