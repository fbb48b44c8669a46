"""ncnn's benchncnn."""

import re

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
)
from edgegauge.worker.adapter import Option
from edgegauge.worker.runtimes import ncnn

POWER_MODES = {"all": 0, "little": 1, "big": 2}
# Forks add figures of their own, such as a median.
FIGURES = rf"\smin = +({NUMBER})\s+max = +({NUMBER})\s+avg = +({NUMBER})(?:\s+\w+ = +\S+)*$"
TIMES = re.compile(rf"^(\S.*?)\s*{FIGURES}")
# It may be cut off anywhere after the name. MNN prints the greatest time first, and Paddle-Lite
# prints "average".
RESULT_LINE = r"^(?P<model>[^=\n]*?[^\s=])(?: +min =(?!.* ave)|  +m(?:in?)?$)"
DEVICE = re.compile(r"^\[(\d+) (.+?)\] +queueC=")
PROBLEM = re.compile(
    r"failed|not exists|not ready|shape empty|tensors while model|too old|not support|error", re.I
)
FATAL = re.compile("not exists|not ready|shape empty|tensors while model|too old")
# It could not bind its threads, or open something that it does not need, and goes on.
HARMLESS = re.compile(
    r"syscall error|sched_setaffinity|SetThreadAffinityMask|thread_policy_set"
    r"|powersave \d+ not supported|linker: |libprotobuf"
)
ZERO_WEIGHTS = "benchncnn runs all-zero weights, with fp16 on wherever the device has it"


class Benchncnn(Program):
    name = "benchncnn"
    runtime = ncnn.RUNTIME._replace(
        options=(
            Option("power_mode", "the cores it binds to", tuple(POWER_MODES), "all", ("cpu",)),
            Option("device", "the Vulkan device's number", default="0", backends=("vulkan",)),
        )
    )
    signature = re.compile(
        r"^loop_count = \d|^input tensor shape empty"
        rf"|{FIGURES}",
        re.MULTILINE,
    )
    result_line = RESULT_LINE, TIMES.pattern
    has_help = pinnable = False
    chooses_cores = "benchncnn binds its own threads; use power_mode=little or big, not --cpus"
    ignores_weights = True
    limits = "prints only the mean, least and greatest time, and takes no inputs"

    def invocation(self, call: Call) -> Invocation:
        if any(tensor.batch_axis is not None for tensor in call.facts.inputs):
            raise UnfitError("benchncnn runs no batches")
        shapes = ",".join(f"[{','.join(map(str, v.shape[::-1]))}]" for v in call.inputs.values())
        power_mode = POWER_MODES[call.options.get("power_mode", "all")]
        if call.threads is None and call.backend == "cpu":
            raise UnfitError("benchncnn has to be told its threads; give a number in place of auto")
        no_cooling = 0
        device = call.options.get("device", -1)
        settings = [call.calls, call.threads or 1, power_mode, device, no_cooling]
        return Invocation([*map(str, settings), f"param={call.model}", f"shape={shapes}"])

    def parse(self, text: str) -> list[Result]:
        results: list[Result] = []
        # Device lines come before the settings of the run that they belong to.
        announced: dict[int, str] = {}
        devices: dict[int, str] = {}
        settings, problem = "", None
        for line in text.splitlines():
            if device := DEVICE.match(line):
                announced[int(device[1])] = device[2]
            elif line.startswith("loop_count = "):
                if problem and settings and FATAL.search(problem):
                    results.append(Result().refuse("failed", problem))
                # What it says before its settings is about the device, and not about a model.
                settings, devices, announced, problem = line, announced, {}, None
            elif re.match(r"(num_threads|gpu_device) = ", line):
                settings += "\n" + line
            elif times := TIMES.match(line):
                results.append(_result(times, settings, devices, problem))
                problem = None
            elif re.search(RESULT_LINE, line):
                # What went before was about this model, and not about the next.
                problem = None
            elif PROBLEM.search(line) and not HARMLESS.search(line):
                problem = problem or line
        if not results or (problem and FATAL.search(problem)):
            results.append(Result().refuse("failed", problem or NO_TIME))
        return results


def _result(
    times: re.Match[str], settings: str, devices: dict[int, str], problem: str | None
) -> Result:
    gpu = find(r"gpu_device = (-?\d{1,9})", settings)
    backend = None if gpu is None else "cpu" if int(gpu) < 0 else "vulkan"
    result = Result(
        model=times[1],
        backend_asked=backend,
        threads_asked=find_count("num_threads =", settings),
        resolution=0.01,
    )
    # It goes on to print times of 0.00, and exits with 0.
    if problem:
        return result.refuse("unsupported" if "not exists" in problem else "failed", problem)
    if is_cut_off(times[4], times[3]):
        return result.refuse("failed", not_understood(times[0]))
    if backend == "vulkan":
        if (device := devices.get(int(gpu or 0))) is None:
            return result.refuse(
                "fallback", "it lists no Vulkan device, so the model ran on the CPU"
            )
        result.device = device
    result.backend = backend
    result.count = find_count("loop_count =", settings)
    result.notes = [ZERO_WEIGHTS]
    result.min, result.max, result.mean = map(float, times.groups()[1:])
    return result
