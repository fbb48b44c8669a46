"""The real LiteRT with one planted fault. With this folder on the path, it is `-r faulty`."""

import ctypes
import os
import time

import numpy as np

from edgegauge.worker.adapter import Backend, Option, Runtime
from edgegauge.worker.runtimes.litert import LiteRtInterpreter

INPUT_FAULTS = {
    "swapped_channels": lambda x: x[..., ::-1],
    "transposed": lambda x: x.swapaxes(1, 2).reshape(x.shape),
    "zero_point": lambda x: (x.view(np.uint8) ^ 128).view(x.dtype),
}
CALL_FAULTS = {
    "segfault": lambda: ctypes.string_at(0),
    "hang": lambda: time.sleep(3600),
    "flood": lambda: [os.write(1, b"x" * 65536) for _ in range(10**6)],
    "chatter": lambda: os.write(1, b"EGF1 a runtime's own words\n"),
    "exit": lambda: os._exit(0),
}
OUTPUT_FAULTS = {
    "nan": lambda y: y * np.nan,
    "garbage": lambda y: y[..., ::-1],
    "saturated": lambda y: np.full_like(y, 100),
    # Within the tolerance of int8.
    "slightly_off": lambda y: y * y.dtype.type(1.02) if y.dtype.kind == "f" else y ^ 3,
}
FAULTS = ("none", "zeroed_layer", "state_kept", *INPUT_FAULTS, *CALL_FAULTS, *OUTPUT_FAULTS)


class Faulty(LiteRtInterpreter):
    def __init__(self, job):
        super().__init__(job)
        self.fault, self.after, self.calls = job.options["fault"], int(job.options["after"]), 0
        if self.fault == "zeroed_layer":
            self.job = job._replace(model=with_a_zeroed_layer(job.model, job.cache_folder))

    def prepare(self):
        super().prepare()
        run, extra = self.invoke, float(self.job.options["slower"])

        def slowly():
            start = time.perf_counter_ns()
            run()
            until = start + (1 + extra) * (time.perf_counter_ns() - start)
            while time.perf_counter_ns() < until:
                pass

        def faultily():
            self.calls += 1
            if self.calls >= self.after and self.fault in CALL_FAULTS:
                CALL_FAULTS[self.fault]()
            run()

        self.invoke = slowly if self.fault == "none" else faultily

    def reset(self):
        if self.fault != "state_kept":
            super().reset()

    def set_inputs(self, sample):
        change = INPUT_FAULTS.get(self.fault, lambda x: x)
        super().set_inputs({name: np.asarray(change(x), order="C") for name, x in sample.items()})

    def read_outputs(self):
        change = OUTPUT_FAULTS.get(self.fault if self.calls >= self.after else "", lambda y: y)
        return {name: change(y).copy() for name, y in super().read_outputs().items()}


def with_a_zeroed_layer(path, folder):
    """A copy in which the middle one of the layers' weight tensors is all zeros."""
    from ai_edge_litert import schema_py_generated as schema

    with open(path, "rb") as file:
        content = bytearray(file.read())
    model = schema.Model.GetRootAs(content, 0)
    graph = model.Subgraphs(0)
    tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
    weights = [
        tensor
        for tensor in tensors
        if tensor.ShapeLength() >= 2 and model.Buffers(tensor.Buffer()).DataLength() > 64
    ]
    chosen = weights[len(weights) // 2]
    is_uint8 = chosen.Type() == schema.TensorType.UINT8
    zero = chosen.Quantization().ZeroPoint(0) if is_uint8 else 0
    model.Buffers(chosen.Buffer()).DataAsNumpy()[:] = zero
    copy = os.path.join(folder, "zeroed.tflite")
    with open(copy, "wb") as file:
        file.write(content)
    return copy


RUNTIME = Runtime(
    name="faulty",
    title="LiteRT with a planted fault",
    module="ai_edge_litert",
    package="ai-edge-litert",
    install="pip install ai-edge-litert",
    formats=("tflite",),
    backends=(Backend("xnnpack", "XNNPACK"), Backend("builtin", "builtin kernels")),
    default_backends=("xnnpack",),
    options=(
        Option("fault", "what goes wrong", FAULTS, "none"),
        Option("after", "the call from which on it does", default="1", kind="count"),
        Option("slower", "extra time, as a share of each call's", default="0"),
    ),
    # Only where it is named.
    suits_up_to_bytes=1,
    adapter=Faulty,
    import_runtime=Faulty.import_runtime,
)
