"""MNN, through its session API, or its Module API for the models that need that."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy as np

from edgegauge.worker import cpu
from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Approximation,
    Backend,
    FallbackError,
    Job,
    Option,
    Placement,
    Reference,
    Runtime,
    Sample,
    UnsupportedError,
)
from edgegauge.worker.runtimes._mnn_graph import why_module_api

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
# A session's own default. A module's is 1, which would make the two differ in more than the API.
DEFAULT_THREADS = 4


def import_runtime() -> str:
    # MNN.tools is never imported: it installs a package and uploads usage data.
    import MNN

    return str(MNN.version())


def choose_api(model: str, asked: str) -> str:
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        reason = why_module_api(data)
    if reason and asked == "session":
        raise UnsupportedError(f"MNN's session API cannot run {reason}; leave out api=session")
    return "module" if reason or asked == "module" else "session"


def make_adapter(job: Job) -> Adapter:
    is_module = choose_api(job.model, job.options["api"]) == "module"
    return MnnModule(job) if is_module else MnnSession(job)


class MnnSession(Adapter):
    overwrites_inputs = True
    import_runtime = staticmethod(import_runtime)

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
        config = schedule_config(self.job.backend, self.job.threads, options)
        session = self._session = interpreter.createSession(config)
        self._inputs = {
            name: interpreter.getSessionInput(session, name) for name in self.job.inputs
        }
        self.resize(self.job.inputs)
        if options.get("cache") == "on":
            interpreter.updateCacheFile(session, 0)
        run = interpreter.runSession

        def invoke() -> None:
            if not self._on_cpu:
                self._upload()
            if code := run(session):
                raise RuntimeError(
                    f"runSession returned {code} ({ERRORS.get(code, 'see the log')})"
                )
            # A GPU session only enqueues.
            if not self._on_cpu:
                self._download()

        self.invoke = invoke

    def resize(self, sample: Sample) -> None:
        self.job = self.job._replace(inputs=sample)
        interpreter, session = self._interpreter, self._session
        if any(self._inputs[name].getShape() != value.shape for name, value in sample.items()):
            for name, value in sample.items():
                interpreter.resizeTensor(self._inputs[name], value.shape)
            interpreter.resizeSession(session)
        self._outputs = {n: interpreter.getSessionOutput(session, n) for n in self.job.outputs}
        self._staging = {name: _host_twin(tensor) for name, tensor in self._inputs.items()}
        self._results = {name: _host_twin(tensor) for name, tensor in self._outputs.items()}

    def set_inputs(self, sample: Sample) -> None:
        for name, value in sample.items():
            self._staging[name].getNumpyData().reshape(-1)[...] = value.reshape(-1)
        if self._on_cpu:
            self._upload()

    def read_outputs(self) -> Sample:
        if self._on_cpu:
            self._download()
        return {name: np.array(host.getNumpyData()) for name, host in self._results.items()}

    def placement(self) -> Placement:
        forward_type = int(self._interpreter.getSessionInfo(self._session, INFO_BACKENDS))
        if not self._on_cpu and forward_type in CPU_TYPES:
            raise _fallback(self.job.backend)
        # The count comes back as an int's bits in a float.
        bits = np.float32(self._interpreter.getSessionInfo(self._session, INFO_THREADS))
        return _placement(self.job, "session", int(bits.view(np.int32)))

    def _upload(self) -> None:
        for name, tensor in self._inputs.items():
            tensor.copyFrom(self._staging[name])

    def _download(self) -> None:
        for name, tensor in self._outputs.items():
            tensor.copyToHostTensor(self._results[name])


class MnnModule(Adapter):
    # Also so that `set_inputs` releases the last outputs before every call.
    overwrites_inputs = True
    import_runtime = staticmethod(import_runtime)

    def __init__(self, job: Job) -> None:
        import MNN

        super().__init__(job)
        self._config = schedule_config(job.backend, job.threads, job.options)
        self._idle_threads = _count_threads()
        # A module does not say where it runs, and crashes on a backend that fails to start.
        if job.backend != "cpu":
            _, (has_started,) = MNN.Interpreter.createRuntime((self._config,))
            if not has_started:
                raise _fallback(job.backend)

    def load(self) -> None:
        import MNN

        job = self.job
        self._results: list[Any] = []
        manager = self._manager = MNN.nn.create_runtime_manager((self._config,))
        if job.options.get("winograd") == "off":
            manager.set_hint(HINT_WINOGRAD_MEMORY, 0)
        if job.options.get("cache") == "on":
            manager.set_cache(os.path.join(job.cache_folder, "kernels.mnncache"))
        self._module = MNN.nn.load_module_from_file(
            job.model, list(job.inputs), job.outputs, runtime_manager=manager
        )

    def prepare(self) -> None:
        """A module prepares each part of the graph in the first call that reaches it."""
        from MNN import expr

        declared = zip(self.job.inputs.items(), self._module.get_info()["inputs"], strict=True)
        self._staging, self._packed = {}, set()
        for (name, value), info in declared:
            if info.data_format == expr.NC4HW4:
                self._packed.add(name)
            order = expr.NCHW if name in self._packed else info.data_format
            self._staging[name] = expr.placeholder(list(value.shape), order, info.dtype)
        forward, on_cpu = self._module.forward, self.job.backend == "cpu"

        def invoke() -> None:
            self._results = forward(self._inputs)
            if not self._results:
                raise RuntimeError("the module returned no outputs")
            # A GPU only enqueues.
            if not on_cpu:
                self._results = [_on_host(result) for result in self._results]

        self.invoke = invoke
        if self.job.options.get("cache") == "on":
            self.set_inputs(self.job.inputs)
            invoke()
            self._manager.update_cache()

    def resize(self, sample: Sample) -> None:
        self.job = self.job._replace(inputs=sample)
        self.prepare()

    def set_inputs(self, sample: Sample) -> None:
        from MNN import expr

        # While an output is held, the next call has to plan all its memory again.
        self._results, self._inputs = [], []
        for name, staging in self._staging.items():
            if sample[name].size:
                staging.write(sample[name])
            is_packed = name in self._packed
            self._inputs.append(expr.convert(staging, expr.NC4HW4) if is_packed else staging)

    def read_outputs(self) -> Sample:
        return dict(zip(self.job.outputs, map(_as_array, self._results), strict=True))

    def placement(self) -> Placement:
        # A module does not tell its threads either, but its pool has started by now. The calling
        # thread is one of them. A build with OpenMP starts none until the first call.
        started = _count_threads() - self._idle_threads
        is_known = started > 0 or self.job.threads == 1
        return _placement(self.job, "module", started + 1 if is_known else None)


def schedule_config(
    backend: str, threads: int | None, options: dict[str, str]
) -> dict[str, object]:
    config = {"backend": FORWARD_TYPES[backend], "precision": PRECISIONS[options["precision"]]}
    if "tuning" in options:
        config["numThread"] = GPU_TUNING[options["tuning"]]
    else:
        config["numThread"] = (backend == "cpu" and threads) or DEFAULT_THREADS
    return config


def _placement(job: Job, api: str, threads: int | None) -> Placement:
    asked, options = job.options["precision"], (("api", api),)
    if job.backend != "cpu":
        return Placement(job.backend, None if asked == "auto" else asked, options=options)
    half = asked == "fp16" and cpu.has_arm_fp16()
    return Placement("cpu", "fp16" if half else "fp32", threads, options=options)


def _fallback(backend: str) -> FallbackError:
    return FallbackError(
        f"this build or machine has no {TITLES[backend]}, so the model would have run on the CPU"
    )


def _count_threads() -> int:
    """Of this process; 0 where the system does not say."""
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0


def _on_host(variable: Any) -> Any:
    """With its channels unpacked, and its values in the host's memory."""
    from MNN import expr

    if not variable.size:
        return variable
    if variable.data_format == expr.NC4HW4:
        variable = expr.convert(variable, expr.NCHW)
    variable.read()
    return variable


def _as_array(variable: Any) -> Any:
    from MNN import expr

    if not variable.size:
        return np.zeros(variable.shape, np.float32 if variable.dtype == expr.float else np.int32)
    # `read` gives a view that lasts only as long as its variable.
    host = _on_host(variable)
    return np.array(host.read())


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
    return Backend(
        name,
        f"the GPU through {title}",
        "gpu",
        sets_threads=False,
        remedy=remedy,
        shares_with_cpu=True,
    )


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
        Option("precision", "float precision", tuple(PRECISIONS), "fp32"),
        Option("winograd", "large Winograd tiles for convolutions", SWITCH, "on", ("cpu",)),
        Option("api", "the interface that runs the model", ("auto", "session", "module"), "auto"),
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
    # Its converter fuses the pattern around Erf, and the fused kernel is the form with tanh.
    approximates=(Approximation("GELU", ("erf", "gelu")),),
    profiler="edgegauge.worker.profilers.mnn",
    adapter=make_adapter,
    import_runtime=import_runtime,
)
