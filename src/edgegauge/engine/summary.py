"""From raw generations to the figures of a row."""

import statistics
from collections.abc import Iterable, Sequence

from edgegauge.engine.series import series_of
from edgegauge.record.schema import (
    DeviceState,
    Generation,
    Latency,
    Paced,
    Row,
    Summary,
    Sustained,
    Window,
)
from edgegauge.runners.resident_worker import PacedCalls
from edgegauge.runners.worker import Loaded
from edgegauge.stats.latency import Turns, steady, summarize
from edgegauge.stats.timeline import trace_course

NS_PER_MS = 1e6


def summarize_row(row: Row, generations: list[Generation]) -> None:
    row.generations = generations
    row.throttled = any(generation.throttling for generation in generations)
    row.load_ms = _median_ms(generation.load_ns for generation in generations)
    row.prepare_ms = _median_ms(generation.prepare_ns for generation in generations)
    row.first_ms = _median_ms(generation.first_ns for generation in generations)
    for series in series_of(row):
        series.store(latency_of(series.timed))
    if copies := _median_ms(time for generation in generations for time in generation.copies_ns):
        row.with_copies_ms = (row.latency_ms.typical or 0) + copies


def summarize_quick_calls(row: Row, loaded: Loaded, calls_ns: list[int]) -> None:
    """Give figures to a row that was timed only for a moment, by the worker that checked it."""
    times = (loaded.load_ns, loaded.prepare_ns, loaded.first_ns)
    row.load_ms, row.prepare_ms, row.first_ms = (_median_ms([time]) for time in times)
    row.latency_ms = _latency([[calls_ns]])


def latency_of(generations: Sequence[Generation]) -> Latency:
    if summaries := [generation.summary for generation in generations if generation.summary]:
        return _from_summaries(summaries)
    if not generations or not all(generation.turns_ns for generation in generations):
        return Latency()
    return _latency([each.turns_ns for each in generations], [each.inputs for each in generations])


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
