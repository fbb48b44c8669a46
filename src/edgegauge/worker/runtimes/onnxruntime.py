"""ONNX Runtime, with any execution provider in the installed build, and the WebGPU plug-in."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgegauge.worker import cpu
from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    FallbackError,
    Native,
    NativeApi,
    Option,
    Placement,
    Reference,
    Runtime,
    Sample,
    UnsupportedError,
)

SUFFIX = "ExecutionProvider"
CPU_PROVIDER = "CPU" + SUFFIX
LEVELS = {
    "off": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
SWITCH_ENTRIES = {
    "fast_math": "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "exact_int8": "session.x64quantprecision",
}
# These run the graph in its own types. The others choose a precision and do not report it.
KEEP_PRECISION = ("cpu", "xnnpack", "dnnl", "webgpu")
WARNINGS_AND_UP = 2
MAVEN = "https://repo.maven.apache.org/maven2/com/microsoft/onnxruntime"


class OnnxRuntime(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import onnxruntime

        return str(onnxruntime.__version__)

    def load(self) -> None:
        import onnxruntime

        settings = self._session_options()
        self._device: str | None = None
        providers = self._select_provider(settings)
        # Without enable_fallback=False a provider's failure restarts the session on the CPU.
        self._session = onnxruntime.InferenceSession(
            self.job.model, settings, providers=providers, enable_fallback=False
        )

    def prepare(self) -> None:
        # ONNX Runtime takes strings as str, and cannot bind them.
        self._feed = {name: value.copy() for name, value in self.job.inputs.items()}
        self._binding = None
        types = [port.type for port in (*self._session.get_inputs(), *self._session.get_outputs())]
        if odd := [name for name in types if not name.startswith("tensor(")]:
            raise UnsupportedError(f"edgegauge handles only tensors, and the model has a {odd[0]}")
        if "tensor(string)" in types:
            self.invoke = self._run_unbound
            return
        self._binding = self._session.io_binding()
        self._bind_outputs()
        self._run = functools.partial(
            self._session._sess.run_with_iobinding, self._binding._iobinding, None
        )
        self.invoke = self._run_and_rebind if self._outputs_may_change_shape() else self._run

    def set_inputs(self, sample: Sample) -> None:
        for name, value in sample.items():
            if value.dtype == "O":
                texts = [text.decode("utf-8", "replace") for text in value.flat]
                self._feed[name] = np.array(texts, dtype=object).reshape(value.shape)
                continue
            self._feed[name][...] = value
            if self._binding:
                # Binding is what uploads an input to a device; on the CPU it shares the array.
                self._binding.bind_cpu_input(name, self._feed[name])
        if self._binding:
            self._binding.synchronize_inputs()

    def read_outputs(self) -> Sample:
        values = self._binding.copy_outputs_to_cpu() if self._binding else self._results
        return {name: np.array(v) for name, v in zip(self.job.outputs, values, strict=True)}

    def placement(self) -> Placement:
        backend, options = self.job.backend, self.job.options
        counts: dict[str, int] = {}
        for part in self._session.get_provider_graph_assignment_info():
            counts[part.ep_name] = counts.get(part.ep_name, 0) + len(part.get_nodes())
        threads = self._session.get_session_options().intra_op_num_threads or None
        precision = "fp32" if backend in KEEP_PRECISION else None
        if backend == "cpu":
            fast = options["fast_math"] == "on" and "bf16" in cpu.features()
            applied = (("fast_math", "on" if fast else "off"),)
            return Placement("cpu", "bf16" if fast else precision, threads, options=applied)
        total = sum(counts.values())
        delegated = total - counts.get(CPU_PROVIDER, 0)
        if not delegated:
            raise FallbackError(
                f"the {backend} provider takes none of the {total} nodes, "
                "so the model would have run on the CPU provider"
            )
        return Placement(backend, precision, threads, delegated, total, self._device)

    def _session_options(self) -> Any:
        import onnxruntime

        options, settings = self.job.options, onnxruntime.SessionOptions()
        settings.log_severity_level = WARNINGS_AND_UP
        settings.intra_op_num_threads = self.job.threads or 0
        level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[options["optimize"]])
        settings.graph_optimization_level = level
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        for option, entry in SWITCH_ENTRIES.items():
            if options.get(option) == "on":
                settings.add_session_config_entry(entry, "1")
        if "ops" in options:
            settings.register_custom_ops_library(options["ops"])
        return settings

    def _select_provider(self, settings: Any) -> list[Any] | None:
        import onnxruntime

        backend = self.job.backend
        if backend == "cpu":
            return [CPU_PROVIDER]
        pairs = self.job.options.get("settings", "").split("+")
        provider_options = {key: value for key, _, value in (p.partition(":") for p in pairs if p)}
        wanted = backend.lower().removesuffix(SUFFIX.lower())
        for provider in onnxruntime.get_available_providers():
            if provider.removesuffix(SUFFIX).lower() == wanted:
                if wanted == "xnnpack" and self.job.threads:
                    provider_options.setdefault("intra_op_num_threads", str(self.job.threads))
                return [(provider, provider_options), CPU_PROVIDER]
        if wanted != "webgpu":
            raise FallbackError(
                f"this build has no {backend} provider, so the model would have run on the CPU"
            )
        device = _webgpu_device()
        self._device = _describe(device)
        settings.add_provider_for_devices([device], provider_options)
        return None

    def _outputs_may_change_shape(self) -> bool:
        shapes = [port.shape for port in self._session.get_outputs()]
        return not all(shape and all(isinstance(n, int) for n in shape) for shape in shapes)

    def _bind_outputs(self) -> None:
        assert self._binding
        # Bound to host memory, so that a run returns only when a device has delivered them.
        for name in self.job.outputs:
            self._binding.bind_output(name, "cpu")

    def _run_and_rebind(self) -> None:
        # A binding keeps the last call's buffers, and refuses an output of another shape.
        self._bind_outputs()
        self._run()

    def _run_unbound(self) -> None:
        self._results = self._session.run(self.job.outputs, self._feed)


@functools.cache
def _webgpu_device() -> Any:
    import onnxruntime

    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        raise FallbackError(
            "the WebGPU plug-in is not installed (pip install onnxruntime-ep-webgpu), "
            "so the model would have run on the CPU"
        ) from None
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
    if not devices:
        raise FallbackError("WebGPU finds no device, so the model would have run on the CPU")
    return min(devices, key=lambda device: device.device.type.name == "CPU")


def _describe(device: Any) -> str:
    hardware = device.device
    if hardware.type.name == "CPU":
        return "software adapter"
    return str(hardware.metadata.get("Description") or hardware.vendor)


def _built_backends() -> list[str]:
    import onnxruntime

    providers = onnxruntime.get_available_providers()
    return [*(name.removesuffix(SUFFIX).lower() for name in providers), "webgpu"]


def _provider(name: str, title: str, device: str) -> Backend:
    return Backend(
        name,
        f"the {title} provider",
        device=device,
        sets_threads=device == "cpu",
        exclusive=device == "npu",
        remedy=f"needs a build of ONNX Runtime with {title}",
    )


ACCELERATORS = (
    Backend(
        "webgpu",
        "the WebGPU plug-in",
        device="gpu",
        sets_threads=False,
        remedy="pip install onnxruntime-ep-webgpu; needs a Vulkan or Metal driver",
    ),
    _provider("xnnpack", "XNNPACK", "cpu"),
    _provider("nnapi", "NNAPI", "npu")._replace(exclusive=False),
    _provider("dnnl", "oneDNN", "cpu"),
    _provider("openvino", "OpenVINO", "gpu"),
    _provider("cuda", "CUDA", "gpu"),
    _provider("tensorrt", "TensorRT", "gpu"),
    _provider("migraphx", "MIGraphX", "gpu"),
    _provider("coreml", "Core ML", "gpu"),
    _provider("qnn", "QNN", "npu"),
    _provider("vitisai", "Vitis AI", "npu"),
    _provider("vsinpu", "VSINPU", "npu"),
    _provider("rknpu", "RKNPU", "npu"),
    _provider("cann", "CANN", "npu"),
)

RUNTIME = Runtime(
    name="onnxruntime",
    title="ONNX Runtime",
    module="onnxruntime",
    package="onnxruntime",
    install="pip install onnxruntime",
    formats=("onnx",),
    backends=(Backend("cpu", "the default CPU provider"), *ACCELERATORS),
    default_backends=("cpu",),
    options=(
        Option("optimize", "graph optimisation level", tuple(LEVELS), "all"),
        Option("fast_math", "bf16 matrix products on Arm", SWITCH, "off", ("cpu",)),
        Option(
            "exact_int8",
            "avoid int8 overflow on x86 without VNNI",
            SWITCH,
            "off",
            ("cpu",),
            integers_only=True,
        ),
        Option("precision", "float precision", ("fp32", "fp16"), "fp32", ("nnapi",)),
        Option("settings", "the provider's own options, as KEY:VALUE+..."),
        Option("ops", "a library of custom operators", kind="file", completes_model=True),
    ),
    references=(
        Reference("cpu", (("optimize", "off"),), other_kernels=True),
        Reference("cpu", (("optimize", "basic"),), other_kernels=True),
        Reference("cpu"),
    ),
    environment=(("ORT_DISABLE_TELEMETRY", "1"), ("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")),
    other_backends=r"\w+" + SUFFIX,
    overflow_advice="try exact_int8=on",
    native=Native(
        (NativeApi("onnxruntime", "OrtGetApiBase"),),
        "libonnxruntime.so",
        (f"{MAVEN}/onnxruntime-android/1.29.0/onnxruntime-android-1.29.0.aar",),
        "onnxruntime==1.32.0",
    ),
    profiler="edgegauge.worker.profilers.onnxruntime",
    built_backends=_built_backends,
    adapter=OnnxRuntime,
    import_runtime=OnnxRuntime.import_runtime,
)
