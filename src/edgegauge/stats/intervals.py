"""Student's interval for a mean."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05


class Interval(NamedTuple):
    centre: float
    half_width: float


def mean_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval | None:
    """None for a single value, which says nothing of its own spread."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit  # a third of a second, so only when there is a result

    quantile = float(stdtrit(len(values) - 1, 1 - alpha / 2))
    error = statistics.stdev(values) / math.sqrt(len(values))
    return Interval(statistics.fmean(values), quantile * error)
