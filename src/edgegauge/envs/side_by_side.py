"""Runs jobs that each keep one core busy in a child process, several at a time."""

import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from edgegauge.envs.waiting import STOP

# Of the machine's memory. Workers and other programs need the rest.
USABLE_MEMORY = 0.5


def side_by_side(jobs: Sequence[Callable[[], object]], job_bytes: int) -> None:
    """Run as many at once as cores and memory allow. An error or Ctrl-C stops them all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = USABLE_MEMORY * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    # The thread of one target among several already has the event that Ctrl-C sets.
    inherited = STOP.get()
    stop = inherited or threading.Event()

    def run(job: Callable[[], object]) -> None:
        STOP.set(stop)
        job()

    pool = ThreadPoolExecutor(max(1, min(cores or 1, int(memory // job_bytes))))
    try:
        for future in [pool.submit(contextvars.copy_context().run, run, job) for job in jobs]:
            future.result()
    finally:
        if not inherited:
            stop.set()
        pool.shutdown(cancel_futures=True)
