"""How much time the timing gets, and which chance of a false verdict."""

from typing import NamedTuple

from edgegauge.engine.options import Timing
from edgegauge.stats.intervals import ALPHA
from edgegauge.timing.stopping import EXTENSION_ALPHA, UNTIL_ALPHA

SECONDS_PER_CANDIDATE, USUAL_SECONDS = 2.4, 14.4
# For `--until`. The spread of fewer generations is too often small by luck.
UNTIL_CAP_SECONDS, UNTIL_MIN_GENERATIONS = 300.0, 8


def usual_budget(candidates: int) -> float:
    """Beyond six candidates each further one adds less, or the default would grow tiresome."""
    usual = SECONDS_PER_CANDIDATE * candidates
    return min(usual, max(USUAL_SECONDS, usual / 2))


def alpha_of(timing: Timing) -> float:
    """The chance of a false verdict that one table may take."""
    return UNTIL_ALPHA if timing.until else EXTENSION_ALPHA if may_extend(timing) else ALPHA


def may_extend(timing: Timing) -> bool:
    return not (timing.seconds or timing.runs or timing.max_runs or timing.until)


class TimeBudget(NamedTuple):
    timing: Timing
    # What the check took of it.
    spent: float = 0.0
    # In place of the usual default.
    seconds_per_candidate: float | None = None
