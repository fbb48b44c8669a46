"""`--rate`: calls as an app makes them, one for each frame, with the processor idle in between."""

import math
import random
from collections.abc import Iterator, Sequence
from functools import partial

from edgegauge.runners.pool import WorkerPool
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Measurement, run_alone
from edgegauge.timing.thermal import ThermalMonitor

# Fresh workers for each candidate, in shuffled order.
ROUNDS = 3
# For the governor to forget the loading, and settle on the clock that this rate earns.
LEAD_IN_SECONDS = 0.3
MIN_SECONDS, MIN_CALLS, MAX_FRAMES = 1.0, 5, 20_000


def pace(
    pool: WorkerPool,
    thermal: ThermalMonitor,
    measurements: Sequence[Measurement],
    rate: float,
    seconds: float,
    seed: int,
) -> Iterator[float]:
    """Add to each candidate's `paced`, and yield the fraction done before each worker."""
    shuffled = random.Random(seed)
    order = [
        each for _ in range(ROUNDS) for each in shuffled.sample(measurements, len(measurements))
    ]
    for index, measurement in enumerate(order):
        if measurement.failure:
            continue
        yield index / len(order)
        before = thermal.latest
        play = partial(_play, measurement, rate, seconds / len(order))
        run_alone(pool, measurement, measurement.calls.samples, play)
        causes = (state.throttling for state in (thermal.observe(), before) if state)
        measurement.paced_throttling = next(filter(None, causes), measurement.paced_throttling)


def _play(measurement: Measurement, rate: float, seconds: float, worker: ResidentWorker) -> None:
    seconds = max(MIN_SECONDS, seconds, MIN_CALLS * measurement.call_seconds)
    frames = min(max(MIN_CALLS, math.ceil(rate * seconds)), MAX_FRAMES)
    worker.time_paced(math.ceil(rate * LEAD_IN_SECONDS), rate, measurement.call_seconds)
    calls = worker.time_paced(frames, rate, measurement.call_seconds)
    measurement.recheck(worker, calls.last_frame % len(measurement.calls.samples))
    measurement.paced.append(calls)
