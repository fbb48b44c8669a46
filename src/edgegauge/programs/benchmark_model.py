"""benchmark_model, of TensorFlow Lite and of LiteRT: one name, and other flags and output."""

import math
import re
from collections.abc import Sequence

import numpy as np

from edgegauge.formats.facts import Tensor
from edgegauge.programs.operator_tables import read_tflite_profile
from edgegauge.programs.program import (
    NO_TIME,
    NUMBER,
    Call,
    Invocation,
    Program,
    Result,
    UnfitError,
    find,
    find_count,
    find_number,
    shapes_of,
    split_before,
)
from edgegauge.worker.adapter import Backend, Option
from edgegauge.worker.runtimes import litert
from edgegauge.worker.tensors import Array, Sample

# What a delegate's name has in it, in any of the places where one is printed.
DELEGATES = {"xnnpack": "xnnpack", "nnapi": "nnapi", "gpu": "gpu|litert_cl|ml_?drift|opencl",
             "external": "external", "hexagon": "hexagon", "npu": "npu|dispatch"}  # fmt: skip
FAILURE = (
    r"^(?:\w+: )?(Failed to apply .* delegate.*|Disallowed CPU fallback detected.*"
    r"|Benchmarking failed.*|Failed to (?:load|allocate|mmap|initialize|construct) .*"
    r"|Could not open .*|Unconsumed cmdline flags.*)"
)
CAUSE = r"^ERROR: (?!Following op|Next op)(.+)"
# Lines that the profiler prints have words before the count.
COUNT_LINE = re.compile(r"^(?:INFO: )?count=\d.*", re.MULTILINE)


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
        r"|Benchmarking failed\.|Inference \(avg\): +\S+ ms",
        re.MULTILINE,
    )
    profile_flag = "--enable_op_profiling=true"
    limits = "prints a summary and no time for each call"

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
        if "use_npu" in call.help_text:
            flags |= _litert_flags(call)
            outputs = []
        else:
            flags |= _tflite_flags(call)
            sized = all(t.stored_shape and t.dtype != "string" for t in call.facts.outputs)
            outputs = (
                [f"{call.output_prefix}.bin"]
                if sized and "input_layer_value_files" in flags
                else []
            )
            flags["output_filepath"] = outputs[0] if outputs else None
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
        return [_parse_run(run) for run in split_before("STARTING!", text)]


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
        flags["input_layer"], flags["input_layer_shape"] = (
            ",".join(call.inputs),
            shapes_of(call.inputs),
        )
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


def _parse_run(text: str) -> Result:
    asked = [name for name in DELEGATES if re.search(rf"(?i)Use {name} ?: \[(1|true)\]", text)]
    asked += ["external"] * bool(re.search(r"External delegate path ?: \[[^\]]", text))
    result = Result(
        model=find(r"Graph: \[(.*)\]", text) or find(r"Loaded model (.+)", text),
        backend_asked=next((name for name in asked if name != "xnnpack"), "".join(asked)) or None,
        threads_asked=find_count(r"Num threads: \[", text),
    )
    # The times are printed even after a call has failed.
    if problem := find(FAILURE, text):
        return result.refuse("failed", find(CAUSE, text) or problem)
    if reason := _read_delegation(result, text):
        return result.refuse("fallback", reason)
    _read_times(result, text)
    if result.mean is None:
        return result.refuse("failed", find(CAUSE, text) or NO_TIME)
    if megabytes := find_number(
        r"Overall footprint:|(?:footprint delta|Peak memory footprint).*overall=", text
    ):
        result.memory_bytes = round(megabytes * 2**20)
    if "Run Order" in text:
        result.profile = [events] if (events := read_tflite_profile(text)) else []
        result.notes.append("profiling was on, so the times include its cost")
    return result


def _read_delegation(result: Result, text: str) -> str | None:
    """Fills in the backend, or returns why the one asked for did not run."""
    wanted = result.backend_asked
    accelerated = wanted not in (None, "xnnpack")
    pattern = DELEGATES.get(wanted or "xnnpack", "")
    about_ours = [line for line in text.splitlines() if re.search(f"(?i){pattern}", line)]
    said = "\n".join(about_ours)
    if refusal := find(
        r"^(.*(?:will not be executed by the delegate|is unsupported on this platform).*)", said
    ):
        if wanted:
            said = refusal.removeprefix("INFO: ").rstrip(".")
            return f"{said}, so the model ran on the CPU's other kernels"
        result.backend = "builtin"
        return None
    if share := re.search(r"Replacing (\d+) out of (\d+) node", said):
        result.delegated, result.total = int(share[1]), int(share[2])
    elif "partially executed by the delegate" in said:
        result.notes.append("the delegate runs only a part of the graph")
    if share or re.search(
        r"executed by the delegate|Applied \S+ delegate|XNNPACK delegate for CPU", said
    ):
        result.backend = wanted or "xnnpack"
    elif accelerated:
        result.backend, result.unproven = (
            wanted,
            f"{wanted} was asked for, and nothing shows that it ran",
        )
    return None


def _read_times(result: Result, text: str) -> None:
    def microseconds(label: str, where: str = text) -> float | None:
        found = find_number(label, where)
        return None if found is None else found / 1000

    counts, summary = COUNT_LINE.findall(text), find(r"nference timings in us:(.*)", text)
    if summary:
        result.load, result.first = (
            microseconds("Init:", summary),
            microseconds("First inference:", summary),
        )
        result.mean = microseconds(r"(?:no stats|Inference|Inference \(avg\)):", summary)
    else:
        result.load = find_number("Model initialization:", text)
        result.first, result.mean, result.min, result.max = (
            find_number(re.escape(label), text)
            for label in (
                "Warmup (first):",
                "Inference (avg):",
                "Inference (min):",
                "Inference (max):",
            )
        )
        result.count, result.resolution = (
            find_count(rf"Inference \(avg\): +{NUMBER} ms \(", text),
            0.01,
        )
    # The warm-up's line comes first.
    if len(counts) >= 2 and result.mean is not None:
        line, result.resolution = counts[-1], 0.001
        result.count, result.median = find_count("count=", line), microseconds("median=", line)
        result.min, result.max = microseconds("min=", line), microseconds("max=", line)
        result.mean = microseconds("avg=", line) or microseconds("curr=", line)
        result.first = result.first or microseconds("(?:first|curr)=", counts[0])
