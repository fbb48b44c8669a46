"""ONNX Runtime's execution providers: what each is told, its precision, and the plug-ins."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from edgegauge.worker.adapter import FallbackError, UnsupportedError
from edgegauge.worker.snapdragon import CHIPS

SUFFIX = "ExecutionProvider"
CPU_PROVIDER, CUDA_PROVIDER = "CPU" + SUFFIX, "CUDA" + SUFFIX
# Providers that come as a package of their own: the title, and the package.
PLUGINS = {"webgpu": ("WebGPU", "onnxruntime-ep-webgpu"), "qnn": ("QNN", "onnxruntime-qnn")}
NVIDIA = ("cuda", "tensorrt")
# At 0, none of NVIDIA's libraries rounds float32 products to TF32. Only CUDA has an option for it.
TF32_VARIABLE = "NVIDIA_TF32_OVERRIDE"
# These run the graph in its own types, unless one of their settings here is on.
LOWERING_SETTINGS: dict[str, dict[str, str | None]] = {
    **{name: {} for name in ("cpu", "xnnpack", "dnnl", "webgpu", "cuda")},
    "tensorrt": {"trt_int8_enable": None, "trt_bf16_enable": "bf16", "trt_fp16_enable": "fp16"},
    "migraphx": {
        "migraphx_int8_enable": None,
        "migraphx_fp8_enable": None,
        "migraphx_bf16_enable": "bf16",
        "migraphx_fp16_enable": "fp16",
    },
}
SOFTWARE = "software adapter"


def short_name(backend: str) -> str:
    return backend.lower().removesuffix(SUFFIX.lower())


def provider_settings(name: str, options: Mapping[str, str], threads: int | None) -> dict[str, str]:
    """Return the provider's own options: those that ours stand for, and then the user's."""
    pairs = (pair.partition(":") for pair in options.get("settings", "").split("+") if pair)
    given, ours = {key: value for key, _, value in pairs}, {}
    precision = options.get("precision", "fp32")
    if name == "xnnpack" and threads:
        ours["intra_op_num_threads"] = str(threads)
    elif name == "openvino":
        # Its defaults are the device that it was built for, and fp16 on a GPU.
        ours["device_type"] = "GPU"
        if given.get("device_type", "GPU").partition(".")[0] in ("CPU", "GPU"):
            ours["precision"] = precision.upper()
    elif name == "tensorrt" and precision == "fp16":
        ours["trt_fp16_enable"] = "True"
    elif name == "migraphx" and precision == "fp16":
        ours["migraphx_fp16_enable"] = "1"
    elif name == "qnn" and "chip" in options:
        if given.keys() & {"soc_model", "htp_arch"}:
            raise UnsupportedError("chip= says which chip it is, so leave that out of settings=")
        ours["soc_model"] = str(CHIPS[options["chip"]])
    return ours | given


def precision_of(name: str, options: Mapping[str, str]) -> str | None:
    """Return that of its float operators. None if the provider chooses, and does not say."""
    settings = provider_settings(name, options, None)
    if name == "openvino":
        return {"FP32": "fp32", "FP16": "fp16"}.get(settings.get("precision", ""))
    if name not in LOWERING_SETTINGS:
        return None
    for key, lowered in LOWERING_SETTINGS[name].items():
        if settings.get(key, "").lower() in ("1", "true"):
            return lowered
    return "tf32" if options.get("tf32") == "on" else "fp32"


@functools.cache
def load_plugin(name: str) -> tuple[Any, Any]:
    """Return its module, and its best device."""
    import onnxruntime

    title, package = PLUGINS[name]
    try:
        plugin = importlib.import_module(package.replace("-", "_"))
    except ImportError:
        on_host = "edgegauge install qnn, or on a board " if name == "qnn" else ""
        raise FallbackError(
            f"the {title} plug-in is not installed ({on_host}pip install {package}), "
            "so the model would have run on the CPU"
        ) from None
    onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == plugin.get_ep_name()]
    if not devices:
        raise FallbackError(f"{title} finds no device, so the model would have run on the CPU")
    order = ["NPU", "GPU", "CPU"]
    return plugin, min(devices, key=lambda device: order.index(device.device.type.name))


def describe_device(device: Any) -> str:
    hardware = device.device
    if hardware.type.name == "CPU":
        return SOFTWARE
    return str(hardware.metadata.get("Description") or hardware.vendor)
