"""From scored and timed variants to one recommendation, confirmed on what did not choose it."""

from collections.abc import Mapping, Sequence

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.quantize.judge import Judge
from edgegauge.commands.quantize.variants import Trial
from edgegauge.engine.budget import TimeBudget
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.rows import build_result
from edgegauge.engine.summary import compare_pair
from edgegauge.engine.timing import time_candidates
from edgegauge.record.quantization import OUT_OF_TIME, OUT_OF_TRIES
from edgegauge.record.schema import Row, Versus

# A smaller gain does not pay for another file to validate and ship.
MIN_GAIN = 1.1
# Of variants this close in time, the smaller file wins.
TIED = 1.05
# Each further try makes the confirming samples choose a little too.
MAX_CONFIRMATIONS = 3


def recommend(
    job: ModelJob,
    reference: ReferenceData,
    judge: Judge,
    trials: Sequence[Trial],
    rows: Mapping[CheckedCandidate, Row],
    baseline: CheckedCandidate,
) -> tuple[Trial, Versus] | None:
    """Gives every other timed trial its reason for being rejected."""
    ratios, winner = {}, None
    for trial in trials:
        row, drop = rows[trial.checked], trial.variant.choosing_drop
        if row.status != "ok" or not row.versus:
            continue
        if not judge.obstacle and drop is not None and drop > judge.limit:
            trial.variant.rejected = f"loses {drop:.1f} points on the choosing half"
        elif row.versus.ratio > 1 / MIN_GAIN:
            trial.variant.rejected = (
                "slower" if row.versus.verdict == "slower" else "little or no gain"
            )
        elif not judge.is_within_limit(trial):
            trial.variant.rejected = "accuracy unproven"
        else:
            ratios[trial] = row.versus.ratio
    for _ in range(min(MAX_CONFIRMATIONS, len(ratios))):
        tied = [trial for trial, ratio in ratios.items() if ratio <= TIED * min(ratios.values())]
        del ratios[best := min(tied, key=lambda trial: (trial.bytes, ratios[trial]))]
        if not judge.confirm(best):
            drop = best.variant.confirming_drop
            best.variant.rejected = f"loses {drop:.1f} points on the confirming half"
            continue
        versus = _fresh_ratio(job, reference, best.checked, baseline)
        if versus and versus.verdict == "faster":
            winner = best, versus
            break
        is_open = versus and versus.verdict == "unclear" and versus.ratio <= 1 / MIN_GAIN
        best.variant.rejected = OUT_OF_TIME if is_open else "its gain did not repeat"
    for trial in ratios:
        trial.variant.rejected = "not the fastest" if winner else OUT_OF_TRIES
    return winner


def _fresh_ratio(
    job: ModelJob, reference: ReferenceData, checked: CheckedCandidate, baseline: CheckedCandidate
) -> Versus | None:
    """The race's own figure for its winner is too good, on average."""
    timings = time_candidates(
        job,
        [baseline, checked],
        budget=TimeBudget(job.timing),
        progress=lambda text, done: job.progress(f"confirming {checked.label}", done),
    )
    if job.session.stopped_by:
        raise job.session.stopped_by
    theirs, ours = build_result(job, reference, [baseline, checked], timings).rows.values()
    if not theirs.status == ours.status == "ok":
        return None
    compare_pair(ours, theirs)
    return ours.versus
