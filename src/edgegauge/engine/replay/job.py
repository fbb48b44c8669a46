"""The entry of a whole job in the record: one row for each candidate that all its models have."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.replay.sums import Grouping, add_rows
from edgegauge.engine.replay.workload import ReplayWorkload, warnings_on_ending
from edgegauge.engine.rows import ModelResult, name_rows
from edgegauge.engine.summary import summarize_row
from edgegauge.engine.tensors.captured import CapturedJob
from edgegauge.record.replay import CapturedUse, Job
from edgegauge.record.schema import ModelRun, Row
from edgegauge.sources.model import name_with_part

ReplayResult = ModelResult[ReplayWorkload]


@dataclass
class JobResult:
    result: ReplayResult
    # By the id of a job's row: the models' rows that it is the sum of.
    parts: dict[str, list[Row]]


def turns_of(workloads: Sequence[ReplayWorkload]) -> list[int]:
    return sorted({number for each in workloads for number in each.script.stretches})


def build_job(models: Sequence[ReplayResult], grouping: Grouping) -> JobResult:
    """Return the job's rows, with their own times and no ratios yet."""
    workload = models[0].workload
    run = _describe(models)
    by_text = [
        {(each.candidate.text, each.repaired): row for each, row in model.rows.items()}
        for model in models
    ]
    rows: dict[CheckedCandidate, Row] = {}
    parts: list[list[Row]] = []
    for candidate, repaired in itertools.product(workload.candidates, (False, True)):
        plain, key = (candidate.text, False), (candidate.text, repaired)
        if all(plain in own for own in by_text) and any(key in own for own in by_text):
            blank = CheckedCandidate(candidate, run.name, repaired)
            row = rows[blank] = blank.new_row(workload.session)
            # Only the models that have a defect are repaired.
            parts.append([own.get(key) or own[plain] for own in by_text])
            add_rows(row, parts[-1], grouping)
            if row.generations:
                summarize_row(row, row.generations)
    name_rows([*rows.values()], workload.session)
    sums = {row.id: own for row, own in zip(rows.values(), parts, strict=True)}
    return JobResult(ModelResult(workload, run, rows), sums)


def _describe(models: Sequence[ReplayResult]) -> ModelRun:
    workload = models[0].workload
    job = workload.captured.job
    assert job
    timeline, run_ns = job.capture.timeline, job.capture.manifest.run_ns
    uses = [each.run.captured for each in models if each.run.captured]
    part = "replayable calls" if job.left_out or job.capture.skipped else "whole job"
    outside_ns = timeline.outside_ns
    return ModelRun(
        name=name_with_part(job.name, part),
        target=models[0].run.target,
        source=job.source,
        part=part,
        warnings=[*warnings_on_ending(job.capture), *_warnings_on_gaps(job)],
        captured=CapturedUse(
            source=job.source,
            calls=sum(each.calls for each in uses),
            replayed_calls=sum(each.replayed_calls for each in uses),
            candidate=" and ".join(dict.fromkeys(each.candidate for each in uses)),
            recorded_ms=sum(each.recorded_ms for each in uses),
        ),
        job=Job(
            models=[each.run.name for each in models],
            span_ms=(timeline.span_ns if outside_ns is None else timeline.calls_ns + outside_ns)
            / 1e6,
            outside_ms=None if outside_ns is None else outside_ns / 1e6,
            run_ms=run_ns and run_ns / 1e6,
        ),
    )


def _warnings_on_gaps(job: CapturedJob) -> Iterator[str]:
    capture = job.capture
    total = max(1, capture.timeline.calls_ns)
    for entry, reason in job.left_out.items():
        share = f"{entry.ns / total:.0%} of the program's time in models"
        yield f"{entry.name}, with {share}, is left out: {reason}"
    if skipped := capture.skipped:
        ((reason, _),) = skipped.most_common(1)
        yield (
            f"{skipped.total():,} of the program's calls could not be recorded, and are left out: "
            f"{reason}."
        )
