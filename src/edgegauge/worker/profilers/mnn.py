"""MNN has no profiler, but calls back before and after each operator."""

from __future__ import annotations

import re
from time import perf_counter_ns
from typing import Any

from edgegauge.worker.adapter import UnsupportedError
from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.mnn import MnnSession, choose_api

METHOD = "A clock read in MNN's callbacks around each operator. Raster moves data between layouts."
WEIGHTED = re.compile("Convolution|Deconvolution|MatMul|InnerProduct")
# MNN counts its "flops", which are multiply-accumulates, in these.
MEGA = 1_000_000


class MnnProfiler(MnnSession, Profiler):
    def prepare(self) -> None:
        if self.job.backend != "cpu":
            raise UnsupportedError("MNN's Python callbacks do not wait for a GPU")
        if choose_api(self.job.model, self.job.options["api"]) == "module":
            raise UnsupportedError("MNN's Module API has no callbacks for operators in Python")
        super().prepare()
        self._described: list[Event] = []
        self._marks: list[int] = []
        marks, run = self._marks, self._interpreter.runSessionWithCallBackInfo

        def mark(tensors: Any, operator: Any) -> bool:
            marks.append(perf_counter_ns())
            return True

        def invoke() -> None:
            marks.clear()
            if code := run(self._session, mark, mark):
                raise RuntimeError(f"runSession returned {code}")

        self.invoke = invoke

    def last_events(self) -> list[Event]:
        if not self._described:
            self._interpreter.runSessionWithCallBackInfo(self._session, self._begin, self._end)
        spans = zip(self._described, self._marks[::2], self._marks[1::2], strict=True)
        return [event._replace(ns=end - start) for event, start, end in spans]

    def _begin(self, tensors: Any, operator: Any) -> bool:
        kind, shapes = operator.getType(), [tensor.getShape() for tensor in tensors]
        count = round(MEGA * operator.getFlops()) if WEIGHTED.search(kind) else 0
        self._described.append(
            Event(kind, 0, names=(operator.getName(),), inputs=shapes, multiply_accumulates=count)
        )
        return True

    def _end(self, tensors: Any, operator: Any) -> bool:
        shapes = [tensor.getShape() for tensor in tensors]
        self._described[-1] = self._described[-1]._replace(outputs=shapes)
        return True


PROFILER = MnnProfiler
