"""Arm NN through PyArmNN and its TFLite parser."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    SWITCH,
    Adapter,
    Backend,
    DeclinedError,
    FallbackError,
    Option,
    Placement,
    Runtime,
    Sample,
    UnsupportedError,
)

# PyArmNN reports the number of its binary interface.
RELEASES = {"22.0.0": "20.08", "33.0.0": "23.08"}
TUNING_LEVELS = {"none": 0, "rapid": 1, "normal": 2, "exhaustive": 3}
MAX_THREADS = 64
OPENCL_LIBRARIES = ("libOpenCL.so", "libGLES_mali.so", "libmali.so")
LAYER = re.compile(r"LayerType : (\w+).*?BackendID : (\w+)")
# They compute nothing, and are placed on the first backend whatever it can do.
PLUMBING = ("Input", "Output", "Constant", "MemCopy", "MemImport")


class ArmNn(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import pyarmnn

        interface = str(pyarmnn.GetVersion())
        return RELEASES.get(interface, f"interface {interface}")

    def load(self) -> None:
        import pyarmnn

        self._wanted = self.job.backend.split("+")
        self._runtime = pyarmnn.IRuntime(self._creation_options())
        self._require_first_backend()
        self._parser = pyarmnn.ITfLiteParser()
        self._network = self._parser.CreateNetworkFromBinaryFile(self.job.model)

    def prepare(self) -> None:
        import pyarmnn

        backends = [pyarmnn.BackendId(name) for name in self._wanted]
        optimized, messages = pyarmnn.Optimize(
            self._network, backends, self._runtime.GetDeviceSpec(), self._optimizer_options()
        )
        self._lacks_fp16 = any("does not have FP16 support" in message for message in messages)
        self._layers = self._placed_layers(optimized)
        self._network_id, message = self._runtime.LoadNetwork(optimized)
        if message:
            raise RuntimeError(message)
        inputs = [self._parser.GetNetworkInputBindingInfo(0, name) for name in self.job.inputs]
        for (_, info), (name, value) in zip(inputs, self.job.inputs.items(), strict=True):
            if info.GetNumElements() != value.size:
                raise UnsupportedError(
                    f'Arm NN runs "{name}" only in the shape that the file stores'
                )
        # The tensors borrow these arrays, and make the views that they are given read-only.
        self._buffers = [value.copy() for value in self.job.inputs.values()]
        self._outputs = pyarmnn.make_output_tensors(
            [self._parser.GetNetworkOutputBindingInfo(0, name) for name in self.job.outputs]
        )
        self._inputs = pyarmnn.make_input_tensors(
            inputs, [buffer.view() for buffer in self._buffers]
        )
        self.invoke = functools.partial(
            self._runtime.EnqueueWorkload, self._network_id, self._inputs, self._outputs
        )

    def set_inputs(self, sample: Sample) -> None:
        for buffer, value in zip(self._buffers, sample.values(), strict=True):
            buffer[...] = value

    def read_outputs(self) -> Sample:
        return {
            name: np.array(tensor.get_memory_area()).reshape(list(tensor.GetShape()))
            for name, (_, tensor) in zip(self.job.outputs, self._outputs, strict=True)
        }

    def placement(self) -> Placement:
        first, layers = self._wanted[0], self._layers
        delegated = sum(backend == first for _, backend in layers)
        elsewhere = sorted({f"{kind} on {backend}" for kind, backend in layers if backend != first})
        if layers and not delegated:
            raise DeclinedError(f"{first} takes none of the layers: {', '.join(elsewhere)}")
        half = self.job.options["precision"] == "fp16" and not self._lacks_fp16
        return Placement(
            first,
            "fp16" if half else "fp32",
            1 if first == "CpuRef" else self._threads,
            delegated,
            len(layers),
            options=(("fast_math", "on" if self._fast_math else "off"),),
            elsewhere=", ".join(elsewhere) or None,
        )

    def _creation_options(self) -> Any:
        import pyarmnn

        options = pyarmnn.CreationOptions()
        if folder := self.job.options.get("backends") or _folder_of_backends():
            options.m_DynamicBackendsPath = folder
        if (level := self.job.options.get("tuning", "none")) != "none":
            if not hasattr(options, "m_BackendOptions"):
                raise UnsupportedError(
                    "this PyArmNN cannot pass tuning options; use program=PATH/ExecuteNetwork"
                )
            default_path = os.path.join(self.job.cache_folder, "tuning")
            path = self.job.options.get("tuning_file") or default_path
            # The first worker searches and writes the file; the later ones only read it.
            searches = 0 if os.path.exists(path) else TUNING_LEVELS[level]
            options.m_BackendOptions = (
                _backend_options("GpuAcc", TuningLevel=searches, TuningFile=path),
            )
        return options

    def _require_first_backend(self) -> None:
        """Arm NN skips an absent backend without a word, and GpuAcc without OpenCL aborts."""
        present = {str(name) for name in self._runtime.GetDeviceSpec().GetSupportedBackends()}
        if "GpuAcc" in present and not any(map(_can_load, OPENCL_LIBRARIES)):
            present.remove("GpuAcc")
        first, usable = self._wanted[0], [name for name in self._wanted if name in present]
        if first not in present:
            listed = ", ".join(sorted(present)) or "none"
            lack = f"this Arm NN has no usable {first} (it has {listed})"
            if usable:
                raise FallbackError(f"{lack}, so the model would have run on {usable[0]}")
            raise UnsupportedError(lack)
        self._wanted = usable

    def _optimizer_options(self) -> Any:
        import pyarmnn

        settings, first = pyarmnn.OptimizerOptions(), self._wanted[0]
        settings.m_ReduceFp32ToFp16 = self.job.options["precision"] == "fp16"
        configurable = hasattr(settings, "m_ModelOptions") and first != "CpuRef"
        self._fast_math = configurable and self.job.options["fast_math"] == "on"
        self._threads = None
        if configurable:
            values: dict[str, object] = {"FastMathEnabled": self._fast_math}
            if first == "CpuAcc" and self.job.threads:
                values["NumberOfThreads"] = self._threads = min(self.job.threads, MAX_THREADS)
            settings.m_ModelOptions = (_backend_options(first, **values),)
        return settings

    def _placed_layers(self, optimized: Any) -> list[tuple[str, str]]:
        """Each layer's type and backend, which only the drawing of the graph has."""
        path = os.path.join(self.job.cache_folder, f"graph.{os.getpid()}.dot")
        optimized.SerializeToDot(path)
        with open(path, errors="replace") as drawing:
            layers = LAYER.findall(drawing.read())
        os.remove(path)
        return [(kind, backend) for kind, backend in layers if kind not in PLUMBING]


def _backend_options(backend: str, **values: object) -> Any:
    import pyarmnn

    options = pyarmnn.BackendOptions(pyarmnn.BackendId(backend))
    for name, value in values.items():
        options.AddOption(pyarmnn.BackendOption(name, value))
    return options


def _folder_of_backends() -> str | None:
    """Debian keeps them beside the library, and Arm NN looks only in the system's own place."""
    with open("/proc/self/maps", errors="replace") as maps:
        loaded = re.search(r"(/.*)/libarmnn\.so\.(\d+)", maps.read())
    folder = loaded and f"{loaded[1]}/armnn{loaded[2]}"
    return folder if folder and os.path.isdir(folder) else None


def _can_load(library: str) -> bool:
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


RUNTIME = Runtime(
    name="armnn",
    title="Arm NN",
    module="pyarmnn",
    package="pyarmnn",
    install="apt install python3-pyarmnn 'libarmnn-*-backend*'",
    formats=("tflite",),
    backends=(
        Backend("CpuAcc", "the Compute Library's Neon kernels", remedy="needs an Arm CPU"),
        Backend(
            "CpuRef",
            "the reference kernels",
            sets_threads=False,
            one_thread=True,
            slow=True,
            caveat="CpuRef is Arm NN's reference, and says nothing of its speed on Arm",
        ),
        Backend(
            "GpuAcc",
            "the Compute Library's OpenCL kernels",
            device="gpu",
            sets_threads=False,
            remedy="needs a Mali GPU and its OpenCL driver",
        ),
    ),
    default_backends=("CpuAcc+CpuRef", "CpuRef"),
    lists_backends=True,
    options=(
        Option("precision", "float precision", ("fp32", "fp16"), "fp32"),
        Option("fast_math", "Winograd and other inexact kernels", SWITCH, "off"),
        Option("tuning", "search for work-group sizes", tuple(TUNING_LEVELS), "none", ("GpuAcc",)),
        Option("tuning_file", "where the search is kept, on the target", backends=("GpuAcc",)),
        Option("backends", "the absolute folder of dynamic backends, on the target"),
    ),
    system_python=("/usr/bin/python3", "/usr/lib/python3/dist-packages/pyarmnn"),
    # Elsewhere there is only CpuRef, which takes seconds a call on a MobileNet.
    suits_up_to_bytes=2_000_000,
    suits_any_size_on=("aarch64", "armv7l"),
    profiler="edgegauge.worker.profilers.armnn",
    adapter=ArmNn,
    import_runtime=ArmNn.import_runtime,
)
