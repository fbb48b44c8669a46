"""ExecuTorch's executor_runner. The output of the chip makers' versions of it is read too."""

import math
import re
from dataclasses import replace

from edgegauge.formats.executorch.reader import METHOD, METHODS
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
    require_stored_shapes,
    split_before,
    split_by_order,
)
from edgegauge.worker.runtimes import executorch
from edgegauge.worker.tensors import Sample

TOTAL = rf"Model executed successfully (\d{{1,9}}) time\(s\) in ({NUMBER}) ms"
# Qualcomm's and MediaTek's runners print this, and check the calls' status only afterwards.
TOOK = re.compile(rf"(Total )?\b(\d{{1,9}}) inference took ({NUMBER}) ms, avg {NUMBER} ms")
FAILED_CHECK = r"^(?:F [\d:.]+ executorch:\S+\] (.+)|.*(Execution of method \S+ failed.*))"
COLD = "this build prints only a total, which includes the cold first call"
NO_WARM_UP = "it shows no warm-up, so the mean may include the cold first call"
SUM_ONLY = "it holds only the sum over all inputs, which does not say how many calls each got"
# Each run prints these once, in this order.
STAGES = (
    r"executor_runner\S* +--",
    "Resetting threadpool with num threads",
    r"Model file .+ is loaded",
    "Model executed successfully",
)
FAILURE = r"^(?:[EF] [\d:.]+ executorch:\S+\] |ERROR: )(.+)"


class ExecutorRunner(Program):
    name = "executor_runner"
    runtime = executorch.RUNTIME
    signature = re.compile(
        r"Model executed successfully|Model file .+ is loaded|executor_runner\.cpp"
        r"|\d inference took \S+ ms, avg "
    )
    logcat_tag = "ExecuTorch"
    limits = "does not say which backend ran, so the row has the one that the file was lowered for"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"{index}.bin": values.tobytes() for index, values in enumerate(sample.values())}

    def invocation(self, call: Call) -> Invocation:
        require_stored_shapes(self, call)
        if "," in call.input_folder:
            raise UnfitError(f"{self.name} cannot take inputs from a path with a comma")
        files = ",".join(f"{call.input_folder}/{index}.bin" for index in range(len(call.inputs)))
        arguments = [f"--model_path={call.model}", f"--inputs={files}"]
        # It has no warm-up. A build that prints each call lets the first ones be dropped.
        arguments += [f"--num_executions={1 + call.warmup + call.calls}"]
        arguments += [f"--cpu_threads={call.threads}"] if call.threads else []
        arguments += [f"--output_file={call.output_prefix}"]
        method = call.facts.metadata[METHOD]
        if "method_name" in call.help_text:
            arguments += [f"--method_name={method}"]
        elif call.facts.metadata[METHODS].split(", ")[0] != method:
            raise UnfitError(f"this {self.name} runs only a file's first method. Use a later build")
        outputs = [f"{call.output_prefix}-{n}.bin" for n in range(len(call.facts.outputs))]
        return Invocation(arguments, output_files=outputs)

    def parse(self, text: str) -> list[Result]:
        runs = []
        for run in split_by_order(STAGES, text):
            # With nothing to show that they are one run's, each line of times is a run.
            is_one = re.search(r"Model file .+ is loaded|Start inference", run)
            runs += [run] if is_one else split_before(TOOK.pattern, run)
        return [_parse_run(run) for run in runs]


def _parse_run(text: str) -> Result:
    result = Result(
        model=find(r"Model file (.+) is loaded", text),
        threads_asked=find_count("Resetting threadpool with num threads =", text),
    )
    result.load = find_number("Model loaded in", text, " ms")
    total = re.search(TOTAL, text)
    times = [float(time) for time in re.findall(rf"Iteration \d+ of \d+: ({NUMBER}) ms", text)]
    # A call that fails aborts it, so the total proves that all went well.
    if total and (count := int(total[1])):
        if len(times) == count > 1:
            return replace(result, first=times[0], times=times[1:])
        return replace(result, mean=float(total[2]) / count, count=count, notes=[COLD])
    if failed := re.search(FAILED_CHECK, text, re.MULTILINE):
        return result.refuse("failed", find(FAILURE, text) or failed[failed.lastindex or 0])
    if TOOK.search(text):
        return _read_batches(result, text)
    if (problem := find(FAILURE, text)) or not times:
        return result.refuse("failed", problem or NO_TIME)
    return replace(result, first=times[0], times=times[1:], notes=["the log ends before its total"])


def _read_batches(result: Result, text: str) -> Result:
    """Read a line for each input of the list. A last line sums them up, and counts the inputs in
    place of the calls, so its average is not that of a call."""
    batches = [(int(calls), float(ms)) for is_sum, calls, ms in TOOK.findall(text) if not is_sum]
    if not batches:
        return result.refuse("failed", SUM_ONLY)
    *earlier, (last_count, last_ms) = batches
    if last_count == len(earlier) and math.isclose(
        last_ms, sum(ms for _, ms in earlier), rel_tol=1e-5
    ):
        batches = earlier
    if not (count := sum(calls for calls, _ in batches)):
        return result.refuse("failed", NO_TIME)
    is_warm = re.search(r"Perform [1-9]\d* inferences? for warming up", text)
    mean = sum(ms for _, ms in batches) / count
    return replace(result, mean=mean, count=count, notes=[] if is_warm else [NO_WARM_UP])
