"""MNN, through its session API."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from edgegauge.worker import cpu
from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    FallbackError,
    Option,
    Placement,
    Reference,
    Runtime,
    Sample,
    UnsupportedError,
)

# MNNForwardType. The CPU reports 13 when its AVX or Armv8.2 extension is in use.
FORWARD_TYPES = {"cpu": 0, "metal": 1, "cuda": 2, "opencl": 3, "opengl": 6, "vulkan": 7}
CPU_TYPES = (0, 13)
TITLES = {
    "metal": "Metal",
    "cuda": "CUDA",
    "opencl": "OpenCL",
    "opengl": "OpenGL",
    "vulkan": "Vulkan",
}
PRECISIONS = {"fp32": "high", "fp16": "low", "auto": "normal"}
INFO_BACKENDS, INFO_THREADS = 2, 4
HINT_WINOGRAD_MEMORY = 3
# On a GPU the thread count carries these flags instead.
GPU_TUNING = {"none": 1, "heavy": 2, "wide": 4, "normal": 8, "fast": 16}
ERRORS = {1: "out of memory", 2: "operator not supported", 3: "shapes or weights are missing"}


class Mnn(Adapter):
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        # MNN.tools is never imported: it installs a package and uploads usage data.
        import MNN

        return str(MNN.version())

    def load(self) -> None:
        import MNN

        self._interpreter = MNN.Interpreter(self.job.model)

    def prepare(self) -> None:
        interpreter, options = self._interpreter, self.job.options
        self._on_cpu = self.job.backend == "cpu"
        if options.get("winograd") == "off":
            interpreter.setSessionHint(HINT_WINOGRAD_MEMORY, 0)
        if options.get("cache") == "on":
            interpreter.setCacheFile(os.path.join(self.job.cache_folder, "kernels.mnncache"))
        config = session_config(self.job.backend, self.job.threads, options)
        session = self._session = interpreter.createSession(config)
        self._inputs = {
            name: interpreter.getSessionInput(session, name) for name in self.job.inputs
        }
        shapes = {name: value.shape for name, value in self.job.inputs.items()}
        if any(self._inputs[name].getShape() != shape for name, shape in shapes.items()):
            for name, shape in shapes.items():
                interpreter.resizeTensor(self._inputs[name], shape)
            interpreter.resizeSession(session)
        if options.get("cache") == "on":
            interpreter.updateCacheFile(session, 0)
        self._outputs = {n: interpreter.getSessionOutput(session, n) for n in self.job.outputs}
        self._staging = {name: _host_twin(tensor) for name, tensor in self._inputs.items()}
        self._results = {name: _host_twin(tensor) for name, tensor in self._outputs.items()}
        run = interpreter.runSession

        def invoke() -> None:
            if code := run(session):
                raise RuntimeError(
                    f"runSession returned {code} ({ERRORS.get(code, 'see the log')})"
                )
            # A GPU session only enqueues.
            if not self._on_cpu:
                self._download()

        self.invoke = invoke

    def set_inputs(self, sample: Sample) -> None:
        for name, value in sample.items():
            staging = self._staging[name]
            staging.getNumpyData().reshape(-1)[...] = value.reshape(-1)
            self._inputs[name].copyFrom(staging)

    def read_outputs(self) -> Sample:
        if self._on_cpu:
            self._download()
        return {name: np.array(host.getNumpyData()) for name, host in self._results.items()}

    def placement(self) -> Placement:
        backend, asked = self.job.backend, self.job.options["precision"]
        forward_type = int(self._interpreter.getSessionInfo(self._session, INFO_BACKENDS))
        if not self._on_cpu:
            if forward_type in CPU_TYPES:
                raise FallbackError(
                    f"this build or machine has no {TITLES[backend]}, "
                    "so the model would have run on the CPU"
                )
            return Placement(backend, None if asked == "auto" else asked)
        # The count comes back as an int's bits in a float.
        bits = np.float32(self._interpreter.getSessionInfo(self._session, INFO_THREADS))
        half = asked == "fp16" and cpu.has_arm_fp16()
        return Placement("cpu", "fp16" if half else "fp32", int(bits.view(np.int32)))

    def _download(self) -> None:
        for name, tensor in self._outputs.items():
            tensor.copyToHostTensor(self._results[name])


def session_config(backend: str, threads: int | None, options: dict[str, str]) -> dict[str, object]:
    config = {"backend": FORWARD_TYPES[backend], "precision": PRECISIONS[options["precision"]]}
    if "tuning" in options:
        config["numThread"] = GPU_TUNING[options["tuning"]]
    elif backend == "cpu" and threads:
        config["numThread"] = threads
    return config


def _host_twin(tensor: Any) -> Any:
    import MNN

    twin = MNN.Tensor(tensor, tensor.getDimensionType())
    try:
        twin.getNumpyData()
    except Exception:
        raise UnsupportedError("MNN's Python API cannot pass int8 or int16 tensors") from None
    return twin


def _gpu(name: str) -> Backend:
    title = TITLES[name]
    remedy = f"needs a build of MNN with {title}; the Linux wheel has only the CPU"
    return Backend(name, f"the GPU through {title}", "gpu", sets_threads=False, remedy=remedy)


RUNTIME = Runtime(
    name="mnn",
    title="MNN",
    module="MNN",
    package="MNN",
    install="pip install MNN",
    formats=("mnn",),
    backends=(Backend("cpu", "the CPU backend"), *map(_gpu, TITLES)),
    default_backends=("cpu",),
    options=(
        Option("precision", "float arithmetic", tuple(PRECISIONS), "fp32"),
        Option("winograd", "large Winograd tiles for convolutions", SWITCH, "on", ("cpu",)),
        Option("tuning", "search for work-group sizes", tuple(GPU_TUNING), "wide", ("opencl",)),
        Option(
            "cache",
            "keep tuned kernels in a file",
            SWITCH,
            "off",
            ("opencl", "vulkan", "metal"),
            start_only=True,
        ),
    ),
    references=(Reference("cpu", (("winograd", "off"),)),),
    profiler="edgegauge.worker.profilers.mnn",
    adapter=Mnn,
    import_runtime=Mnn.import_runtime,
)
