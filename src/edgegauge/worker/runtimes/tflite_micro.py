"""TFLite Micro's interpreter, built for the host. Its times are the host's, not a board's."""

from __future__ import annotations

import os

from edgegauge.worker.adapter import Adapter, Backend, Option, Placement, Runtime, Sample

# Pages of the arena that are never touched cost nothing. The wheel's default, ten times the
# model, is too little for small models with large activations.
ARENA_MARGIN_BYTES = 256 << 20


class TfliteMicro(Adapter):
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        from tflite_micro.python.tflite_micro import _version, runtime  # noqa: F401

        return str(_version.__version__).split("-")[0]

    def load(self) -> None:
        with open(self.job.model, "rb") as file:
            self._model = file.read()

    def prepare(self) -> None:
        from tflite_micro.python.tflite_micro import runtime

        roomy = os.path.getsize(self.job.model) + ARENA_MARGIN_BYTES
        arena = int(self.job.options.get("arena", roomy))
        self._interpreter = runtime.Interpreter.from_bytes(self._model, arena_size=arena)
        run = self._interpreter._interpreter.Invoke

        def invoke() -> None:
            if status := run():
                raise RuntimeError(f"Invoke returned status {status}")

        self.invoke = invoke

    def set_inputs(self, sample: Sample) -> None:
        for index, value in enumerate(sample.values()):
            self._interpreter.set_input(value, index)

    def read_outputs(self) -> Sample:
        read = self._interpreter.get_output
        return {name: read(index).copy() for index, name in enumerate(self.job.outputs)}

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
            caveat="this is the host's time, not a microcontroller's",
        ),
    ),
    default_backends=("host",),
    options=(Option("arena", "the arena's size in bytes", kind="count"),),
    # The limit of TFLite Micro's own generic benchmark.
    suits_up_to_bytes=2_000_000,
    adapter=TfliteMicro,
    import_runtime=TfliteMicro.import_runtime,
)
