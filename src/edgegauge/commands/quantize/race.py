"""Times every row briefly, and then at length those that the answer depends on."""

from collections.abc import Sequence
from dataclasses import replace

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.budget import TimeBudget, alpha_of, usual_budget
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.rows import ModelResult, build_result
from edgegauge.engine.summary import compare_pairs, compare_rows
from edgegauge.engine.timing import time_candidates
from edgegauge.record.schema import Row

Rows = dict[CheckedCandidate, Row]
# The brief times can be this far off.
FINALISTS_WITHIN, MAX_FINALISTS = 1.5, 4
SECONDS_PER_FINALIST = 4.0


def race(
    job: ModelJob,
    reference: ReferenceData,
    floats: Sequence[CheckedCandidate],
    variants: Sequence[CheckedCandidate],
    accurate: Sequence[CheckedCandidate],
) -> tuple[ModelResult, CheckedCandidate | None]:
    """Compares every row with the fastest float one, which it returns too."""
    everyone, alpha = [*floats, *variants], alpha_of(job.timing)
    brief = replace(job.timing, seconds=job.timing.seconds or usual_budget(len(everyone)))
    timings = time_candidates(job, everyone, budget=TimeBudget(brief))
    result = build_result(job, reference, everyone, replace(timings, notes=[]))
    first = {each: row for each, row in result.rows.items() if row.generations}
    finalists = _leaders(first, floats)
    if not finalists:
        return result, None
    finalists += _leaders(first, accurate)
    final = {each: first[each] for each in finalists}
    if len(finalists) < len(first) and finalists[1:]:
        budget = TimeBudget(job.timing, seconds_per_candidate=SECONDS_PER_FINALIST)
        again = build_result(
            job, reference, finalists, time_candidates(job, finalists, budget=budget)
        )
        if all(row.status == "ok" for row in again.rows.values()):
            final, result.run.warnings = again.rows, again.run.warnings
    best = _leaders(final, floats)[0]
    for each, row in final.items():
        row.id = first[each].id
    compare_pairs([(row, final[best]) for each, row in final.items() if each is not best], alpha)
    # The others pair up with the best row's first turns, and take their times from its last.
    first[best].latency_ms = final[best].latency_ms
    compare_pairs([(row, first[best]) for each, row in first.items() if each not in final], alpha)
    result.rows |= final
    result.run.baseline, result.run.generations = final[best].id, len(final[best].generations)
    return result, best


def _leaders(rows: Rows, among: Sequence[CheckedCandidate]) -> list[CheckedCandidate]:
    """The fastest first."""
    timed = {each: rows[each] for each in among if each in rows}
    # It makes the times follow the paired ratios.
    compare_rows([*timed.values()])
    for row in timed.values():
        row.versus = row.versus_fastest = None
    times = {each: row.latency_ms.typical or 0 for each, row in timed.items()}
    close = (each for each in times if times[each] <= FINALISTS_WITHIN * min(times.values()))
    return sorted(close, key=times.__getitem__)[:MAX_FINALISTS]
