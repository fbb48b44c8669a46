"""ONE's runtime through its C API, which keeps load and prepare apart and takes uint8."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import os
from ctypes import byref, c_int32, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    Adapter,
    Backend,
    FallbackError,
    Placement,
    Reference,
    Runtime,
    Sample,
    UnsupportedError,
)

# NNFW_TYPE, in order.
DTYPES = ("float32", "int32", "uint8", "bool", "uint8", "int64", "int8", "int16")
MAX_RANK = 6
INFO_VERSION = 0


class TensorInfo(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("dims", c_int32 * MAX_RANK))


def _native_folder() -> str:
    spec = importlib.machinery.PathFinder.find_spec("onert")
    if not spec or not spec.origin:
        raise ImportError("No module named 'onert'")
    return os.path.join(os.path.dirname(spec.origin), "native")


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(_native_folder(), "libonert.so"))


def _built_backends() -> list[str]:
    files = os.listdir(os.path.join(_native_folder(), "nnfw", "backend"))
    return [name.removeprefix("libbackend_").removesuffix(".so") for name in files]


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"nnfw_{function}")(*arguments):
        # The reason is on stderr only.
        raise RuntimeError(f"nnfw_{function} returned status {status}")


class Onert(Adapter):
    _session: c_void_p | None = None

    @staticmethod
    def import_runtime() -> str:
        packed = c_uint32()
        _call("query_info_u32", None, INFO_VERSION, byref(packed))
        return f"{packed.value >> 24}.{packed.value >> 8 & 0xFFFF}.{packed.value & 0xFF}"

    def load(self) -> None:
        self._require_first_backend()
        if self._session:
            _call("close_session", self._session)
        if self.job.threads:
            os.environ["NUM_THREADS"] = str(self.job.threads)
        self._session = c_void_p()
        _call("create_session", byref(self._session))
        _call("load_model_from_file", self._session, os.fsencode(self.job.model))

    def prepare(self) -> None:
        session = self._session
        _call("set_available_backends", session, self.job.backend.replace("+", ";").encode())
        self._inputs = [value.copy() for value in self.job.inputs.values()]
        for index, value in enumerate(self._inputs):
            info = self._info("input", index)
            if value.ndim and tuple(info.dims[: info.rank]) != value.shape:
                info.rank, info.dims[: value.ndim] = value.ndim, value.shape
                _call("set_input_tensorinfo", session, index, byref(info))
        _call("prepare", session)
        self._outputs = []
        for index in range(len(self.job.outputs)):
            info = self._info("output", index)
            shape = info.dims[: info.rank]
            if min(shape, default=0) < 0:
                raise UnsupportedError("onert does not know an output's shape before running")
            self._outputs.append(np.zeros(shape, DTYPES[info.dtype]))
        for side, arrays in (("input", self._inputs), ("output", self._outputs)):
            for index, array in enumerate(arrays):
                data, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
                _call(f"set_{side}", session, index, self._info(side, index).dtype, data, size)
        run = _library().nnfw_run

        def invoke() -> None:
            if status := run(session):
                raise RuntimeError(f"nnfw_run returned status {status}")

        self.invoke = invoke

    def set_inputs(self, sample: Sample) -> None:
        for buffer, value in zip(self._inputs, sample.values(), strict=True):
            buffer[...] = value

    def read_outputs(self) -> Sample:
        return {name: out.copy() for name, out in zip(self.job.outputs, self._outputs, strict=True)}

    def placement(self) -> Placement:
        # Neither threads nor each operator's backend can be read back.
        return Placement(self.job.backend, "fp32")

    def _require_first_backend(self) -> None:
        """onert skips an absent backend without a word."""
        wanted = self.job.backend.split("+")
        present = [name for name in wanted if name in _built_backends()]
        if not present:
            raise UnsupportedError(f"this build of onert has no {wanted[0]} backend")
        if present[0] != wanted[0]:
            raise FallbackError(
                f"this build has no {wanted[0]} backend, so it would have run on {present[0]}"
            )

    def _info(self, side: str, index: int) -> TensorInfo:
        info = TensorInfo()
        _call(f"{side}_tensorinfo", self._session, index, byref(info))
        return info


def _other_build(name: str, title: str, device: str = "cpu") -> Backend:
    remedy = f"needs a build of onert with {name}"
    return Backend(name, title, device, sets_threads=device == "cpu", remedy=remedy)


RUNTIME = Runtime(
    name="onert",
    title="ONE's runtime",
    module="onert",
    package="onert",
    install="pip install onert (Linux, Python 3.10 to 3.12)",
    formats=("circle", "tflite"),
    backends=(
        Backend("cpu", "its own CPU kernels"),
        Backend("ruy", "ruy, for convolutions and dense layers only"),
        _other_build("xnnpack", "XNNPACK"),
        _other_build("acl_neon", "the Compute Library's Neon kernels"),
        _other_build("acl_cl", "the Compute Library's OpenCL kernels", "gpu"),
    ),
    default_backends=("cpu",),
    lists_backends=True,
    references=(Reference("cpu"),),
    profiler="edgegauge.worker.profilers.onert",
    built_backends=_built_backends,
    adapter=Onert,
    import_runtime=Onert.import_runtime,
)
