"""Arm NN's ExecuteNetwork, with its TFLite parser or its delegate."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from edgegauge.formats.facts import Tensor
from edgegauge.programs.program import (
    NO_TIME,
    NUMBER,
    Call,
    Invocation,
    Program,
    Result,
    UnfitError,
    as_text,
    find,
    require_stored_shapes,
    split_before,
    split_between,
)
from edgegauge.worker.adapter import SWITCH, Option
from edgegauge.worker.profilers.armnn import read_trace
from edgegauge.worker.runtimes import armnn
from edgegauge.worker.tensors import Array, Sample

EXECUTORS = ("parser", "delegate", "opaquedelegate")
# Arm NN prints its version inside benchmark_model too.
AS_DELEGATE = re.compile("EXTERNAL delegate|Initialized session in|Benchmarking failed")
NO_BACKEND = re.compile("None of the preferred backends|No known backend specified")
# After either, the delegate has no part of the model, and the program goes on all the same.
NOT_DELEGATED = re.compile("executed entirely by TfLite|resulted in kTfLiteApplicationError")
BANNER = "Info: ArmNN v"
# A run with wrong arguments ends before its banner, so these are no part of the run before.
BAD_START = (
    "^Given file path |^Error: The program option |^Fatal: (Option '|Not built |Some required "
    "|One or more input data file)"
)
SOURCE_POSITION = re.compile(r" +at function .*")


class ExecuteNetwork(Program):
    name = "ExecuteNetwork"
    runtime = armnn.RUNTIME._replace(
        options=(
            *armnn.RUNTIME.options,
            Option("executor", "how the model gets into Arm NN", EXECUTORS, "parser", probed=True),
            Option(
                "cache",
                "keep the compiled network in a file",
                SWITCH,
                "off",
                ("GpuAcc",),
                start_only=True,
            ),
        )
    )
    signature = re.compile(
        r"Info: ArmNN v|^Fatal: |^Warning: No input files provided|Executes a neural network model",
        re.MULTILINE,
    )
    profile_flag = "-e"
    limits = "does not say which backend ran, how many threads it used, or its memory"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"{index}.txt": as_text(values) for index, values in enumerate(sample.values())}

    def invocation(self, call: Call) -> Invocation:
        require_stored_shapes(self, call)
        options, first = call.options, call.backend.partition("+")[0]
        inputs = ",".join(f"{call.input_folder}/{index}.txt" for index in range(len(call.inputs)))
        # It has no warm-up: the first iterations serve as one.
        iterations = 1 if call.checking else 1 + call.warmup + call.calls
        arguments = ["-m", call.model, "-c", call.backend.replace("+", ","), "-d", inputs]
        arguments += ["--iterations", str(iterations), "-T", options["executor"]]
        # Printing would be timed, and not printing also stops it from writing.
        outputs = [f"{call.output_prefix}_{n}.txt" for n in range(len(call.facts.outputs))]
        arguments += ["-w", ",".join(outputs)] if call.checking else ["--do-not-print-output"]
        if first == "CpuAcc" and call.threads:
            if call.threads > armnn.MAX_THREADS:
                raise UnfitError(
                    f"ExecuteNetwork silently ignores more than {armnn.MAX_THREADS} threads"
                )
            arguments += ["--number-of-threads", str(call.threads)]
        arguments += ["--fp16-turbo-mode"] if options["precision"] == "fp16" else []
        arguments += ["--enable-fast-math"] if options["fast_math"] == "on" else []
        arguments += ["-b", options["backends"]] if "backends" in options else []
        if options.get("tuning", "none") != "none":
            # The runs that check outputs search and write the file; the timed ones only read it.
            level = armnn.TUNING_LEVELS[options["tuning"]] if call.checking else 0
            path = options.get("tuning_file", f"{call.cache_folder}/tuning")
            arguments += ["--tuning-level", str(level), "--tuning-path", path]
        files = []
        if options.get("cache") == "on":
            files = [f"{call.cache_folder}/network"]
            arguments += ["--cached-network-filepath", *files]
            arguments += ["--save-cached-network"] if call.checking else []
        return Invocation(
            arguments, output_files=outputs if call.checking else [], touched_files=files
        )

    def read_outputs(self, contents: Sequence[bytes], tensors: Sequence[Tensor]) -> list[Array]:
        """Each file is `name, Type : v v v`, or from a delegate only the values."""
        parts = [data.decode("utf-8", "replace").rpartition(" : ") for data in contents]
        texts = [values.split() for _, _, values in parts]
        # The parser writes them in the order of their names, and not in the model's.
        names = [heading.rpartition(", ")[0] for heading, _, _ in parts]
        if sorted(names) == sorted(t.name for t in tensors):
            texts = [texts[names.index(t.name)] for t in tensors]
        return [
            np.array(text, np.float64).astype(t.dtype)
            for text, t in zip(texts, tensors, strict=True)
        ]

    def parse(self, text: str) -> list[Result]:
        runs = [
            run
            for piece in split_between("Inference time:", BAD_START, text)
            for part in split_between("^Fatal: ", BANNER, piece)
            for run in split_before(BANNER, part)
        ]
        own = [run for run in runs if "Inference time:" in run or not AS_DELEGATE.search(run)]
        return [_parse_run(run) for run in own] or [Result().refuse("failed", NO_TIME)]


def _total(stages: str, text: str) -> float | None:
    """A delegate prints its stages once for each part of the model that it takes."""
    times = re.findall(rf"(?:{stages}) time: ({NUMBER}) ms", text)
    return round(sum(map(float, times)), 2) if times else None


def _parse_run(text: str) -> Result:
    interface = find(r"ArmNN v(\S+)", text)
    result = Result(
        version=interface and armnn.RELEASES.get(interface, f"interface {interface}"),
        resolution=0.01,
    )
    # It exits with 0 after some of these.
    if problem := find(r"^(?:ERROR: )?(?:Error|Fatal): (.+)", text):
        lacks = re.search("not supported|None of the|No known backend|Not built", text)
        # Where the last line is only an echo of an earlier one.
        cause = find(r"(Layer of type \w+ is not supported on any .*|Given file path .*)", text)
        if "Couldn't find any of the following OpenCL" in text and problem.startswith("cl"):
            cause = f"{problem} failed: there is no OpenCL library"
        refused = result.refuse(
            "unsupported" if lacks else "failed", cause or SOURCE_POSITION.sub("", problem)
        )
        refused.backend_missing = bool(NO_BACKEND.search(problem))
        return refused
    if NOT_DELEGATED.search(text):
        return result.refuse(
            "fallback", "the delegate took no operator, so the model ran on TFLite's own kernels"
        )
    if "Byte level root mean square error" in text:
        # A second executor follows, which -A builds from the first one's options.
        text = split_before("Info: Optimization time", text)[0]
        result.notes.append("its comparison (-A, -B) set Arm NN against itself, and proves nothing")
    times = [float(time) for time in re.findall(rf"(?<!- )Inference time: ({NUMBER}) ms", text)]
    if not times:
        return result.refuse("failed", NO_TIME)
    result.first, result.times = times[0], times[1:]
    if not result.times:
        result.notes.append(
            "it made one call, which found everything cold; there is no steady figure"
        )
    # "Initialization time" is the runtime's start, and not the model's load.
    result.load = _total("Network parsing|Parse nodes to ArmNN", text)
    result.prepare = _total("Optimization|Network loading|(?:Optimize|Load) ArmnnSubgraph", text)
    if "does not have FP16 support" in text:
        result.precision = "fp32"
    if moved := re.findall(
        r"Layer of type (\w+) is not supported on requested backend (\w+)", text
    ):
        result.backend_asked = moved[0][1]
        result.moved_layers = sum(backend == moved[0][1] for _, backend in moved)
        kinds = ", ".join(sorted({kind for kind, _ in moved}))
        result.notes.append(
            f"layers of type {kinds} fell back from {moved[0][1]} to the next backend"
        )
    if left := re.findall(r"Operator (\w+) \[\d+\] is not supported by armnn_", text):
        kinds = ", ".join(sorted(set(left)))
        result.notes.append(f"operators of type {kinds} fell back to TFLite's own kernels")
    if '"ArmNN": {' in text:
        result.notes.append("profiling was on, so the times include its cost")
        # Without the first call, which found everything cold. A log may end within the JSON.
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            result.profile = read_trace(text)[1:]
    return result
