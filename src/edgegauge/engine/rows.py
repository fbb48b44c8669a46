"""From the results of the three steps to a model's part of the record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from edgegauge.check.reference_data import ReferenceData
from edgegauge.data.branches import describe_branches
from edgegauge.engine.budget import alpha_of
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.input_warnings import warnings_on_inputs
from edgegauge.engine.job import ModelJob
from edgegauge.engine.model import ModelUnderTest, numbered
from edgegauge.engine.notes import notes_on_model, notes_on_row
from edgegauge.engine.session import TargetSession
from edgegauge.engine.summary import (
    compare_rows,
    summarize_paced,
    summarize_row,
    summarize_sustained,
)
from edgegauge.engine.timing import Timings
from edgegauge.record.schema import Asked, ModelRun, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.timing.measurement import Measurement


@dataclass(eq=False)
class ModelResult:
    job: ModelJob
    reference: ReferenceData
    run: ModelRun
    # In the record's order.
    rows: dict[CheckedCandidate, Row]


def build_result(
    job: ModelJob,
    reference: ReferenceData,
    checked: Iterable[CheckedCandidate],
    timings: Timings | None = None,
) -> ModelResult:
    """Its rows have times, and no ratios yet."""
    rows = {each: new_row(job, each) for each in checked}
    return complete_rows(job, reference, rows, timings or Timings())


def rank_rows(result: ModelResult) -> ModelResult:
    """Adds each row's ratio to the baseline."""
    rows = [*result.rows.values()]
    if baseline := compare_rows(rows, alpha_of(result.job.timing)):
        result.run.baseline = baseline.id
        result.run.generations = max(len(row.generations) for row in rows)
    return result


def new_row(job: ModelJob, checked: CheckedCandidate) -> Row:
    """With what the check found."""
    return describe_candidate(job.session, checked, job.model.name)


def describe_candidate(session: TargetSession, checked: CheckedCandidate, name: str) -> Row:
    candidate = checked.candidate
    row = Row(
        id=f"{name}/{checked.label}",
        model=name,
        target=session.connection.target.name,
        runtime=candidate.runtime.name,
        version=checked.version or session.version(candidate.runtime),
        candidate=candidate.text,
        named=candidate.named and not checked.repaired,
        repaired=checked.repaired,
        route=list(checked.route),
        asked=Asked(
            backend=candidate.backend,
            threads=candidate.threads or "auto",
            cpus=candidate.cpus,
            options=candidate.all_options,
        ),
        reason="stopped before it was fully measured",
    )
    if setup := checked.setup:
        row.arithmetic, row.worker = setup.artifact.model.facts.arithmetic, setup.runtime.kind
        row.context = setup.runtime.program.context if setup.runtime.program else "shell"
        row.libraries = setup.runtime.library.hashes() if setup.runtime.library else {}
    if checked.loaded:
        row.applied, row.program = checked.loaded.applied, checked.loaded.program
    if checked.output_check:
        row.check = checked.output_check.check
    if checked.error:
        _fail(row, checked.error)
        if checked.install_command:
            row.reason = f"{row.reason}. For another route, run `{checked.install_command}`"
    return row


def complete_rows(
    job: ModelJob, reference: ReferenceData, rows: dict[CheckedCandidate, Row], timings: Timings
) -> ModelResult:
    """Gives rows from `new_row` their distinct ids, their times and their notes."""
    names, machine = numbered([row.id for row in rows.values()]), job.session.device.machine
    for (checked, row), name in zip(rows.items(), names, strict=True):
        row.id = f"{name}@{row.target}" if job.names_target else name
        if measurement := timings.measurements.get(checked):
            _add_times(row, checked, measurement, job.timing.rate)
            if row.generations and timings.is_complete:
                row.status, row.reason = "ok", None
            row.notes = list(notes_on_row(row, checked, measurement, machine, job.timing))
    run = _describe(job, reference, timings)
    if timed := {checked: row for checked, row in rows.items() if row.generations}:
        _add_input_notes(run, job.model, reference, timed)
    return ModelResult(job, reference, run, rows)


def _describe(job: ModelJob, reference: ReferenceData, timings: Timings) -> ModelRun:
    run = job.model.describe()
    run.target = job.session.connection.target.name
    run.notes += (*notes_on_model(job.model), *reference.notes, *timings.notes)
    if reference.samples:
        run.samples, run.reference = len(reference.samples), reference.label
        for used, text in zip(run.inputs, reference.values, strict=True):
            used.values = text
    run.schedule, run.states = timings.schedule, timings.states
    run.warnings += timings.warnings
    run.seconds, run.budget_seconds = timings.seconds, timings.budget_seconds
    run.cooling_seconds = timings.cooling_seconds
    return run


def _add_input_notes(
    run: ModelRun,
    model: ModelUnderTest,
    reference: ReferenceData,
    timed: Mapping[CheckedCandidate, Row],
) -> None:
    if model.fixed.guessed:
        run.notes.append(model.fixed.advice())
    if model.options.has_data:
        return
    generated, first = model.generated_inputs, next(iter(timed)).output_check
    if note := describe_branches(generated, reference.samples[0], reference.branches):
        for row in timed.values():
            row.notes.append(note)
    assert first
    sizes = first.sizes[: len(reference.timed_samples)]
    run.warnings += warnings_on_inputs(generated, sizes, [*timed.values()])


def _add_times(
    row: Row, checked: CheckedCandidate, measured: Measurement, rate: float | None
) -> None:
    if measured.failure:
        _fail(row, measured.failure)
        if measured.failure.status == "wrong" and checked.output_check:
            row.check = checked.output_check.check
    elif measured.generations:
        row.memory_bytes = checked.memory_bytes
        summarize_row(row, measured.generations)
        if rate and measured.paced:
            row.paced = summarize_paced(measured.paced, rate, measured.paced_throttling)
        if measured.windows:
            row.sustained = summarize_sustained(measured.windows, measured.sustained_from, rate)
        if row.program:
            row.program.command = measured.command


def _fail(row: Row, error: CandidateError) -> None:
    row.status, row.reason, row.log = error.status, error.reason, error.log or None
