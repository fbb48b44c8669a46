"""ExecuTorch, without PyTorch. A .pte file fixes which backend runs what."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from edgegauge.worker.adapter import (
    Adapter,
    Backend,
    FallbackError,
    Job,
    Placement,
    Runtime,
    Sample,
    UnsupportedError,
)
from edgegauge.worker.runtimes._executorch_file import PORTABLE, XNNPACK, Method, Value

OLDEST = (1, 6)


class ExecuTorch(Adapter):
    # Its memory plan may reuse an input's buffer.
    overwrites_inputs = True

    @staticmethod
    def import_runtime() -> str:
        from executorch.version import __version__ as version

        if tuple(map(int, version.split(".")[:2])) < OLDEST:
            raise UnsupportedError(
                f"ExecuTorch {version} needs PyTorch, and gives wrong outputs for some inputs; "
                "run `edgegauge install executorch`"
            )
        import executorch.extension.pybindings.portable_lib  # noqa: F401

        return str(version).partition("+")[0]

    def __init__(self, job: Job) -> None:
        from executorch.extension.pybindings import portable_lib

        super().__init__(job)
        self._native = portable_lib
        with (
            open(job.model, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
        ):
            self._file = Method(data)
        self._require_kernels()
        # One pool serves the process, and a delegate takes it when it is loaded.
        if job.threads:
            portable_lib._unsafe_reset_threadpool(job.threads)

    def load(self) -> None:
        self._program = self._native._load_program(self.job.model)

    def prepare(self) -> None:
        self._method = self._program.load_method(self._file.name)
        given = iter(self.job.inputs.values())
        self._arguments: list[Any] = []
        for value in (self._file.values[index] for index in self._file.inputs):
            is_tensor = isinstance(value, Value)
            self._arguments.append(_buffer(next(given), value) if is_tensor else value)
        self._buffers = [each for each in self._arguments if isinstance(each, np.ndarray)]
        self.invoke = self._method.execute

    def set_inputs(self, sample: Sample) -> None:
        for buffer, values in zip(self._buffers, sample.values(), strict=True):
            buffer[...] = values
        self._method.set_inputs(self._arguments)

    def read_outputs(self) -> Sample:
        results = zip(self._file.outputs, self._method.get_outputs(), strict=True)
        tensors = (each for index, each in results if isinstance(self._file.values[index], Value))
        return {n: np.array(t, order="C") for n, t in zip(self.job.outputs, tensors, strict=True)}

    def placement(self) -> Placement:
        backend, calls = self._file.backend, self._file.calls
        if backend != self.job.backend:
            raise FallbackError(f"the file gives nothing to {self.job.backend}, but to {backend}")
        threads = self._native._threadpool_get_thread_count()
        if backend == PORTABLE:
            return Placement(backend, "fp32", threads)
        if backend != XNNPACK:
            return Placement(backend)
        delegated = sum(len(call.operators) for call in calls)
        outside = sum(not call.is_delegate for call in calls)
        return Placement(backend, "fp32", threads, delegated, delegated + outside)

    def _require_kernels(self) -> None:
        names = self._native._get_registered_backend_names()
        known = {name.lower().removesuffix("backend") for name in names}
        known |= set(self._native._get_operator_names())
        for call in (call for call in self._file.calls if call.name not in known):
            kind = "backend" if call.is_delegate else "kernel for the operator"
            raise UnsupportedError(f"this build of ExecuTorch has no {kind} {call.name}")


def _buffer(like: Any, value: Any) -> Any:
    """In the order in which the file wants its axes in memory, e.g. channels last."""
    order = list(value.order)
    return like.transpose(order).copy().transpose(np.argsort(order))


def _accelerator(name: str, title: str, device: str) -> Backend:
    remedy = f"needs a file that was lowered for {title}, and a build that has it"
    return Backend(name, title, device, sets_threads=False, remedy=remedy, formats=(f"pte:{name}",))


BACKENDS = (
    Backend(XNNPACK, "the XNNPACK delegate", formats=("pte:xnnpack",)),
    Backend(PORTABLE, "its own kernels, with no delegate", formats=("pte:portable",), slow=True),
    _accelerator("vulkan", "Vulkan", "gpu"),
    _accelerator("coreml", "Core ML", "npu"),
    _accelerator("qnn", "Qualcomm's NPU", "npu"),
)

RUNTIME = Runtime(
    name="executorch",
    title="ExecuTorch",
    module="executorch",
    package="executorch",
    install="edgegauge install executorch",
    formats=tuple(backend.formats[0] for backend in BACKENDS),
    backends=BACKENDS,
    default_backends=tuple(backend.name for backend in BACKENDS),
    # Or it would import PyTorch where that is installed.
    environment=(("EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT", "executorch"),),
    own_family_only=True,
    profiler="edgegauge.worker.profilers.executorch",
    adapter=ExecuTorch,
    import_runtime=ExecuTorch.import_runtime,
)
