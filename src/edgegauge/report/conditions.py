"""On a page: the device's state, and the results of `--rate` and `--sustain`."""

import statistics
from collections.abc import Sequence

from edgegauge.record.schema import DeviceState, Machine, ModelRun, Paced, Row, Sustained, Window
from edgegauge.report import charts
from edgegauge.report.text import Column, Page, figure, filled, plural
from edgegauge.targets.topology import spell_cores

TIMELINE_ROWS = 12
BAR_CELLS = 20


def describe_machine(machine: Machine) -> str:
    kinds = " + ".join(
        f"{spell_cores(kind.cores)} at {(kind.max_khz or 0) / 1e6:.2f} GHz"
        for kind in machine.core_kinds
        if kind.max_khz and machine.core_kinds[1:]
    )
    locked = sorted({khz // 1000 for khz in machine.locked_khz.values()})
    parts = [
        machine.device,
        f"Android {machine.release}" if machine.system == "Android" else None,
        machine.cpu or machine.architecture,
        plural(machine.cores, "core") + (f" ({kinds})" if kinds else ""),
        f"locked at {'/'.join(map(str, locked))} MHz" if locked else None,
        "emulated" if machine.emulated else None,
    ]
    return ", ".join(filter(None, parts))


def describe_states(model: ModelRun) -> str:
    """Empty where the device has no sensors."""
    states = model.states
    governors = dict.fromkeys(c.governor for s in states for c in s.clocks if c.governor)
    battery = next((state.battery for state in reversed(states) if state.battery), None)
    parts = [
        _span("", [state.celsius for state in states]),
        _span("skin ", [state.skin_celsius for state in states]),
        f"governor {'/'.join(governors)}" if governors else None,
        f"battery {battery.percent}%{(' on power' if battery.plugged else '')}"
        if battery
        else None,
        f"waited {duration(model.cooling_seconds)} to cool" if model.cooling_seconds else None,
    ]
    return ", ".join(filter(None, parts))


def write_paced(page: Page, rows: Sequence[Row], labels: Sequence[str]) -> None:
    found = [(label, row, row.paced) for label, row in zip(labels, rows, strict=True) if row.paced]
    if not found:
        return
    rate, paced = found[0][2].rate, [each for _, _, each in found]
    page.heading(f"{rate:g} calls a second, each due within {figure(1000 / rate)} ms")
    slowdowns = [(p.latency_ms.median or 0) / (r.latency_ms.median or 1) for _, r, p in found]
    page.table(
        [
            Column("runtime", [label for label, _, _ in found]),
            Column("median ms", [figure(each.latency_ms.median) for each in paced], numeric=True),
            Column("p90 ms", [figure(each.latency_ms.p90) for each in paced], numeric=True),
            Column("max ms", [figure(each.latency_ms.max) for each in paced], numeric=True),
            Column("of tight loop", [f"{each:.2f}x" for each in slowdowns], numeric=True),
            Column(
                "missed",
                list(map(_missed, paced)),
                styles=["yellow" if each.missed else "green" for each in paced],
            ),
        ]
    )


def write_sustained(page: Page, label: str, sustained: Sustained) -> None:
    windows = sustained.windows
    load = f" at {sustained.rate:g} calls a second" if sustained.rate else ""
    page.heading(f"{label}, sustained for {duration(windows[-1].seconds)}{load}")
    page.say(_conclusion(sustained))
    page.draw(lambda: [charts.sustained(windows)])
    count = min(TIMELINE_ROWS, len(windows))
    groups = [
        windows[n * len(windows) // count : (n + 1) * len(windows) // count] for n in range(count)
    ]
    medians = [statistics.median(window.median_ms for window in group) for group in groups]
    states = [group[-1].state or DeviceState() for group in groups]
    columns = [
        Column("until", [duration(group[-1].seconds) for group in groups], numeric=True),
        Column("median ms", list(map(figure, medians)), numeric=True),
        Column(
            "",
            ["#" * round(BAR_CELLS * time / (max(medians) or 1)) for time in medians],
            terminal_only=True,
        ),
        Column("max ms", [figure(max(w.max_ms for w in group)) for group in groups], numeric=True),
        Column("missed", list(map(_missed_in, groups)), numeric=True),
        Column("°C", [figure(state.celsius) for state in states], numeric=True),
        Column("skin °C", [figure(state.skin_celsius) for state in states], numeric=True),
        Column("throttling", [state.throttling or "-" for state in states]),
    ]
    page.table(filled(columns))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s"


def _conclusion(sustained: Sustained) -> str:
    slowed, throttled = sustained.slowed_after, sustained.throttled_after
    course = f"From {figure(sustained.opening_ms)} ms to {figure(sustained.closing_ms)} ms"
    change = (
        "no lasting slowdown" if slowed is None else f"slower for good after {duration(slowed)}"
    )
    if throttled is not None:
        return f"{course}: {change}. The device throttled after {duration(throttled)}."
    if any(window.state for window in sustained.windows):
        return f"{course}: {change}. The device reported no throttling."
    return f"{course}: {change}. The device has no sensors to read."


def _span(name: str, values: Sequence[float | None]) -> str | None:
    ends = [f"{end(known):.0f}" for end in (min, max) if (known := [v for v in values if v])]
    return f"{name}{' to '.join(dict.fromkeys(ends))} °C" if ends else None


def _missed(paced: Paced) -> str:
    throttled = ", throttled" if paced.throttling else ""
    return f"{paced.missed} of {paced.frames} frames{throttled}"


def _missed_in(windows: Sequence[Window]) -> str:
    return "-" if windows[0].missed is None else str(sum(w.missed or 0 for w in windows))
