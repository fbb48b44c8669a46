"""What a reader must know before trusting a figure."""

import statistics
from collections.abc import Iterator, Sequence

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.page import notes_on_page_row
from edgegauge.record.schema import Machine, Row
from edgegauge.record.timing import Timing
from edgegauge.stats.settling import drift
from edgegauge.targets import raspberry_pi
from edgegauge.targets.device_info import DeviceInfo
from edgegauge.targets.topology import spell_cores
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.thermal import ThermalMonitor

# Room for the clock's coarseness and a runtime's housekeeping thread.
SPARE_BUSY_CORES = 0.5
# Percent. Battery savers commonly start at 15 to 20.
LOW_BATTERY = 25


def warnings_on_device(device: DeviceInfo, thermal: ThermalMonitor) -> Iterator[str]:
    machine = device.machine
    if device.sensors.firmware.is_unreadable:
        yield f"{machine.target} {raspberry_pi.UNREADABLE}"
    if len(thermal.screens) > 1:
        yield (
            f"the screen of {machine.target} went from {' to '.join(thermal.screens[:3])}, which "
            'changes the speed of many phones. Turn on "Stay awake" in its developer options.'
        )
    if machine.emulated:
        yield f"{machine.target} is an emulator, so its times say nothing of real hardware."
    battery = thermal.latest and thermal.latest.battery
    if battery and battery.percent < LOW_BATTERY:
        yield (
            f"{machine.target} has {battery.percent}% of its battery left, and may be saving "
            "power by running slower. Charge it first."
        )
    if thermal.gave_up_on and thermal.max_wait:
        yield (
            f"{machine.target} did not cool within {thermal.max_wait:g} s "
            f"({thermal.gave_up_on}), and was measured as it was. Raise --cool-wait."
        )


def notes_on_setup(
    row: Row, checked: CheckedCandidate, machine: Machine, from_program: Sequence[str] = ()
) -> Iterator[str]:
    """Yield the notes on where and how it ran, which also hold for a row with no generations."""
    setup, applied = checked.setup, row.applied
    assert setup and checked.loaded
    for earlier in checked.passed_over:
        if earlier.error:
            what = " > ".join(earlier.route) if earlier.route != checked.route else ""
            what = what or (earlier.setup.backend.name if earlier.setup else "")
            yield f"{what} was tried first: {earlier.reason}"
    yield from checked.output_check.notes if checked.output_check else ()
    yield from checked.loaded.notes
    yield from from_program
    if setup.backend.caveat:
        yield setup.backend.caveat
    if applied.checked_only:
        yield f"it has no time, since the device is emulated on the CPU ({applied.device})"
    if applied.total_nodes and applied.delegated_nodes != applied.total_nodes:
        share = f"{applied.delegated_nodes} of {applied.total_nodes}"
        pieces = f", in {applied.pieces} pieces" if (applied.pieces or 0) > 1 else ""
        yield f"only {share} nodes run on {applied.backend}{pieces}"
    elif setup.backend.shares_with_cpu and not applied.total_nodes:
        yield f"layers that {applied.backend} lacks run on the CPU, and their number is not known"
    for key, value in row.asked.options.items():
        if value != "auto" and applied.options.get(key, value) != value:
            yield f"{key}={value} did not apply here; it ran with {applied.options[key]}"
    yield from notes_on_page_row(row, machine.browser) if machine.browser else ()
    yield from _notes_on_threads(row, len(setup.cores) or machine.cores)


def notes_on_row(
    row: Row, checked: CheckedCandidate, measurement: Measurement, machine: Machine, timing: Timing
) -> Iterator[str]:
    yield from notes_on_setup(row, checked, machine, measurement.notes)
    setup = measurement.setup
    allowed = {core for generation in row.generations for core in generation.cores}
    if setup.cores and allowed != {*setup.cores}:
        got = f"cores {spell_cores(allowed)}" if allowed else "cores that could not be read back"
        yield f"it ran on {got}, not on the {spell_cores(setup.cores)} asked for"
    if causes := [generation.throttling for generation in row.generations if generation.throttling]:
        share = f"{len(causes)} of {len(row.generations)} generations"
        yield f"the device was throttled in {share}: {causes[-1]}"
    if row.program and (timing.rate or timing.sustain):
        yield "a maker's program keeps its own timing, so --rate and --sustain pass it over"
    yield from _notes_on_sampling(row, measurement)
    turns, inputs = zip(*((each.turns_ns, each.inputs) for each in row.generations), strict=True)
    if not row.program and (change := drift(turns, inputs)):
        trend = "was still speeding up; raise --warmup" if change < 1 else "slows down with use"
        yield f"late calls took {change:.2f} times as long as early ones: it {trend}"


def _notes_on_sampling(row: Row, measurement: Measurement) -> Iterator[str]:
    if measurement.is_dropped and not measurement.max_generations:
        count = len(row.generations)
        yield f"it cannot win, so it was timed in only {count} generation{'s' if count > 1 else ''}"
    met = {sample for generation in row.generations for sample in generation.inputs}
    inputs = len(measurement.calls.samples)
    if met and len(met) < inputs and len(row.generations) > 1:
        yield (
            f"only {len(met)} of the {inputs} inputs were timed; if the cost depends on the input, "
            "measure for longer"
        )


def _notes_on_threads(row: Row, cores: int) -> Iterator[str]:
    asked, applied = row.asked.threads, row.applied
    if not applied.threads_controlled or not isinstance(asked, int):
        return
    if applied.threads and applied.threads != asked:
        threads = f"{applied.threads} thread{'s' if applied.threads > 1 else ''}"
        yield f"it uses {threads}, not the {asked} asked for"
    elif asked > cores:
        yield f"{asked} threads share {cores} core{'s' if cores > 1 else ''}"
    busy = statistics.median([each.busy_cores or 0 for each in row.generations] or [0])
    if busy > asked + SPARE_BUSY_CORES:
        yield f"it kept {busy:.1f} cores busy, with threads={asked}"
