"""Whether other work on the target disturbed the timing."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from edgegauge.engine.series import series_of
from edgegauge.record.schema import Row
from edgegauge.stats.under_load import shift_under_load
from edgegauge.timing.measurement import Measurement

# A worker that has a core to itself gets over 0.97 of it.
MIN_CORE_FRACTION = 0.9
# In less time than this, one interruption would look like a busy machine.
MIN_KEPT_NS = 50_000_000
# Other programs' load that is worth a warning: in cores, and as a fraction of all the cores.
MIN_OTHER_CORES, MIN_OTHER_FRACTION = 0.4, 0.1


def note_shifts(rows: Sequence[Row]) -> None:
    """Say of each row whose ratio moved with the machine's speed that it did."""
    by_id = {row.id: row for row in rows}
    for row in rows:
        if not (row.versus and (baseline := by_id.get(row.versus.baseline))):
            continue
        # These have too few turns on each input to tell the machine's speed from.
        if row.llm or row.replay:
            continue
        if shift := shift_under_load(*(series_of(each)[0].samples for each in (row, baseline))):
            row.notes.append(
                f"its ratio moves with the machine's load: {shift.quick_ratio:.2f} while the "
                f"machine was quick, and {shift.slow_ratio:.2f} while it was "
                f"{shift.slowdown - 1:.0%} slower. Another run may give anything between"
            )


def warnings_on_load(measurements: Mapping[Measurement, str], cores: int) -> Iterator[str]:
    """Each candidate comes with its name."""
    turns = (turn for each in measurements for g in each.generations for turn in g.turns_ns)
    if sum(map(sum, turns)) < MIN_KEPT_NS:
        return
    loads = {
        generation.index: generation.other_load
        for measurement in measurements
        for generation in measurement.generations
        if generation.other_load is not None
    }
    load = statistics.fmean(loads.values()) if loads else 0
    if load >= max(MIN_OTHER_CORES, MIN_OTHER_FRACTION * cores):
        yield (
            f"The machine was busy: other programs used {min(load, cores):.1f} of its {cores} "
            "cores, so the times may be too long. Stop them and measure again."
        )
    shares = {
        name: statistics.fmean(busy)
        for measurement, name in measurements.items()
        # Only a GPU or an NPU gives a worker reason to wait.
        if measurement.setup.backend.device == "cpu"
        and (busy := [g.busy_cores for g in measurement.generations if g.busy_cores is not None])
    }
    if short := {name: share for name, share in shares.items() if share < MIN_CORE_FRACTION}:
        yield (
            f"{', '.join(short)} got only part of a core, down to {min(short.values()):.0%}, so "
            "the times include waiting. Stop other programs or lift the CPU quota, and measure "
            "again."
        )
