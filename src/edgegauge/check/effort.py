"""How many calls the output check may spend, given what one call costs."""

import math
from typing import NamedTuple

from edgegauge import limits


class CallCost(NamedTuple):
    """Of the host's quickest runtime, on one thread."""

    seconds: float
    output_bytes: int


class Effort(NamedTuple):
    """A coarse class, so that the noise of a clock seldom changes which inputs a seed gives."""

    # A model belongs to the first class whose three bounds it meets.
    max_seconds: float
    max_operations: float
    max_output_bytes: float
    samples: int
    # The number of samples that are dithered once for a rough noise floor. None: the full floor.
    rough_noise_samples: int | None
    # Whether other ranges of values are tried when the outputs do not respond to the first.
    searches: bool = True


FULL = Effort(0.04, 2e9, 4 * limits.MIB, 5, None)
REDUCED = Effort(0.2, 1e10, 16 * limits.MIB, 3, 3)
LOW = Effort(0.45, 2.5e10, 64 * limits.MIB, 2, 2)
# Two samples are the fewest that show whether the outputs depend on the inputs.
MINIMAL = Effort(math.inf, math.inf, math.inf, 2, 1, searches=False)
EFFORTS = (FULL, REDUCED, LOW, MINIMAL)
# A graph this small gets the full check on any machine, unless the clock shows that its count
# misses most of the work (e.g. a loop).
MAX_SMALL_OPERATIONS = 1e9


def effort_for(cost: CallCost | None, operations: int | None) -> Effort:
    """`operations` is the graph's count of multiply-accumulates, where it holds for the shapes."""
    seconds, output_bytes = cost or (0.0, 0)
    if operations and operations <= MAX_SMALL_OPERATIONS and seconds <= REDUCED.max_seconds:
        seconds = 0.0
    return next(
        effort
        for effort in EFFORTS
        if seconds <= effort.max_seconds
        and (operations or 0) <= effort.max_operations
        and output_bytes <= effort.max_output_bytes
    )
