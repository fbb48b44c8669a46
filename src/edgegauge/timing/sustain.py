"""`--sustain`: one worker under load for a long time, watched in windows."""

import math
import statistics
import time
from collections.abc import Callable

from edgegauge.record.schema import Window
from edgegauge.runners.pool import Crew
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.timing.measurement import Contender, run_alone
from edgegauge.timing.thermal import Climate

# The load pauses between windows while the sensors are read, so they are few and long.
WINDOWS, SHORTEST_WINDOW_SECONDS, LONGEST_WINDOW_SECONDS = 120, 0.25, 60.0
MOST_CALLS_A_WINDOW = 2_000_000
NS_PER_MS = 1e6


def sustain(
    crew: Crew,
    climate: Climate,
    contender: Contender,
    seconds: float,
    rate: float | None,
    report: Callable[[float], None],
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Adds to the contender's `windows`, and reports the fraction done after each."""
    length = min(max(seconds / WINDOWS, SHORTEST_WINDOW_SECONDS), LONGEST_WINDOW_SECONDS)

    def work(worker: ResidentWorker) -> None:
        call_seconds, started, elapsed = contender.call_seconds, clock(), 0.0
        while elapsed < seconds:
            missed, sample = None, len(contender.windows) % len(contender.samples)
            if rate:
                paced = worker.time_paced(math.ceil(rate * length), rate, call_seconds)
                times, missed = paced.calls_ns, paced.missed
                sample = paced.last_frame % len(contender.samples)
            else:
                calls = min(math.ceil(length / max(call_seconds, 1e-9)), MOST_CALLS_A_WINDOW)
                times = worker.time_calls(sample, calls, call_seconds)
            call_seconds, elapsed = statistics.fmean(times) / 1e9, clock() - started
            window = Window(
                seconds=round(elapsed, 2),
                calls=len(times),
                median_ms=statistics.median(times) / NS_PER_MS,
                max_ms=max(times) / NS_PER_MS,
                missed=missed,
                state=climate.observe(),
            )
            contender.windows.append(window)
            report(min(1, elapsed / seconds))
        contender.recheck(worker, sample)

    run_alone(crew, contender, work)
