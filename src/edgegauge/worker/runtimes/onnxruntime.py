"""ONNX Runtime, with any execution provider in the installed build, or in a plug-in."""

from __future__ import annotations

import functools
import json
import os
import re
import tempfile
from collections import Counter
from typing import Any

import numpy as np

from edgegauge.worker import cpu, snapdragon
from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    DeclinedError,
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
from edgegauge.worker.runtimes._onnxruntime_providers import (
    CPU_PROVIDER,
    CUDA_PROVIDER,
    NVIDIA,
    PLUGINS,
    SUFFIX,
    TF32_VARIABLE,
    describe_device,
    load_plugin,
    precision_of,
    provider_settings,
    short_name,
)
from edgegauge.worker.tensors import Array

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
WARNINGS_AND_UP = 2
# The level of a file that was optimised when it was saved.
AS_SAVED = "as-saved"
# The outputs that can be one tensor, with the type of their values.
ONE_TENSOR = re.compile(r"(?:seq\()?(?:map\(\w+,)?tensor\((\w+)\)+")
NUMPY_TYPES = {"float": "float32", "double": "float64", "string": "object"}
MAVEN = "https://repo.maven.apache.org/maven2/com/microsoft/onnxruntime"


class OnnxRuntime(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import onnxruntime

        return str(onnxruntime.__version__)

    def load(self) -> None:
        self._device: str | None = None
        self._npu: snapdragon.Compilation | None = None
        try:
            self._session = self._open(self._session_options())
        except Exception as error:
            if self._npu and (refusal := self._npu.refusal_in(error)):
                raise refusal from None
            raise

    def prepare(self) -> None:
        # ONNX Runtime takes strings as str, and cannot bind them as inputs.
        self._feed = {name: value.copy() for name, value in self.job.inputs.items()}
        self._binding = None
        self._types = {port.name: port.type for port in self._session.get_outputs()}
        for name, kind in self._types.items():
            if not ONE_TENSOR.fullmatch(kind):
                raise UnsupportedError(f'output "{name}" is {kind}, which cannot be one tensor')
        # A binding also keeps sequences and maps from becoming Python objects in the timed call.
        if any(port.type == "tensor(string)" for port in self._session.get_inputs()):
            self.invoke = self._run_unbound
            return
        self._binding = self._session.io_binding()
        self._bind_outputs()
        self._run = functools.partial(
            self._session._sess.run_with_iobinding, self._binding._iobinding, None
        )
        if self.job.backend != "cpu":
            self.invoke = self._upload_and_run
            return
        self._bind_inputs()
        self.invoke = self._run_and_rebind if self._outputs_may_change_shape() else self._run

    def resize(self, sample: Sample) -> None:
        self.job = self.job._replace(inputs=sample)
        self.prepare()

    def set_inputs(self, sample: Sample) -> None:
        for name, value in sample.items():
            if value.dtype == "O":
                texts = [text.decode("utf-8", "replace") for text in value.flat]
                self._feed[name] = np.array(texts, dtype=object).reshape(value.shape)
                continue
            self._feed[name][...] = value

    def read_outputs(self) -> Sample:
        values = self._bound_outputs() if self._binding else self._results
        return {
            name: _as_tensor(name, value, self._types[name])
            for name, value in zip(self.job.outputs, values, strict=True)
        }

    def call(self, sample: Sample) -> Sample:
        if not self._binding:
            return super().call(sample)
        # A plain run takes any shapes, and copies neither inputs nor outputs.
        values = self._session.run(self.job.outputs, sample)
        return {
            name: value if type(value) is np.ndarray else _as_tensor(name, value, self._types[name])
            for name, value in zip(self.job.outputs, values, strict=True)
        }

    def placement(self) -> Placement:
        backend, options = self.job.backend, self.job.options
        threads = self._session.get_session_options().intra_op_num_threads or None
        precision = precision_of(short_name(backend), options)
        saved = (("optimize", AS_SAVED),) if is_optimised(self.job.model) else ()
        if backend == "cpu":
            fast = options["fast_math"] == "on" and "bf16" in cpu.features()
            applied = (("fast_math", "on" if fast else "off"), *saved)
            return Placement("cpu", "bf16" if fast else precision, threads, options=applied)
        if self._npu:
            return self._npu.placement(backend, self._session, self._device)
        counts = self._count_nodes()
        total = sum(counts.values())
        on_cuda = counts[CUDA_PROVIDER] if backend == "tensorrt" else 0
        delegated = total - counts[CPU_PROVIDER] - on_cuda
        if not delegated:
            raise DeclinedError(
                f"the {backend} provider takes none of the {total} nodes, "
                f"so the model would have run on the {'CUDA' if on_cuda else 'CPU'} provider"
            )
        rest = f"{on_cuda} nodes, which run on CUDA" if on_cuda else None
        return Placement(backend, precision, threads, delegated, total, self._device, saved, rest)

    def _count_nodes(self) -> Counter[str]:
        """For each provider."""
        if hasattr(self._session, "get_provider_graph_assignment_info"):
            parts = self._session.get_provider_graph_assignment_info()
            return Counter(part.ep_name for part in parts for _ in part.get_nodes())
        # Releases before 1.24, as on a Jetson, say it only in a profile. There a provider that
        # fuses its part of the graph has one node.
        with tempfile.TemporaryDirectory() as folder:
            settings = self._session_options()
            settings.enable_profiling, settings.profile_file_prefix = True, f"{folder}/placement"
            session = self._open(settings)
            session.run(None, self._feed)
            with open(session.end_profiling()) as file:
                events = json.load(file)
        nodes = {event["name"]: event.get("args", {}).get("provider") for event in events}
        return Counter(filter(None, nodes.values()))

    def _open(self, settings: Any) -> Any:
        import onnxruntime

        providers = self._select_provider(settings)
        # Without enable_fallback=False a provider's failure restarts the session on the CPU.
        return onnxruntime.InferenceSession(
            self.job.model, settings, providers=providers, enable_fallback=False
        )

    def _session_options(self) -> Any:
        import onnxruntime

        options, settings = self.job.options, onnxruntime.SessionOptions()
        settings.log_severity_level = WARNINGS_AND_UP
        settings.intra_op_num_threads = self.job.threads or 0
        settings.enable_cpu_mem_arena = options.get("arena") != "off"
        if not is_optimised(self.job.model):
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
        name, options = short_name(backend), self.job.options
        given = provider_settings(name, options, self.job.threads)
        provider = next(
            (p for p in onnxruntime.get_available_providers() if short_name(p) == name), None
        )
        plugin = device = None
        # A plug-in that has been registered is listed too, and cannot be selected by its name.
        if name in PLUGINS and (not provider or load_plugin.cache_info().currsize):
            plugin, device = load_plugin(name)
            self._device = describe_device(device)
        elif not provider:
            raise FallbackError(
                f"this build has no {backend} provider, so the model would have run on the CPU"
            )
        behind = [CPU_PROVIDER]
        if name == "qnn":
            self._npu = snapdragon.Compilation(self.job, plugin)
            given = self._npu.configure(settings, given)
        elif name == "xnnpack" and self.job.threads:
            # Or the idle threads of the session's own pool would compete with XNNPACK's.
            settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        elif name == "openvino":
            self._device = given["device_type"]
        elif name == "tensorrt":
            behind.insert(0, CUDA_PROVIDER)
            if options.get("cache") == "on":
                given.setdefault("trt_engine_cache_enable", "True")
                given.setdefault("trt_engine_cache_path", self.job.cache_folder)
        if name in NVIDIA:
            os.environ.pop(TF32_VARIABLE, None)
            os.environ.update({} if options.get("tf32") == "on" else {TF32_VARIABLE: "0"})
            # pip puts CUDA and cuDNN where the loader does not look.
            getattr(onnxruntime, "preload_dlls", lambda: None)()
        if device:
            settings.add_provider_for_devices([device], given)
            return None
        return [(provider, given), *behind]

    def _outputs_may_change_shape(self) -> bool:
        ports = self._session.get_outputs()
        shapes = [port.shape if port.type.startswith("tensor") else None for port in ports]
        return not all(shape and all(isinstance(n, int) for n in shape) for shape in shapes)

    def _bind_inputs(self) -> None:
        assert self._binding
        # Binding is what uploads an input to a device; on the CPU it shares the array.
        for name, values in self._feed.items():
            self._binding.bind_cpu_input(name, values)

    def _bind_outputs(self) -> None:
        assert self._binding
        # Bound to host memory, so that a run returns only when a device has delivered them.
        for name in self.job.outputs:
            self._binding.bind_output(name, "cpu")

    def _bound_outputs(self) -> list[Any]:
        assert self._binding
        if "tensor(string)" not in self._types.values():
            return list(self._binding.copy_outputs_to_cpu())
        # That call crashes on strings, and nothing else reads a sequence, so each is read alone.
        values = []
        for name, value in zip(self.job.outputs, self._binding.get_outputs(), strict=True):
            alone = self._session.io_binding()
            alone.bind_ortvalue_output(name, value)
            values.append(value.numpy() if value.is_tensor() else alone.copy_outputs_to_cpu()[0])
        return values

    def _run_and_rebind(self) -> None:
        # A binding keeps the last call's buffers, and refuses an output of another shape.
        self._bind_outputs()
        self._run()

    def _upload_and_run(self) -> None:
        assert self._binding
        self._bind_inputs()
        self._binding.synchronize_inputs()
        self._run_and_rebind()

    def _run_unbound(self) -> None:
        self._results = self._session.run(self.job.outputs, self._feed)


def is_optimised(model: str) -> bool:
    """An .ort file holds the optimiser's result, which no level undoes or takes further."""
    return model.endswith(".ort")


def _as_tensor(name: str, value: Any, kind: str) -> Array:
    """A map becomes its values in the order of its keys, and a sequence gains a first axis."""
    if isinstance(value, np.ndarray):
        return np.array(value)
    element = ONE_TENSOR.sub(r"\1", kind)
    dtype = NUMPY_TYPES.get(element, element)
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)], dtype)
    if "map(" in kind and any(row.keys() != value[0].keys() for row in value):
        raise UnsupportedError(f'output "{name}" is a sequence of maps whose keys differ')
    rows = [_as_tensor(name, row, kind) for row in value]
    if others := [row.shape for row in rows if row.shape != rows[0].shape]:
        raise UnsupportedError(
            f'output "{name}" is a sequence of tensors of different shapes, {[*rows[0].shape]} '
            f"and {[*others[0]]}, which cannot be one tensor. Export them as separate outputs"
        )
    return np.stack(rows) if rows else np.zeros(0, dtype)


def _built_backends() -> list[str]:
    import onnxruntime

    providers = onnxruntime.get_available_providers()
    return [*map(short_name, providers), *PLUGINS]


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
    _provider("coreml", "Core ML", "gpu")._replace(
        caveat="Core ML chooses among the CPU, GPU and Neural Engine, and does not say which ran"
    ),
    _provider("qnn", "QNN", "npu")._replace(
        remedy="needs `edgegauge install qnn`, and then a Snapdragon or chip= for its emulator",
        tool="qnn",
        needs_fixed_shapes=True,
        emulated_on=snapdragon.EMULATED_ON,
    ),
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
    formats=("onnx", "ort"),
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
        Option("arena", "keep freed memory for the next call", SWITCH, "on", searched=False),
        Option(
            "precision",
            "float precision",
            ("fp32", "fp16"),
            "fp32",
            ("nnapi", "tensorrt", "openvino", "migraphx"),
        ),
        Option("tf32", "allow products with 10-bit mantissas", SWITCH, "off", NVIDIA),
        Option(
            "cache", "keep the built engine in a file", SWITCH, "on", ("tensorrt",), start_only=True
        ),
        Option(
            "chip",
            "the Snapdragon to compile for",
            tuple(snapdragon.CHIPS),
            backends=("qnn",),
            searched=False,
            numbers=tuple(snapdragon.CHIPS.values()),
        ),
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
        opened_later=("libonnxruntime_providers_*", "libQnn*", "libHtpPrepare.so"),
    ),
    # These have no telemetry on Linux.
    last_releases=(("3.10", "onnxruntime<1.24"),),
    profiler="edgegauge.worker.profilers.onnxruntime",
    built_backends=_built_backends,
    adapter=OnnxRuntime,
    import_runtime=OnnxRuntime.import_runtime,
)
