"""From the results of the three steps to a model's part of the record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.names import numbered
from edgegauge.engine.notes import notes_on_row, notes_on_setup
from edgegauge.engine.page import notes_on_browser
from edgegauge.engine.session import TargetSession
from edgegauge.engine.summary import summarize_paced, summarize_row, summarize_sustained
from edgegauge.engine.timing import CheckedModel, Timings
from edgegauge.engine.workload import AnyWorkload, Workload
from edgegauge.record.schema import ModelRun, Row


@dataclass(eq=False)
class ModelResult(Generic[AnyWorkload]):
    workload: AnyWorkload
    run: ModelRun
    # In the record's order.
    rows: dict[CheckedCandidate, Row]


def build_result(
    workload: AnyWorkload, checked: Iterable[CheckedCandidate], timings: Timings | None = None
) -> ModelResult[AnyWorkload]:
    """Return the model's rows, with their times and no ratios yet."""
    timings = timings or Timings()
    rows = {each: _row_of(workload, each, timings) for each in checked}
    name_rows([*rows.values()], workload.session)
    run = workload.describe(rows)
    run.target = workload.session.connection.target.name
    run.generations = max((len(row.generations) for row in rows.values()), default=0) or None
    run.schedule, run.states = timings.schedule, timings.states
    run.notes += timings.notes
    if browser := workload.session.device.machine.browser:
        run.notes += notes_on_browser(browser)
    run.warnings += timings.warnings
    run.seconds, run.budget_seconds = timings.seconds, timings.budget_seconds
    run.cooling_seconds = timings.cooling_seconds
    return ModelResult(workload, run, rows)


def name_rows(rows: Sequence[Row], session: TargetSession) -> None:
    """Make the ids of one model's rows distinct, also from those on other targets."""
    for row, name in zip(rows, numbered([row.id for row in rows]), strict=True):
        row.id = f"{name}@{row.target}" if session.names_target else name


def build_results(
    models: Sequence[CheckedModel[AnyWorkload]], timings: Timings
) -> list[ModelResult[AnyWorkload]]:
    """Say once what holds for all the models: warnings at the top, and the rest at the end."""
    results = []
    brief = replace(timings, budget_seconds=None, cooling_seconds=None, states=[], notes=[])
    for model in models:
        warnings = timings.warnings if model is models[0] else []
        own = replace(timings if model is models[-1] else brief, warnings=warnings)
        results.append(build_result(model.workload, model.checked, own))
    return results


def _row_of(workload: Workload, checked: CheckedCandidate, timings: Timings) -> Row:
    session, measured = workload.session, timings.measurements.get(checked)
    if measured and measured.failure:
        return checked.failed(measured.failure).new_row(session)
    row, rate = checked.new_row(session), workload.timing.rate
    if checked.is_checked_only and checked.evidence:
        row.notes = list(notes_on_setup(row, checked, session.device.machine))
        if not checked.error:
            row.status, row.reason = "ok", None
    # A search may find a fault in a candidate that it has already timed.
    if checked.error or not (measured and measured.generations):
        return row
    if timings.is_complete:
        row.status, row.reason = "ok", None
    row.memory_bytes = measured.memory_bytes or checked.memory_bytes
    summarize_row(row, measured.generations)
    if rate and measured.paced:
        row.paced = summarize_paced(measured.paced, rate, measured.paced_throttling)
    if measured.windows:
        row.sustained = summarize_sustained(measured.windows, measured.sustained_from, rate)
    if row.program:
        row.program.command = measured.command
    row.notes = list(notes_on_row(row, checked, measured, session.device.machine, workload.timing))
    return row
