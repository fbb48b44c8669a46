"""What a runtime's profiler implements, and what it reports of each operator.

A profiler's module has a class `PROFILER`. If the runtime writes a trace, in place of answering
after each call, it also has `read_trace(text)`, which gives the events of every call.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.worker.adapter import Adapter

__all__ = ["Event", "Profiler"]


class Event(NamedTuple):
    """One operator of the main graph in one call. What runs inside it has no event of its own."""

    type: str
    ns: int
    # None: the backend that the candidate runs on.
    backend: str | None = None
    # Its position in the file's graph, or the file's names for what it computes.
    node: int | None = None
    names: Sequence[str] = ()
    # "operator"; a delegate's whole "partition"; or a "kernel" of the partition before it.
    part: str = "operator"
    inputs: Sequence[Sequence[int]] = ()
    outputs: Sequence[Sequence[int]] = ()
    multiply_accumulates: int | None = None
    implementation: str | None = None


class Profiler(Adapter):
    """Its `invoke` makes a profiled call."""

    def last_events(self) -> list[Event]:
        return []

    def end_trace(self) -> str | None:
        """The path of the trace of all calls so far."""
        return None
