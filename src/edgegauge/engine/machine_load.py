"""Whether other work on the target disturbed the timing."""

import statistics
from collections.abc import Iterator, Mapping

from edgegauge.timing.measurement import Measurement

# A worker that has a core to itself gets over 0.97 of it.
MIN_CORE_FRACTION = 0.9
# In less time than this, one interruption would look like a busy machine.
MIN_KEPT_NS = 50_000_000
# Other programs' load that is worth a warning: in cores, and as a fraction of all the cores.
MIN_OTHER_CORES, MIN_OTHER_FRACTION = 0.4, 0.1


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
