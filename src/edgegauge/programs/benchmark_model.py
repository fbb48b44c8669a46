"""benchmark_model, of TensorFlow Lite and of LiteRT: one name, and other flags and output."""

import math
import re
from collections.abc import Sequence

import numpy as np

from edgegauge.formats.facts import Tensor
from edgegauge.programs.benchmark_model_log import read_runs
from edgegauge.programs.program import Call, Invocation, Program, Result, UnfitError, shapes_of
from edgegauge.worker.adapter import Backend, Option
from edgegauge.worker.runtimes import litert
from edgegauge.worker.tensors import Array, Sample


def _delegate(name: str, title: str, device: str) -> Backend:
    return Backend(name, title, device, sets_threads=False, exclusive=device == "npu")


class BenchmarkModel(Program):
    name = "benchmark_model"
    runtime = litert.RUNTIME._replace(
        backends=(
            *(b for b in litert.RUNTIME.backends if b.name in ("xnnpack", "builtin", "external")),
            _delegate("gpu", "the GPU delegate", "gpu"),
            _delegate("nnapi", "Android's NNAPI, in TFLite's program", "npu"),
            _delegate("npu", "a vendor's NPU, in LiteRT's program", "npu"),
        ),
        options=(
            Option("precision", "float precision", ("fp32", "fp16"), "fp32", ("gpu", "nnapi")),
            Option("gpu_backend", "the API, such as cl or gl", backends=("gpu",)),
            Option("accelerator", "NNAPI's device, by name", backends=("nnapi",)),
            Option("library", "the delegate's shared library", backends=("external",), kind="file"),
            Option("settings", "the delegate's settings, as KEY:VALUE+...", backends=("external",)),
            Option(
                "plugins", "the folder of the vendor's libraries, on the target", backends=("npu",)
            ),
        ),
    )
    signature = re.compile(
        r"[Ii]nference timings in us|^(INFO: )?STARTING!|Running benchmark for at least"
        r"|TensorFlow Lite benchmark with args|Benchmarking failed\.|Inference \(avg\): +\S+ ms",
        re.MULTILINE,
    )
    profile_flag = "--enable_op_profiling=true"
    limits = "prints a summary and no time for each call"

    def profile_arguments(self, help_text: str) -> list[str]:
        return ["--use_profiler=true" if _is_literts(help_text) else self.profile_flag]

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"{index}.bin": values.tobytes() for index, values in enumerate(sample.values())}

    def invocation(self, call: Call) -> Invocation:
        flags: dict[str, object] = {
            "graph": call.model,
            "num_threads": call.threads or (-1 if call.backend in ("xnnpack", "builtin") else 1),
            "num_runs": call.calls,
            "warmup_runs": max(1, call.warmup),
            # Both counts are minimums until these are 0.
            "min_secs": 0,
            "warmup_min_secs": 0,
        }
        outputs = []
        if _is_literts(call.help_text):
            flags |= _litert_flags(call)
        else:
            flags |= _tflite_flags(call)
            sized = all(t.stored_shape and t.dtype != "string" for t in call.facts.outputs)
            if sized and "input_layer_value_files" in flags:
                outputs = [f"{call.output_prefix}.bin"]
                flags["output_filepath"] = outputs[0]
        given = {flag: value for flag, value in flags.items() if value is not None}
        arguments = [
            f"--{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in given.items()
        ]
        return Invocation(arguments, output_files=outputs)

    def read_outputs(self, contents: Sequence[bytes], tensors: Sequence[Tensor]) -> list[Array]:
        """One file holds them all. With a larger batch they have all grown alike."""
        sizes = [math.prod(t.stored_shape or ()) * np.dtype(t.dtype).itemsize for t in tensors]
        ends = np.cumsum(sizes) * len(contents[0]) // sum(sizes)
        pieces = [contents[0][start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return super().read_outputs(pieces, tensors)

    def parse(self, text: str) -> list[Result]:
        return read_runs(text)


def _is_literts(help_text: str) -> bool:
    return "use_npu" in help_text


def _tflite_flags(call: Call) -> dict[str, object]:
    backend, options = call.backend, call.options
    if backend == "npu":
        raise UnfitError("this is TFLite's benchmark_model, and only LiteRT's has the npu backend")
    # XNNPACK applies unasked, also to what another delegate leaves.
    flags: dict[str, object] = {"use_xnnpack": backend == "xnnpack"}
    if backend == "gpu":
        flags |= {"use_gpu": True, "gpu_precision_loss_allowed": options["precision"] == "fp16"}
        flags["gpu_backend"] = options.get("gpu_backend")
    elif backend == "nnapi":
        flags |= {"use_nnapi": True, "nnapi_allow_fp16": options["precision"] == "fp16"}
        flags["nnapi_accelerator_name"] = options.get("accelerator")
    elif backend == "external":
        if "library" not in options:
            raise UnfitError("name the delegate's file with library=PATH")
        flags["external_delegate_path"] = options["library"]
        if "settings" in options:
            flags["external_delegate_options"] = options["settings"].replace("+", ";")
    if all(values.dtype != "O" and "," not in name for name, values in call.inputs.items()):
        # A colon parts a name from its file, so one inside a name is doubled.
        files = (
            f"{name.replace(':', '::')}:{call.input_folder}/{n}.bin"
            for n, name in enumerate(call.inputs)
        )
        flags["input_layer"] = ",".join(call.inputs)
        flags["input_layer_shape"] = shapes_of(call.inputs)
        flags["input_layer_value_files"] = ",".join(files)
    return flags


def _litert_flags(call: Call) -> dict[str, object]:
    backend, options = call.backend, call.options
    if backend not in ("xnnpack", "gpu", "npu"):
        raise UnfitError(
            f"this is LiteRT's benchmark_model, and only TFLite's has the {backend} backend"
        )
    if any(call.inputs[t.name].shape != t.stored_shape for t in call.facts.inputs):
        raise UnfitError("LiteRT's benchmark_model runs only the shapes that the file stores")
    if backend == "xnnpack":
        return {}
    # Only these two together stop it from running on the CPU unannounced.
    flags: dict[str, object] = {
        f"use_{backend}": True,
        "use_cpu": False,
        "require_full_delegation": True,
    }
    if backend == "gpu":
        flags["gpu-precision"] = options["precision"]
        flags["gpu_backend"] = options.get("gpu_backend")
    elif "plugins" in options:
        flags |= dict.fromkeys(
            ("dispatch_library_path", "compiler_plugin_library_path"), options["plugins"]
        )
    return flags
