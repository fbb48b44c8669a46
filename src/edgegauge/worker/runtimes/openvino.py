"""OpenVINO, which reads .onnx and .tflite files itself, as well as its own IR."""

from __future__ import annotations

import os
import sys
from typing import Any

from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    FallbackError,
    Job,
    Option,
    Placement,
    Runtime,
    Sample,
    UnsupportedError,
)

PRECISIONS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


class OpenVino(Adapter):
    @staticmethod
    def import_runtime() -> str:
        # The converter front end holds the telemetry client, and most of the import time.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        return str(openvino.__version__).split("-")[0]

    def load(self) -> None:
        import openvino

        self._core = openvino.Core()
        self._model = self._core.read_model(self.job.model)

    def prepare(self) -> None:
        device = self.job.backend.upper()
        if device != "CPU" and not any(d.startswith(device) for d in self._core.available_devices):
            raise UnsupportedError(f"OpenVINO finds no {device} device on this machine")
        self._input_names = _name_ports(self._model.inputs, list(self.job.inputs))
        self._output_names = _name_ports(self._model.outputs, self.job.outputs)
        shapes = {i: list(self.job.inputs[name].shape) for i, name in enumerate(self._input_names)}
        if self.job.open_axes:
            self._open(self.job.open_axes)
        # A dynamic dimension left open selects slower kernels.
        elif any(
            port.partial_shape.is_dynamic or list(port.shape) != shapes[index]
            for index, port in enumerate(self._model.inputs)
        ):
            self._model.reshape(shapes)
        self._compiled = self._core.compile_model(self._model, device, self._config(device))
        self._request = self._compiled.create_infer_request()
        fixed = () if self.job.open_axes else shapes
        self._inputs = [self._request.get_input_tensor(index) for index in fixed]
        self.invoke = self._native_infer()

    def set_inputs(self, sample: Sample) -> None:
        for tensor, name in zip(self._inputs, self._input_names, strict=True):
            if sample[name].dtype == "O":
                tensor.bytes_data = sample[name].astype("S")
            else:
                tensor.data[...] = sample[name]

    def read_outputs(self) -> Sample:
        results = {}
        for index, name in enumerate(self._output_names):
            tensor = self._request.get_output_tensor(index)
            is_text = tensor.element_type.get_type_name() == "string"
            results[name] = tensor.bytes_data if is_text else tensor.data.copy()
        return results

    def call(self, sample: Sample) -> Sample:
        arrays = (sample[name] for name in self._input_names)
        feed = [each.astype("S") if each.dtype == "O" else each for each in arrays]
        results = self._request.infer(feed, share_inputs=True, decode_strings=False)
        return dict(zip(self._output_names, results.to_tuple(), strict=True))

    def reset(self) -> None:
        self._request.reset_state()

    def placement(self) -> Placement:
        device, read = self.job.backend.upper(), self._compiled.get_property
        running_on = read("EXECUTION_DEVICES")
        devices = [running_on] if isinstance(running_on, str) else running_on
        if not any(name.startswith(device) for name in devices):
            raise FallbackError(f"the model would have run on {running_on}")
        precision = None
        if "INFERENCE_PRECISION_HINT" in read("SUPPORTED_PROPERTIES"):
            names = {theirs: ours for ours, theirs in PRECISIONS.items()}
            precision = names.get(read("INFERENCE_PRECISION_HINT").get_type_name())
        uses_cache = self.job.options["cache"] == "on" and os.listdir(self.job.cache_folder)
        return Placement(
            backend=self.job.backend,
            precision=precision,
            threads=int(read("INFERENCE_NUM_THREADS")) if device == "CPU" else None,
            device=None if device == "CPU" else self._core.get_property(device, "FULL_DEVICE_NAME"),
            options=(("cache", "on" if uses_cache else "off"),),
        )

    def _open(self, axes: dict[str, list[int]]) -> None:
        """Open the sizes that the calls change, where the file does not."""
        shapes = {}
        for index, port in enumerate(self._model.inputs):
            shape = port.get_partial_shape()
            for axis in axes[self._input_names[index]] if shape.rank.is_static else ():
                if shape[axis].is_static:
                    shape[axis] = -1
                    shapes[index] = shape
        if shapes:
            self._model.reshape(shapes)

    def _config(self, device: str) -> dict[str, object]:
        config = latency_config(self.job, device)
        if self.job.options["cache"] == "on":
            config["CACHE_DIR"] = self.job.cache_folder
        return config

    def _native_infer(self) -> Any:
        # The Python `infer` wraps and copies every output, which is not part of the timed region.
        from openvino._pyopenvino import InferRequest

        request = self._request
        return lambda: InferRequest.infer(request, {}, True, False)


def latency_config(job: Job, device: str) -> dict[str, object]:
    config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
    if job.options.get("precision") in PRECISIONS:
        config["INFERENCE_PRECISION_HINT"] = PRECISIONS[job.options["precision"]]
    if device == "CPU" and job.threads:
        config["INFERENCE_NUM_THREADS"] = job.threads
    return config


def _name_ports(ports: list[Any], names: list[str]) -> list[str]:
    """The file's name for each port. OpenVINO may reorder ports, and drops unused inputs."""
    by_name = [next((name for name in names if name in port.names), None) for port in ports]
    found = [name for name in by_name if name is not None]
    if len(set(found)) == len(ports):
        return found
    if len(ports) != len(names):
        raise UnsupportedError(
            f"OpenVINO sees {len(ports)} tensors where the file has {len(names)}"
        )
    return names


RUNTIME = Runtime(
    name="openvino",
    title="OpenVINO",
    module="openvino",
    package="openvino",
    install="pip install openvino",
    formats=("openvino", "onnx", "tflite"),
    backends=(
        Backend("cpu", "the CPU plug-in"),
        Backend(
            "gpu",
            "an Intel GPU; gpu.1 is the second",
            device="gpu",
            sets_threads=False,
            remedy="needs an Intel GPU and its OpenCL driver",
        ),
        Backend(
            "npu",
            "an Intel NPU",
            device="npu",
            sets_threads=False,
            exclusive=True,
            remedy="needs an Intel NPU and its driver",
        ),
    ),
    default_backends=("cpu",),
    options=(
        Option("precision", "float precision", (*PRECISIONS, "auto"), "fp32", ("cpu", "gpu")),
        Option("cache", "keep the compiled model in a file", SWITCH, "off", start_only=True),
    ),
    environment=(("OPENVINO_TELEMETRY_OPTOUT", "1"),),
    other_backends=r"gpu\.\d+",
    overflow_advice="quantise the weights to 7 bits",
    profiler="edgegauge.worker.profilers.openvino",
    adapter=OpenVino,
    import_runtime=OpenVino.import_runtime,
)
