"""Brings a stored record up to date as it is loaded. The file is not changed.

No other code knows what older versions stored. Each step leaves an up-to-date record as it is.
"""

import re
from itertools import groupby

from msgspec.structs import replace

from edgegauge.engine.comparison import compare_groups
from edgegauge.engine.summary import summarize_row
from edgegauge.flags.commands import FILE_FLAGS
from edgegauge.record.schema import Comparison, Latency, Quantizing, Record, Row, Tuning
from edgegauge.record.versus import Versus
from edgegauge.timing.policies import ByPrecision

FIRST_VERSION = "0.1.0"
RECOMPUTED = "its stored time contradicts its calls, so the table was computed again from them"
# The first version said only in these words that it made up an input, could not write a file, or
# could not prove a variant's accuracy.
GENERATED = re.compile("(a )?generated|the constant|the size|$")
UNWRITTEN, UNPROVEN = "could not be written", "accuracy unproven"
# An interval went through a logarithm, so its end may miss the time itself by this factor.
ROUNDING = 1 + 1e-9


def upgrade(record: Record) -> Record:
    """Fill in the fields that the record's version lacked, and correct its false figures."""
    if record.repeat is None and record.command:
        record.repeat = _without_outputs(record.command)
    for used in (used for model in record.models for used in model.inputs):
        if used.generated is None:
            used.generated = bool(GENERATED.match(used.values))
    if isinstance(record, Quantizing) and record.advice.finished is None:
        # The only errors after a finished search were files left unwritten.
        is_whole = all(UNWRITTEN in error for error in record.errors)
        record.advice.finished = is_whole and not record.interrupted
    for variant in (row.variant for row in record.rows if row.variant):
        if variant.rejected == UNPROVEN:
            variant.open_because = "accuracy"
    if record.edgegauge == FIRST_VERSION and not isinstance(record, Comparison):
        _correct_times(record)
        if isinstance(record, Tuning):
            _use_confirmed_ratio(record)
        else:
            _withdraw_contrary_ratios(record.rows)
    return record


def _without_outputs(command: list[str]) -> list[str]:
    writing = {flag.spelling for flag in FILE_FLAGS if flag.writes}
    return [
        word
        for before, word in zip(["", *command], command, strict=False)
        if before not in writing and word.partition("=")[0] not in writing
    ]


def _use_confirmed_ratio(record: Tuning) -> None:
    """A confirmed trial without `objective_ms` holds the race's estimate as its `relative`."""
    search, rows = record.search, {row.id: row for row in record.rows}
    versus = rows[search.challenger].versus if search.challenger in rows else None
    over_default = {search.challenger: versus and versus.ratio, search.default: 1.0}
    for row in record.rows:
        if row.trial and row.trial.stage == "confirmed" and not row.trial.objective_ms:
            ours, winners = over_default.get(row.id), over_default.get(search.winner)
            known = ours / winners if ours and winners and search.winner else None
            row.trial.relative = 1.0 if row.id == search.winner else known


def _withdraw_contrary_ratios(rows: list[Row]) -> None:
    """Where a ratio points against the two times, neither proves anything."""
    times = {row.id: row.latency_ms.typical for row in rows if row.status in ("ok", "interrupted")}
    for row in rows:
        if (versus := row.versus) and versus.verdict != "same":
            ours, theirs = times.get(row.id), times.get(versus.baseline)
            if ours and theirs and (ours < theirs) != (versus.ratio < 1):
                baseline, ratio = versus.baseline, ours / theirs
                row.versus = Versus(
                    baseline=baseline, ratio=ratio, low=None, high=None, verdict="unclear"
                )


def _correct_times(record: Record) -> None:
    """The first version moved a time by its ratio, and kept the width of the row's own interval."""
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
    record.rows = rows
    for model in record.models:
        model.baseline = baselines.get((model.name, model.target), model.baseline)


def _from_samples(row: Row) -> Row:
    own = replace(row, versus=None, versus_fastest=None)
    if row.generations and row.latency_ms.time:
        summarize_row(own, row.generations)
    return own


def _contradicts(stored: Latency, own: Latency) -> bool:
    if not (stored.low and stored.high and own.typical):
        return False
    return not stored.low / ROUNDING <= own.typical <= stored.high * ROUNDING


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
