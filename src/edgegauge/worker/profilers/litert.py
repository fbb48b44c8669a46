"""LiteRT's profiler, which only its C API has."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p

from edgegauge.worker.adapter import Job, Sample, UnsupportedError
from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes._litert_compiled import LiteRtCompiledModel

METHOD = "LiteRT's profiler, in whole microseconds. A delegate's kernels have its own names."
OPERATOR, DELEGATE_KERNELS = 2, (4, 8)


class RawEvent(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("kind", c_int),
        ("start_us", c_uint64),
        ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6),
        ("node", c_uint64),
        ("subgraph", c_uint64),
        ("source", c_int),
    )


class LiteRtProfiler(LiteRtCompiledModel, Profiler):
    # So that the last call's events are cleared before each call, untimed.
    overwrites_inputs = True

    def __init__(self, job: Job) -> None:
        if job.backend not in ("xnnpack", "builtin", "reference", "gpu") or "ops" in job.options:
            raise UnsupportedError(
                "LiteRT's profiler takes no external delegate or custom operator; "
                "use program=PATH/benchmark_model"
            )
        super().__init__(job)

    def option_groups(self) -> dict[bytes, list[str]]:
        return {**super().option_groups(), b"runtime_options_string": ["enable_profiling = true"]}

    def prepare(self) -> None:
        super().prepare()
        self._profiler: c_void_p = self._get("CompiledModelGetProfiler", self._compiled)
        self._nodes = self.count_nodes()[1]

    def set_inputs(self, sample: Sample) -> None:
        super().set_inputs(sample)
        self._call("ResetProfiler", self._profiler)
        self._call("StartProfiler", self._profiler)

    def last_events(self) -> list[Event]:
        count = self._count("GetNumProfilerEvents", self._profiler)
        found, events = (RawEvent * count)(), []
        self._call("GetProfilerEvents", self._profiler, count, found)
        for raw in found:
            if raw.subgraph or raw.kind not in (OPERATOR, *DELEGATE_KERNELS):
                continue
            tag, ns = raw.tag.decode("utf-8", "replace"), 1000 * raw.elapsed_us
            if raw.kind != OPERATOR:
                events.append(Event(tag, ns, part="kernel"))
            elif raw.node >= self._nodes:
                events.append(Event(tag, ns, part="partition"))
            else:
                plain = "reference" if self.job.backend == "reference" else "builtin"
                events.append(Event(tag, ns, plain, raw.node))
        return events


PROFILER = LiteRtProfiler
