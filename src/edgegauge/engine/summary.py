"""From raw generations to the figures of a row, and from rows to their comparison."""

import math
import statistics
from collections.abc import Iterable, Sequence

from edgegauge.record.schema import (
    DeviceState,
    Estimator,
    Generation,
    Latency,
    Paced,
    Row,
    Summary,
    Sustained,
    Versus,
    Window,
)
from edgegauge.runners.resident_worker import PacedCalls
from edgegauge.stats import ratio
from edgegauge.stats.intervals import ALPHA
from edgegauge.stats.latency import Turns, steady, summarize
from edgegauge.stats.paired import Estimate, Samples, estimate
from edgegauge.stats.timeline import trace_course
from edgegauge.timing.measurement import samples_of

NS_PER_MS = 1e6


def summarize_row(row: Row, generations: list[Generation]) -> None:
    row.generations = generations
    row.throttled = any(generation.throttling for generation in generations)
    row.load_ms = _median_ms(generation.load_ns for generation in generations)
    row.prepare_ms = _median_ms(generation.prepare_ns for generation in generations)
    row.first_ms = _median_ms(generation.first_ns for generation in generations)
    if summaries := [generation.summary for generation in generations if generation.summary]:
        row.latency_ms = _from_summaries(summaries)
    elif all(generation.turns_ns for generation in generations):
        row.latency_ms = _latency(
            [each.turns_ns for each in generations], [each.inputs for each in generations]
        )
        if copies := _median_ms(
            time for generation in generations for time in generation.copies_ns
        ):
            row.with_copies_ms = (row.latency_ms.typical or 0) + copies


def summarize_paced(rounds: Sequence[PacedCalls], rate: float, throttling: str | None) -> Paced:
    return Paced(
        rate=rate,
        frames=sum(each.frames for each in rounds),
        missed=sum(each.missed for each in rounds),
        latency_ms=_latency([[each.calls_ns] for each in rounds]),
        calls_ns=[each.calls_ns for each in rounds],
        responses_ns=[each.responses_ns for each in rounds],
        throttling=throttling,
    )


def summarize_sustained(
    windows: list[Window], before: DeviceState | None, rate: float | None
) -> Sustained:
    course = trace_course([window.median_ms for window in windows])
    readings = [(0.0, before), *((window.seconds, window.state) for window in windows)]
    return Sustained(
        rate=rate,
        started_from=before,
        windows=windows,
        opening_ms=course.opening,
        closing_ms=course.closing,
        throttled_after=next((at for at, state in readings if state and state.throttling), None),
        slowed_after=None if course.slowed_from is None else readings[course.slowed_from][0],
    )


def compare_rows(rows: Sequence[Row], alpha: float = ALPHA) -> Row | None:
    """Fills in `versus` for the rows of one model, and returns their baseline."""
    timed = [row for row in rows if row.generations]
    if not timed:
        return None
    named = any(row.named for row in rows)
    ranking = ratio.rank([_timings(row) for row in timed], 0 if named else None, alpha)
    baseline = timed[ranking.baseline]
    for row, found in zip(timed, ranking.ratios, strict=True):
        row.versus = _versus(row, baseline, found)
    pairs = zip(timed, ranking.estimates, strict=True)
    _align_times([(row, found) for row, found in pairs if found])
    _compare_with_fastest(timed, baseline, alpha)
    return baseline


def _compare_with_fastest(rows: Sequence[Row], baseline: Row, alpha: float) -> None:
    """Ratios to a slow baseline do not say whether the winner beats the runner-up."""
    fastest = min(rows, key=lambda row: row.latency_ms.typical or math.inf)
    if fastest is baseline or len(rows) < 3:
        return
    ranking = ratio.rank([_timings(row) for row in rows], rows.index(fastest), alpha, by_data=True)
    for row, found in zip(rows, ranking.ratios, strict=True):
        ours, best = row.latency_ms.typical, fastest.latency_ms.typical
        if found and found.high and ours and best and row is not baseline:
            # Around the quotient of the times shown, so that the pair has one figure.
            centre, half_width = math.log(ours / best), math.log(found.high / found.ratio)
            found = ratio.with_verdict(centre, centre - half_width, centre + half_width)
            row.versus_fastest = _versus(row, fastest, found)


def compare_pairs(pairs: Sequence[tuple[Row, Row]], alpha: float = ALPHA) -> None:
    """Each row against its own baseline, whose time stays as it is."""
    estimates = [estimate(_timings(row), _timings(baseline)) for row, baseline in pairs]
    ratios = ratio.with_intervals(estimates, alpha)
    for (row, baseline), each, found in zip(pairs, estimates, ratios, strict=True):
        row.versus = _versus(row, baseline, found)
        if each:
            _derive_time(row, baseline, each)


def compare_pair(row: Row, baseline: Row) -> None:
    compare_pairs([(row, baseline)])


def _timings(row: Row) -> Samples:
    return samples_of(row.generations, row.program is None)


def _versus(row: Row, baseline: Row, found: ratio.Ratio | None) -> Versus | None:
    estimator: Estimator = (
        "paired-processes" if row.program or baseline.program else "paired-rounds"
    )
    return found and Versus(baseline=baseline.id, estimator=estimator, **found._asdict())


def _align_times(rows: Sequence[tuple[Row, Estimate]]) -> None:
    """Keep the fastest row's own time, and derive the others' from their ratios to it.

    Their own times come from other moments, and the machine's speed would show in them.
    """
    fastest, theirs = min(rows, key=lambda pair: pair[1].log)
    for row, ours in rows:
        if row is not fastest:
            _derive_time(row, fastest, ours.over(theirs))


def _derive_time(row: Row, anchor: Row, paired: Estimate) -> None:
    """Give the row the anchor's time times their ratio, with an interval that has both errors.

    The interval also holds that of the row's own calls, since interference can bias a ratio.
    """
    latency, base, own = row.latency_ms, anchor.latency_ms, row.latency_ms.typical
    if not own or not base.typical:
        return
    latency.time = ms = math.exp(paired.log) * base.typical
    latency.by_input = [each and each * ms / own for each in latency.by_input]
    row.with_copies_ms = row.with_copies_ms and row.with_copies_ms + ms - own
    # A time is no comparison, so it does not share the table's 5%.
    (alone,) = ratio.with_intervals([paired])
    if not (alone and alone.high and base.low and base.high and latency.low and latency.high):
        latency.low = latency.high = None
        return
    error = math.log(alone.high / alone.ratio)
    below = math.hypot(math.log(base.typical / base.low), error)
    above = math.hypot(math.log(base.high / base.typical), error)
    latency.low = min(latency.low, ms * math.exp(-below))
    latency.high = max(latency.high, ms * math.exp(above))


def _latency(generations: Sequence[Turns], inputs: Sequence[Sequence[int]] = ()) -> Latency:
    figures = summarize(generations, inputs)._asdict()
    by_input = [time and time / NS_PER_MS for time in figures.pop("by_input")]
    latency = Latency(**{name: time and time / NS_PER_MS for name, time in figures.items()})
    latency.by_input = by_input
    latency.count = sum(len(steady(turns)) for turns in generations)
    return latency


def _from_summaries(summaries: Sequence[Summary]) -> Latency:
    counts = [summary.calls or 0 for summary in summaries]
    means = [summary.mean_ns for summary in summaries if summary.mean_ns is not None]
    weights = counts if all(counts) and len(counts) == len(means) else None
    medians = [summary.median_ns for summary in summaries if summary.median_ns]
    latency = Latency(
        mean=statistics.fmean(means, weights) / NS_PER_MS if means else None,
        median=_median_ms(medians),
        min=min((s.min_ns / NS_PER_MS for s in summaries if s.min_ns is not None), default=None),
        max=max((s.max_ns / NS_PER_MS for s in summaries if s.max_ns is not None), default=None),
        count=sum(counts) or None,
    )
    spread = summarize([[[centre]] for centre in medians or means])
    if spread.low and spread.high and latency.typical:
        latency.low = min(spread.low / NS_PER_MS, latency.typical)
        latency.high = max(spread.high / NS_PER_MS, latency.typical)
    return latency


def _median_ms(times: Iterable[int | None]) -> float | None:
    known = [time for time in times if time is not None]
    return statistics.median(known) / NS_PER_MS if known else None
