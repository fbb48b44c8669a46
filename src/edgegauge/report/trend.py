"""Results over time: a line for each model, runtime and machine, and the steps in it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from edgegauge.errors import InputError
from edgegauge.record.schema import Record, Row
from edgegauge.report.accuracy import name_of
from edgegauge.report.drawing import MIN_TICK_GAP, Axis, Chart, Line, Point, Tick
from edgegauge.report.matrix import Measured, lines_of, measurements_in
from edgegauge.report.phrases import describe_interval
from edgegauge.report.text import Column, Page, figure, filled, first_clauses, plural
from edgegauge.stats.steps import WIDTHS, find_steps

# A size has no noise, but a name or a time stamp inside the file may change it a little.
MIN_SIZE_CHANGE = 0.005
SHORT_HASH, MAX_ROWS_IN_A_TERMINAL = 8, 12
NOT_THE_MODEL = "with the same file and runtime, so the machine may have changed"


class Value(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Entry(NamedTuple):
    """One record's figure on a line."""

    label: str
    measured: Measured
    found: Value


class Change(NamedTuple):
    place: int
    text: str


class Metric(NamedTuple):
    name: str
    unit: str
    read: Callable[[Row], Value | None]
    find: Callable[[Sequence[Entry]], list[Change]]


def _latency(row: Row) -> Value | None:
    time = row.llm.first_token if row.llm and row.llm.phases else row.latency_ms
    return Value(time.typical, time.low, time.high) if time.typical else None


def _decoding(row: Row) -> Value | None:
    phase = next((p for p in row.llm.phases if p.name == "decode"), None) if row.llm else None
    return (
        Value(phase.tokens_per_s, phase.low, phase.high) if phase and phase.tokens_per_s else None
    )


def _accuracy(row: Row) -> Value | None:
    share, low, high = row.accuracy.headline if row.accuracy else (None, None, None)
    if share is None:
        return None
    return Value(100 * share, None if low is None else 100 * low, high and 100 * high)


def _megabytes(count: int | None) -> Value | None:
    return Value(count / 1e6) if count else None


def _noisy_steps(entries: Sequence[Entry]) -> list[Change]:
    changes = []
    for place, ratio in find_steps([each.found.value for each in entries]):
        versions = {_version(each.measured) for each in entries[place - 1 : place + 1]}
        cause = f", {NOT_THE_MODEL}" if len(versions) == 1 else ""
        changes.append(Change(place, f"{_by(ratio)}{cause}"))
    return changes


def _exact_steps(entries: Sequence[Entry]) -> list[Change]:
    ratios = (new.found.value / old.found.value for old, new in pairwise(entries))
    return [Change(n, _by(r)) for n, r in enumerate(ratios, 1) if abs(r - 1) > MIN_SIZE_CHANGE]


def _steps_past_intervals(entries: Sequence[Entry]) -> list[Change]:
    """The samples may differ between records, so both intervals count."""
    changes = []
    for place, pair in enumerate(pairwise(each.found for each in entries), 1):
        errors = [(each.high - each.low) / 2 for each in pair if each.high and each.low is not None]
        gain = pair[1].value - pair[0].value
        if errors[1:] and abs(gain) > math.hypot(*errors):
            changes.append(
                Change(place, f"{'rose' if gain > 0 else 'fell'} {abs(gain):.2f} points")
            )
    return changes


METRICS = (
    Metric("latency", "ms", _latency, _noisy_steps),
    Metric("decoding", "tokens/s", _decoding, _noisy_steps),
    Metric("size", "MB", lambda row: _megabytes(row.file_bytes), _exact_steps),
    Metric("memory", "MB", lambda row: _megabytes(row.memory_bytes), _noisy_steps),
    Metric("accuracy", "%", _accuracy, _steps_past_intervals),
)


class Course(NamedTuple):
    metric: Metric
    entries: list[Entry]
    changes: list[Change]


class Trend:
    def __init__(self, records: Sequence[Record]) -> None:
        """Raises InputError if the records hold nothing to follow."""
        self._count = len(records)
        self.lines = lines_of([*measurements_in(records)])
        if not self.lines:
            raise InputError("--trend: these records hold no measured rows. Name some of `run`.")
        for line in self.lines.values():
            # Commits are often measured later, and in any order.
            if all(map(_place_in_history, line)):
                line.sort(key=_place_in_history)
        self.courses = {name: [*_courses(line)] for name, line in self.lines.items()}

    @property
    def conclusion(self) -> str:
        steps = [
            f"at {course.entries[place].label}, the {course.metric.name} of {name} {text}"
            for name, courses in self.courses.items()
            for course in courses
            for place, text in course.changes
        ]
        count, longest = plural(self._count, "record"), max(map(len, self.lines.values()))
        answer = f"In {count}, no step passes the noise between runs."
        if steps:
            answer = f"{plural(len(steps), 'step')} in {count}: {first_clauses(steps)}."
        if longest < 2 * WIDTHS[0]:
            answer = answer if steps else f"In {count}, no step was found."
            answer += f" One in latency or memory needs {WIDTHS[0]} records on each side to show."
        ends = ((name, line[-1].row) for name, line in self.lines.items())
        if broken := [f"{name} is {row.status}" for name, row in ends if row.status != "ok"]:
            answer += f" In the newest record, {first_clauses(broken)}."
        return answer

    def write(self, page: Page) -> None:
        page.conclude(self.conclusion)
        for name, line in self.lines.items():
            page.heading(name, is_major=True)
            courses = self.courses[name]
            for course in courses:
                for place, text in course.changes:
                    said = f"{course.entries[place].label}: {course.metric.name} {text}"
                    page.say(said, lead="  step  ", lead_style="yellow")
            page.draw(partial(_charts, courses))
            page.table(_table(page, line, courses))
        page.gap()
        page.say(
            f"A step in latency or memory is marked once {WIDTHS[0]} records have followed it. For "
            "the newest change, `edgegauge run OLD NEW --fail-if-slower 3%` is more sensitive.",
            "dim",
        )


def _courses(line: Sequence[Measured]) -> Iterator[Course]:
    for metric in METRICS:
        found = ((each, metric.read(each.row)) for each in line if each.row.status == "ok")
        entries = [Entry(_label(each), each, value) for each, value in found if value]
        if metric.read is _accuracy and entries:
            # Only scores of one kind can follow each other.
            kinds = [name_of(a) for each in entries if (a := each.measured.row.accuracy)]
            entries = [e for e, kind in zip(entries, kinds, strict=True) if kind == kinds[-1]]
        if entries:
            yield Course(metric, entries, metric.find(entries))


def _table(page: Page, line: Sequence[Measured], courses: Sequence[Course]) -> list[Column]:
    marks: dict[int, list[str]] = {}
    for metric, entries, changes in courses:
        for change in changes:
            marks.setdefault(id(entries[change.place].measured), []).append(metric.name)
    shown = [*line]
    if page.is_brief:
        latest = {*map(id, line[-MAX_ROWS_IN_A_TERMINAL:])}
        shown = [each for each in line if id(each) in marks or id(each) in latest]
        page.has_left_out |= len(shown) < len(line)
    columns = [Column("at", [*map(_label, shown)])]
    for metric, entries, _ in courses:
        values = {id(each.measured): each.found for each in entries}
        found = [values.get(id(each)) for each in shown]
        cells = [figure(each.value, 4) if each else "-" for each in found]
        columns.append(Column(f"{metric.name}, {metric.unit}", cells, numeric=True))
        if metric.read is _accuracy:
            ends = [
                f"[{v.low:.1f}, {v.high:.1f}]" if v and v.high and v.low is not None else "-"
                for v in found
            ]
        else:
            ends = [describe_interval(*each) if each else "-" for each in found]
        columns.append(Column("95%", ends, numeric=True, styles=["dim"] * len(shown)))
    steps = [", ".join(marks.get(id(each), ())) for each in shown]
    failures = ["" if each.row.status == "ok" else each.row.status for each in shown]
    columns.append(Column("step in", steps, styles=["yellow"] * len(shown)))
    return filled([*columns, Column("status", failures, styles=["red"] * len(shown))])


def _charts(courses: Sequence[Course]) -> list[Chart]:
    return [_chart(each) for each in courses if each.entries[1:]]


def _chart(course: Course) -> Chart:
    metric, entries, changes = course
    ends = (
        min(max(end, e.found.value / 2), 2 * e.found.value)
        for e in entries
        for end in e.found
        if end is not None
    )
    across, up = Axis([0, len(entries) - 1]), Axis([*ends])

    def height(value: float) -> float:
        return round(100 - up.place(value), 2)

    points = [
        Point(
            label,
            f"{figure(value, 4)} {metric.unit}",
            across.place(place),
            height(value),
            (height(high), height(low)) if high and low is not None else None,
        )
        for place, (label, _, (value, low, high)) in enumerate(entries)
    ]
    ticks: list[Tick] = []
    for point in points:
        if not ticks or point.x - ticks[-1].at >= 2.5 * MIN_TICK_GAP:
            ticks.append(Tick(point.x, point.label[: SHORT_HASH + 2]))
    return Chart(
        metric.name.capitalize(),
        "The bars are each run's own 95% intervals, and a dashed line marks a step.",
        ticks=ticks,
        y_ticks=[Tick(100 - at, text) for at, text in up.ticks()],
        lines=[Line(f"{metric.name}, {metric.unit}", 0, 0, points)],
        marks=[Tick(across.place(place - 0.5), entries[place].label) for place, _ in changes],
    )


def _place_in_history(measured: Measured) -> tuple[str | int, ...]:
    commit = measured.model and measured.model.commit
    return (commit.time, commit.depth) if commit else ()


def _label(measured: Measured) -> str:
    commit = measured.model and measured.model.commit
    when = measured.record.created[:16].replace("T", " ")
    return measured.record.label or (commit.hash[:SHORT_HASH] if commit else when)


def _version(measured: Measured) -> object:
    return measured.model and measured.model.sha256, measured.row.version


def _by(ratio: float) -> str:
    return f"{'rose' if ratio > 1 else 'fell'} {abs(ratio - 1):.1%}"
