"""The record of `quantize` on a page."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from edgegauge.record.schema import Quantizing, Row, Versus
from edgegauge.report.accuracy import (
    accuracy_columns,
    describe_accuracy,
    name_of,
    write_data,
    write_hints,
)
from edgegauge.report.drawing import Chart, scatter
from edgegauge.report.phrases import (
    describe_placement,
    describe_ratio,
    describe_time,
    describe_versus,
    label_of,
    output_column,
    short_labels,
)
from edgegauge.report.ranking import (
    real_time_columns,
    time_column,
    write_common_heading,
    write_machines,
    write_remarks,
    write_setup,
)
from edgegauge.report.standing import Standing, count_statuses, is_timed, time_of
from edgegauge.report.text import Column, Page, figure, filled, listed, plural

MB = 1e6
# Worth a mention where nothing is faster.
MUCH_SMALLER = 0.6


def advice_conclusion(record: Quantizing) -> str:
    advice, rows = record.advice, {row.id: row for row in record.rows}
    if not record.is_finished:
        return "The search was stopped before its end, so nothing is recommended. Run it again."
    if not advice.baseline:
        return f"No float row has a time: {count_statuses(record.rows) or 'there is no row'}."
    baseline = rows[advice.baseline]
    if advice.winner:
        sentences = [*_for(record, rows[advice.winner], baseline)]
    elif record.unconfirmed:
        sentences = [_undecided(record.unconfirmed)]
    else:
        sentences = [*_against(record, baseline)]
    untried = {row.reason for row in record.rows}
    for obstacle in advice.obstacles:
        names = [*dict.fromkeys(r.recipe or "" for r in record.rows if r.reason == obstacle)]
        lead = f"Not tried: {listed(names)}" if obstacle in untried else "Nothing is proven"
        sentences.append(f"{lead}, since {obstacle}.")
    return " ".join(sentences)


def _for(record: Quantizing, winner: Row, baseline: Row) -> Iterator[str]:
    advice, accuracy = record.advice, winner.accuracy
    assert advice.ratio and accuracy and winner.variant
    gain = Versus(
        baseline="", ratio=advice.ratio, low=advice.low, high=advice.high, verdict="faster"
    )
    lost = max(0, winner.variant.confirming_drop or 0)
    yield (
        f"Use {winner.recipe} on {winner.candidate}: on fresh processes it is "
        f"{describe_ratio(gain)} than the best float row, {label_of(baseline)}, and takes "
        f"{_size(winner)} in place of {_size(baseline)}."
    )
    yield (
        f"It has {name_of(accuracy)} of {describe_accuracy(accuracy)} on "
        f"{plural(accuracy.samples, 'sample')}, and loses {lost:.2f} points on the "
        f"{advice.confirming_samples} that did not choose it, where the limit is "
        f"{advice.max_accuracy_drop:g}."
    )
    low = accuracy.versus.low if accuracy.versus else None
    if low is not None and -100 * low > advice.max_accuracy_drop:
        yield f"So few samples do not rule out a loss of {-100 * low:.1f} points."


def _undecided(rows: Sequence[Row]) -> str:
    best = min(rows, key=time_of)
    assert best.variant
    lead = f"Nothing is recommended: {label_of(best)} looked faster than float, but the search"
    if best.variant.open_because == "time":
        return f"{lead} ran out of time to confirm that. Allow more with --time."
    return f"{lead} had used its tries on others. Try it alone, with -r and --recipe."


def _against(record: Quantizing, baseline: Row) -> Iterator[str]:
    advice = record.advice
    lead = "Stay with float" if baseline.recipe else "Keep the model as it is"
    yield f"{lead}: {label_of(baseline)}, at {describe_time(time_of(baseline))}."
    made = [row for row in record.rows if row.variant and is_timed(row)]
    if unproven := [r for r in made if r.variant and r.variant.open_because == "accuracy"]:
        best = min(unproven, key=time_of)
        yield f"{label_of(best)} is {describe_versus(best, '')}, with its accuracy unproven."
    elif made:
        yield "No variant is both clearly faster and within the limit."
    small = [
        row
        for row in made
        if row.variant
        and row.variant.drop is not None
        and row.variant.drop <= advice.max_accuracy_drop
        and (row.file_bytes or 0) <= MUCH_SMALLER * (baseline.file_bytes or 0)
    ]
    if small and not unproven and not advice.obstacles:
        best = min(small, key=lambda row: row.file_bytes or 0)
        yield f"If size matters more, {label_of(best)} takes only {_size(best)}."


def write_advice(page: Page, record: Quantizing) -> None:
    write_common_heading(page, record)
    rows, advice = Standing(record.rows).rows, record.advice
    rows.sort(key=lambda row: row.id != (advice.winner or advice.baseline))
    if rows:
        page.table(_figures(record, rows))
    page.draw(partial(_charts, rows))
    for model in record.models:
        write_hints(page, model)
        write_setup(page, model)
        write_data(page, model)
        if advice.calibration_samples:
            page.say(
                f"{advice.calibration_samples} samples calibrate, and never score", lead="  split  "
            )
        for row in rows:
            if row.variant and (kept := row.variant.kept_float):
                text = f"{label_of(row)} keeps {plural(len(kept), 'operator')}: {listed(kept, 6)}"
                page.say(text, lead="  float  ")
        write_remarks(page, rows, label_of, model.notes)
    if advice.eval_command and record.is_finished:
        page.gap()
        page.say("To score the exported file:")
        page.code(shlex.join(advice.eval_command))
    write_machines(page, record)


def _figures(record: Quantizing, rows: Sequence[Row]) -> list[Column]:
    def verdict(row: Row) -> str:
        if not record.is_finished:
            return "-"
        if row.id in (record.advice.winner, record.advice.baseline):
            return "recommended" if row.id == record.advice.winner else "best float"
        return (row.variant and row.variant.rejected) or "-"

    variants = [row.variant for row in rows]
    return filled(
        [
            Column("row", short_labels(rows)),
            time_column(rows),
            *real_time_columns(rows),
            Column("against float", [describe_versus(row, "-") for row in rows]),
            Column(
                "points lost",
                [f"{v.drop:.2f}" if v and v.drop is not None else "-" for v in variants],
                numeric=True,
            ),
            Column(
                "size, MB",
                [figure(r.file_bytes / MB) if r.file_bytes else "-" for r in rows],
                numeric=True,
            ),
            output_column(rows),
            Column("verdict", list(map(verdict, rows))),
            *accuracy_columns(rows),
            Column(
                "integer kernels",
                [f"{v.integer_kernels}/{v.kernels}" if v and v.kernels else "-" for v in variants],
            ),
            Column("ran on", list(map(describe_placement, rows))),
        ]
    )


def _charts(rows: Sequence[Row]) -> list[Chart | None]:
    by_time, by_size = [], []
    for row in rows:
        if row.accuracy and is_timed(row):
            label = f"{label_of(row)}, {_size(row)}"
            share, low, high = row.accuracy.headline
            by_time.append((label, time_of(row), share or 0, low, high))
            by_size.append((label, (row.file_bytes or 0) / MB, share or 0, low, high))
    if not by_time:
        return []
    caption = "Up and to the left is better. The bars are 95% intervals."
    return [
        scatter("Accuracy against latency", caption, by_time),
        scatter("Accuracy against size", caption, by_size, "file size", "MB"),
    ]


def _size(row: Row) -> str:
    return f"{figure((row.file_bytes or 0) / MB)} MB"
