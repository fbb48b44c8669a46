"""The three steps in order, to find the fastest candidate: reference, check and timing."""

from collections.abc import Sequence

from edgegauge.engine.comparison import compare_groups
from edgegauge.engine.machine_load import note_shifts
from edgegauge.engine.rows import ModelResult, build_results
from edgegauge.engine.timing import check_models, time_candidates
from edgegauge.engine.workload import AnyWorkload


def rank_candidates(workload: AnyWorkload) -> ModelResult[AnyWorkload]:
    return rank_together([workload])[0]


def rank_together(workloads: Sequence[AnyWorkload]) -> list[ModelResult[AnyWorkload]]:
    """Rank the rows of several models in one table."""
    for workload in workloads:
        workload.takes_untimed = workload.reports_untried = True
    models = check_models(workloads)
    timings = time_candidates(models, workloads[0].which_is_fastest)
    results = build_results(models, timings)
    rank_rows(results, timings.alpha)
    return results


def rank_rows(results: Sequence[ModelResult[AnyWorkload]], alpha: float) -> None:
    """Add each row's ratio to its baseline."""
    rows = {each: row for result in results for each, row in result.rows.items() if row.generations}
    groups = [[rows[each] for each in group] for group in results[0].workload.groups([*rows])]
    named = any(each.is_named for result in results for each in result.rows)
    baseline = compare_groups(groups, alpha, named=named)
    note_shifts([*rows.values()])
    for result in results:
        result.run.baseline = baseline.id if baseline else None
