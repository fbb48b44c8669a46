"""A replayed capture on a page: the whole job, each model's share, and the two passes."""

from collections.abc import Sequence

from edgegauge.record.replay import CapturedUse, Job, Mix
from edgegauge.record.schema import ModelRun, Record, Row
from edgegauge.report.phrases import (
    describe_interval,
    describe_ratio,
    describe_time,
    percent,
    short_label,
    short_labels,
)
from edgegauge.report.ranking_answer import ranking_conclusion
from edgegauge.report.standing import Standing, is_timed, time_of
from edgegauge.report.text import Column, Page, figure, listed, plural

WHY_FIRST = (
    "the first pass in a new process is ranked, since an application keeps meeting new shapes; "
    "a repeated pass has met them all"
)


def jobs_in(record: Record) -> list[tuple[ModelRun, list[Row]]]:
    return [(model, rows) for model, rows in record.by_model() if model.job]


def job_conclusion(record: Record) -> str:
    """Answer for each job and target, and then for any model that was replayed by itself."""
    sentences = []
    jobs = jobs_in(record)
    for model, rows in jobs:
        assert model.job
        where = f"On {model.target}: " if len(record.machines) > 1 else ""
        sentences.append(where + ranking_conclusion(rows))
        if model.job.mix:
            sentences.append(_describe_mix(model.job.mix, record))
    inside = {name for model, _ in jobs if model.job for name in (model.name, *model.job.models)}
    sentences += (ranking_conclusion(rows) for m, rows in record.by_model() if m.name not in inside)
    return " ".join(sentences)


def is_whole_of_a_job(model: ModelRun, record: Record) -> bool:
    """Whether it is the only model of a job, whose table would then be the same as its own."""
    return any(each.job and each.job.models == [model.name] for each in record.models)


def write_calls(page: Page, model: ModelRun) -> None:
    """Say what the program did, and how much of that is replayed."""
    if not (use := model.captured):
        return
    page.say(_describe_calls(use), lead="  calls  ")
    if model.job:
        page.say(_describe_outside(model.job), lead="  other  ")


def write_passes(page: Page, rows: Sequence[Row]) -> None:
    """Write the first pass beside the repeated one, and what starting takes."""
    repeats = [row.replay.repeated if row.replay else None for row in rows]
    baseline = next((v.baseline for each in repeats if each and (v := each.versus)), None)
    against = [short_label(row) for row in rows if row.id == baseline]
    times = [describe_time(each.latency_ms.typical if each else None) for each in repeats]
    ratios = [describe_ratio(each.versus) if each and each.versus else "" for each in repeats]
    starts = [(row.load_ms or 0) + (row.prepare_ms or 0) for row in rows]
    sizes = [figure(row.memory_bytes and row.memory_bytes / 2**20, 2) for row in rows]
    page.table(
        [
            Column("runtime", short_labels(rows)),
            Column("first pass", [describe_time(time_of(row)) for row in rows], numeric=True),
            Column("repeated", times, numeric=True),
            *(Column(f"repeated, against {name}", ratios) for name in against),
            Column("loading", [*map(describe_time, starts)], numeric=True),
            Column("memory MiB at first", sizes, numeric=True),
        ]
    )


def write_shares(page: Page, record: Record, whole: ModelRun, rows: Sequence[Row]) -> None:
    """Write a line for each model: its share of the job, and its own fastest row."""
    assert whole.job
    parts = [
        (model, model.captured, own)
        for model, own in record.by_model()
        if model.name in whole.job.models and model.target == whole.target and model.captured
    ]
    best = Standing(rows).best
    if parts[1:]:
        columns = [
            Column("model", [model.name for model, _, _ in parts]),
            Column("calls", [f"{use.calls:,}" for _, use, _ in parts], numeric=True),
            Column("shapes", [f"{use.shapes or 0:,}" for _, use, _ in parts], numeric=True),
            Column("share in the program", _shares([u.recorded_ms for _, u, _ in parts]), True),
        ]
        if best:
            on_best = [_time_on(best, own) for _, _, own in parts]
            columns.append(Column(f"on {short_label(best)}", _shares(on_best), numeric=True))
        leaders = [_describe_leaders(Standing(own)) for _, _, own in parts]
        page.table([*columns, Column("fastest", leaders)])
    page.gap()
    page.say(WHY_FIRST, lead="  ranked  ")


def _describe_calls(use: CapturedUse) -> str:
    calls = f"{use.calls:,} call{'' if use.calls == 1 else 's'}"
    shapes = f" of {plural(use.shapes, 'shape')}" if use.shapes else ""
    time = describe_time(use.recorded_ms)
    text = f"{calls}{shapes}, which took the program {time} on {use.candidate}"
    if use.replayed_calls < use.calls:
        text += f"; {use.replayed_calls:,} are replayed, and stand for all"
    return text


def _describe_outside(job: Job) -> str:
    whole = f"; the whole program took {figure(job.run_ms / 1000)} s" if job.run_ms else ""
    if job.outside_ms is None:
        return f"some calls ran at the same time, which those of a replay never do{whole}"
    share = percent(job.outside_ms / job.span_ms if job.span_ms else 0)
    return (
        f"{share} of the time from the first call to the last was outside the models "
        f"({describe_time(job.outside_ms)}){whole}"
    )


def _describe_mix(mix: Mix, record: Record) -> str:
    rows = {row.id: row for row in record.rows}
    models: dict[str, list[str]] = {}
    for row in (rows[name] for name in mix.rows):
        models.setdefault(short_label(row), []).append(row.model)
    parts = "; ".join(f"{listed(names)} on {label}" for label, names in models.items())
    latency = mix.latency_ms
    margin = describe_interval(latency.typical, latency.low, latency.high)
    gain = f", {describe_ratio(mix.versus)}" if mix.versus else f" ({margin})"
    return f"The best mix takes {describe_time(latency.typical)}{gain}: {parts}."


def _describe_leaders(standing: Standing) -> str:
    if not standing.best:
        return "none has a time"
    unproven = [short_label(each.row) for each in standing.rivals if each.verdict != "slower"]
    return " or ".join([short_label(standing.best), *unproven])


def _time_on(job: Row, rows: Sequence[Row]) -> float:
    ours = [row for row in rows if row.candidate == job.candidate and is_timed(row)]
    ours.sort(key=lambda row: row.repaired != job.repaired)
    return time_of(ours[0]) if ours else 0.0


def _shares(times: Sequence[float]) -> list[str]:
    return [percent(each / (sum(times) or 1)) for each in times]
