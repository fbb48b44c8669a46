"""A `run` record on a page, and the parts that other commands' pages share with it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from edgegauge.formats.facts import describe_tensor
from edgegauge.record.schema import Latency, ModelRun, Record, Row
from edgegauge.report import charts
from edgegauge.report.conditions import (
    describe_machine,
    describe_states,
    write_paced,
    write_sustained,
)
from edgegauge.report.contract import assumptions, describe_task
from edgegauge.report.phrases import (
    agreement_columns,
    describe_placement,
    describe_time,
    describe_versus,
    interval_column,
    label_of,
    output_column,
    short_label,
    short_labels,
)
from edgegauge.report.ranking_answer import ranking_conclusion
from edgegauge.report.replay import is_whole_of_a_job, write_calls, write_passes, write_shares
from edgegauge.report.standing import Standing, is_timed, time_of
from edgegauge.report.text import GAP, Column, Page, figure, first_few, listed, plural, span

STATUS_STYLES = {
    **dict.fromkeys(("wrong", "failed"), "red"),
    **dict.fromkeys(("fallback", "interrupted", "inexact", "changed"), "yellow"),
}
OFF_BY = '"Off" is the largest difference from it, in percent of the output\'s scale.'
LOCAL = "local"
MAX_INPUTS_LISTED = 4
MAX_ROWS_NAMED = 9
LONG_TAIL, MIN_CALLS_FOR_A_TAIL = 1.3, 20

Section = Callable[[Page, Sequence[Row]], None]


def write_record(page: Page, record: Record, more: Section = lambda *given: None) -> None:
    """`more` writes what another command adds for each model, in place of the detailed times."""
    for model, rows in without_language_models(record).by_model():
        standing, is_run = Standing(rows), type(record) is Record
        timed, labels = standing.timed, short_labels(standing.timed)
        write_heading(page, record, model)
        if is_whole_of_a_job(model, record):
            write_setup(page, model)
            write_remarks(page, timed, label_of, model.notes)
            continue
        if record.models[1:] and not model.job:
            page.conclude(ranking_conclusion(rows))
        page.draw(partial(charts.ranking, timed, labels, standing.leaders))
        if rows:
            _write_ranking(page, model, standing)
        write_remarks(page, standing.untimed, label_of)
        if timed and model.captured:
            write_passes(page, timed)
        if model.job:
            write_shares(page, record, model, rows)
        write_setup(page, model)
        if timed and is_run and not model.captured:
            with page.details():
                page.table(_details(timed))
            page.draw(partial(charts.in_depth, timed, labels, model))
            write_paced(page, timed, labels)
        for row in timed:
            if row.sustained:
                write_sustained(page, label_of(row), row.sustained)
        more(page, rows)
        write_remarks(page, timed, label_of, model.notes)
    write_machines(page, record)


def without_language_models(record: Record) -> Record:
    """Return the part of a suite's record that has times, and not token rates."""
    models = [model for model, rows in record.by_model() if not any(row.llm for row in rows)]
    return replace(record, models=models, rows=[row for row in record.rows if not row.llm])


def write_machines(page: Page, record: Record) -> None:
    for machine in record.machines:
        page.gap()
        versions = dict.fromkeys(
            f"{row.runtime} {row.version}"
            for row in record.rows
            if row.version and row.applied.backend and row.target == machine.target
        )
        software = f"; {', '.join(versions)}" if versions else ""
        with page.details():
            page.say(describe_machine(machine) + software, "dim", f"{machine.target}: ")


def write_heading(page: Page, record: Record, model: ModelRun) -> None:
    names_target = any(machine.target != LOCAL for machine in record.machines)
    # The name has the signature where that is one of several.
    is_news = model.signature not in (None, "serving_default") and not model.part
    signature = f", signature {model.signature}" if is_news else ""
    page.heading(
        f"{model.name}{signature}" + (f" on {model.target}" if names_target else ""), is_major=True
    )
    if model.contract:
        page.say(describe_task(model.contract), lead="  task  ")
    write_calls(page, model)
    for warning in model.warnings:
        page.say(warning, lead="  warning  ", lead_style="yellow")


def write_common_heading(page: Page, record: Record, title: str | None = None) -> None:
    """Write the heading of models that share one table."""
    names = listed([*dict.fromkeys(model.name for model in record.models)])
    page.heading(title or names, is_major=True)
    tasks: dict[str, list[str]] = {}
    for model in record.models:
        if model.contract:
            tasks.setdefault(describe_task(model.contract), []).append(model.name)
    for task, owners in tasks.items():
        whose = f"{listed([*dict.fromkeys(owners)])}: " if len(tasks) > 1 else ""
        page.say(whose + task, lead="  task  ")
    for model in record.models if len({each.name for each in record.models}) == 1 else ():
        write_calls(page, model)
    for warning in dict.fromkeys(text for model in record.models for text in model.warnings):
        page.say(warning, lead="  warning  ", lead_style="yellow")


def write_setup(page: Page, model: ModelRun, *, named: bool = False) -> None:
    """What it was fed and checked against, and how it was timed."""
    page.gap()
    if named:
        page.say(model.name, lead="  model  ")
        write_calls(page, model)
    groups: dict[str, list[str]] = {}
    for used in model.inputs:
        tensor = describe_tensor(used.dtype, tuple(used.shape))
        what = f"{tensor}, {used.values}" if used.values else tensor
        groups.setdefault(what, []).append(used.name)
    for what, names in groups.items():
        page.say(f"{first_few(names, MAX_INPUTS_LISTED)}: {what}", lead="  input  ")
    for assumed in assumptions(model):
        page.say(assumed, lead="  guess  ", lead_style="yellow")
    if model.reference and model.samples:
        text = f"{plural(model.samples, 'sample')} against {model.reference}"
        page.say(f"{text}. {OFF_BY}", lead="  check  ")
    write_timing(page, model)


def write_timing(page: Page, model: ModelRun) -> None:
    if model.generations:
        spent = f" in {model.seconds:.1f} s" if model.seconds else ""
        text = f"{plural(model.generations, 'generation')}{spent}, {model.schedule}"
        with page.details():
            page.say(text, lead="  timed  ")
    if states := describe_states(model):
        page.say(states, lead="  state  ")


def _write_ranking(page: Page, model: ModelRun, standing: Standing) -> None:
    rows = standing.rows
    labels = short_labels(rows)
    marks = ["bold" if standing.rivals and standing.leads(row) else "" for row in rows]
    times = (row.latency_ms if is_timed(row) else Latency() for row in rows)
    columns = [
        Column("runtime", labels, styles=marks),
        time_column(rows),
        interval_column([(each.typical, each.low, each.high) for each in times]),
        *real_time_columns(rows),
        output_column(rows),
        *agreement_columns(rows),
        Column("ran on", [describe_placement(row) for row in rows]),
    ]
    baseline = next((row for row in standing.timed if row.id == model.baseline), None)
    if baseline and standing.rivals:
        is_fastest = baseline is standing.best and not any(row.named for row in rows)
        own = "fastest" if is_fastest else "baseline"
        verdicts = [describe_versus(row, own if row is baseline else "-") for row in rows]
        columns.insert(
            3 + len(real_time_columns(rows)), Column(f"against {short_label(baseline)}", verdicts)
        )
    # In a terminal the ranking stays in one piece, and what does not fit moves down.
    columns, rest = [*columns, *_routes(rows)], list[Column]()
    while span(columns) > page.width and columns[-1].heading in ("route", "ran on", "agreement"):
        rest.insert(0, columns.pop())
    page.table(columns)
    with page.details():
        page.table([columns[0], *rest])


def time_column(rows: Sequence[Row]) -> Column:
    def cell(row: Row) -> str:
        is_mean = not (row.latency_ms.time or row.latency_ms.median)
        return ("mean " if is_mean else "") + describe_time(time_of(row))

    return Column("time", [cell(row) if is_timed(row) else "-" for row in rows], numeric=True)


def real_time_columns(rows: Sequence[Row]) -> list[Column]:
    """Return one column for a model that takes sound, and otherwise none."""
    factors = [figure(row.real_time_factor if is_timed(row) else None, 2) for row in rows]
    is_known = any(row.real_time_factor for row in rows)
    return [Column("real-time factor", factors, numeric=True)] if is_known else []


def memory_column(rows: Sequence[Row]) -> Column:
    sizes = [figure(row.memory_bytes and row.memory_bytes / 2**20, 2) for row in rows]
    return Column("memory MiB", sizes, numeric=True)


def _routes(rows: Sequence[Row]) -> list[Column]:
    routes = [
        " > ".join(map(_step_name, row.route)) or ("as it is" if is_timed(row) else "")
        for row in rows
    ]
    return [Column("route", routes)] if any(row.route for row in rows) else []


def _step_name(step: str) -> str:
    name, _, version = step.rpartition(" ")
    return name if version[:1].isdecimal() else step


def _details(rows: Sequence[Row]) -> list[Column]:
    def times(heading: str, read: Callable[[Row], float | None]) -> Column:
        return Column(f"{heading} ms", [figure(read(row)) for row in rows], numeric=True)

    steady = [
        times("mean", lambda row: row.latency_ms.mean),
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
        times("load", lambda row: row.load_ms),
        times("prepare", lambda row: row.prepare_ms),
        times("first", lambda row: row.first_ms),
        memory_column(rows),
    ]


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
    for row in rows:
        if not (is_timed(row) or (row.llm and row.generations) or row.applied.checked_only):
            continue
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
        if row.accuracy and row.accuracy.detections:
            said.append(("detections", row.accuracy.detections))
        for remark in said:
            remarks.setdefault(remark, []).append(label(row))
    if remarks or notes:
        page.gap()
    width = max(len(kind) for kind, _ in [*remarks, ("note", "")])
    for (kind, text), labels in remarks.items():
        lead = kind.ljust(width) + GAP
        named = first_few(labels, MAX_ROWS_NAMED)
        page.say(f"{named}: {text}", lead=lead, lead_style=STATUS_STYLES.get(kind, "dim"))
    for note in notes:
        page.say(note, lead="note".ljust(width) + GAP, lead_style="dim")
