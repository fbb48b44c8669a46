"""ONE's onert_run, and its predecessors nnpackage_run and tflite_run."""

import re

from edgegauge.programs.program import (
    NO_TIME,
    NUMBER,
    Call,
    Invocation,
    Program,
    Result,
    find,
    find_number,
    split_after,
    split_between,
)
from edgegauge.worker.runtimes import onert
from edgegauge.worker.tensors import Sample

FAILURE = (
    r"^(Cannot find: .*|Error during .*|E: .*|Input \d+ size does not match.*"
    r"|.*No loaded backends available.*)"
)
NAMED = r"^(Package|Model) Filename "
START = rf"{NAMED}|^nnapi function |^(MODEL_LOAD|nnfw_prepare) +takes .* ms$"
TIMED = r"^(EXECUTE|nnfw_run) +takes .* ms$"


class OnertRun(Program):
    name = "onert_run"
    runtime = onert.RUNTIME
    signature = re.compile(
        r"^(MODEL_LOAD|EXECUTE|nnfw_run|nnfw_prepare) +takes |^(Package|Model) Filename "
        r"|^Error during (nnfw_session|model )|^E: Fail to run by runtime error|^Cannot find: ",
        re.MULTILINE,
    )
    limits = "does not say which backend ran each operator, or how many threads it used"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"in.{index}": values.tobytes() for index, values in enumerate(sample.values())}

    def invocation(self, call: Call) -> Invocation:
        arguments = [call.model, "-r", str(call.calls), "-w", str(1 + call.warmup), "-v", "1"]
        arguments += ["--load:raw", f"{call.input_folder}/in", "--dump:raw", call.output_prefix]
        shapes = [list(values.shape) for values in call.inputs.values()]
        if shapes != [list(tensor.shape or ()) for tensor in call.facts.inputs]:
            arguments += ["--shape_prepare", str([x for pair in enumerate(shapes) for x in pair])]
        env = {"BACKENDS": call.backend.replace("+", ";")}
        if call.threads:
            env["NUM_THREADS"] = str(call.threads)
        outputs = [f"{call.output_prefix}.{index}" for index in range(len(call.facts.outputs))]
        return Invocation(arguments, env, outputs)

    def parse(self, text: str) -> list[Result]:
        first, *others = split_after(rf"^- GEOMEAN +: +{NUMBER} ms$", text)
        pieces = (first, *filter(self.signature.search, others))
        # A run that failed, or one of the first releases, has no such last line.
        return [
            _parse_run(run)
            for piece in pieces
            for part in split_between(FAILURE, NAMED, piece)
            for run in split_between(TIMED, START, part)
        ]


def _milliseconds(label: str, text: str) -> float | None:
    """With -m the same labels come again, in kb."""
    return find_number(rf"^{label}(?= *{NUMBER} ms$)", text)


def _parse_run(text: str) -> Result:
    result = Result(model=find(r"^(?:Package|Model) Filename (.+)", text))
    if problem := find(FAILURE, text):
        refused = result.refuse("failed", problem)
        refused.backend_missing = "No loaded backends" in text
        return refused
    result.load = _milliseconds("MODEL_LOAD +takes", text)
    result.prepare = _milliseconds("(?:PREPARE|nnfw_prepare) +takes", text)
    result.mean = _milliseconds("(?:EXECUTE|nnfw_run) +takes", text)
    if result.mean is None:
        return result.refuse("failed", NO_TIME)
    result.min, result.max = _milliseconds("- MIN +:", text), _milliseconds("- MAX +:", text)
    result.first = find_number(r"\bwarmup 1 takes", text, " ms")
    result.times = [float(time) for time in re.findall(rf"\brun \d+ takes ({NUMBER}) ms", text)]
    if "ANeuralNetworksExecution" in text:
        result.backend_asked = result.backend = "nnapi"
    if result.min == result.max and result.first is None:
        result.notes.append("this looks like a single call, which may have found everything cold")
    return result
