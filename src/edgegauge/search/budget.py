"""How a search divides its time, and how much it takes where the user gave no `--time`."""

import math

# Fractions of the budget: for unlikely combinations, for further backends and minor options, and
# for the race. The rest confirms.
SCREENING_UNTIL, OPENING_UNTIL, RACING_UNTIL = 0.5, 0.65, 0.8
# Below the first even a small model's close rivals stay tied; past the second, the user decides.
MIN_DEFAULT_SECONDS, MAX_DEFAULT_SECONDS = 30.0, 300.0
# The race that a default budget has room for. Its field is larger at first, and soon smaller.
PLANNED_ROUNDS, PLANNED_FIELD = 6, 4


def default_budget(screening_seconds: float, race_seconds: float) -> float:
    """Return enough time for the screenings and then the race, each within its fraction."""
    needed = max(
        screening_seconds / OPENING_UNTIL, (screening_seconds + race_seconds) / RACING_UNTIL
    )
    return min(max(MIN_DEFAULT_SECONDS, float(math.ceil(needed))), MAX_DEFAULT_SECONDS)
