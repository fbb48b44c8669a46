"""LiteRT. Its Interpreter serves the CPU; settings that only the C API has go through that."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    DeclinedError,
    FallbackError,
    Job,
    Native,
    NativeApi,
    Option,
    Placement,
    Reference,
    Runtime,
    Sample,
    UnsupportedError,
)

RESOLVERS = {
    "xnnpack": "AUTO",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
    "external": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
}
INTERPRETER_BACKENDS = tuple(RESOLVERS)
MAVEN = "https://dl.google.com/android/maven2/com/google/ai/edge/litert"


class LiteRtInterpreter(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import ai_edge_litert.interpreter

        return str(ai_edge_litert.__version__)

    def load(self) -> None:
        from ai_edge_litert import interpreter as api

        self._interpreter = api.InterpreterWithCustomOps(
            custom_op_registerers=self._custom_op_registerers(),
            model_path=self.job.model,
            num_threads=self.job.threads,
            experimental_op_resolver_type=api.OpResolverType[RESOLVERS[self.job.backend]],
        )

    @property
    def _native(self) -> Any:
        # The public methods build dictionaries on every call. No reference to this is kept before
        # allocation, since the wrapper would take it for a live view of a tensor.
        return self._interpreter._interpreter

    def prepare(self) -> None:
        self._inputs = [int(index) for index in self._native.InputIndices()]
        self._outputs = [int(index) for index in self._native.OutputIndices()]
        for index, value in zip(self._inputs, self.job.inputs.values(), strict=True):
            if tuple(self._native.TensorSize(index, 0)) != value.shape:
                self._interpreter.resize_tensor_input(index, value.shape)
        # After the resize: a delegate plans for the shapes that it first sees.
        if self.job.backend == "external":
            self._delegate = self._load_delegate()
            self._native.ModifyGraphWithDelegate(self._delegate._get_native_delegate_pointer())
        self._interpreter.allocate_tensors()
        self.invoke = functools.partial(self._native.Invoke, 0)

    def resize(self, sample: Sample) -> None:
        if self.job.backend == "external":
            super().resize(sample)
            return
        self.job = self.job._replace(inputs=sample)
        # It holds a reference to the wrapper, which would prevent the allocation.
        del self.invoke
        self.prepare()

    def set_inputs(self, sample: Sample) -> None:
        for index, value in zip(self._inputs, sample.values(), strict=True):
            self._native.SetTensor(index, value.astype(np.bytes_) if value.dtype == "O" else value)

    def read_outputs(self) -> Sample:
        values = (np.asarray(self._native.GetTensor(index, 0)) for index in self._outputs)
        return dict(zip(self.job.outputs, values, strict=True))

    def placement(self) -> Placement:
        backend = self.job.backend
        threads = self.job.threads or 1
        if backend in ("builtin", "reference"):
            return Placement(backend, "fp32", threads)
        delegated, total = _count_delegated(self._native)
        if not delegated:
            name = "XNNPACK" if backend == "xnnpack" else "the delegate"
            raise DeclinedError(
                f"{name} takes none of the {total} operators, "
                "so the model would have run on the builtin kernels"
            )
        precision = "fp32" if backend == "xnnpack" else None
        return Placement(backend, precision, threads, delegated, total)

    def _custom_op_registerers(self) -> list[str]:
        import ctypes

        library, function = self.job.options.get("ops"), self.job.options.get("register")
        if not library and not function:
            return []
        if not library or not function:
            raise UnsupportedError("custom operators need both ops=LIBRARY and register=FUNCTION")
        # LiteRT looks the function up by name among the process's global symbols.
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
        return [function]

    def _load_delegate(self) -> Any:
        from ai_edge_litert.interpreter import load_delegate

        if "library" not in self.job.options:
            raise UnsupportedError("name the delegate's file: litert:external,library=PATH")
        pairs = self.job.options.get("settings", "").split("+")
        settings = {key: value for key, _, value in (p.partition(":") for p in pairs if p)}
        return load_delegate(self.job.options["library"], settings)


def _count_delegated(native: Any) -> tuple[int, int]:
    """Replaced operators stay in the node list, so each partition is walked back to its inputs."""
    inputs = [set(native.NodeInputs(n).tolist()) for n in range(native.NumNodes())]
    outputs = [native.NodeOutputs(n).tolist() for n in range(len(inputs))]
    partitions = {n for n in range(len(inputs)) if native.NodeName(n) == "DELEGATE"}
    operators = [n for n in range(len(inputs)) if n not in partitions]
    producer = {tensor: n for n in operators for tensor in outputs[n]}
    replaced: set[int] = set()
    for partition in partitions:
        pending = list(outputs[partition])
        while pending:
            node = producer.get(pending.pop())
            if node is not None and node not in replaced:
                replaced.add(node)
                pending += inputs[node] - inputs[partition]
    return len(replaced), len(operators)


def _choose_adapter(job: Job) -> Adapter:
    if job.backend == "nnapi":
        raise FallbackError("NNAPI is Android's, so the model would have run on the CPU")
    wants_c_api = job.options.get("precision") == "fp16" or job.options.get("cache") == "on"
    if job.backend != "gpu" and not wants_c_api:
        return LiteRtInterpreter(job)
    if "ops" in job.options:
        raise UnsupportedError(
            "custom operators cannot be combined with precision=fp16 or cache=on"
        )
    from edgegauge.worker.runtimes._litert_compiled import LiteRtCompiledModel

    return LiteRtCompiledModel(job)


RUNTIME = Runtime(
    name="litert",
    title="LiteRT",
    module="ai_edge_litert",
    package="ai-edge-litert",
    install="pip install ai-edge-litert",
    formats=("tflite",),
    backends=(
        Backend("xnnpack", "the XNNPACK delegate on the CPU"),
        Backend("builtin", "the plain interpreter with its optimised kernels"),
        Backend(
            "reference",
            "the slow reference kernels",
            sets_threads=False,
            one_thread=True,
            slow=True,
        ),
        Backend(
            "gpu",
            "the GPU delegate or accelerator",
            device="gpu",
            sets_threads=False,
            remedy="needs a GPU driver; on Linux, software Vulkan works from Mesa 25 on",
        ),
        Backend(
            "nnapi",
            "Android's NNAPI",
            device="npu",
            sets_threads=False,
            remedy="needs an Android device with an NNAPI driver",
        ),
        Backend(
            "external",
            "an external delegate, such as Edge TPU's or Arm NN's",
            device="npu",
            exclusive=True,
            needs="library",
        ),
    ),
    default_backends=("xnnpack", "builtin"),
    options=(
        Option(
            "precision", "float precision", ("fp32", "fp16"), "fp32", ("xnnpack", "gpu", "nnapi")
        ),
        Option("accelerator", "NNAPI's device, by name", backends=("nnapi",)),
        Option(
            "cache", "keep packed weights in a file", SWITCH, "off", ("xnnpack",), start_only=True
        ),
        Option("library", "the delegate's shared library", backends=("external",), kind="file"),
        Option("settings", "the delegate's settings, as KEY:VALUE+...", backends=("external",)),
        Option(
            "ops",
            "a library of custom operators",
            backends=INTERPRETER_BACKENDS,
            kind="file",
            completes_model=True,
        ),
        Option(
            "register",
            "its function that registers them",
            backends=INTERPRETER_BACKENDS,
            completes_model=True,
        ),
    ),
    references=(
        Reference("reference", most_operations=5e9),
        Reference("builtin"),
        Reference("xnnpack"),
    ),
    device_in_log=r"Selected adapter: (.+?), arch=|Initialized (OpenCL|OpenGL)-based API",
    native=Native(
        (
            NativeApi(
                "tflite", "TfLiteInterpreterCreate", "TfLiteGpuDelegateV2Create", ("reference",)
            ),
            NativeApi(
                "litert",
                "LiteRtGetRuntimeAbiVersion",
                "LiteRtAcceleratorImpl",
                ("nnapi", "external"),
            ),
        ),
        "TensorFlow Lite's C library, or libLiteRt.so from 2.4.1 on",
        # The last line of releases with NNAPI.
        (
            f"{MAVEN}/litert/1.4.2/litert-1.4.2.aar",
            f"{MAVEN}/litert-gpu/1.4.2/litert-gpu-1.4.2.aar",
        ),
        "ai-edge-litert==2.4.1",
    ),
    profiler="edgegauge.worker.profilers.litert",
    adapter=_choose_adapter,
    import_runtime=LiteRtInterpreter.import_runtime,
)
