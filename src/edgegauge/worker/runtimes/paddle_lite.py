"""Paddle-Lite's light predictor, on a .nb file that was optimised for the backend."""

from __future__ import annotations

import numpy as np

from edgegauge.worker.adapter import Adapter, Backend, Placement, Runtime, Sample, UnsupportedError


class PaddleLite(Adapter):
    # Its memory planner may reuse an input's buffer.
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        if int(np.__version__.partition(".")[0]) > 1:
            raise UnsupportedError(
                "under NumPy 2 Paddle-Lite fills its inputs with wrong values; use a Python with "
                "NumPy 1, such as the one from `edgegauge install paddle-lite`"
            )
        from paddlelite import lite

        return str(lite.Opt().version()).removeprefix("v")

    def load(self) -> None:
        from paddlelite import lite

        config = lite.MobileConfig()
        config.set_model_from_file(self.job.model)
        self._threads = None
        if self.job.threads and hasattr(config, "set_threads"):
            config.set_threads(self.job.threads)
            self._threads = config.threads()
        self._predictor = lite.create_paddle_predictor(config)

    def prepare(self) -> None:
        # Kernels are prepared in the first call.
        self._inputs = {name: self._predictor.get_input_by_name(name) for name in self.job.inputs}
        self.invoke = self._predictor.run

    def set_inputs(self, sample: Sample) -> None:
        for name, value in sample.items():
            self._inputs[name].from_numpy(value)

    def read_outputs(self) -> Sample:
        read = self._predictor.get_output
        return {name: np.array(read(index).numpy()) for index, name in enumerate(self.job.outputs)}

    def placement(self) -> Placement:
        return Placement(self.job.backend, "fp32", self._threads)


X86 = Backend(
    "x86",
    "the x86 kernels",
    sets_threads=False,
    one_thread=True,
    formats=("nb:x86",),
    architectures=("x86_64",),
)
ARM = Backend(
    "arm", "the Arm kernels", formats=("nb:arm",), architectures=("aarch64", "arm64", "armv7l")
)

RUNTIME = Runtime(
    name="paddle-lite",
    title="Paddle-Lite",
    module="paddlelite",
    package="paddlelite",
    install="edgegauge install paddle-lite",
    formats=("nb:x86", "nb:arm"),
    backends=(X86, ARM),
    default_backends=("x86", "arm"),
    # Its math library would otherwise take every core for large products.
    environment=(("MKL_NUM_THREADS", "1"),),
    adapter=PaddleLite,
    import_runtime=PaddleLite.import_runtime,
)
