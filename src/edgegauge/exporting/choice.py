"""Which rows a record recommends."""

from collections.abc import Iterable

from edgegauge.record.schema import ModelRun, Quantizing, Record, Row, TokenRates, Tuning


def recommended_rows(record: Record) -> list[Row]:
    """Return at most one for each model on each target. An unfinished search has none."""
    if isinstance(record, Tuning):
        ids = [search.winner for search in (record.search, *record.more_searches)]
    elif isinstance(record, Quantizing):
        advice = record.advice
        stays_with_float = record.is_finished and not (record.unconfirmed or advice.nearest)
        ids = [advice.winner or (advice.baseline if stays_with_float else None)]
    elif isinstance(record, TokenRates):
        tables = ([r for r in record.rows if r.target == each.target] for each in record.machines)
        ids = [row.id for row in map(best_language_row, tables) if row]
    else:
        ids = [row.id for model, rows in record.by_model() if (row := _best(record, model, rows))]
    return [row for row in record.rows if row.id in ids]


def fastest(rows: Iterable[Row]) -> Row | None:
    timed = (
        r for r in rows if r.status == "ok" and r.latency_ms.typical and not r.applied.checked_only
    )
    return min(timed, key=lambda row: row.latency_ms.typical or 0, default=None)


def best_placed(rows: Iterable[Row]) -> Row | None:
    """Of the right rows on an emulator, return the one that leaves the least to the CPU."""
    emulated = (row for row in rows if row.status == "ok" and row.applied.checked_only)
    return min(emulated, key=lambda row: row.applied.left_to_cpu, default=None)


def by_reply_time(rows: Iterable[Row]) -> list[Row]:
    """Return a language model's rows that have rates, the quickest to reply first."""
    times = {row.id: (ms, row) for row in rows if row.llm and (ms := row.llm.reply_ms)}
    return [row for _, row in sorted(times.values(), key=lambda pair: pair[0])]


def best_language_row(rows: Iterable[Row]) -> Row | None:
    """Return the quickest row in the group of the best quality that has one within the limits."""

    def place(row: Row) -> tuple[bool, int]:
        assert row.llm
        return bool(row.llm.missing_instruction_sets), row.llm.group or 0

    return min(_within_limits(by_reply_time(rows)), key=place, default=None)


def _best(record: Record, model: ModelRun, rows: list[Row]) -> Row | None:
    """A captured model follows the answer for its whole job, which itself has no file."""
    if model.job:
        return None
    if any(row.llm for row in rows):
        return best_language_row(rows)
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
    return fastest(rows) or best_placed(rows)


def _within_limits(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.meets_limits]
