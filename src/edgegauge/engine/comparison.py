"""Gives rows their ratios, and times that agree with those ratios.

Every series of every group is another chance of a false verdict, so they share one `alpha`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgegauge.engine.series import RowSeries, series_of
from edgegauge.engine.summary import latency_of
from edgegauge.record.schema import Estimator, Latency, Row, Versus
from edgegauge.stats import ratio
from edgegauge.stats.intervals import ALPHA
from edgegauge.stats.paired import EQUAL, Estimate, estimate

# From a row, and whether a series' parts are to be added up.
SeriesOf = Callable[[Row, bool], Sequence[RowSeries]]


class Timed(NamedTuple):
    series: RowSeries
    latency: Latency


def compare_groups(
    groups: Sequence[Sequence[Row]],
    alpha: float = ALPHA,
    *,
    named: bool = False,
    series: SeriesOf = series_of,
) -> Row | None:
    """Rank each group's rows: against its first if the user `named` them, else the fastest.

    Return the baseline, if all the rows have the same one.
    """
    tables = [table for group in groups for table in _side_by_side(group, series) if table]
    contests = max(1, sum(len(table) > 1 for table in tables))
    baselines = [_rank(table, named, alpha / contests) for table in tables]
    for number, group in enumerate(groups, 1):
        for result in (row.llm for row in group if row.llm):
            result.group = number
    return baselines[0] if len(baselines) == 1 else None


def compare_pairs(
    pairs: Sequence[tuple[Row, Row]], alpha: float = ALPHA, *, keeps_own_time: bool = False
) -> None:
    """Compare each row with its own baseline.

    The baseline's time stays as it is, and the row's follows from the ratio. For one pair,
    `keeps_own_time` turns that round.
    """
    tables = _side_by_side([*{id(row): row for pair in pairs for row in pair}.values()])
    for table in tables:
        of = {id(each.series.row): each for each in table}
        timed = [(of[id(a)], of[id(b)]) for a, b in pairs if id(a) in of and id(b) in of]
        estimates = [estimate(ours.series.samples, base.series.samples) for ours, base in timed]
        ratios = ratio.with_intervals(estimates, alpha / len(tables))
        for (ours, base), paired, found in zip(timed, estimates, ratios, strict=True):
            ours.series.figures.versus = _versus(ours, base, found)
            if paired and keeps_own_time:
                _derive_time(base, ours, EQUAL.over(paired))
            elif paired:
                _derive_time(ours, base, paired)


def _side_by_side(rows: Sequence[Row], find: SeriesOf = series_of) -> list[list[Timed]]:
    """Return one table for each series, with the rows that were timed in it."""
    whole = any(row.program for row in rows)
    tables: list[list[Timed]] = []
    for column in zip(*(find(row, whole) for row in rows), strict=True):
        tables.append([])
        for series in (series for series in column if series.generations):
            latency = series.stored or latency_of(series.timed)
            series.store(latency)
            tables[-1].append(Timed(series, latency))
    return tables


def _rank(table: Sequence[Timed], named: bool, alpha: float) -> Row:
    ranking = ratio.rank([each.series.samples for each in table], 0 if named else None, alpha)
    baseline = table[ranking.baseline]
    for each, found in zip(table, ranking.ratios, strict=True):
        each.series.figures.versus = _versus(each, baseline, found)
    # Only the fastest keeps its own time. The others were timed at other moments, and the
    # machine's speed would show in theirs.
    paired = [(each, found) for each, found in zip(table, ranking.estimates, strict=True) if found]
    fastest, theirs = min(paired, key=lambda pair: pair[1].log)
    for each, ours in paired:
        if each is not fastest:
            _derive_time(each, fastest, ours.over(theirs))
    # Ratios to a slow baseline do not say whether the winner beats the runner-up.
    if fastest is not baseline and len(table) > 2:
        _compare_with_fastest(table, fastest, baseline, alpha)
    return baseline.series.row


def _compare_with_fastest(
    table: Sequence[Timed], fastest: Timed, baseline: Timed, alpha: float
) -> None:
    samples = [each.series.samples for each in table]
    ranking = ratio.rank(samples, table.index(fastest), alpha, by_data=True)
    for each, found in zip(table, ranking.ratios, strict=True):
        ours, best = each.latency.typical, fastest.latency.typical
        if found and found.high and ours and best and each is not baseline:
            # Around the quotient of the times shown, so that the pair has one figure.
            centre, half_width = math.log(ours / best), math.log(found.high / found.ratio)
            found = ratio.with_verdict(centre, centre - half_width, centre + half_width)
            each.series.figures.versus_fastest = _versus(each, fastest, found)


def _versus(ours: Timed, baseline: Timed, found: ratio.Ratio | None) -> Versus | None:
    row, other = ours.series.row, baseline.series.row
    estimator: Estimator = "paired-processes" if row.program or other.program else "paired-rounds"
    return found and Versus(baseline=other.id, estimator=estimator, **found._asdict())


def _derive_time(timed: Timed, anchor: Timed, paired: Estimate) -> None:
    """Give a series the anchor's time times their ratio, with an interval that has both errors.

    The interval also holds that of its own calls, since interference can bias a ratio.
    """
    latency, base, row = timed.latency, anchor.latency, timed.series.row
    if not (own := latency.typical) or not base.typical:
        return
    latency.time = ms = math.exp(paired.log) * base.typical
    latency.by_input = [each and each * ms / own for each in latency.by_input]
    row.with_copies_ms = row.with_copies_ms and row.with_copies_ms + ms - own
    # A time is no comparison, so it does not share the table's 5%.
    (alone,) = ratio.intervals_of([paired])
    if alone and alone.high and base.low and base.high and latency.low and latency.high:
        error = math.log(alone.high / alone.ratio)
        below = math.hypot(math.log(base.typical / base.low), error)
        above = math.hypot(math.log(base.high / base.typical), error)
        latency.low = min(latency.low, ms * math.exp(-below))
        latency.high = max(latency.high, ms * math.exp(above))
    else:
        latency.low = latency.high = None
    timed.series.store(latency)
