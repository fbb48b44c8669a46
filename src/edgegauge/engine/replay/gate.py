"""The gate between captures: it judges the whole job, since their models and calls may differ."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.gate import SECONDS_PER_ROW, Gating, pair_up
from edgegauge.engine.replay.job import JobResult, ReplayResult, build_job, turns_of
from edgegauge.engine.replay.sums import (
    Grouping,
    Part,
    add_generations,
    add_latencies,
    common_turns,
)
from edgegauge.engine.replay.workload import ReplayWorkload, warnings_on_ending
from edgegauge.engine.rows import build_results
from edgegauge.engine.timing import CheckedModel, Measurements, check_models, time_candidates
from edgegauge.errors import InputError
from edgegauge.record.schema import Row
from edgegauge.stats.paired import Samples, estimate
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.series import samples_of
from edgegauge.timing.stopping import Evidence, evidence_on_limit

Models = Sequence[CheckedModel[ReplayWorkload]]


@dataclass(frozen=True)
class IsAnyJobSlower:
    # Each side has a measurement for each of its models.
    pairs: Sequence[tuple[Sequence[Measurement], Sequence[Measurement]]]
    grouping: Grouping
    limit: float

    def evidence(self, alpha: float) -> Evidence:
        sound = (pair for pair in self.pairs if not any(m.failure for side in pair for m in side))
        estimates = [estimate(self._sum(ours), self._sum(theirs)) for ours, theirs in sound]
        return evidence_on_limit(estimates, self.limit, alpha)

    def _sum(self, side: Sequence[Measurement]) -> Samples:
        parts = [Part(each.generations, each.calls.series[0].inputs) for each in side]
        return samples_of(add_generations(parts, self.grouping), took_turns=True)


def gate_jobs(gating: Gating, workloads: Sequence[ReplayWorkload]) -> Iterator[ReplayResult]:
    """Hold each later capture to the first or, of one capture, each candidate to the first."""
    if gating.limit is None or gating.fail_if_changed:
        raise InputError(
            "--fail-if-changed needs the same calls on both sides. Name one capture and the new "
            "model: `edgegauge run CAPTURE NEW_MODEL --fail-if-changed`."
        )
    jobs = [[*group] for _, group in itertools.groupby(workloads, lambda each: each.captured.job)]
    if sum(len(job[0].candidates) for job in jobs) < 2:
        raise InputError(
            "--fail-if-slower compares rows. Give two captures, a capture and a new model, or two "
            "candidates with -r."
        )
    for capture in (job[0].captured.capture for job in jobs if jobs[1:]):
        for warning in warnings_on_ending(capture):
            raise InputError(f"{warning} A gate compares whole jobs, so capture it again.")
    with workloads[0].exclusive():
        results = _compare(gating, gating.limit, jobs)
    yield from results


def _compare(
    gating: Gating, limit: float, jobs: Sequence[Sequence[ReplayWorkload]]
) -> list[ReplayResult]:
    models = check_models([each for job in jobs for each in job], share_inputs=False)
    grouping = common_turns([turns_of(job) for job in jobs])
    by_job = [[model for model in models if model.workload in job] for job in jobs]

    def is_any_slower(timed: Measurements) -> IsAnyJobSlower:
        sides = [_sides(own) for own in by_job]
        parts = {blank: own for side in sides for blank, own in side.items()}
        pairs = [
            ([timed[each] for each in parts[ours]], [timed[each] for each in parts[theirs]])
            for ours, theirs in pair_up([[*side] for side in sides]).items()
            if all(each in timed for each in (*parts[ours], *parts[theirs]))
        ]
        return IsAnyJobSlower(pairs, grouping, limit)

    timings = time_candidates(models, is_any_slower, SECONDS_PER_ROW)
    results = build_results(models, timings)
    grouped = [[each for each in results if each.workload in job] for job in jobs]
    built = [build_job(own, grouping) for own in grouped]
    for job in built:
        for row in (row for row in job.result.rows.values() if row.generations):
            row.latency_ms = add_latencies([part.latency_ms for part in job.parts[row.id]])
    rows = {checked: row for job in built for checked, row in job.result.rows.items()}
    pairs = pair_up([[*job.result.rows] for job in built])
    paired = [(rows[ours], rows[theirs]) for ours, theirs in pairs.items()]
    gating.judge([job.result for job in built], paired, timings.alpha, timings.is_complete)
    for job in built:
        _share_out(job)
    return [each for job, own in zip(built, grouped, strict=True) for each in (job.result, *own)]


def _sides(models: Models) -> dict[CheckedCandidate, list[CheckedCandidate]]:
    """Return each candidate that all the models have, by the first model's result for it."""
    found = [[each for each in model.checked if not each.repaired] for model in models]
    sides = {
        first: [each for own in found for each in own if each.candidate == first.candidate]
        for first in found[0]
    }
    return {first: parts for first, parts in sides.items() if len(parts) == len(models)}


def _share_out(job: JobResult) -> None:
    """Keep the models' times a part of the job's, which the ratio to its baseline has corrected."""
    timed: list[Row] = [row for row in job.result.rows.values() if row.versus]
    for row in timed:
        parts = [part.latency_ms for part in job.parts[row.id]]
        factor = (row.latency_ms.typical or 0) / sum(each.typical or 0 for each in parts)
        for latency in parts:
            latency.time = ms = factor * (latency.typical or 0)
            latency.low = latency.low and min(latency.low, ms)
            latency.high = latency.high and max(latency.high, ms)
