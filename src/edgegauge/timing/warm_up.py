"""Warms a fresh worker up, with no more calls than it needs."""

import statistics

from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.stats.settling import has_settled, slow_opening
from edgegauge.timing.measurement import Measurement

MAX_BURSTS = 20
# A browser optimises code only as it gets hot, in steps between which the time looks steady. Calls
# of up to 2 ms were at their level after 0.4 s, and those of 24 ms after 0.1 s.
MAX_COMPILING_SECONDS, COMPILING_BY_CALL_SECONDS = 0.45, 0.0025


def let_browser_optimise(measurement: Measurement, worker: ResidentWorker) -> None:
    """Call a script's model until its code is hot. These calls are too many to keep."""
    # The first call has often been the only one, and says little of the later ones.
    call = worker.time_calls(0, 1, measurement.call_seconds)[0] / 1e9
    spent, calls = call, 4
    while (left := min(MAX_COMPILING_SECONDS, COMPILING_BY_CALL_SECONDS / call) - spent) > call / 2:
        times = worker.time_calls(0, min(calls, round(left / call) or 1), call)
        spent, calls, call = spent + sum(times) / 1e9, 4 * calls, statistics.median(times) / 1e9
    if not measurement.generations:
        measurement.call_seconds = call


def warm_up(
    measurement: Measurement,
    worker: ResidentWorker,
    first_ns: int,
    max_seconds: float,
    *,
    is_fresh: bool,
) -> list[int]:
    """Return the times of the calls after the first. `max_seconds` limits a slow model's."""
    if samples := measurement.calls.warm_up_samples:
        return [ns for n in samples for ns in worker.time_calls(n, 1, measurement.call_seconds)]
    if measurement.setup.runtime.script:
        let_browser_optimise(measurement, worker)
    if measurement.steady_calls == 1 and measurement.warmup_calls is not None:
        # Single calls are too noisy, and too costly, to find the level again in every worker.
        calls = measurement.warmup_calls
        return worker.time_calls(0, calls, measurement.call_seconds) if calls else []
    known = 1e9 * measurement.call_seconds if measurement.generations else None
    # Where one call fills a turn, the first call is as good a burst as any.
    bursts, times = [[first_ns]] if measurement.steady_calls == 1 else [], list[int]()
    if not is_fresh and measurement.setup.uses_one_core and worker.cpu_times_ns:
        # So are the check's, unless they were mostly cold. On one core processor time is time.
        measurement.call_seconds = worker.cpu_times_ns[-1] / 1e9
        bursts = [] if measurement.lead_in_calls > 1 else [[ns] for ns in worker.cpu_times_ns[-3:]]
    while len(bursts) < MAX_BURSTS and not has_settled(bursts, known):
        steady_calls = measurement.steady_calls
        if steady_calls == 1 and sum(times) / 1e9 + measurement.call_seconds > max_seconds:
            break
        calls = max(0, measurement.lead_in_calls - 1) + steady_calls
        times += worker.time_calls(0, calls, measurement.call_seconds)
        bursts.append(times[-steady_calls:])
        if known is None:
            measurement.call_seconds = statistics.median(bursts[-1]) / 1e9
    # One that the check has warmed does not show what a fresh one needs.
    if is_fresh:
        measurement.warmup_calls = slow_opening(times)
    return times
