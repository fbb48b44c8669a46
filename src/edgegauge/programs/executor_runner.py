"""ExecuTorch's executor_runner."""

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
    split_by_order,
)
from edgegauge.worker.runtimes import executorch
from edgegauge.worker.tensors import Sample

TOTAL = rf"Model executed successfully (\d{{1,9}}) time\(s\) in ({NUMBER}) ms"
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
        return [_parse_run(run) for run in split_by_order(STAGES, text)]


def _parse_run(text: str) -> Result:
    result = Result(
        model=find(r"Model file (.+) is loaded", text),
        threads_asked=find_count("Resetting threadpool with num threads =", text),
    )
    total = re.search(TOTAL, text)
    # A call that fails aborts it, so the total proves that all went well.
    if not total or not int(total[1]):
        return result.refuse("failed", find(FAILURE, text) or NO_TIME)
    result.load, count = find_number("Model loaded in", text), int(total[1])
    times = [float(time) for time in re.findall(rf"Iteration \d+ of \d+: ({NUMBER}) ms", text)]
    if len(times) == count > 1:
        return replace(result, first=times[0], times=times[1:])
    result.mean, result.count = float(total[2]) / count, count
    result.notes.append("this build prints only a total, which includes the cold first call")
    return result
