"""The gate: all models and candidates take turns, and each is held to a baseline."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.budget import alpha_of
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import check_candidates
from edgegauge.engine.job import ModelJob
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.summary import compare_pairs
from edgegauge.engine.timing import Timings
from edgegauge.engine.together import CheckedModel, build_results, time_together
from edgegauge.errors import InputError
from edgegauge.record.check import OutputChange
from edgegauge.record.schema import Gate, Row, Versus
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.stopping import IsAnySlower

# More than a ranking gets, since a gate decides on a few percent.
SECONDS_PER_ROW = 4.0
# A candidate, and its baseline.
Pair = tuple[CheckedCandidate, CheckedCandidate]


def judge_latency(versus: Versus | None, limit: float) -> Gate:
    """It fails when the estimate is past the limit and the slowdown is beyond doubt."""
    if versus is None:
        return Gate(limit=limit, verdict="unclear", reason="has no time to compare")
    if versus.ratio <= 1 + limit:
        return Gate(limit=limit, verdict="pass")
    excess = f"{versus.ratio - 1:.1%} slower, past the limit of {100 * limit:g}%"
    if versus.low is not None and versus.low > 1:
        return Gate(limit=limit, verdict="fail", reason=f"is {excess}")
    return Gate(limit=limit, verdict="unclear", reason=f"looks {excess}, within the noise")


def judge_outputs(gate: Gate, change: OutputChange | None) -> Gate:
    """Adds `--fail-if-changed` to the verdict on the time."""
    if change is None or change.changed is False:
        return gate
    if not change.changed:
        reason = f"has outputs that cannot be compared: {change.reason}"
        unclear = Gate(limit=gate.limit, verdict="unclear", reason=reason)
        return unclear if gate.verdict == "pass" else gate
    slower = f"{gate.reason}, and " if gate.verdict == "fail" else ""
    reason = f"{slower}gives other outputs ({change.summary})"
    return Gate(limit=gate.limit, verdict="fail", reason=reason)


@dataclass(frozen=True)
class Gating:
    limit: float | None
    fail_if_changed: bool

    def measure(self, jobs: Sequence[ModelJob]) -> Iterator[ModelResult]:
        """In a sweep, each size is a gate of its own."""
        sizes = itertools.groupby(jobs, lambda job: job.model.sweep and job.model.sweep.label)
        groups = [list(group) for _, group in sizes]
        for group in groups:
            if sum(len(job.candidates) for job in group) < 2:
                raise InputError(
                    "--fail-if-slower compares rows. Give two models, or two candidates with -r."
                )
            with group[0].exclusive():
                # Every size is another chance of a false alarm.
                results = self._compare(group, alpha_of(group[0].timing) / len(groups))
            yield from results

    def _compare(self, jobs: Sequence[ModelJob], alpha: float) -> list[ModelResult]:
        models: list[CheckedModel] = []
        for job in jobs:
            reference = compute_reference(job, like=models[0].reference if models else None)
            checked = check_candidates(job, reference, keep_workers=True)
            models.append(CheckedModel(job, reference, checked, job.seconds))
        pairs = _pairs(models)
        timings = self._time_together(models, pairs)
        results = build_results(models, timings)
        for later, result in zip(models[1:], results[1:], strict=True):
            if any(each.passed for each in later.checked) and not later.reference.shares_inputs:
                result.run.notes.append(
                    f"It takes other inputs than {jobs[0].model.name}, so the two were not timed "
                    "on the same values."
                )
        rows = {checked: row for result in results for checked, row in result.rows.items()}
        for later in models[1:]:
            for ours, theirs in zip(later.unrepaired, models[0].unrepaired, strict=False):
                rows[ours].output_change = _output_change(ours, theirs, later.reference)
        paired = [(rows[ours], rows[theirs]) for ours, theirs in pairs]
        compare_pairs([pair for pair in paired if all(r.status == "ok" for r in pair)], alpha)
        for row, baseline in paired:
            row.gate = self._gate(row, baseline, timings.is_complete)
        for result in results if paired else ():
            result.run.baseline = paired[0][1].id
        return results

    def _time_together(self, models: Sequence[CheckedModel], pairs: Sequence[Pair]) -> Timings:
        def is_any_slower(timed: Mapping[CheckedCandidate, Measurement]) -> IsAnySlower | None:
            both = [(timed[a], timed[b]) for a, b in pairs if a in timed and b in timed]
            return None if self.limit is None else IsAnySlower(both, self.limit)

        return time_together(models, is_any_slower, SECONDS_PER_ROW)

    def _gate(self, row: Row, baseline: Row, is_complete: bool) -> Gate | None:
        if row.status == baseline.status == "ok":
            gate = Gate(limit=None, verdict="pass")
            if self.limit is not None:
                gate = judge_latency(row.versus, self.limit)
            return judge_outputs(gate, row.output_change) if self.fail_if_changed else gate
        reason = (
            f"is {row.status}"
            if row.status != "ok"
            else f"has a baseline that is {baseline.status}"
        )
        return Gate(limit=self.limit, verdict="fail", reason=reason) if is_complete else None


def _pairs(models: Sequence[CheckedModel]) -> list[Pair]:
    """Of several models, each row is held to the first model's row in the same place."""
    first, *later = (each.unrepaired for each in models)
    pairs = [pair for checked in later for pair in zip(checked, first, strict=False)]
    return pairs or [(each, first[0]) for each in first[1:]]


def _output_change(
    ours: CheckedCandidate, baseline: CheckedCandidate, reference: ReferenceData
) -> OutputChange | None:
    if not ours.output_check or not baseline.output_check or ours.error or baseline.error:
        return None
    if not reference.shares_inputs:
        return OutputChange(changed=True, reason="it takes other inputs")
    return ours.output_check.change_from(baseline.output_check)
