"""Regression gates on a page: those of `run`, and `compare`."""

import math
from collections.abc import Sequence

from edgegauge.record.schema import Comparison, Record, Row
from edgegauge.report import charts
from edgegauge.report.accuracy import describe_difference
from edgegauge.report.phrases import (
    describe_check,
    describe_error,
    describe_placement,
    describe_ratio,
    describe_time,
    describe_versus,
    full_labels,
    label_of,
)
from edgegauge.report.ranking import write_heading, write_machines, write_remarks
from edgegauge.report.text import Column, Page, figure, filled, plural

STYLES = {"pass": "green", "fail": "red", "unclear": "yellow"}
MAX_NAMED = 3


def gate_conclusion(record: Record) -> str:
    """Changed outputs are never left unsaid, whether or not they fail the gate."""
    changed = [
        f"{label} ({row.output_change.summary})"
        for label, row in zip(full_labels(record.rows), record.rows, strict=True)
        if row.output_change and row.output_change.changed
    ]
    more = f"; and {len(changed) - MAX_NAMED} more" if changed[MAX_NAMED:] else ""
    listed = f" The outputs changed: {'; '.join(changed[:MAX_NAMED])}{more}." if changed else ""
    is_said = record.settings and record.settings.fail_if_changed and not record.passes_gates
    return _decision(record) + ("" if is_said else listed)


def describe_change(row: Row) -> str:
    change = row.output_change
    if change is None or change.changed is None:
        return "not compared" if change else ""
    if not change.changed:
        return f"same within {describe_error(change.error)}" if change.error else "identical"
    return f"changed: {change.summary}"


def _decision(record: Record) -> str:
    gates = [
        (label, row.gate)
        for label, row in zip(full_labels(record.rows), record.rows, strict=True)
        if row.gate
    ]
    if record.interrupted or not gates:
        return "It was stopped before the gate could decide."
    for verdict, opening in (("fail", "Regression"), ("unclear", "No regression is proven, but")):
        if found := [f"{label} {gate.reason}" for label, gate in gates if gate.verdict == verdict]:
            more = f"; and {len(found) - MAX_NAMED} more" if found[MAX_NAMED:] else ""
            return f"{opening}{':' * (verdict == 'fail')} {'; '.join(found[:MAX_NAMED])}{more}."
    limit = gates[0][1].limit
    if limit is None:
        return f"No output changed in {plural(len(gates), 'comparison')}."
    text = f"No regression beyond {100 * limit:g}% was found in {plural(len(gates), 'comparison')}"
    highs = (row.versus.high for row in record.rows if row.gate and row.versus)
    worst = max((high or math.inf for high in highs), default=0)
    if worst <= 1 + 2 * limit:
        return f"{text}."
    size = "of any size" if math.isinf(worst) else f"up to {worst:.2f}x"
    return f"{text}, but the noise could hide one {size}."


def write_gated(page: Page, record: Record) -> None:
    for model in record.models:
        write_heading(page, record, model)
    page.conclude(gate_conclusion(record))
    rows = record.rows
    page.draw(lambda: charts.ranking(rows, full_labels(rows)))
    page.table(
        [
            Column("row", full_labels(rows)),
            _gates(rows),
            Column("time", [describe_time(row.latency_ms.typical) for row in rows], numeric=True),
            Column(
                "against its baseline",
                [describe_versus(row, "-" if row.gate else "baseline") for row in rows],
            ),
            Column(
                "output",
                [describe_check(row) if row.status == "ok" else row.status for row in rows],
            ),
            *filled([Column("outputs against it", [describe_change(row) or "-" for row in rows])]),
            Column("ran on", [describe_placement(row) if row.generations else "" for row in rows]),
        ]
    )
    page.draw(lambda: charts.in_depth(rows, full_labels(rows), record.models[-1]))
    for model, own in record.by_model():
        write_remarks(page, own, lambda row: f"{row.model} on {label_of(row)}", model.notes)
    write_machines(page, record)


def write_comparison(page: Page, record: Comparison) -> None:
    page.heading(f"{record.new} against {record.old}", is_major=True)
    page.conclude(gate_conclusion(record))
    rows = [row for row in record.rows if row.change]
    changes = [row.change for row in rows if row.change]
    sizes = [
        f"{figure(c.memory_bytes / 2**20, 2)} to {figure(row.memory_bytes / 2**20, 2)}"
        if c.memory_bytes and row.memory_bytes
        else "-"
        for row, c in zip(rows, changes, strict=True)
    ]
    page.table(
        filled(
            [
                Column("row", full_labels(rows)),
                _gates(rows),
                Column("old", [describe_time(each.typical_ms) for each in changes], numeric=True),
                Column(
                    "new", [describe_time(row.latency_ms.typical) for row in rows], numeric=True
                ),
                Column("latency", [describe_versus(row, "-") for row in rows]),
                Column(
                    "load", [describe_ratio(each.load) if each.load else "-" for each in changes]
                ),
                Column("memory MiB", sizes, numeric=True),
                Column(
                    "output",
                    [
                        " to ".join(dict.fromkeys([c.outcome, row.outcome]))
                        for row, c in zip(rows, changes, strict=True)
                    ],
                ),
                Column(
                    "accuracy, points",
                    [describe_difference(c.accuracy) if c.accuracy else "-" for c in changes],
                ),
            ]
        )
    )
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


def _gates(rows: Sequence[Row]) -> Column:
    verdicts = [row.gate.verdict if row.gate else "" for row in rows]
    return Column(
        "gate",
        [v.upper() if v == "fail" else v for v in verdicts],
        styles=[STYLES.get(v, "") for v in verdicts],
    )
