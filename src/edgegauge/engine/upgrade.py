"""Corrects the times of a record of 0.1.0 from its samples. The stored file is not changed.

That version moved a row's time by its ratio, and kept the width of the row's own interval.
"""

from itertools import groupby
from typing import TypeVar

from msgspec.structs import replace

from edgegauge.engine.comparison import compare_groups
from edgegauge.engine.summary import summarize_row
from edgegauge.record.schema import Comparison, Latency, Record, Row
from edgegauge.timing.policies import ByPrecision

AnyRecord = TypeVar("AnyRecord", bound=Record)

VERSION = "0.1.0"
RECOMPUTED = "its stored time contradicts its calls, so the table was computed again from them"


def with_true_times(record: AnyRecord) -> AnyRecord:
    """Return the record with intervals that hold each row's own calls."""
    if record.edgegauge != VERSION or isinstance(record, Comparison):
        return record
    # Other kinds of record have verdicts that rest on the stored ratios.
    is_ranking = type(record) is Record and not record.is_gated
    rows: list[Row] = []
    for _, group in groupby(record.rows, lambda row: (row.model, row.target)):
        pairs = [(row, _from_samples(row)) for row in group]
        if is_ranking and any(_contradicts(row.latency_ms, own.latency_ms) for row, own in pairs):
            rows += _ranked_again(pairs)
        else:
            rows += (_widened(row, own.latency_ms) for row, own in pairs)
    # Ranking again may have found another row fastest.
    baselines: dict[tuple[str, str | None], str | None] = {
        (row.model, row.target): row.versus.baseline for row in rows if row.versus and is_ranking
    }
    models = [
        replace(model, baseline=baselines.get((model.name, model.target), model.baseline))
        for model in record.models
    ]
    return replace(record, rows=rows, models=models)


def _from_samples(row: Row) -> Row:
    own = replace(row, versus=None, versus_fastest=None)
    if row.generations and row.latency_ms.time:
        summarize_row(own, row.generations)
    return own


def _contradicts(stored: Latency, own: Latency) -> bool:
    if not (stored.low and stored.high and own.typical):
        return False
    return not stored.low <= own.typical <= stored.high


def _widened(row: Row, own: Latency) -> Row:
    stored = row.latency_ms
    if not (stored.low and stored.high and own.low and own.high):
        return row
    low, high = min(stored.low, own.low), max(stored.high, own.high)
    return replace(row, latency_ms=replace(stored, low=low, high=high))


def _ranked_again(pairs: list[tuple[Row, Row]]) -> list[Row]:
    rows = [own for _, own in pairs]
    # The strictest of the levels that the run may have had.
    timed, named = [row for row in rows if row.generations], any(row.named for row in rows)
    compare_groups([timed], ByPrecision.alpha, named=named)
    for stored, row in pairs:
        if _contradicts(stored.latency_ms, row.latency_ms):
            row.notes = [*row.notes, RECOMPUTED]
    return rows
