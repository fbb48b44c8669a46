"""A model's fit on a microcontroller, on a page."""

from collections import Counter
from collections.abc import Sequence

from edgegauge.record.profile import Arena, Budget, FirmwareRun, Fit, NpuEstimate
from edgegauge.record.schema import Row
from edgegauge.report.operators import write_profile
from edgegauge.report.text import Column, Page, count, figure, plural

MAX_FALLBACKS_LISTED = 12


def write_fits(page: Page, rows: Sequence[Row]) -> None:
    for row in rows:
        if row.profile:
            write_profile(page, "On the host", row.profile)
        if row.fit:
            _write_fit(page, row.fit)


def write_firmware(page: Page, run: FirmwareRun) -> None:
    page.heading(f"Firmware on QEMU's {run.board}" if run.board else "Firmware")
    streaming = f", over the {run.calls} calls of one result" if run.calls > 1 else ""
    if not run.ticks:
        page.say("It printed 0 ticks for everything, so its build has no timer.", "yellow")
    elif run.instructions:
        page.say(f"{run.instructions:,} instructions{streaming}. They are not cycles.")
    else:
        clock = f", {figure(run.ms)} ms by the firmware's own clock" if run.ms else ""
        page.say(f"{run.ticks:,} ticks{clock}{streaming}.")
    totals: Counter[str] = Counter()
    for operator in run.operators:
        totals[operator.type] += operator.ticks
    each = [(f"#{n} {op.type}", op.ticks) for n, op in enumerate(run.operators)]
    for heading, lines in (("operator", each), ("type", totals.most_common())) if run.ticks else ():
        shares = [f"{ticks / (run.ticks or 1):.1%}" for _, ticks in lines]
        page.table(
            [
                Column(heading, [name for name, _ in lines]),
                Column("ticks", [f"{ticks:,}" for _, ticks in lines], numeric=True),
                Column("share", shares, numeric=True),
            ]
        )
    if run.arena:
        _write_arena(page, "Arena in the firmware", run.arena)


def _write_fit(page: Page, fit: Fit) -> None:
    if fit.arena:
        _write_arena(page, "Arena on the host, whose pointers have 64 bits", fit.arena)
    page.gap()
    if fit.smallest_arena_bytes:
        page.say(f"The smallest arena that runs it is {fit.smallest_arena_bytes:,} bytes.", "bold")
    page.say(f"The model takes {fit.model_bytes:,} bytes.")
    if calls := fit.calls_per_result:
        later = ", ".join(map(str, dict.fromkeys(calls[1:])))
        page.say(f"It streams: {plural(calls[0], 'call')} to the first result, then {later} each.")
    if fit.unsupported_operators:
        page.say(f"TFLite Micro lacks {', '.join(fit.unsupported_operators)}.", "red")
    page.code(fit.resolver or "")
    if fit.npu:
        _write_npu(page, fit.npu)
    if fit.firmware:
        write_firmware(page, fit.firmware)
    page.gap()
    for budget in fit.budgets:
        verdict, style = ("pass  ", "green") if budget.fits else ("FAIL  ", "red")
        page.say(_describe_budget(budget), lead=verdict, lead_style=style)


def _describe_budget(budget: Budget) -> str:
    asked = f"--{budget.memory} {budget.limit_bytes:,} bytes"
    if budget.needed_bytes is None:
        return f"{asked}: its need is unknown, since the model did not run"
    return f"{asked}: it needs {budget.needed_bytes:,} ({budget.basis})"


def _write_arena(page: Page, heading: str, arena: Arena) -> None:
    page.heading(heading)
    lines = [
        ("in use", arena.total_bytes, ""),
        ("non-persistent", arena.non_persistent_bytes, ""),
        ("persistent", arena.persistent_bytes, ""),
        *((f"  {a.category}", a.used_bytes, str(a.count)) for a in arena.allocations),
    ]
    page.table(
        [
            Column("part", [name for name, _, _ in lines]),
            Column("bytes", [f"{size:,}" for _, size, _ in lines], numeric=True),
            Column("allocations", [number for _, _, number in lines], numeric=True),
        ]
    )


def _write_npu(page: Page, npu: NpuEstimate) -> None:
    page.heading(f"Estimates for {npu.accelerator}, by Vela {npu.vela}")
    system = f"{npu.system}, {npu.memory_mode}, {npu.clock_hz / 1e6:g} MHz"
    page.say(f"{system}: Vela's defaults, not your board", lead="  system     ")
    page.say(
        f"{npu.npu_operators} on the NPU, {npu.cpu_operators} on the CPU", lead="  operators  "
    )
    if npu.cycles:
        work = f"{npu.cycles:,} cycles, {figure(npu.ms)} ms, {count(npu.multiply_accumulates)} MACs"
        page.say(
            work + (", without the CPU's part" if npu.cpu_operators else ""), lead="  time       "
        )
    else:
        page.say("none: the NPU takes only int8 and int16 operators", "yellow", "  time       ")
    sizes = {"SRAM": npu.sram_bytes, "DRAM": npu.dram_bytes, "flash": npu.flash_bytes}
    used = [f"{name} {size / 1024:.2f} KiB" for name, size in sizes.items() if size]
    page.say(", ".join([*used, f"file {npu.compiled_bytes:,} bytes"]), lead="  memory     ")
    for fallback in npu.fallbacks[:MAX_FALLBACKS_LISTED]:
        page.say(fallback, lead="  on the CPU ")
    if more := npu.fallbacks[MAX_FALLBACKS_LISTED:]:
        page.say(f"{len(more)} more, which --json lists", lead="  on the CPU ")
