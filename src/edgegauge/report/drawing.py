"""Charts as shapes, with places in percent, so that text keeps its size at any width."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_TICKS = 5
# As many as page.css has.
COLOURS, DASHES = 8, 4
# An axis of a line chart is logarithmic from this ratio of its ends on.
MIN_LOG_SPREAD = 8
# In percent of the width: closer labels would overlap on a phone.
MIN_TICK_GAP = 12
# In percent of a phone's plot, which is about square: the room for one point's number.
BADGE_GAP = 8.5


class Tick(NamedTuple):
    at: float
    text: str


class Axis:
    def __init__(
        self, values: Sequence[float], *, log: bool = False, from_zero: bool = False
    ) -> None:
        self._log = log
        low, high = (self._bend(end(values)) for end in (min, max))
        margin = 0.06 * (high - low) or 0.05 * abs(high) or 1
        self._low, self._high = 0 if from_zero else low - margin, high + margin

    def place(self, value: float) -> float:
        return round(100 * (self._bend(value) - self._low) / (self._high - self._low), 2)

    def value_at(self, percent: float) -> float:
        bent = self._low + percent / 100 * (self._high - self._low)
        return 10**bent if self._log else bent

    def ticks(self, unit: str = "") -> list[Tick]:
        low, high = self.value_at(0), self.value_at(100)
        if self._log and high > 8 * low:
            powers = range(math.floor(self._low), math.ceil(self._high) + 1)
            rounds = [
                [v for p in powers for m in ms if low <= (v := m * 10.0**p) <= high]
                for ms in ((1, 2, 5), (1, 3), (1,))
            ]
            values = next((each for each in rounds if len(each) <= MAX_TICKS), rounds[-1][::2])
        else:
            power = 10 ** math.floor(math.log10((high - low) / MAX_TICKS))
            step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) < MAX_TICKS)
            values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return [Tick(self.place(value), f"{value:.10g}{unit}") for value in values]

    def _bend(self, value: float) -> float:
        return math.log10(max(value, 1e-9)) if self._log else value


@dataclass
class Strip:
    """One row of a chart. Its text says in words what its shapes show."""

    label: str
    text: str
    is_best: bool = False
    # Each with its start and its width.
    bars: Sequence[tuple[float, float]] = ()
    # An end below 0 or above 100 is off the axis, and is drawn as an arrow.
    whisker: tuple[float, float] | None = None
    dot: float | None = None
    # As SVG's points, in a box of 100 by 100.
    area: str = ""
    line: str = ""


class Point(NamedTuple):
    label: str
    text: str
    x: float
    y: float
    # The ends of its interval in y.
    whisker: tuple[float, float] | None = None


class Reading(NamedTuple):
    """A time at one size, with its interval."""

    size: int
    ms: float
    low: float | None
    high: float | None


class Line(NamedTuple):
    label: str
    colour: int
    dash: int
    points: Sequence[Point]


@dataclass
class Chart:
    title: str
    caption: str
    strips: Sequence[Strip] = ()
    ticks: Sequence[Tick] = ()
    # A line to compare with.
    rule: float | None = None
    # What the successive bars of a strip stand for.
    legend: Sequence[str] = ()
    # For a scatter plot.
    points: Sequence[Point] = ()
    y_ticks: Sequence[Tick] = field(default_factory=list)
    # For a line chart.
    lines: Sequence[Line] = ()
    # Upright lines across it.
    marks: Sequence[Tick] = ()
    x_title: str = ""


def badge_places(points: Sequence[Point]) -> list[tuple[float, float]]:
    """Return a place for each point's number: on the point, or the nearest that hides no other."""
    steps = range(-int(100 / BADGE_GAP), int(100 / BADGE_GAP) + 1)
    moves = sorted(((x, y) for x in steps for y in steps), key=lambda move: math.hypot(*move))
    taken: list[tuple[float, float]] = []
    for point in points:
        near = ((point.x + BADGE_GAP * x, point.y + BADGE_GAP * y) for x, y in moves)
        free = (
            (round(x, 2), round(y, 2))
            for x, y in near
            if 0 <= x <= 100 and 0 <= y <= 100
            if all(math.dist((x, y), other) >= BADGE_GAP - 0.1 for other in taken)
        )
        taken.append(next(free, (point.x, point.y)))
    return taken


def polyline(xs: Sequence[float], heights: Sequence[float]) -> str:
    return " ".join(f"{x:.1f},{100 - y:.0f}" for x, y in zip(xs, heights, strict=True))


def scatter(
    title: str,
    caption: str,
    points: Sequence[tuple[str, float, float, float | None, float | None]],
    quantity: str = "latency",
    unit: str = "ms",
) -> Chart:
    """Each has a label, its quantity, and an accuracy from 0 to 1 with its interval."""
    times = [ms for _, ms, *_ in points]
    is_log = 0 < MIN_LOG_SPREAD * min(times) <= max(times)
    across = Axis(times, log=is_log, from_zero=not is_log)
    up = Axis([100 * value for point in points for value in point[2:] if value is not None])
    placed = [
        Point(
            label,
            f"{share:.2%} at {ms:.3g} {unit}",
            across.place(ms),
            100 - up.place(100 * share),
            None
            if low is None or high is None
            else (100 - up.place(100 * high), 100 - up.place(100 * low)),
        )
        for label, ms, share, low, high in points
    ]
    y_ticks = [Tick(100 - at, text) for at, text in up.ticks("%")]
    x_title = f"{quantity}, on a logarithmic scale" if is_log else quantity
    return Chart(
        title,
        caption,
        ticks=across.ticks(f" {unit}"),
        points=placed,
        y_ticks=y_ticks,
        x_title=x_title,
    )


def line_chart(
    title: str,
    caption: str,
    x_title: str,
    groups: Sequence[tuple[str, Mapping[str, Sequence[Reading]]]],
) -> Chart:
    """Each group has a label and a colour. Its lines have a name each, and a dash for that name."""
    readings = [each for _, lines in groups for line in lines.values() for each in line]
    sizes = sorted({each.size for each in readings})
    # One wide interval must not flatten all the lines.
    times = [
        min(max(value, each.ms / 2), 2 * each.ms)
        for each in readings
        for value in (each.ms, each.low, each.high)
        if value
    ]
    log_x, log_y = (0 < MIN_LOG_SPREAD * min(each) <= max(each) for each in (sizes, times))
    across, up = Axis(sizes, log=log_x), Axis(times, log=log_y, from_zero=not log_y)

    def height(ms: float) -> float:
        return round(100 - up.place(ms), 2)

    def placed(each: Reading) -> Point:
        whisker = (height(each.high), height(each.low)) if each.low and each.high else None
        text = f"{each.ms:.4g} ms"
        return Point(str(each.size), text, across.place(each.size), height(each.ms), whisker)

    names = list(dict.fromkeys(name for _, lines in groups for name in lines))
    drawn = [
        Line(
            f"{label}, {name}" if name else label,
            number % COLOURS,
            # Where dashes are not needed for names, they tell a repeated colour apart.
            (names.index(name) if names[1:] else number // COLOURS) % DASHES,
            [placed(each) for each in sorted(line, key=lambda each: each.size)],
        )
        for number, (label, lines) in enumerate(groups)
        for name, line in lines.items()
    ]
    ticks: list[Tick] = []
    for size in sizes:
        if not ticks or across.place(size) - ticks[-1].at >= MIN_TICK_GAP:
            ticks.append(Tick(across.place(size), str(size)))
    if log_x and log_y:
        caption += " Both scales are logarithmic."
    elif log_x or log_y:
        caption += f" The scale of {'size' if log_x else 'time'} is logarithmic."
    y_ticks = [Tick(100 - at, text) for at, text in up.ticks(" ms")]
    return Chart(title, caption, ticks=ticks, y_ticks=y_ticks, lines=drawn, x_title=x_title)
