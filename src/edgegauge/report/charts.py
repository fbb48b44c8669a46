"""What each chart shows of a record. None where the record lacks it."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from edgegauge.record.profile import Profile
from edgegauge.record.schema import ModelRun, Row, Window
from edgegauge.record.tuning import Effect
from edgegauge.report.drawing import Axis, Chart, Strip, Tick, polyline, scatter
from edgegauge.report.phrases import describe_ratio, describe_time, full_labels
from edgegauge.report.standing import is_timed
from edgegauge.worker.tensors import Array

BINS, MAX_POINTS, MAX_TYPES = 80, 80, 12
# Past this spread the quick rows' bars would vanish, so they become dots on a log scale.
WIDEST_LINEAR = 25
MIN_CALLS = 8


def ranking(
    rows: Sequence[Row], labels: Sequence[str], best: Sequence[Row] = ()
) -> list[Chart | None]:
    times = [
        Timed(label, each.typical, each.low, each.high, any(row is other for other in best))
        for label, row in zip(labels, rows, strict=True)
        if is_timed(row) and (each := row.latency_ms).typical
    ]
    what = "All the captured calls" if any(row.replay for row in rows) else "The typical call"
    return [bars("Latency", f"{what}, with the 95% interval.", times)]


class Timed(NamedTuple):
    label: str
    ms: float
    low: float | None = None
    high: float | None = None
    is_best: bool = False


def bars(title: str, caption: str, times: Sequence[Timed]) -> Chart | None:
    if not times:
        return None
    values = [each.ms for each in times]
    is_wide = max(values) > WIDEST_LINEAR * min(values)
    # One wide interval must not flatten all the bars.
    ends = [min(max(end, t.ms / 2), 2 * t.ms) for t in times for end in (t.low, t.high) if end]
    axis, strips = Axis([*values, *ends], log=is_wide, from_zero=not is_wide), list[Strip]()
    for label, ms, low, high, is_best in times:
        strip = Strip(label, describe_time(ms), is_best=is_best and len(times) > 1)
        strip.bars, strip.dot = ((), axis.place(ms)) if is_wide else ([(0, axis.place(ms))], None)
        strip.whisker = (axis.place(low), axis.place(high)) if low and high else None
        strips.append(strip)
    caption += " The scale is logarithmic." if is_wide else ""
    return Chart(title, caption + _note_on_arrows(strips), strips, axis.ticks(" ms"))


def _note_on_arrows(strips: Sequence[Strip]) -> str:
    is_cut = any(each.whisker[0] < 0 or each.whisker[1] > 100 for each in strips if each.whisker)
    return " An arrow marks an interval that goes on past the axis." if is_cut else ""


def in_depth(rows: Sequence[Row], labels: Sequence[str], model: ModelRun) -> list[Chart | None]:
    calls = [
        (label, ms)
        for label, row in zip(labels, rows, strict=True)
        if len(ms := _calls(row)) >= MIN_CALLS
    ]
    return [_distributions(calls), cold_start(rows, labels), _timelines(calls), _batch(model)]


def cold_start(rows: Sequence[Row], labels: Sequence[str], best: Row | None = None) -> Chart | None:
    parts = [
        (label, [row.load_ms, row.prepare_ms or 0, row.first_ms], row is best)
        for label, row in zip(labels, rows, strict=True)
        if row.load_ms is not None and row.first_ms is not None
    ]
    if not parts:
        return None
    axis, strips = Axis([sum(times) for _, times, _ in parts], from_zero=True), []
    for label, times, is_best in parts:
        ends = [0, *map(axis.place, accumulate(times))]
        parts_drawn = [(ends[n], round(ends[n + 1] - ends[n], 2)) for n in range(len(times))]
        strips.append(Strip(label, describe_time(sum(times)), is_best, parts_drawn))
    caption = "From the file to the first result, in a fresh process."
    return Chart(
        "Cold start", caption, strips, axis.ticks(" ms"), legend=["load", "prepare", "first call"]
    )


def operators(profile: Profile) -> Chart:
    types = sorted(profile.types, key=lambda each: -each.share)[:MAX_TYPES]
    axis = Axis([100 * each.share for each in types], from_zero=True)
    strips = [
        Strip(
            f"{each.type} ({each.count})",
            f"{each.share:.1%}",
            bars=[(0, axis.place(100 * each.share))],
        )
        for each in types
    ]
    return Chart(
        "Where the time goes", "The fraction of each type of operator.", strips, axis.ticks("%")
    )


def effects(found: Sequence[Effect]) -> Chart:
    axis, strips = Axis([0.7, 1.4, *(each.ratio for each in found)], log=True), []
    for each in found:
        label = f"{each.family}, {each.option}={each.value}"
        strip = Strip(label, describe_ratio(each, with_interval=False), dot=axis.place(each.ratio))
        if each.low and each.high:
            strip.whisker = axis.place(each.low), axis.place(each.high)
        strips.append(strip)
    caption = (
        "The time with each change over that without it, on a logarithmic scale. Left is faster."
    )
    return Chart(
        "Effects", caption + _note_on_arrows(strips), strips, axis.ticks("x"), rule=axis.place(1)
    )


def accuracy(rows: Sequence[Row]) -> list[Chart | None]:
    points = [
        (label, row.latency_ms.typical, row.accuracy.headline[0] or 0, *row.accuracy.headline[1:])
        for label, row in zip(full_labels(rows), rows, strict=True)
        if row.accuracy and row.latency_ms.typical
    ]
    caption = "Up and to the left is better. The bars are 95% intervals."
    return [scatter("Accuracy against latency", caption, points)] if points else []


def sustained(windows: Sequence[Window]) -> Chart:
    warm = [(w.seconds, w.state.celsius) for w in windows if w.state and w.state.celsius]
    axis = Axis([window.seconds for window in windows], from_zero=True)
    strips = [_course("median", [(w.seconds, w.median_ms) for w in windows], axis, "ms")]
    strips += [_course("temperature", warm, axis, "°C")] if warm else []
    return Chart("Under load", "Each line has its own scale.", strips, axis.ticks(" s"))


def _calls(row: Row) -> Array:
    turns = (turn for generation in row.generations for turn in generation.turns_ns)
    ms: Array = np.fromiter(chain.from_iterable(turns), float).clip(1) / 1e6
    return ms


def _distributions(calls: Sequence[tuple[str, Array]]) -> Chart | None:
    if not calls:
        return None
    spans = [np.percentile(ms, [0, 5, 50, 95, 99]).tolist() for _, ms in calls]
    axis = Axis([span[end] for span in spans for end in (0, -1)], log=True)
    edges, strips = [axis.value_at(100 * n / BINS) for n in range(BINS + 1)], []
    for (label, ms), (_, low, median, high, _) in zip(calls, spans, strict=True):
        counts = np.histogram(ms, edges)[0]
        used = np.flatnonzero(counts)
        heights = [0, *(92 * counts[used[0] : used[-1] + 1] / counts.max()).tolist(), 0]
        xs = [100 * (n + 0.5) / BINS for n in range(used[0] - 1, used[-1] + 2)]
        text = f"{describe_time(low)} to {describe_time(high)}"
        strips.append(Strip(label, text, area=polyline(xs, heights), dot=axis.place(median)))
    caption = "All steady calls, on a log scale. The dot is the median; the text spans 90% of them."
    return Chart("Distribution", caption, strips, axis.ticks(" ms"))


def _timelines(calls: Sequence[tuple[str, Array]]) -> Chart | None:
    if not calls:
        return None
    strips = []
    for label, ms in calls:
        width = -(-len(ms) // MAX_POINTS)
        medians = np.median(ms[: len(ms) // width * width].reshape(-1, width), 1)
        line = polyline(
            np.linspace(0, 100, len(medians)).tolist(), (90 * medians / medians.max()).tolist()
        )
        text = f"{describe_time(medians.min())} to {describe_time(medians.max())}"
        strips.append(Strip(label, text, line=line))
    caption = (
        "Calls in the order made, each row from zero. Steps that rows share are the machine's."
    )
    return Chart("Over time", caption, strips, [Tick(0, "first"), Tick(100, "last")])


def _batch(model: ModelRun) -> Chart | None:
    series = {
        "processor": [(s.seconds, s.celsius) for s in model.states if s.celsius],
        "skin": [(s.seconds, s.skin_celsius) for s in model.states if s.skin_celsius],
    }
    if not any(points[1:] for points in series.values()):
        return None
    axis = Axis([state.seconds for state in model.states])
    strips = [_course(name, points, axis, "°C") for name, points in series.items() if points]
    return Chart("Temperature", "Read between generations.", strips, axis.ticks(" s"))


def _course(label: str, points: Sequence[tuple[float, float]], across: Axis, unit: str) -> Strip:
    values = [value for _, value in points]
    up = Axis(values, from_zero=unit == "ms")
    line = polyline([across.place(at) for at, _ in points], [*map(up.place, values)])
    return Strip(label, f"{min(values):.3g} to {max(values):.3g} {unit}", line=line)
