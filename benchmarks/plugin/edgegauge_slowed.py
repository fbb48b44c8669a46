"""ONNX Runtime with a planted slowdown. With this folder on the path, it is `-r slowed`."""

import time

from edgegauge.worker.adapter import Option
from edgegauge.worker.runtimes import onnxruntime


class Slowed(onnxruntime.OnnxRuntime):
    def prepare(self) -> None:
        super().prepare()
        run, extra = self.invoke, float(self.job.options["slower"])

        def slowly() -> None:
            start = time.perf_counter_ns()
            run()
            until = start + (1 + extra) * (time.perf_counter_ns() - start)
            while time.perf_counter_ns() < until:
                pass

        self.invoke = slowly


RUNTIME = onnxruntime.RUNTIME._replace(
    name="slowed",
    options=(*onnxruntime.RUNTIME.options, Option("slower", "extra time", default="0")),
    references=(),
    native=None,
    # Only where it is named.
    suits_up_to_bytes=1,
    adapter=Slowed,
)
