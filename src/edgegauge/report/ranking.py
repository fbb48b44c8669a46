"""A `run` record on a page."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from edgegauge.formats.facts import describe_tensor
from edgegauge.record.schema import ModelRun, Record, Row
from edgegauge.report import charts
from edgegauge.report.conditions import (
    describe_machine,
    describe_states,
    write_paced,
    write_sustained,
)
from edgegauge.report.phrases import (
    agreement_columns,
    describe_check,
    describe_doubt,
    describe_placement,
    describe_time,
    describe_versus,
    label_of,
    short_labels,
    unit_for,
)
from edgegauge.report.text import GAP, Column, Page, figure, plural, span

STATUS_STYLES = {
    **dict.fromkeys(("wrong", "failed"), "red"),
    **dict.fromkeys(("fallback", "interrupted", "inexact", "changed"), "yellow"),
}
LOCAL = "local"
MAX_INPUTS_LISTED = 4
MAX_ROWS_NAMED = 9
LONG_TAIL, MIN_CALLS_FOR_A_TAIL = 1.3, 20

Section = Callable[[Page, Sequence[Row]], None]


def write_record(page: Page, record: Record, more: Section = lambda *given: None) -> None:
    """`more` writes what another command adds for each model, in place of the detailed times."""
    for model, rows in record.by_model():
        timed = sorted((row for row in rows if row.generations), key=_place)
        write_heading(page, record, model)
        if timed[1:] and type(record) is Record:
            page.conclude(ranking_conclusion(timed))
        if timed:
            page.draw(partial(charts.ranking, timed, short_labels(timed)))
            _write_ranking(page, model, timed)
        if timed and type(record) is Record:
            page.table(_details(timed))
            page.draw(partial(charts.in_depth, timed, short_labels(timed), model))
            write_paced(page, timed, short_labels(timed))
        for row in timed:
            if row.sustained:
                write_sustained(page, label_of(row), row.sustained)
        more(page, rows)
        write_remarks(page, rows, label_of, model.notes)
    write_machines(page, record)


def ranking_conclusion(rows: Sequence[Row]) -> str:
    """Of one model's rows. It claims only what a verdict supports."""
    timed = sorted((row for row in rows if row.generations), key=_place)
    if not timed:
        return f"No candidate could run {rows[0].model}." if rows else "Nothing was measured."
    best, labels = timed[0], short_labels(timed)
    runs = _runs(labels[0], best)
    if best.versus:
        baseline, row = next(each for each in zip(labels, timed, strict=True) if not each[1].versus)
        for label, each in zip(labels, timed, strict=True):
            if each.versus and each.versus.verdict == "faster":
                gain = f"{1 / each.versus.ratio:.2f}x as fast as the baseline, {baseline}"
                return f"{_runs(label, each)}, {gain}."
        return f"{_runs(baseline, row)}, and nothing is shown to be faster."
    if not timed[1:] or not (versus := timed[1].versus):
        return f"{runs}."
    if versus.verdict == "slower":
        return f"{runs}, {versus.ratio:.2f}x as fast as the next, {labels[1]}."
    return (
        f"{runs}, and {labels[1]} is "
        f"{'as fast' if versus.verdict == 'same' else 'too close to tell apart'}."
    )


def _runs(label: str, row: Row) -> str:
    time = describe_time(row.latency_ms.typical)
    return f"{label} runs {row.model} in {time}{describe_doubt(row)}"


def write_machines(page: Page, record: Record) -> None:
    for machine in record.machines:
        page.gap()
        versions = dict.fromkeys(
            f"{row.runtime} {row.version}"
            for row in record.rows
            if row.version and row.applied.backend and row.target == machine.target
        )
        page.say(
            f"{describe_machine(machine)}{'; ' if versions else ''}{', '.join(versions)}",
            "dim",
            f"{machine.target}: ",
        )


def _place(row: Row) -> float:
    return row.versus.ratio if row.versus else 1.0


def write_heading(page: Page, record: Record, model: ModelRun) -> None:
    names_target = any(machine.target != LOCAL for machine in record.machines)
    signature = (
        f", signature {model.signature}" if model.signature not in (None, "serving_default") else ""
    )
    page.heading(
        f"{model.name}{signature}" + (f" on {model.target}" if names_target else ""), is_major=True
    )
    for warning in model.warnings:
        page.say(warning, lead="  warning  ", lead_style="yellow")
    groups: dict[str, list[str]] = {}
    for used in model.inputs:
        what = describe_tensor(used.dtype, tuple(used.shape)) + (
            f", {used.values}" if used.values else ""
        )
        groups.setdefault(what, []).append(used.name)
    for what, names in groups.items():
        more = f" and {len(names) - MAX_INPUTS_LISTED} more" if names[MAX_INPUTS_LISTED:] else ""
        page.say(f"{', '.join(names[:MAX_INPUTS_LISTED])}{more}: {what}", lead="  input  ")
    if model.reference and model.samples:
        page.say(f"{plural(model.samples, 'sample')} against {model.reference}", lead="  check  ")
    if model.generations:
        spent = f" in {model.seconds:.1f} s" if model.seconds else ""
        page.say(
            f"{plural(model.generations, 'generation')}{spent}, {model.schedule}", lead="  timed  "
        )
    if states := describe_states(model):
        page.say(states, lead="  state  ")


def _write_ranking(page: Page, model: ModelRun, rows: Sequence[Row]) -> None:
    unit, factor = unit_for(rows)
    labels = short_labels(rows)
    baseline = next(
        label for label, row in zip(labels, rows, strict=True) if row.id == model.baseline
    )
    is_fastest = not any(row.named for row in rows) and len(rows) > 1
    times = [
        ("" if row.latency_ms.median else "mean ")
        + f"{figure(factor * (row.latency_ms.typical or 0))} {unit}"
        for row in rows
    ]
    checks = ["green" if row.check.verdict == "ok" else "yellow" for row in rows]
    columns = [
        Column(
            "runtime",
            labels,
            styles=["bold" if _place(row) == _place(rows[0]) else "" for row in rows],
        ),
        Column("time", times, numeric=True),
        Column("95%", [_margin(row) for row in rows], numeric=True, styles=["dim"] * len(rows)),
        Column("output", [describe_check(row) for row in rows], styles=checks),
        *agreement_columns(rows),
        Column("ran on", [describe_placement(row) for row in rows]),
    ]
    if len(rows) > 1:
        verdicts = [describe_versus(row, "fastest" if is_fastest else "baseline") for row in rows]
        columns.insert(3, Column(f"against {baseline}", verdicts))
    # The ranking stays in one piece; what does not fit moves down.
    if span(columns) > page.width >= span(columns[:-1]):
        page.table(columns[:-1])
        page.table([columns[0], columns[-1], *_routes(rows)])
    else:
        page.table([*columns, *_routes(rows)])


def _routes(rows: Sequence[Row]) -> list[Column]:
    routes = [" > ".join(_step_name(step) for step in row.route) or "as it is" for row in rows]
    return [Column("route", routes)] if any(row.route for row in rows) else []


def _step_name(step: str) -> str:
    name, _, version = step.rpartition(" ")
    return name if version[:1].isdecimal() else step


def _details(rows: Sequence[Row]) -> list[Column]:
    unit, factor = unit_for(rows)

    def times(heading: str, read: Callable[[Row], float | None], scale: float = factor) -> Column:
        return Column(
            heading, [figure((t := read(row)) and scale * t) for row in rows], numeric=True
        )

    memory = [figure(row.memory_bytes and row.memory_bytes / 2**20, 2) for row in rows]
    steady = [
        times(f"mean {unit}", lambda row: row.latency_ms.mean),
        times("min", lambda row: row.latency_ms.min),
        times("p90", lambda row: row.latency_ms.p90),
        times("p99", lambda row: row.latency_ms.p99),
        times("max", lambda row: row.latency_ms.max),
        times("with copies", lambda row: row.with_copies_ms),
        Column("calls", [str(row.latency_ms.count) for row in rows], numeric=True),
    ]
    return [
        Column("runtime", short_labels(rows)),
        *(column for column in steady if set(column.cells) != {"-"}),
        times("load ms", lambda row: row.load_ms, 1),
        times("prepare ms", lambda row: row.prepare_ms, 1),
        times("first ms", lambda row: row.first_ms, 1),
        Column("memory MiB", memory, numeric=True),
    ]


def _margin(row: Row) -> str:
    typical, low, high = row.latency_ms.typical, row.latency_ms.low, row.latency_ms.high
    if not (typical and low and high):
        return "-"
    share = max(high - typical, typical - low) / typical
    return "wide" if share >= 1 else f"±{share:.1%}" if share < 0.0995 else f"±{share:.0%}"


def _notes_on_spread(row: Row) -> Iterator[str]:
    latency = row.latency_ms
    if known := {n: ms for n, ms in enumerate(latency.by_input, 1) if ms}:
        cheap, costly = (end(known, key=known.__getitem__) for end in (min, max))
        yield (
            f"its cost depends on the input, from {describe_time(known[cheap])} on input {cheap} "
            f"to {describe_time(known[costly])} on input {costly}; the time is the mean over all"
        )
    elif (latency.count or 0) >= MIN_CALLS_FOR_A_TAIL and latency.mean and latency.median:
        excess = latency.mean / latency.median
        if excess > LONG_TAIL:
            yield f"its mean call takes {excess:.1f} times the median, which the time does not show"


def write_remarks(
    page: Page, rows: Sequence[Row], label: Callable[[Row], str], notes: Sequence[str] = ()
) -> None:
    # Rows with the same thing to say share it.
    remarks: dict[tuple[str, str], list[str]] = {}
    for row in (row for row in rows if row.status != "ok"):
        remarks.setdefault((row.status, row.reason or ""), []).append(label(row))
    for row in (row for row in rows if row.generations):
        said = [("note", note) for note in (*row.notes, *_notes_on_spread(row))]
        if functions := " and ".join(row.check.approximates):
            said.insert(0, ("note", f"it approximates {functions}, so it is less exact than fp32"))
        if row.check.verdict in ("unchecked", "inexact") and not row.imported_from:
            said.insert(0, (row.check.verdict, row.check.reason or ""))
        if (change := row.output_change) and change.changed is not False:
            kind = "changed" if change.changed else "not compared"
            said.insert(0, (kind, change.reason or ""))
        if row.exported:
            said.append(("exported", row.exported))
        for remark in said:
            remarks.setdefault(remark, []).append(label(row))
    if remarks or notes:
        page.gap()
    width = max(len(kind) for kind, _ in [*remarks, ("note", "")])
    for (kind, text), labels in remarks.items():
        lead = kind.ljust(width) + GAP
        more = f" and {len(labels) - MAX_ROWS_NAMED} more" if labels[MAX_ROWS_NAMED:] else ""
        page.say(
            f"{', '.join(labels[:MAX_ROWS_NAMED])}{more}: {text}",
            lead=lead,
            lead_style=STATUS_STYLES.get(kind, "dim"),
        )
    for note in notes:
        page.say(note, lead="note".ljust(width) + GAP, lead_style="dim")
