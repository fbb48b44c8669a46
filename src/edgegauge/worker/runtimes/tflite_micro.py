"""TFLite Micro's interpreter, built for the host. Its times are the host's, not a board's."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    Adapter,
    Backend,
    Option,
    Placement,
    Runtime,
    Sample,
    UnsupportedError,
)

# Pages of the arena that are never touched cost nothing. The wheel's default, ten times the
# model, is too little for small models with large activations.
ARENA_MARGIN_BYTES = 256 << 20
# With less, the allocator does not fit itself, and the interpreter crashes before it can say so.
MIN_ARENA_BYTES = 512
# kTfLiteAbort, from a streaming model: -9 in older releases, and 15 now.
NOT_ENOUGH_DATA = (-9, 15)
MAX_CALLS_A_RESULT = 10_000


def interpreter_for(model: bytes, arena: int, variables: int, *, keep_tensors: bool = False) -> Any:
    """The wheel's native object. Its Python wrapper unpacks the whole model each time."""
    from tflite_micro.python.tflite_micro import _runtime

    if arena < MIN_ARENA_BYTES:
        raise UnsupportedError(
            f"an arena of {arena} bytes is too small for the interpreter's own allocator; "
            "`edgegauge micro` finds the smallest that works"
        )
    modes = _runtime.PythonInterpreterConfig
    mode = modes.kPreserveAllTensors if keep_tensors else modes.kAllocationRecording
    return _runtime.InterpreterWrapper(model, [], arena, variables, mode, 0)


class TfliteMicro(Adapter):
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        from tflite_micro.python.tflite_micro import _version, runtime  # noqa: F401

        return str(_version.__version__).split("-")[0]

    def load(self) -> None:
        from tflite_micro.python.tflite_micro import runtime

        with open(self.job.model, "rb") as file:
            self._model = file.read()
        self._variables = runtime.count_resource_variables(self._model)

    def prepare(self) -> None:
        self._arena = int(self.job.options.get("arena", len(self._model) + ARENA_MARGIN_BYTES))
        self._interpreter = interpreter_for(self._model, self._arena, self._variables)
        run = self._interpreter.Invoke

        def invoke() -> None:
            if status := run():
                self._stream_on(status)

        self.invoke = invoke

    def set_inputs(self, sample: Sample) -> None:
        self._sample = sample
        for index, value in enumerate(sample.values()):
            self._interpreter.SetInputTensor(value, index)

    def read_outputs(self) -> Sample:
        read = self._interpreter.GetOutputTensor
        return {name: read(index).copy() for index, name in enumerate(self.job.outputs)}

    def _stream_on(self, status: int) -> None:
        """Until there is a result. Each further frame is the sample, rotated by one more place."""
        calls = 1
        while status in NOT_ENOUGH_DATA and calls < MAX_CALLS_A_RESULT:
            for index, value in enumerate(self._sample.values()):
                frame = value.take(np.arange(calls, calls + value.size), mode="wrap")
                self._interpreter.SetInputTensor(frame.reshape(value.shape), index)
            status, calls = self._interpreter.Invoke(), calls + 1
        if status:
            raise RuntimeError(f"Invoke returned status {status} in call {calls}")

    def placement(self) -> Placement:
        return Placement("host", "fp32", threads=1)


RUNTIME = Runtime(
    name="tflite-micro",
    title="TFLite Micro",
    module="tflite_micro",
    package="tflite-micro",
    install="pip install --pre tflite-micro (Linux x86-64 only)",
    formats=("tflite",),
    backends=(
        Backend(
            "host",
            "its reference kernels on this processor",
            sets_threads=False,
            one_thread=True,
            slow=True,
            caveat="this is the host's time, not a microcontroller's",
        ),
    ),
    default_backends=("host",),
    options=(Option("arena", "the arena's size in bytes", kind="count"),),
    # The limit of TFLite Micro's own generic benchmark.
    suits_up_to_bytes=2_000_000,
    profiler="edgegauge.worker.profilers.tflite_micro",
    adapter=TfliteMicro,
    import_runtime=TfliteMicro.import_runtime,
)
