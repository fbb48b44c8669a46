"""The one timing loop. Every runtime's figures come from these lines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from time import perf_counter_ns, sleep

from edgegauge.worker.adapter import Adapter
from edgegauge.worker.tensors import Sample


def time_once(action: Callable[[], object]) -> int:
    start = perf_counter_ns()
    action()
    return perf_counter_ns() - start


def time_calls(adapter: Adapter, sample: Sample, calls: int) -> list[int]:
    """Nanoseconds for each call, from inputs in place to outputs readable."""
    invoke, clock, refill = adapter.invoke, perf_counter_ns, adapter.overwrites_inputs
    times = [0] * calls
    for index in range(calls):
        if refill or not index:
            adapter.set_inputs(sample)
        start = clock()
        invoke()
        times[index] = clock() - start
    return times


def time_copies(adapter: Adapter, sample: Sample, calls: int) -> list[int]:
    """Nanoseconds to copy the inputs in and the outputs out, around each of `calls` real calls."""
    times = []
    for _ in range(calls):
        copying_in = time_once(lambda: adapter.set_inputs(sample))
        adapter.invoke()
        times.append(copying_in + time_once(adapter.read_outputs))
    return times


def time_each(
    adapter: Adapter, samples: Iterable[Sample], *, reset: bool
) -> Iterator[tuple[int, Sample]]:
    """One call for each sample: its time, and its outputs."""
    for sample in samples:
        if reset:
            adapter.reset()
        adapter.set_inputs(sample)
        start = perf_counter_ns()
        adapter.invoke()
        yield perf_counter_ns() - start, adapter.read_outputs()


def time_paced(
    adapter: Adapter, samples: list[Sample], frames: int, period_ns: int
) -> list[tuple[int, int, int]]:
    """One call for each frame, skipping those that a newer one has overtaken.

    Of each call: its frame's number, its time, and the time from the frame's arrival until its
    outputs were read.
    """
    origin, frame, calls = perf_counter_ns(), 0, []
    while frame < frames:
        arrival = origin + frame * period_ns
        sleep(max(0, arrival - perf_counter_ns()) / 1e9)
        (computing,) = time_calls(adapter, samples[frame % len(samples)], 1)
        adapter.read_outputs()
        done = perf_counter_ns()
        calls.append((frame, computing, done - arrival))
        frame = max(frame + 1, (done - origin) // period_ns)
    # So that the rate holds across requests.
    sleep(max(0, origin + frames * period_ns - perf_counter_ns()) / 1e9)
    return calls
