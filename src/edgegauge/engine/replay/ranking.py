"""Ranks the rows of each captured model and of the whole job, and finds the best mix."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgegauge.engine.comparison import compare_groups, compare_pairs
from edgegauge.engine.ranking import rank_rows
from edgegauge.engine.replay.job import JobResult, ReplayResult, build_job, turns_of
from edgegauge.engine.replay.sums import Grouping, add_latencies, add_rows, centred, common_turns
from edgegauge.engine.replay.workload import ReplayWorkload
from edgegauge.engine.rows import build_results
from edgegauge.engine.series import RepeatedSeries
from edgegauge.engine.summary import latency_of, summarize_row
from edgegauge.engine.timing import check_models, time_candidates
from edgegauge.exporting.choice import fastest
from edgegauge.record.replay import Mix, RepeatedPass
from edgegauge.record.schema import Row


def rank_replays(workloads: Sequence[ReplayWorkload]) -> Iterator[ReplayResult]:
    """Measure the models of a job together, in the order of their calls, and any other alone."""
    for _, members in itertools.groupby(workloads, lambda each: each.captured.job or each):
        group = list(members)
        with group[0].exclusive():
            results = _rank(group)
        yield from results


def _rank(workloads: Sequence[ReplayWorkload]) -> list[ReplayResult]:
    workloads[0].repeats = True
    models = check_models(workloads, share_inputs=False)
    timings = time_candidates(models, workloads[0].which_is_fastest)
    job_warnings = timings.warnings if workloads[0].captured.job else []
    results = build_results(models, replace(timings, warnings=[]) if job_warnings else timings)
    for result in results:
        _rank_both_passes(result, timings.alpha)
    if not workloads[0].captured.job:
        return results
    grouping = common_turns([turns_of(workloads)])
    job = build_job(results, grouping)
    _rank_both_passes(job.result, timings.alpha)
    _show_sums(job)
    job.result.run.warnings += job_warnings
    assert job.result.run.job
    job.result.run.job.mix = _best_mix(job, results, grouping)
    return [job.result, *results]


def _rank_both_passes(result: ReplayResult, alpha: float) -> None:
    rank_rows([result], alpha)
    rows = [row for row in result.rows.values() if row.generations and row.replay]
    for series in map(RepeatedSeries, rows):
        series.store(latency_of(series.timed))
    # Against the same row as the first pass, so that the two ratios can be read side by side.
    rows.sort(key=lambda row: row.id != result.run.baseline)
    compare_groups([rows], alpha, named=True, series=lambda row, whole: [RepeatedSeries(row)])


def _show_sums(job: JobResult) -> None:
    """Make the job's times the sums of its models' times, and its ratios their quotients."""
    rows = [row for row in job.result.rows.values() if row.generations]
    for figures in (_first_pass, _repeated_pass):
        for row in rows:
            parts = [figures(part).latency_ms for part in job.parts[row.id]]
            figures(row).latency_ms = add_latencies(parts)
        times = {row.id: figures(row).latency_ms for row in rows}
        for own in map(figures, rows):
            own.versus, own.versus_fastest = (
                each and centred(each, own.latency_ms, times[each.baseline])
                for each in (own.versus, own.versus_fastest)
            )


def _first_pass(row: Row) -> Row | RepeatedPass:
    return row


def _repeated_pass(row: Row) -> Row | RepeatedPass:
    assert row.replay
    return row.replay.repeated


def _best_mix(job: JobResult, models: Sequence[ReplayResult], grouping: Grouping) -> Mix | None:
    """Start from the fastest single candidate, and move a model only where the gain is proven."""
    single = fastest(job.result.rows.values())
    present = job.parts[single.id] if single else [None] * len(models)
    chosen = [_choice([*m.rows.values()], own) for m, own in zip(models, present, strict=True)]
    parts = [row for row in chosen if row]
    if len(parts) < len(models) or all(a is b for a, b in zip(chosen, present, strict=True)):
        return None
    mix = Mix(
        rows=[row.id for row in parts], latency_ms=add_latencies([r.latency_ms for r in parts])
    )
    if single:
        row = Row(id="", model=single.model, target=single.target, runtime="", candidate="")
        add_rows(row, parts, grouping)
        if row.generations:
            summarize_row(row, row.generations)
            compare_pairs([(row, single)])
            mix.versus = centred(row.versus, mix.latency_ms, single.latency_ms)
    return mix


def _choice(rows: Sequence[Row], present: Row | None) -> Row | None:
    best = fastest(rows)
    if not (present and best):
        return best
    ratios = (present.versus, present.versus_fastest)
    is_behind = any(v and v.baseline == best.id and v.verdict == "slower" for v in ratios)
    lead = best.versus
    is_ahead = lead and lead.baseline == present.id and lead.verdict == "faster"
    return best if is_behind or is_ahead else present
