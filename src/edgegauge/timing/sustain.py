"""`--sustain`: one worker under load for a long time, watched in windows."""

import math
import statistics
import time
from collections.abc import Callable

from edgegauge.record.schema import Window
from edgegauge.runners.pool import WorkerPool
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Measurement, run_alone
from edgegauge.timing.thermal import ThermalMonitor

# The load pauses between windows while the sensors are read, so they are few and long.
WINDOWS, MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 120, 0.25, 60.0
MAX_CALLS_A_WINDOW = 2_000_000
NS_PER_MS = 1e6


def sustain(
    pool: WorkerPool,
    thermal: ThermalMonitor,
    measurement: Measurement,
    seconds: float,
    rate: float | None,
    report: Callable[[float], None],
) -> None:
    """Add to the candidate's `windows`, and report the fraction done after each."""
    length = min(max(seconds / WINDOWS, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS)
    samples = measurement.calls.sustained or measurement.calls.samples
    units = measurement.calls.sustained_units

    def work(worker: ResidentWorker) -> None:
        call_seconds = units * measurement.call_seconds
        started, elapsed = time.monotonic(), 0.0
        while elapsed < seconds:
            missed, sample = None, len(measurement.windows) % len(samples)
            if rate:
                paced = worker.time_paced(math.ceil(rate * length), rate, call_seconds)
                times, missed = paced.calls_ns, paced.missed
                sample = paced.last_frame % len(samples)
            else:
                calls = min(math.ceil(length / max(call_seconds, 1e-9)), MAX_CALLS_A_WINDOW)
                times = worker.time_calls(sample, calls, call_seconds)
            call_seconds, elapsed = statistics.fmean(times) / 1e9, time.monotonic() - started
            window = Window(
                seconds=round(elapsed, 2),
                calls=len(times),
                median_ms=statistics.median(times) / NS_PER_MS / units,
                max_ms=max(times) / NS_PER_MS / units,
                missed=missed,
                state=thermal.observe(),
            )
            measurement.windows.append(window)
            report(min(1, elapsed / seconds))
        measurement.recheck(worker, sample)

    run_alone(pool, measurement, samples, work)
