"""When a long run slowed down."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# Less than this is within what a shared machine does by itself.
SLOWER = 1.1
# A window on each side, so that one disturbed window decides nothing.
NEIGHBOURS = 1


class Course(NamedTuple):
    # The medians of the first and the last tenth.
    opening: float
    closing: float
    # The window from which it stayed slower than at the opening, if there is one.
    slowed_from: int | None


def trace_course(medians: Sequence[float]) -> Course:
    tenth = math.ceil(len(medians) / 10)
    opening, closing = statistics.median(medians[:tenth]), statistics.median(medians[-tenth:])
    smoothed = [
        statistics.median(medians[max(0, index - NEIGHBOURS) : index + NEIGHBOURS + 1])
        for index in range(len(medians))
    ]
    last_quick = max((n for n, time in enumerate(smoothed) if time <= SLOWER * opening), default=0)
    for_good = last_quick < len(medians) - max(tenth, 2)
    return Course(opening, closing, last_quick + 1 if for_good else None)
