"""Warms a fresh worker up, with no more calls than it needs."""

import statistics

from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.stats.settling import has_settled, slow_opening
from edgegauge.timing.measurement import Contender

MAX_BURSTS = 20


def warm_up(
    contender: Contender, worker: ResidentWorker, first_ns: int, max_seconds: float
) -> list[int]:
    """The times of the calls after the first. `max_seconds` limits those of a slow model."""
    if contender.steady_calls == 1 and contender.warmup_calls is not None:
        # Single calls are too noisy, and too costly, to find the level again in every worker.
        calls = contender.warmup_calls
        return worker.time_calls(0, calls, contender.call_seconds) if calls else []
    known = 1e9 * contender.call_seconds if contender.generations else None
    # Where one call fills a turn, the first call is as good a burst as any.
    bursts, times = [[first_ns]] if contender.steady_calls == 1 else [], list[int]()
    while len(bursts) < MAX_BURSTS and not has_settled(bursts, known):
        steady_calls = contender.steady_calls
        if steady_calls == 1 and sum(times) / 1e9 + contender.call_seconds > max_seconds:
            break
        calls = max(0, contender.lead_in_calls - 1) + steady_calls
        times += worker.time_calls(0, calls, contender.call_seconds)
        bursts.append(times[-steady_calls:])
        if known is None:
            contender.call_seconds = statistics.median(bursts[-1]) / 1e9
    contender.warmup_calls = slow_opening(times)
    return times
