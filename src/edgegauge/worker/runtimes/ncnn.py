"""ncnn, on the CPU or through Vulkan."""

from __future__ import annotations

import os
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

FLAGS = {
    "winograd": "use_winograd_convolution",
    "sgemm": "use_sgemm_convolution",
    "packing": "use_packing_layout",
}
SOFTWARE_DEVICE = 3
RELEASES = "https://github.com/Tencent/ncnn/releases/download"
# They compute nothing, and claim to support every device.
PLUMBING_LAYERS = ("Input", "Split", "Noop")


class Ncnn(Adapter):
    @staticmethod
    def import_runtime() -> str:
        import ncnn

        return str(ncnn.__version__)

    def load(self) -> None:
        import ncnn

        net = self._net = ncnn.Net()
        options, precision = self.job.options, self.job.options["precision"]
        if self.job.threads:
            net.opt.num_threads = self.job.threads
        net.opt.use_vulkan_compute = self.job.backend == "vulkan"
        # ncnn's own default is fp16 wherever it has such a path, on x86 too.
        half = precision in ("fp16", "auto")
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = half
        net.opt.use_bf16_storage = precision == "bf16"
        for option, flag in FLAGS.items():
            setattr(net.opt, flag, options[option] == "on")
        if net.load_param(self.job.model):
            raise RuntimeError("load_param refused the graph")

    def prepare(self) -> None:
        # This call also builds each layer's pipeline. Running after it failed would crash.
        if self._net.load_model(os.path.splitext(self.job.model)[0] + ".bin"):
            raise RuntimeError("load_model refused the weights")
        self.invoke = self._run

    def set_inputs(self, sample: Sample) -> None:
        import ncnn

        self._inputs = {}
        for name, value in sample.items():
            if not 1 <= value.ndim - (name in self.job.batch_axes) <= 4:
                raise UnsupportedError(f"ncnn has no tensors with {value.ndim} dimensions")
            # A Mat borrows the array and ignores its strides.
            plain = np.ascontiguousarray(value, np.float32 if value.dtype.kind == "f" else np.int32)
            self._inputs[name] = ncnn.Mat(plain, **self._batch(name)).clone()

    def read_outputs(self) -> Sample:
        return {
            name: np.zeros(0, np.float32) if mat.empty() else mat.numpy(**self._batch(name)).copy()
            for name, mat in zip(self.job.outputs, self._results, strict=True)
        }

    def placement(self) -> Placement:
        import ncnn

        applied = self._net.opt
        half = applied.use_fp16_storage or applied.use_fp16_packed
        options = tuple((k, "on" if getattr(applied, f) else "off") for k, f in FLAGS.items())
        if self.job.backend == "cpu":
            half = half and (cpu.has_arm_fp16() or "f16c" in cpu.features())
        precision = "bf16" if applied.use_bf16_storage else "fp16" if half else "fp32"
        if self.job.backend == "cpu":
            return Placement("cpu", precision, applied.num_threads, options=options)
        if not applied.use_vulkan_compute:
            raise FallbackError(
                "ncnn finds no Vulkan device, so the model would have run on the CPU"
            )
        layers = [layer for layer in self._net.layers() if layer.type not in PLUMBING_LAYERS]
        delegated = sum(layer.support_vulkan for layer in layers)
        if not delegated:
            raise FallbackError(
                "no layer has a Vulkan form, so the model would have run on the CPU"
            )
        gpu = ncnn.get_gpu_info(ncnn.get_default_gpu_index())
        device = ("software adapter " if gpu.type() == SOFTWARE_DEVICE else "") + gpu.device_name()
        return Placement("vulkan", precision, None, delegated, len(layers), device, options)

    def _batch(self, name: str) -> dict[str, int]:
        return {"batch_index": self.job.batch_axes[name]} if name in self.job.batch_axes else {}

    def _run(self) -> None:
        # An extractor remembers its results, so a second call on it would compute nothing.
        extractor = self._net.create_extractor()
        for name, mat in self._inputs.items():
            extractor.input(name, mat)
        results: list[Any] = []
        self._results = results
        for name in self.job.outputs:
            code, mat = extractor.extract(name)
            if code:
                raise RuntimeError(f'extracting "{name}" returned {code}')
            results.append(mat)


RUNTIME = Runtime(
    name="ncnn",
    title="ncnn",
    module="ncnn",
    package="ncnn",
    install="pip install ncnn",
    formats=("ncnn",),
    backends=(
        Backend("cpu", "the CPU layers"),
        Backend(
            "vulkan",
            "the GPU through Vulkan",
            device="gpu",
            sets_threads=False,
            remedy="needs a Vulkan driver",
            shares_with_cpu=True,
        ),
    ),
    default_backends=("cpu",),
    options=(
        Option("precision", "of storage and computation", ("fp32", "fp16", "bf16", "auto"), "fp32"),
        Option("winograd", "Winograd convolutions", SWITCH, "on"),
        Option("sgemm", "convolutions as matrix products", SWITCH, "on"),
        Option("packing", "channels packed for SIMD", SWITCH, "on"),
    ),
    references=(
        Reference("cpu", tuple((option, "off") for option in FLAGS), other_kernels=True),
        Reference("cpu"),
    ),
    device_in_log=r"\[0 (.+?)\]  queueC",
    native=Native(
        (NativeApi("ncnn", "ncnn_net_create"),),
        "a shared build of libncnn.so",
        (f"{RELEASES}/20260526/ncnn-20260526-android-vulkan-shared.zip",),
    ),
    profiler="edgegauge.worker.profilers.ncnn",
    adapter=Ncnn,
    import_runtime=Ncnn.import_runtime,
)
