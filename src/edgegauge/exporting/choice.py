"""Which rows a record recommends."""

from collections.abc import Iterable

from edgegauge.record.schema import ModelRun, Quantizing, Record, Row, Tuning


def recommended_rows(record: Record) -> list[Row]:
    """Return at most one for each model on each target. An unfinished search has none."""
    if isinstance(record, Tuning):
        ids = [search.winner for search in (record.search, *record.more_searches)]
    elif isinstance(record, Quantizing):
        advice = record.advice
        stays_with_float = record.is_finished and not (record.unconfirmed or advice.nearest)
        ids = [advice.winner or (advice.baseline if stays_with_float else None)]
    else:
        ids = [row.id for model, rows in record.by_model() if (row := _best(record, model, rows))]
    return [row for row in record.rows if row.id in ids]


def fastest(rows: Iterable[Row]) -> Row | None:
    timed = (row for row in rows if row.status == "ok" and row.latency_ms.typical)
    return min(timed, key=lambda row: row.latency_ms.typical or 0, default=None)


def _best(record: Record, model: ModelRun, rows: list[Row]) -> Row | None:
    """A captured model follows the answer for its whole job, which itself has no file."""
    if model.job:
        return None
    rows = _within_limits(rows)
    for whole, sums in record.by_model():
        if whole.job and whole.target == model.target and model.name in whole.job.models:
            if whole.job.mix:
                return next((row for row in rows if row.id in whole.job.mix.rows), None)
            if best := fastest(_within_limits(sums)):
                own = [row for row in rows if row.candidate == best.candidate]
                # A repaired job has the repaired copy of each model that has one.
                return fastest([row for row in own if row.repaired == best.repaired] or own)
            if fastest(sums):
                return None
    return fastest(rows)


def _within_limits(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.meets_limits]
