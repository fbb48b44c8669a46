"""ncnn's binding has no profiler, but an extractor computes only what it does not have yet."""

from __future__ import annotations

from time import perf_counter_ns
from typing import Any

from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.ncnn import PLUMBING_LAYERS, Ncnn

METHOD = (
    "Each layer's output is asked for in turn. That keeps every tensor in memory, and on a GPU "
    "adds a download to each layer."
)
# Without the unpacking and casting that only a caller needs.
AS_IT_IS = 1


class NcnnProfiler(Ncnn, Profiler):
    def prepare(self) -> None:
        super().prepare()
        self._layers = [
            (index, layer, layer.tops[0])
            for index, layer in enumerate(self._net.layers())
            if layer.type not in PLUMBING_LAYERS and layer.tops
        ]

    def last_events(self) -> list[Event]:
        on_gpu = self.job.backend == "vulkan"
        return [
            Event(
                layer.type,
                end - start,
                "cpu" if on_gpu and not layer.support_vulkan else None,
                index,
                inputs=list(map(self._shape, layer.bottoms)),
                outputs=list(map(self._shape, layer.tops)),
            )
            for (index, layer, _), start, end in zip(
                self._layers, self._marks[:-1], self._marks[1:], strict=True
            )
        ]

    def _shape(self, blob: int) -> list[int]:
        mat = self._extractor.extract(blob, AS_IT_IS)[1]
        sizes = [[0], [mat.w], [mat.h, mat.w], [mat.c, mat.h, mat.w], [mat.c, mat.d, mat.h, mat.w]]
        first, *rest = sizes[mat.dims]
        return [first * mat.elempack, *rest]

    def _run(self) -> None:
        self._extractor: Any = None
        extractor = self._extractor = self._net.create_extractor()
        extractor.set_light_mode(False)
        for name, mat in self._inputs.items():
            extractor.input(name, mat)
        marks = self._marks = [perf_counter_ns()]
        for _, _, top in self._layers:
            extractor.extract(top, AS_IT_IS)
            marks.append(perf_counter_ns())
        results = [extractor.extract(name) for name in self.job.outputs]
        if any(code for code, _ in results):
            raise RuntimeError("extracting an output failed")
        self._results = [mat for _, mat in results]


PROFILER = NcnnProfiler
