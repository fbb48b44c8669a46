"""From raw generations to the figures of a row, and from rows to their comparison."""

import statistics
from collections.abc import Iterable, Sequence

from edgegauge.measure.resident_worker import PacedCalls
from edgegauge.record.schema import (
    DeviceState,
    Generation,
    Latency,
    Paced,
    Row,
    Summary,
    Sustained,
    Versus,
    Window,
)
from edgegauge.stats import ratio
from edgegauge.stats.latency import Turns, steady, summarize
from edgegauge.stats.timeline import trace_course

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
        row.latency_ms = _latency([generation.turns_ns for generation in generations])
        if copies := _median_ms(
            time for generation in generations for time in generation.copies_ns
        ):
            row.with_copies_ms = (row.latency_ms.median or 0) + copies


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


def compare_rows(rows: Sequence[Row]) -> Row | None:
    """Fills in `versus` for the rows of one model, and returns their baseline."""
    timed = [row for row in rows if row.generations]
    if not timed:
        return None
    samples = [samples_of(row.generations, row.program is None) for row in timed]
    by_data = not any(row.named for row in rows)
    chosen = ratio.fastest(samples) if by_data else 0
    comparisons = ratio.count_comparisons(len(timed), baseline_chosen_by_data=by_data)
    for row, ours in zip(timed, samples, strict=True):
        if row is not timed[chosen] and (
            found := ratio.compare(ours, samples[chosen], comparisons)
        ):
            row.versus = Versus(baseline=timed[chosen].id, **found._asdict())
    return timed[chosen]


def samples_of(generations: Sequence[Generation], took_turns: bool) -> ratio.Samples:
    return ratio.Samples(
        {g.index: [[g.summary.mean_ns]] if g.summary else g.turns_ns for g in generations},
        pinned=all(len(generation.cores) == 1 for generation in generations),
        took_turns=took_turns,
        means_only=any(generation.summary for generation in generations),
    )


def _latency(generations: Sequence[Turns]) -> Latency:
    figures = summarize(generations)._asdict()
    latency = Latency(**{name: time and time / NS_PER_MS for name, time in figures.items()})
    latency.count = sum(len(steady(turns)) for turns in generations)
    return latency


def _from_summaries(summaries: Sequence[Summary]) -> Latency:
    counts = [summary.calls or 0 for summary in summaries]
    means = [summary.mean_ns for summary in summaries]
    medians = [summary.median_ns for summary in summaries if summary.median_ns]
    latency = Latency(
        mean=statistics.fmean(means, counts if all(counts) else None) / NS_PER_MS,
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
