"""A shape sweep on a page: candidates by size, and who is fastest at which sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from edgegauge.record.schema import Record, Row, SweepPoint
from edgegauge.report.drawing import Chart, Reading, line_chart
from edgegauge.report.phrases import MARKS, describe_time, label_of, mark_of, short_label
from edgegauge.report.standing import Standing, count_statuses, is_timed, time_of
from edgegauge.report.text import Column, Page, listed

MAX_SWEEPS_IN_HEADLINE = 3
# Past these, a headline gives a count, and the table has the rest.
MAX_SIZES_NAMED, MAX_COMBINATIONS_NAMED = 6, 2


@dataclass
class Sweep:
    """One model on one target."""

    title: str
    points: list[tuple[SweepPoint, list[Row]]] = field(default_factory=list)


def sweeps_of(record: Record) -> list[Sweep]:
    found: dict[tuple[str, str | None], Sweep] = {}
    has_targets = len({model.target for model in record.models}) > 1
    for model, rows in record.by_model() if type(record) is Record else ():
        if point := model.sweep:
            title = f"{point.model} on {model.target}" if has_targets else point.model
            sweep = found.setdefault((point.model, model.target), Sweep(title))
            sweep.points.append((point, rows))
    return list(found.values())


def write_sweeps(page: Page, record: Record) -> None:
    for sweep in (sweeps := sweeps_of(record)):
        page.heading(f"{sweep.title} by size", is_major=True)
        # A gate has its own conclusion, and its ratios are against another model.
        if not record.is_gated and len(sweeps) > 1:
            page.conclude(_conclusion(sweep))
        page.draw(partial(_charts, sweep))
        page.table(_table(sweep))
        if any(_is_marked(row) for _, rows in sweep.points for row in rows):
            page.say(MARKS, "dim")


def sweep_conclusion(record: Record) -> str | None:
    """None unless the record is a few sweeps and nothing else."""
    sweeps = sweeps_of(record)
    if not all(model.sweep for model in record.models) or len(sweeps) > MAX_SWEEPS_IN_HEADLINE:
        return None
    sentences = list(map(_conclusion, sweeps))
    if sentences and (untimed := [row for row in record.rows if not is_timed(row)]):
        sentences.append(
            f"No time in {len(untimed)} of {len(record.rows)} cells: {count_statuses(untimed)}."
        )
    return " ".join(sentences) or None


def _is_marked(row: Row) -> bool:
    return is_timed(row) and row.check.verdict != "ok"


def _conclusion(sweep: Sweep) -> str:
    timed = [(point, row) for point, rows in sweep.points for row in Standing(rows).timed]
    if len({label_of(row) for _, row in timed}) == 1 and len(timed) == len(sweep.points):
        ends = timed[:1] + timed[1:][-1:]
        times = (f"in {describe_time(time_of(row))} at {point.label}" for point, row in ends)
        name = _name(max((row for _, row in timed), key=_is_marked))
        return f"{name} runs {sweep.title} {', and '.join(times)}."
    outcomes: dict[str, list[SweepPoint]] = {}
    for point, rows in sweep.points:
        outcomes.setdefault(_outcome(rows), []).append(point)
    clauses = (
        f"{outcome} at {_sizes(points, len(sweep.points))}" for outcome, points in outcomes.items()
    )
    return f"For {sweep.title}, {'; '.join(clauses)}."


def _outcome(rows: Sequence[Row]) -> str:
    """It claims only what the verdicts support."""
    standing = Standing(rows)
    if not (best := standing.best):
        return "no candidate has a result"
    if not standing.rivals:
        return f"only {_name(best)} has a result"
    if standing.leaders[1:]:
        return f"{listed(sorted(map(_name, standing.leaders)))} are too close to tell apart"
    if any(each.verdict != "slower" for each in standing.rivals):
        return f"{_name(best)} has the lowest time, with no proven lead,"
    return f"{_name(best)} is fastest"


def _name(row: Row) -> str:
    label = short_label(row)
    return f"{label} ({row.check.verdict})" if _is_marked(row) else label


def _sizes(points: Sequence[SweepPoint], total: int) -> str:
    if len(points) == total > 1:
        return "every size"
    labels = [point.label for point in points]
    is_compound = any(label.count("=") > 1 for label in labels)
    if len(labels) > (MAX_COMBINATIONS_NAMED if is_compound else MAX_SIZES_NAMED):
        return f"{len(labels)} of the {total} sizes"
    if is_compound:
        return listed([f"({label})" for label in labels])
    return listed([labels[0], *(label.partition("=")[2] for label in labels[1:])], MAX_SIZES_NAMED)


def _candidates(sweep: Sweep) -> dict[str, str]:
    """Each one's short label by its full one, in the order of the largest size's ranking."""
    largest_first = sorted(sweep.points, key=lambda each: -each[0].size)
    rows = [row for _, each in largest_first for row in (*Standing(each).timed, *each)]
    return {label_of(row): short_label(row) for row in rows}


def _table(sweep: Sweep) -> list[Column]:
    candidates = _candidates(sweep)
    columns = [Column("runtime", list(candidates.values()))]
    for point, rows in sweep.points:
        by_label = {label_of(row): row for row in rows}
        best = [label_of(row) for row in Standing(rows).leaders]
        cells = [_cell(by_label.get(label)) for label in candidates]
        styles = ["bold" if label in best else "" for label in candidates]
        columns.append(Column(point.label, cells, numeric=True, styles=styles))
    return columns


def _cell(row: Row | None) -> str:
    if row and row.status != "ok":
        return row.status
    return describe_time(time_of(row)) + mark_of(row) if row and is_timed(row) else "-"


def _charts(sweep: Sweep) -> list[Chart | None]:
    """A line for each candidate, and for each size of what else is swept."""
    candidates = _candidates(sweep)
    lines: dict[str, dict[str, list[Reading]]] = {label: {} for label in candidates}
    for point, rows in sweep.points:
        other_sizes = point.label.rpartition(", ")[0]
        for row in Standing(rows).timed:
            latency = row.latency_ms
            reading = Reading(point.size, latency.typical or 0, latency.low, latency.high)
            lines[label_of(row)].setdefault(other_sizes, []).append(reading)
    groups = [(candidates[label], each) for label, each in lines.items() if each]
    caption = "The typical call at each size, with its 95% interval."
    axis = sweep.points[0][0].axis
    return [line_chart("Latency against size", caption, axis, groups)] if groups else []
