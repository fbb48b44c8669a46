"""MACE's mace_run."""

import re

from edgegauge.programs.operator_tables import read_mace_profile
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
    is_cut_off,
    not_understood,
    shapes_of,
    split_after,
    split_before,
    split_between,
)
from edgegauge.worker.adapter import SWITCH, Backend, Option, Runtime
from edgegauge.worker.tensors import Sample

AFFINITIES = {"none": 0, "big": 1, "little": 2}
HINTS = {"default": 0, "low": 1, "normal": 2, "high": 3}
# The first figure, which older versions lack, times a built-in test and not the model.
TIMES = re.compile(rf"^time +({NUMBER} +)?({NUMBER}) +({NUMBER}) +({NUMBER})$", re.MULTILINE)
# Of MACE's earlier benchmark_model: round, first, current, min, max, average.
TABLE_ROW = r"(?:.*\n){1,5}?.*\| +(\d+)" + rf" \| +({NUMBER})" * 5 + r" \|"
START = r"\bmodel name:"
# The earlier benchmark_model starts with its table of the warm-up, and a bad flag with its error.
RESTART = rf"{START}|Warm Up$|unknown command line flag|please specify proper arguments"
FAILURE = (
    r"^(?:ERROR: )?F \S+:\d+\]? (.+)|^(ERROR: unknown command line flag.*)"
    r"|(please specify proper arguments|inputs' names do not match.*)"
    r"|((?:Create engine|Warmup|Mace run model) runtime error.*)"
)
END = rf"{FAILURE}|{TIMES.pattern}|Run without statistics|input dir: *\S"


def _accelerator(name: str, title: str, device: str) -> Backend:
    return Backend(name, title, device, sets_threads=False, formats=(f"mace:{name}",))


class MaceRun(Program):
    name = "mace_run"
    runtime = Runtime(
        name="mace",
        title="MACE",
        module="",
        package="",
        install="-r mace,program=PATH/mace_run",
        formats=("mace",),
        backends=(
            Backend("cpu", "the CPU", formats=("mace:cpu",)),
            _accelerator("gpu", "the GPU through OpenCL", "gpu"),
            _accelerator("dsp", "a Hexagon DSP", "npu"),
            _accelerator("htp", "a Hexagon tensor processor", "npu"),
            _accelerator("apu", "a MediaTek APU", "npu"),
        ),
        # The converter fixes the device, so at most one of these takes a given file.
        default_backends=("cpu", "gpu", "dsp", "htp", "apu"),
        options=(
            Option("affinity", "its cores on Android", tuple(AFFINITIES), "none", ("cpu",)),
            Option("gpu_perf", "the GPU's performance hint", tuple(HINTS), "high", ("gpu",)),
            Option("gpu_priority", "the GPU's priority hint", tuple(HINTS), "high", ("gpu",)),
            Option(
                "cache", "keep compiled kernels in a file", SWITCH, "off", ("gpu",), start_only=True
            ),
            Option("tuning_file", "tuned OpenCL parameters", backends=("gpu",), kind="file"),
            Option("output_shapes", "where the graph lacks them, e.g. 1x10+1x4"),
        ),
    )
    signature = re.compile(
        r"mace_run(\.cc|:)|capability\(CPU\)|Summary of Ops' Stat|Run without statistics"
        r"|flag 'omp_num_threads'"
    )
    # Its built-in test spins a thread for every core, and on one core takes twenty times as long.
    pinnable = False
    # That test binds to the big cores, and then to all. On other systems MACE never binds.
    chooses_cores = (
        "on Android mace_run undoes --cpus; leave it out, and there use affinity=little or big"
    )
    profile_flag = "--benchmark=true"
    limits = "prints only a mean, after one warm-up call, and its calls include the copies"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"in_{_file_name(name)}": values.tobytes() for name, values in sample.items()}

    def invocation(self, call: Call) -> Invocation:
        inputs, outputs, options = call.facts.inputs, call.facts.outputs, call.options
        shapes = options.get("output_shapes", "").replace("x", ",").split("+")
        if not shapes[0]:
            shapes = [",".join(map(str, tensor.shape or ())) for tensor in outputs]
        if len(shapes) != len(outputs) or not all(shapes):
            raise UnfitError(
                f"mace_run needs {len(outputs)} output shapes: add output_shapes=1x10+..."
            )
        is_old = "-omp_num_threads" in call.help_text
        flags = {
            "model_name": "model",
            "model_file": call.model,
            "model_data_file": call.model.removesuffix(".pb") + ".data",
            "input_node": ",".join(tensor.name for tensor in inputs),
            "input_shape": shapes_of(call.inputs),
            "input_data_format": ",".join(tensor.data_format or "NHWC" for tensor in inputs),
            "output_node": ",".join(tensor.name for tensor in outputs),
            "output_shape": ":".join(shapes),
            "output_data_format": ",".join(tensor.data_format or "NHWC" for tensor in outputs),
            "input_file": f"{call.input_folder}/in",
            "output_file": call.output_prefix,
            "round": call.calls,
            "omp_num_threads" if is_old else "num_threads": call.threads or -1,
            "cpu_affinity_policy": AFFINITIES[options.get("affinity", "none")],
        }
        if "-input_data_type" in call.help_text:
            flags["input_data_type"] = ",".join(tensor.dtype for tensor in inputs)
            flags["output_data_type"] = ",".join(tensor.dtype for tensor in outputs)
        if re.search(r"^ +-device \(", call.help_text, re.MULTILINE):
            flags["device"] = {"dsp": "HEXAGON"}.get(call.backend, call.backend.upper())
        if call.backend == "gpu":
            flags["gpu_perf_hint"] = HINTS[options["gpu_perf"]]
            flags["gpu_priority_hint"] = HINTS[options["gpu_priority"]]
        if options.get("cache") == "on":
            flags["opencl_cache_full_path"] = f"{call.cache_folder}/kernels.bin"
        if "tuning_file" in options:
            flags["opencl_parameter_file"] = options["tuning_file"]
        return Invocation(
            [f"--{flag}={value}" for flag, value in flags.items()],
            {"MACE_INTERNAL_STORAGE_PATH": call.cache_folder},
            [f"{call.output_prefix}_{_file_name(tensor.name)}" for tensor in outputs],
        )

    def parse(self, text: str) -> list[Result]:
        return [
            result
            for piece in split_between(END, RESTART, text)
            for run in split_before(START, piece)
            for result in _parse_run(run)
        ]


def _file_name(tensor: str) -> str:
    return re.sub("[^A-Za-z0-9]", "_", tensor)


def _parse_run(text: str) -> list[Result]:
    """--restart_round repeats everything, with a result each time."""
    pieces = split_after(TIMES.pattern, text)
    failed_later = re.search(FAILURE, pieces[-1], re.MULTILINE)
    if len(pieces) > 1 and not TIMES.search(pieces[-1]) and not failed_later:
        pieces.pop()
    return [_parse_round(piece, text) for piece in pieces]


def _parse_round(text: str, whole: str) -> Result:
    result = Result(
        model=find(r"model name: *(\S+)", whole),
        version=find(r"mace version: *(\S+)", whole),
        backend_asked=(find(r"\] device: *(\w+)", whole) or "").lower() or None,
        threads_asked=find_count("num_threads:", whole),
        count=find_count(r" round:", whole),
    )
    if failure := re.search(FAILURE, text, re.MULTILINE):
        return result.refuse("failed", failure[failure.lastindex or 0])
    if times := TIMES.search(text):
        lacks_column = "capability(CPU)" in text and not times[1]
        if lacks_column or is_cut_off(times[4], times[3]):
            return result.refuse("failed", not_understood(times[0]))
        result.load, result.first, result.mean = map(float, times.groups()[1:])
        if result.mean < 0:
            return result.refuse("failed", "no call was timed (--round=0)")
        if "Summary of Ops' Stat" in whole:
            result.notes.append("--benchmark was on, so the time includes that of profiling")
    elif row := re.search("Run without statistics" + TABLE_ROW, text):
        result.count = int(row[1])
        result.min, result.max, result.mean = map(float, row.groups()[3:])
        warm_up = re.search("Warm Up" + TABLE_ROW, text)
        result.first = float(warm_up[2]) if warm_up else None
    elif "Summary of Ops' Stat" in text:
        return result.refuse(
            "failed", "it holds only sums of operator times, and no time of a call"
        )
    else:
        untimed = re.search(r"input dir: *\S", text)
        return result.refuse("failed", "--input_dir times no call" if untimed else NO_TIME)
    result.profile = [events] if (events := read_mace_profile(whole)) else []
    runtimes = re.findall(r"\w+", find(r"runtimes: \[(.*)\]", text) or "")
    result.backend = "+".join(dict.fromkeys(runtimes)).lower() or result.backend_asked
    result.moved_layers = len(set(re.findall(r"Op (\S+) fall back to CPU", text)))
    if result.moved_layers:
        result.notes.append(f"{result.moved_layers} operators fell back to the CPU")
    if result.backend == "cpu" and result.backend_asked not in (None, "cpu"):
        return result.refuse("fallback", "it names the CPU as its runtime")
    return result
