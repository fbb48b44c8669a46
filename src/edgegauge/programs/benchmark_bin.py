"""Paddle-Lite's benchmark_bin. It is run from 2.10 on, and the older one's output is read."""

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
    find_count,
    find_number,
    is_cut_off,
    not_understood,
    shapes_of,
    split_after,
    split_between,
)
from edgegauge.worker.adapter import Backend, Option
from edgegauge.worker.runtimes import paddle_lite
from edgegauge.worker.tensors import Array, Sample

POWER_MODES = {"big": 0, "little": 1, "all": 2, "unbound": 3}
TUNING = ("none", "rapid", "normal", "exhaustive")
START = "======= (?:Opt|Model|Perf) Info ======="
END_OF_RUN = rf"^avg += +{NUMBER}\n(?:\s*Memory Usage.*\n.*\n.*\n)?"
FAILURE = (
    r"^\[F [^\]]*\] (.+)|^F\d{4} [^\]]*\] (.+)"
    r"|^(Mode file\[.* not exist!|Must set --.*|Wrong target .*"
    r"|Open input image .* error\.|ERROR: unknown command line flag.*)"
)
# Without its input file it goes on, and prints times all the same.
FATAL = f"^(?!Open input image)(?:{FAILURE})"
OLD_LINE = re.compile(
    rf"^Threads=(\d+) Warmup=\d+ Repeats=(\d+)|^run benchmark (\w+)"
    rf"|^(?:-- )?(\S+) +(?:min = +({NUMBER}) +max = +({NUMBER}) +average|avg(?=.* ms))"
    rf" = +({NUMBER})",
    re.MULTILINE,
)


class BenchmarkBin(Program):
    name = "benchmark_bin"
    runtime = paddle_lite.RUNTIME._replace(
        backends=(
            paddle_lite.X86,
            paddle_lite.ARM,
            Backend(
                "opencl",
                "the GPU through OpenCL",
                "gpu",
                sets_threads=False,
                formats=("nb:opencl",),
            ),
        ),
        options=(
            Option("power_mode", "the cores it binds to", tuple(POWER_MODES), "unbound", ("arm",)),
            Option("precision", "the GPU's precision", ("fp32", "fp16"), "fp32", ("opencl",)),
            Option("tuning", "search for work-group sizes", TUNING, "normal", ("opencl",)),
        ),
    )
    signature = re.compile(
        r"======= (Model|Perf) Info =======|PaddleLite Benchmark|^\[F \d+/.*(-Lite|lite/)"
        r"|^Mode file\[|^Must set --|^Wrong target '|-optimized_model_file \("
        r"|flag '(result_filename|optimized_model_path)'"
        rf"|^\S+ +min = +{NUMBER} +max = +{NUMBER} +average =",
        re.MULTILINE,
    )
    result_line = r"^(?:-- )?(?P<model>\S+) +(?:min =(?!.* avg)|avg =)", OLD_LINE.pattern
    limits = "prints only the mean, least and greatest time"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"{index}.txt": as_text(values) for index, values in enumerate(sample.values())}

    def invocation(self, call: Call) -> Invocation:
        if "-optimized_model_path" in call.help_text:
            raise UnfitError(
                "this benchmark_bin is older than 2.10; run it yourself and use `edgegauge import`"
            )
        outputs = [f"{call.output_prefix}_{n}.txt" for n in range(len(call.facts.outputs))]
        flags = {
            # Given a .pdmodel instead, it would write a .nb beside it.
            "optimized_model_file": call.model,
            "backend": "opencl,arm" if call.backend == "opencl" else call.backend,
            "input_shape": shapes_of(call.inputs),
            "input_data_path": ":".join(
                f"{call.input_folder}/{n}.txt" for n in range(len(call.inputs))
            ),
            "output_data_path": ":".join(outputs),
            "warmup": max(1, call.warmup),
            "repeats": call.calls,
            "threads": call.threads or 1,
            "power_mode": POWER_MODES[call.options.get("power_mode", "unbound")],
        }
        if any(tensor.dtype != "float32" for tensor in call.facts.inputs):
            if _lacks_flag("input_data_type", call):
                raise UnfitError("this benchmark_bin takes only float32 inputs; use 2.13 or later")
            flags["input_data_type"] = ":".join(tensor.dtype for tensor in call.facts.inputs)
        if call.backend == "opencl":
            flags["gpu_precision"] = call.options["precision"]
            flags["opencl_tune_mode"] = call.options["tuning"]
            flags["opencl_cache_dir"] = call.cache_folder
        # It reads every output as float32, whatever its type.
        readable = all(tensor.dtype == "float32" for tensor in call.facts.outputs)
        readable = readable and not _lacks_flag("output_data_path", call)
        if not readable:
            del flags["output_data_path"]
        return Invocation(
            [f"--{flag}={value}" for flag, value in flags.items()],
            output_files=outputs if readable else [],
        )

    def read_outputs(self, contents: Sequence[bytes], tensors: Sequence[Tensor]) -> list[Array]:
        return [np.array(data.split(), np.float32) for data in contents]

    def parse(self, text: str) -> list[Result]:
        old = _parse_old(text)
        first, *others = split_after(END_OF_RUN, text)
        pieces = (first, *filter(self.signature.search, others))
        runs = [run for piece in pieces for run in split_between(FATAL, START, piece)]
        if old:
            runs = [run for run in runs if re.search(f"{START}|{FAILURE}", run, re.MULTILINE)]
        return [*old, *map(_parse_run, runs)]


def _lacks_flag(flag: str, call: Call) -> bool:
    """Some came after 2.10, and an unknown flag ends the program."""
    return "-optimized_model_file (" in call.help_text and f"-{flag} (" not in call.help_text


def _parse_run(text: str) -> Result:
    backend = (find(r"^backend: (.+)", text) or "").partition(",")[0] or None
    model = find(r"^optimized_model_file: (.+)", text)
    result = Result(
        model=find(r"^Load paddle model from (\S+)", text) or model,
        version=(find(r"^benchmark_bin version: (.+)", text) or "").removeprefix("v") or None,
        backend_asked=backend,
        threads_asked=find_count("^threads:", text),
    )
    if failure := re.search(FAILURE, text, re.MULTILINE):
        return result.refuse("failed", failure[failure.lastindex or 0])
    times, _, memory = text.partition("Perf Info")[2].partition("Memory Usage")
    result.load, result.first, result.min, result.max, result.mean = (
        find_number(f"^{label} *=", times) for label in ("init", "first", "min", "max", "avg")
    )
    if result.mean is None:
        return result.refuse("failed", NO_TIME)
    last = re.search(rf"^max *= *({NUMBER})\n(avg *= *({NUMBER}))$", times, re.MULTILINE)
    if last and is_cut_off(last[3], last[1]):
        return result.refuse("failed", not_understood(last[2]))
    result.count = find_count("^repeats:", text)
    on_cpu = backend in ("arm", "x86")
    result.backend = backend
    result.precision = find(rf"^{'cpu' if on_cpu else 'gpu'} precision: (\w+)", text)
    if not on_cpu and not re.search(r"cl_(runtime|context|wrapper)\.|nnadapter/|driver/", text):
        result.unproven = (
            f'"backend: {backend}" only echoes a flag, and nothing shows that it ran: with a .nb '
            "made for the CPU, this is the CPU's time"
        )
    if find_count("^warmup:", text) == 0:
        result.notes.append("there was no warm-up, so the mean includes the first call")
    if peak := find_number("^peak *=", memory):
        result.notes.append(f"the whole process took {peak:g} MB at its peak")
    if "is not consistent with current Paddle-Lite version" in text:
        result.notes.append("the .nb was made by another version of Paddle-Lite")
    return result


def _parse_old(text: str) -> list[Result]:
    results, threads, count, build = [], None, None, None
    for line in OLD_LINE.finditer(text):
        if line[1]:
            threads, count = int(line[1]), int(line[2])
        elif line[3]:
            build = line[3]
        elif line[6] and is_cut_off(line[7], line[6]):
            results.append(Result(model=line[4]).refuse("failed", not_understood(line[0])))
        else:
            # 2.6 and 2.8 print the two the wrong way round.
            least, most = sorted(map(float, line.group(5, 6))) if line[5] else (None, None)
            results.append(
                Result(model=line[4], backend_asked=build, backend=build, threads_asked=threads,
                       mean=float(line[7]), min=least, max=most, count=count)
            )  # fmt: skip
    return results
