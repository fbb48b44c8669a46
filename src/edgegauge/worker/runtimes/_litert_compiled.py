"""LiteRT's compiled model through its C API.

The Python binding cannot say how much of a graph was delegated, and calls a run on XNNPACK "fully
accelerated". The C API's delegation metrics tell the truth.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_int, c_int32, c_size_t, c_void_p
from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    Adapter,
    DeclinedError,
    FallbackError,
    Job,
    Placement,
    Sample,
    UnsupportedError,
)
from edgegauge.worker.tensors import Array

CPU, GPU = 1, 2
LOCK_READ, LOCK_WRITE = 0, 1
GPU_PRECISIONS = {"fp16": 1, "fp32": 2}
# Signed and unsigned 8-bit kernels as by default, and FORCE_FP16.
XNNPACK_FP16_FLAGS = 0b111
ELEMENT_TYPES = {
    1: "float32", 2: "int32", 3: "uint8", 4: "int64", 6: "bool", 7: "int16", 9: "int8",
    10: "float16", 11: "float64",
}  # fmt: skip
MAX_RANK = 8
PLAIN_KERNELS = ("builtin", "reference")


class Layout(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_uint, 7),
        ("has_strides", ctypes.c_uint, 1),
        ("dimensions", c_int32 * MAX_RANK),
        ("strides", ctypes.c_uint32 * MAX_RANK),
    )


class TensorType(ctypes.Structure):
    _fields_ = (("element_type", c_int), ("layout", Layout))


_KEEP_PAYLOAD = ctypes.CFUNCTYPE(None, c_void_p)(lambda payload: None)


class LiteRtCompiledModel(Adapter):
    def __init__(self, job: Job) -> None:
        import ai_edge_litert

        super().__init__(job)
        self._on_gpu = job.backend == "gpu"
        self._precision = job.options.get("precision", "fp32")
        self._cache = None
        if job.options.get("cache") == "on":
            self._cache = os.path.join(job.cache_folder, "weights.xnnpack")
        folder = os.path.dirname(ai_edge_litert.__file__)
        suffix = ".dylib" if sys.platform == "darwin" else ".so"
        self._library = ctypes.CDLL(os.path.join(folder, "libLiteRt" + suffix))
        # Functions have changed their arguments under the same name; this one came afterwards.
        if not hasattr(self._library, "LiteRtCompiledModelGetDelegationMetrics"):
            raise UnsupportedError("this backend or option needs ai-edge-litert 2.4.1 or later")
        if self._on_gpu:
            # LiteRT does not look for its accelerators beside its own library.
            for name in os.listdir(folder):
                if name.startswith("libLiteRt") and name.endswith("Accelerator" + suffix):
                    ctypes.CDLL(os.path.join(folder, name))

    @staticmethod
    def import_runtime() -> str:
        import ai_edge_litert

        return str(ai_edge_litert.__version__)

    def load(self) -> None:
        self._environment = self._get("CreateEnvironment", 0, None)
        path = os.fsencode(self.job.model)
        self._model = self._get("CreateModelFromFile", self._environment, path)

    def prepare(self) -> None:
        self._compiled = self._compile()
        signature = self._get("GetModelSignature", self._model, c_size_t(0))
        self._input_names = self._names(signature, "Input", list(self.job.inputs))
        self._output_names = self._names(signature, "Output", self.job.outputs)
        input_types = [self._fix_input(signature, i, n) for i, n in enumerate(self._input_names)]
        self._output_types = self._resolve_output_types(signature)
        self._inputs = self._buffers("Input", input_types)
        self._outputs = self._buffers("Output", self._output_types)
        run = self._library.LiteRtRunCompiledModel
        arguments = (
            self._compiled, c_size_t(0),
            c_size_t(len(self._inputs)), (c_void_p * len(self._inputs))(*self._inputs),
            c_size_t(len(self._outputs)), (c_void_p * len(self._outputs))(*self._outputs),
        )  # fmt: skip

        def invoke() -> None:
            if self._on_gpu:
                self._upload(self._sample)
            if status := run(*arguments):
                raise RuntimeError(f"LiteRtRunCompiledModel returned status {status}")
            # On a GPU the call above only enqueues. Reading the outputs waits for the work.
            if self._on_gpu:
                self._results = self._download()

        self.invoke = invoke

    def set_inputs(self, sample: Sample) -> None:
        self._sample = sample
        if not self._on_gpu:
            self._upload(sample)

    def read_outputs(self) -> Sample:
        results = self._results if self._on_gpu else self._download()
        return {name: results[name] for name in self.job.outputs}

    def count_nodes(self) -> tuple[int, int]:
        """Those delegated to the backend, and all."""
        metrics = self._get("CompiledModelGetDelegationMetrics", self._compiled)
        total = self._count("GetDelegationMetricsTotalNodeCount", metrics)
        delegated = 0
        for index in range(self._count("GetNumDelegationMetricsAccelerators", metrics)):
            entry = self._get("GetDelegationMetricsAccelerator", metrics, c_size_t(index))
            hardware = self._count("GetAcceleratorDelegationMetricsHardwareType", entry)
            if hardware == (GPU if self._on_gpu else CPU):
                delegated += self._count("GetAcceleratorDelegationMetricsDelegatedNodeCount", entry)
        return delegated, total

    def placement(self) -> Placement:
        delegated, total = self.count_nodes()
        if self.job.backend in PLAIN_KERNELS:
            if delegated:
                raise FallbackError("this LiteRT ignores the choice of kernels, and uses XNNPACK")
            return Placement(self.job.backend, "fp32", self.job.threads or 1)
        if not delegated:
            name, rest = ("the GPU", "CPU") if self._on_gpu else ("XNNPACK", "builtin kernels")
            raise DeclinedError(
                f"{name} takes none of the {total} operators, "
                f"so the model would have run on the {rest}"
            )
        if self._on_gpu:
            return Placement("gpu", self._precision, None, delegated, total)
        # LiteRT ignores option keys that it does not know, so look for the effect.
        cache = "on" if self._cache and os.path.exists(self._cache) else "off"
        threads = self.job.threads or 1
        return Placement(
            "xnnpack", self._precision, threads, delegated, total, options=(("cache", cache),)
        )

    def option_groups(self) -> dict[bytes, list[str]]:
        """Lines of TOML."""
        if self._on_gpu:
            return {b"gpu_options": [f"precision = {GPU_PRECISIONS[self._precision]}"]}
        lines = [f"num_threads = {self.job.threads or 1}"]
        if self.job.backend in PLAIN_KERNELS:
            lines.append(f'kernel_mode = "{self.job.backend}"')
        if self._precision == "fp16":
            lines.append(f"flags = {XNNPACK_FP16_FLAGS}")
        if self._cache:
            quoted = self._cache.replace("\\", "\\\\").replace('"', '\\"')
            lines.append(f'weight_cache_file_path = "{quoted}"')
        return {b"cpu_options": lines}

    def _compile(self) -> c_void_p:
        options = self._get("CreateOptions")
        self._call("SetOptionsHardwareAccelerators", options, CPU | GPU if self._on_gpu else CPU)
        self._payloads = {
            group: ctypes.create_string_buffer(os.fsencode("\n".join(lines) + "\n"))
            for group, lines in self.option_groups().items()
        }
        for group, payload in self._payloads.items():
            opaque = self._get("CreateOpaqueOptions", group, payload, _KEEP_PAYLOAD)
            self._call("AddOpaqueOptions", options, opaque)
        try:
            return self._get("CreateCompiledModel", self._environment, self._model, options)
        except RuntimeError:
            if self._on_gpu:
                raise RuntimeError("the GPU accelerator could not be set up") from None
            raise

    def _names(self, signature: c_void_p, side: str, file_order: list[str]) -> list[str]:
        """A signature may order its tensors differently from the graph."""
        names = []
        for index in range(len(file_order)):
            tensor = self._get(f"GetSignature{side}TensorByIndex", signature, c_size_t(index))
            name = c_char_p()
            self._call("GetTensorName", tensor, byref(name))
            names.append((name.value or b"").decode("utf-8", "replace"))
        return names if sorted(names) == sorted(file_order) else file_order

    def _declared_type(self, signature: c_void_p, side: str, index: int) -> TensorType:
        tensor = self._get(f"GetSignature{side}TensorByIndex", signature, c_size_t(index))
        declared = TensorType()
        self._call("GetRankedTensorType", tensor, byref(declared))
        if declared.element_type not in ELEMENT_TYPES:
            raise UnsupportedError("LiteRT's compiled model takes only numeric inputs and outputs")
        return declared

    def _fix_input(self, signature: c_void_p, index: int, name: str) -> TensorType:
        fixed, shape = self._declared_type(signature, "Input", index), self.job.inputs[name].shape
        position = (self._compiled, c_size_t(0), c_size_t(index))
        self._call("GetCompiledModelInputTensorLayout", *position, byref(fixed.layout))
        if tuple(fixed.layout.dimensions[: fixed.layout.rank]) != shape:
            sizes = (c_int * len(shape))(*shape)
            self._call(
                "CompiledModelResizeInputTensorNonStrict", *position, sizes, c_size_t(len(shape))
            )
            fixed.layout.dimensions[: len(shape)] = shape
        return fixed

    def _resolve_output_types(self, signature: c_void_p) -> list[TensorType]:
        count = len(self._output_names)
        layouts = (Layout * count)()
        self._call(
            "GetCompiledModelOutputTensorLayouts",
            self._compiled, c_size_t(0), c_size_t(count), layouts, ctypes.c_bool(True),
        )  # fmt: skip
        return [
            TensorType(self._declared_type(signature, "Output", index).element_type, layouts[index])
            for index in range(count)
        ]

    def _buffers(self, side: str, types: list[TensorType]) -> list[c_void_p]:
        buffers = []
        for index, tensor_type in enumerate(types):
            position = (self._compiled, c_size_t(0), c_size_t(index))
            needs = self._get(f"GetCompiledModel{side}BufferRequirements", *position)
            arguments = (self._environment, byref(tensor_type), needs)
            buffers.append(self._get("CreateManagedTensorBufferFromRequirements", *arguments))
        return buffers

    def _upload(self, sample: Sample) -> None:
        for buffer, name in zip(self._inputs, self._input_names, strict=True):
            self._transfer(buffer, sample[name], LOCK_WRITE)

    def _download(self) -> Sample:
        results = {}
        for name, buffer, tensor_type in zip(
            self._output_names, self._outputs, self._output_types, strict=True
        ):
            shape = tensor_type.layout.dimensions[: tensor_type.layout.rank]
            results[name] = np.empty(shape, ELEMENT_TYPES[tensor_type.element_type])
            self._transfer(buffer, results[name], LOCK_READ)
        return results

    def _transfer(self, buffer: c_void_p, array: Array, mode: int) -> None:
        mapped, ours = c_void_p(), c_void_p(array.ctypes.data)
        self._call("LockTensorBuffer", buffer, byref(mapped), mode)
        ctypes.memmove(*((mapped, ours) if mode == LOCK_WRITE else (ours, mapped)), array.nbytes)
        self._call("UnlockTensorBuffer", buffer)

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, "LiteRt" + function)(*arguments):
            raise RuntimeError(f"LiteRt{function} returned status {status}")

    def _get(self, function: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self._call(function, *arguments, byref(handle))
        return handle

    def _count(self, function: str, *arguments: Any) -> int:
        # Wide and zeroed, so that it reads right whether the function writes an int or a size_t.
        return self._get(function, *arguments).value or 0
