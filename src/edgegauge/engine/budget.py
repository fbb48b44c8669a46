"""How much time the timing gets, and which policy spends it."""

from collections.abc import Callable, Sequence

from edgegauge.record.timing import Timing
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.policies import ByCount, ByDecision, ByPrecision, ByTime, Policy
from edgegauge.timing.stopping import Question

SECONDS_PER_CANDIDATE, USUAL_SECONDS, UNTIL_CAP_SECONDS = 2.4, 14.4, 300.0
# Without `--time`, a slow model gets time for this many rounds, up to a limit.
USUAL_ROUNDS, MAX_USUAL_SECONDS = 30, 30.0
# A run that ends with its decision may take this much more if the decision is close: the usual
# budget again, up to a limit. A slow model may make this many pairs of calls, up to another.
MAX_EXTRA_SECONDS = 10.0
PAIRS_TO_DECIDE, MAX_SECONDS_TO_DECIDE = 300, 60.0
# Four generations give an interval worth having, and three one that can decide anything.
MIN_GENERATIONS, MIN_GENERATIONS_WITH_TIME = 4, 3
# However long the check took, timing gets this much of the budget.
MIN_TIMING_FRACTION = 0.5


def usual_budget(timing: Timing, rows: int, seconds_per_row: float | None = None) -> float:
    if timing.time or timing.until:
        return timing.time or UNTIL_CAP_SECONDS
    if seconds_per_row:
        return rows * seconds_per_row
    # Beyond six rows each further one adds less, or the default would grow tiresome.
    usual = SECONDS_PER_CANDIDATE * rows
    return min(usual, max(USUAL_SECONDS, usual / 2))


def budget_for(
    timing: Timing,
    measurements: Sequence[Measurement],
    spent: float,
    seconds_per_row: float | None,
    question: Question | None,
) -> float:
    """Return the seconds for the check, which took `spent`, and the timing together."""
    usual = usual_budget(timing, len(measurements), seconds_per_row)
    if timing.time:
        return usual
    call = min(each.call_seconds for each in measurements)
    budget = max(usual, min(spent + USUAL_ROUNDS * len(measurements) * call, MAX_USUAL_SECONDS))
    if _ends_with_decision(timing, measurements, question):
        for_pairs = min(spent + PAIRS_TO_DECIDE * 2 * call, MAX_SECONDS_TO_DECIDE)
        budget = max(budget + min(budget, MAX_EXTRA_SECONDS), for_pairs)
    return round(budget, 1)


def choose_policy(
    timing: Timing,
    budget: float,
    spent: float,
    measurements: Sequence[Measurement],
    question: Question | None,
    clock: Callable[[], float],
) -> Policy:
    if timing.runs:
        # A worker has only one first pass of a replay.
        is_replay = any(each.calls.replay for each in measurements)
        return ByCount(timing.runs, timing.runs) if is_replay else ByCount(timing.runs)
    seconds = max(budget - spent, MIN_TIMING_FRACTION * budget)
    fewest = MIN_GENERATIONS_WITH_TIME if timing.time else MIN_GENERATIONS
    common = seconds, measurements, clock, fewest, timing.max_runs, question
    if timing.until:
        return ByPrecision(*common, margin=timing.until)
    is_decided = _ends_with_decision(timing, measurements, question)
    return ByDecision(*common) if is_decided else ByTime(*common)


def _ends_with_decision(
    timing: Timing, measurements: Sequence[Measurement], question: Question | None
) -> bool:
    """A lone candidate has nothing to decide: its time follows the machine's speed."""
    is_prescribed = timing.time or timing.until or timing.runs or timing.max_runs
    return bool(question and measurements[1:] and not is_prescribed)
