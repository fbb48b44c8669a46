"""A `tune` record on a page."""

from collections.abc import Sequence

from msgspec.structs import replace

from edgegauge.record.schema import Row, Tuning
from edgegauge.record.tuning import Effect, Objective, Search
from edgegauge.report import charts
from edgegauge.report.accuracy import describe_accuracy, write_data
from edgegauge.report.drawing import Chart
from edgegauge.report.limits import describe_bytes, describe_fit, nothing_fits
from edgegauge.report.phrases import (
    describe_placement,
    describe_ratio,
    describe_time,
    label_of,
    output_column,
    short_labels,
)
from edgegauge.report.ranking import (
    memory_column,
    write_common_heading,
    write_machines,
    write_remarks,
    write_setup,
)
from edgegauge.report.text import Column, Page, figure, filled, first_clauses, plural

OBJECTIVES = {"median": "median", "p90": "90th percentile", "cold": "cold start", "size": "size"}


def _each_search(record: Tuning) -> list[Tuning]:
    """Return a record for each model of a capture."""
    searches = zip((record.search, *record.more_searches), record.by_model(), strict=False)
    return [
        replace(record, search=search, more_searches=[], models=[model], rows=rows, machines=[])
        for search, (model, rows) in searches
    ]


def tuning_conclusion(record: Tuning) -> str:
    if record.more_searches and record.models:
        parts = _each_search(record)
        return " ".join(f"{each.models[0].name}: {tuning_conclusion(each)}" for each in parts)
    fit = "".join(describe_fit(row) for row in record.rows if row.id == record.search.winner)
    nearest = [
        each for row in record.rows if row.id == record.search.nearest for each in row.limits
    ]
    # More time would shrink neither a file nor, by much, the memory.
    is_too_large = any(c.verdict == "missed" and c.kind in ("size", "memory") for c in nearest)
    shortage = None if is_too_large else _describe_shortage(record.search)
    return " ".join(filter(None, [_describe_winner(record), fit, shortage]))


def _describe_shortage(search: Search) -> str | None:
    if untried := search.untried:
        names = first_clauses(untried)
        count = plural(len(untried), "configuration")
        return f"Time ran out with {count} untried ({names}). Allow more with --time."
    if search.out_of_tries:
        return (
            "Several faster ones lost too much accuracy on the samples that did not choose them, "
            "so no more were tried. Pass more data, or narrow the search with -r."
        )
    if search.race_cut_short:
        return "Time ran out before the closest rivals were told apart. Allow more with --time."
    return None


def _describe_winner(record: Tuning) -> str:
    rows, search = {row.id: row for row in record.rows}, record.search
    winner, default, challenger = (
        rows.get(name or "") for name in (search.winner, search.default, search.challenger)
    )
    if not winner:
        if record.interrupted or record.errors:
            return "It was stopped before there was a winner."
        return (
            nothing_fits(rows[search.nearest]) if search.nearest else "No configuration qualifies."
        )
    versus, objective = challenger and challenger.versus, OBJECTIVES[search.objective]
    ms = _as_shown(winner, search.objective).objective_ms(search.objective)
    if winner.replay:
        objective = "time for the captured calls"
    takes = f" Its {objective} is {describe_time(ms)}." if ms else ""
    if search.objective == "size":
        against = f", {describe_ratio(versus)} against the default" if versus else ""
        return (
            f"{label_of(winner)} is the fastest with the smallest file that qualifies, "
            f"{describe_bytes(winner.file_bytes or 0)}. It takes {describe_time(ms)}{against}."
        )
    if winner is default:
        nearest = ""
        if challenger and versus:
            nearest = f" The nearest, {label_of(challenger)}, came out {describe_ratio(versus)}."
        is_partial = search.untried or search.out_of_tries
        by = f"by {objective}, among those tried" if is_partial else f"by {objective}"
        return f"No option beats the default, {label_of(winner)}, {by}.{takes}{nearest}"
    if not default or not versus:
        alone = "No default could be compared."
        return f"{label_of(winner)} is the fastest by {objective}.{takes} {alone}"
    verb = "is" if versus.verdict == "faster" else "is the fastest that qualifies:"
    against = f"against the default, {label_of(default)}, by {objective}"
    return f"{label_of(winner)} {verb} {describe_ratio(versus)} {against}.{takes}"


def write_tuning(page: Page, record: Tuning) -> None:
    if record.more_searches:
        for each in _each_search(record):
            write_tuning(page, each)
        write_machines(page, record)
        return
    search = record.search
    rows = [_as_shown(row, search.objective) for row in record.rows]
    write_common_heading(page, record)
    final = [row for row in rows if row.id in (search.default, search.challenger)]
    if search.winner:
        page.table(_figures("measured again", final, search))
        page.draw(lambda: [_objective_chart(final, search)])
        _write_recipe(page, rows[0], search)
    for model in record.models:
        write_setup(page, model)
        raced = sum(
            bool(row.trial and any(n is not None for n in row.trial.rounds)) for row in rows
        )
        size = plural(search.configurations, "configuration")
        size += " and the default" if search.default else ""
        page.say(f"{size}: {len(rows)} tried, {raced} raced", lead="  space  ")
        if search.absent:
            page.say(_list_backends(search.absent), lead="  absent ")
        write_data(page, model)
    # Rows are in order of merit, so each backend is shown by its best.
    by_backend: dict[tuple[str, str | None], Row] = {}
    for row in rows:
        by_backend.setdefault((row.runtime, row.asked.backend or row.applied.backend), row)
    best = list(by_backend.values())
    page.heading("Backends, each at its best")
    page.table([*_figures("configuration", best, search), _relative(best)])
    page.draw(lambda: [charts.cold_start(best, short_labels(best))])
    if search.effects:
        _write_effects(page, search.effects)
    if front := [row for row in rows if row.id in search.front]:
        page.heading("The trade-off: configurations that no other beats in time, error and memory")
        names = Column("configuration", short_labels(front))
        page.table(filled([names, _relative(front), output_column(front), memory_column(front)]))
    _write_leftovers(page, record)
    if page.is_document and len(rows) > len(best):
        page.heading("Every configuration that was tried")
        page.table([*_figures("configuration", rows, search), _relative(rows)])
    write_machines(page, record)


def _objective_chart(rows: Sequence[Row], search: Search) -> Chart | None:
    labels = short_labels(rows)
    winner = next((row for row in rows if row.id == search.winner), None)
    if search.objective == "cold":
        return charts.cold_start(rows, labels, winner)
    if search.objective in ("median", "size"):
        return charts.ranking(rows, labels, [winner] if winner else [])[0]
    times = [
        charts.Timed(label, row.latency_ms.p90, is_best=row is winner)
        for label, row in zip(labels, rows, strict=True)
        if row.latency_ms.p90
    ]
    return charts.bars("90th percentile", "Nine calls in ten are faster than this.", times)


def _as_shown(row: Row, objective: Objective) -> Row:
    """A copy whose objective is on the winner's scale, so that two times divide to their ratio.

    The rows were timed at different moments, and raw times would give a second figure for a pair.
    """
    if not (row.trial and (ms := row.trial.objective_ms)):
        return row
    latency = row.latency_ms
    if objective == "p90":
        return replace(row, latency_ms=replace(latency, p90=ms))
    if objective in ("median", "size"):
        factor = ms / (latency.typical or ms)
        # The search's estimate has no error of its own, so the interval keeps what was measured.
        low = latency.low and latency.low * min(factor, 1)
        high = latency.high and latency.high * max(factor, 1)
        p90 = latency.p90 and latency.p90 * factor
        return replace(row, latency_ms=replace(latency, time=ms, low=low, high=high, p90=p90))
    parts = row.load_ms, row.prepare_ms, row.first_ms
    factor = ms / (sum(part or 0 for part in parts) or ms)
    load, prepare, first = (part and part * factor for part in parts)
    return replace(row, load_ms=load, prepare_ms=prepare, first_ms=first)


def _list_backends(names: Sequence[str]) -> str:
    """From RUNTIME:BACKEND texts, with each runtime named once."""
    backends: dict[str, list[str]] = {}
    for runtime, _, backend in (name.partition(":") for name in names):
        backends.setdefault(runtime, []).append(backend)
    return "; ".join(f"{runtime}: {', '.join(each)}" for runtime, each in backends.items())


def _write_recipe(page: Page, winner: Row, search: Search) -> None:
    page.gap()
    page.say(f"Repeat it with `-r {winner.candidate}`.")
    if winner.route and not winner.exported:
        page.say("It runs a converted copy in the cache. `--export DIR` saves that for shipping.")
    if search.snippet:
        page.code(search.snippet)
    elif winner.worker == "script":
        page.say("An export has a page that runs it with these settings.")
    else:
        page.say("The runtime's Python API cannot apply these settings, so there is no snippet.")


def _write_effects(page: Page, effects: Sequence[Effect]) -> None:
    page.heading("One change at a time, against the same backend without it")
    page.draw(lambda: [charts.effects(effects)])
    page.table(
        [
            Column("backend", [effect.family for effect in effects]),
            Column("change", [f"{effect.option}={effect.value}" for effect in effects]),
            Column("effect", list(map(describe_ratio, effects))),
        ]
    )


def _write_leftovers(page: Page, record: Tuning) -> None:
    search, rows = record.search, record.rows
    notes = [
        f"{name}: no effect here: {', '.join(each)}" for name, each in search.no_effect.items()
    ]
    notes += (
        f"{name}: settings not all tried, since {why}" for name, why in search.not_tried.items()
    )
    if search.emulated:
        notes.append(
            f"{', '.join(search.emulated)}: not tried, since the GPU is emulated on the CPU. "
            "`edgegauge run` with -r checks its outputs."
        )
    barred: dict[str, list[str]] = {}
    for row in rows:
        if row.trial and row.trial.reason:
            barred.setdefault(row.trial.reason, []).append(label_of(row))
    notes += (f"{', '.join(labels)}: rejected, since {why}" for why, labels in barred.items())
    notes += (note for model in record.models for note in model.notes)
    shown = [r for r in rows if r.status != "ok" or r.id in (search.default, search.challenger)]
    write_remarks(page, shown, label_of, notes)


def _figures(heading: str, rows: Sequence[Row], search: Search) -> list[Column]:
    """The objective comes first."""

    def times(name: str, values: Sequence[float | None]) -> Column:
        marks = map(_mark, rows)
        cells = [f"{mark}{figure(v)}" if v else "-" for mark, v in zip(marks, values, strict=True)]
        return Column(f"{name} ms", cells, numeric=True)

    figures = {
        "load": [row.load_ms for row in rows],
        "prepare": [row.prepare_ms for row in rows],
        "first": [row.first_ms for row in rows],
        "steady": [row.latency_ms.typical for row in rows],
        "p90": [row.latency_ms.p90 for row in rows],
    }
    leading = {"p90": "p90", "cold": "cold start"}.get(search.objective, "steady")
    has_size = search.objective == "size" or any(c.kind == "size" for r in rows for c in r.limits)
    figures.pop(leading, None)
    marks = ["bold" if row.id == search.winner else "" for row in rows]
    return filled(
        [
            Column(heading, short_labels(rows), styles=marks),
            times(leading, [row.objective_ms(search.objective) for row in rows]),
            output_column(rows),
            *(times(name, values) for name, values in figures.items()),
            memory_column(rows),
            Column(
                "file",
                [describe_bytes(r.file_bytes) if r.file_bytes and has_size else "-" for r in rows],
                numeric=True,
            ),
            Column("accuracy", [describe_accuracy(row.accuracy) for row in rows]),
            Column("ran on", [describe_placement(row) for row in rows]),
        ]
    )


def _relative(rows: Sequence[Row]) -> Column:
    cells = [
        f"{_mark(row)}{row.trial.relative:.2f}x" if row.trial and row.trial.relative else "-"
        for row in rows
    ]
    return Column("of winner", cells, numeric=True)


def _mark(row: Row) -> str:
    """Only a row that was measured again has more than the search's estimate."""
    return "about " if row.trial and row.trial.stage != "confirmed" else ""
