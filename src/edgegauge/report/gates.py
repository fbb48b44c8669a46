"""Regression gates on a page: those of `run`, and `compare`."""

import math
import os
from collections.abc import Sequence

from edgegauge.record.schema import Change, Comparison, Record, Row
from edgegauge.report import charts
from edgegauge.report.accuracy import describe_difference
from edgegauge.report.phrases import (
    describe_error,
    describe_placement,
    describe_ratio,
    describe_time,
    describe_versus,
    full_labels,
    label_of,
    output_column,
    times,
)
from edgegauge.report.ranking import (
    real_time_columns,
    time_column,
    write_common_heading,
    write_machines,
    write_remarks,
    write_setup,
)
from edgegauge.report.text import Column, Page, figure, filled, first_clauses, listed, plural

STYLES = {"pass": "green", "fail": "red", "unclear": "yellow"}
LET_THROUGH = "No regression is proven, so the gate lets it through"


def gate_conclusion(record: Record) -> str:
    """Changed outputs are never left unsaid, whether or not they fail the gate."""
    changed = [
        f"{label} ({row.output_change.summary})"
        for label, row in zip(full_labels(record.rows), record.rows, strict=True)
        if row.output_change and row.output_change.changed
    ]
    said = f" The outputs changed: {first_clauses(changed)}." if changed else ""
    is_said = record.settings and record.settings.fail_if_changed and not record.passes_gates
    return _decision(record) + ("" if is_said else said)


def describe_change(row: Row) -> str:
    change = row.output_change
    if change is None or change.changed is None:
        return "not compared" if change else ""
    if not change.changed:
        return f"same, {describe_error(change.error)} off" if change.error else "identical"
    return f"changed: {change.summary}"


def _decision(record: Record) -> str:
    labelled = zip(full_labels(record.rows), record.rows, strict=True)
    gated = [(label, row, row.gate) for label, row in labelled if row.gate]
    if record.interrupted or not gated:
        return "It was stopped before the gate could decide."
    failed = [(name, row, gate) for name, row, gate in gated if gate.verdict == "fail"]
    # A sound row also fails if there is nothing to hold it to.
    if blamed := [f"{n} {g.reason}" for n, row, g in failed if not _lacks_baseline(record, row)]:
        return f"Regression: {first_clauses(blamed)}."
    if failed:
        pairs = zip(full_labels(record.rows), record.rows, strict=True)
        broken = [f"{n} is {r.status}" for n, r in pairs if r.status != "ok" and not r.gate]
        return (
            f"The gate fails, since its baseline has no time: {first_clauses(broken)}. Nothing is "
            f"known against {listed([name for name, *_ in failed])}."
        )
    if found := [f"{name} {gate.reason}" for name, _, gate in gated if gate.verdict == "unclear"]:
        return f"{LET_THROUGH}, but {first_clauses(found)}."
    limit, count = gated[0][2].limit, plural(len(gated), "comparison")
    if limit is None:
        return f"No output changed in {count}."
    text = f"No regression beyond {100 * limit:g}% was found in {count}"
    open_ended = [
        row.versus for _, row, _ in gated if gate_verdict(row) == "unclear" and row.versus
    ]
    if not open_ended:
        return f"{text}."
    worst = max(versus.high or math.inf for versus in open_ended)
    size = "of any size" if math.isinf(worst) else f"up to {times(worst)}x"
    return f"{text}, so the gate lets it through, but the noise could hide one {size}."


def _lacks_baseline(record: Record, row: Row) -> bool:
    has_broken = any(each.status != "ok" and not each.gate for each in record.rows)
    return has_broken and row.status == "ok" and not (row.versus or row.change)


def gate_verdict(row: Row) -> str:
    """A row that did not fail has passed only if its whole interval is within the limit."""
    gate, versus = row.gate, row.versus
    if gate and gate.verdict == "pass" and gate.limit is not None and versus:
        return "pass" if (versus.high or math.inf) <= 1 + gate.limit else "unclear"
    return gate.verdict if gate else ""


def write_gated(page: Page, record: Record) -> None:
    write_common_heading(page, record)
    rows = record.rows
    baselines = {row.versus.baseline for row in rows if row.versus}
    page.draw(lambda: charts.ranking(rows, full_labels(rows)))
    page.table(
        [
            Column("row", full_labels(rows)),
            gate_column(rows),
            time_column(rows),
            *real_time_columns(rows),
            Column(
                "against its baseline",
                [describe_versus(row, "baseline" if row.id in baselines else "-") for row in rows],
            ),
            output_column(rows),
            *filled([Column("outputs against it", [describe_change(row) or "-" for row in rows])]),
            Column("ran on", [describe_placement(row) for row in rows]),
        ]
    )
    for model, own in record.by_model():
        write_remarks(page, own, _with_model, model.notes)
    for model in record.models:
        write_setup(page, model, named=bool(record.models[1:]))
    if record.models:
        page.draw(lambda: charts.in_depth(rows, full_labels(rows), record.models[-1]))
    write_machines(page, record)


def write_comparison(page: Page, record: Comparison) -> None:
    page.heading(
        f"{os.path.basename(record.new)} against {os.path.basename(record.old)}", is_major=True
    )
    rows = record.rows
    added = Change(version=None, outcome="absent", typical_ms=None, memory_bytes=None)
    changes = [row.change or added for row in rows]
    outcomes = [
        " to ".join(dict.fromkeys([c.outcome, row.outcome]))
        for row, c in zip(rows, changes, strict=True)
    ]
    sizes = [
        f"{figure(c.memory_bytes / 2**20, 2)} to {figure(row.memory_bytes / 2**20, 2)}"
        if c.memory_bytes and row.memory_bytes
        else "-"
        for row, c in zip(rows, changes, strict=True)
    ]
    accuracies = [describe_difference(c.accuracy) if c.accuracy else "-" for c in changes]
    columns = [
        Column("row", full_labels(rows)),
        gate_column(rows),
        Column("old", [describe_time(each.typical_ms) for each in changes], numeric=True),
        Column("new", [describe_time(row.latency_ms.typical) for row in rows], numeric=True),
        Column("latency", [describe_versus(row, "-") for row in rows]),
        Column("load", [describe_ratio(each.load) if each.load else "-" for each in changes]),
        Column("memory MiB", sizes, numeric=True),
        Column("output", outcomes),
        Column("accuracy, points", accuracies),
    ]
    page.table(filled(columns))
    write_remarks(page, [row for row in rows if row.status != "ok"], _with_model)
    page.gap()
    for lead, texts in (
        ("differs  ", record.differences),
        ("gone     ", record.gone),
        ("added    ", [row.id for row in record.rows if not row.change]),
    ):
        for text in texts:
            page.say(text, lead=lead, lead_style="yellow")
    page.say(
        "Separate runs give wide intervals. `edgegauge run OLD NEW --fail-if-slower 3%` finds "
        "smaller changes.",
        "dim",
    )


def _with_model(row: Row) -> str:
    return f"{row.model} on {label_of(row)}"


def gate_column(rows: Sequence[Row]) -> Column:
    verdicts = list(map(gate_verdict, rows))
    return Column(
        "gate",
        [v.upper() if v == "fail" else v for v in verdicts],
        styles=[STYLES.get(v, "") for v in verdicts],
    )
