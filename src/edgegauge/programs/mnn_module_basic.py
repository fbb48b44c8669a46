"""MNN's ModuleBasic.out, which reads inputs and writes outputs, so that its rows are checked."""

import json
import re
from collections.abc import Sequence

import numpy as np

from edgegauge.formats.facts import Facts, Tensor
from edgegauge.programs.mnn_library import (
    LOGCAT_TAG,
    PRECISIONS,
    find_problem,
    read_placement,
    thread_argument,
)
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
    split_before,
)
from edgegauge.worker.runtimes import mnn
from edgegauge.worker.tensors import Array, Sample

START = r"^Test (.+) from input info: "
TIMES = rf"^Avg= ?({NUMBER}) ms, min= ?({NUMBER}) ms, max= ?({NUMBER}) ms"
STRAY = "these times follow another run and have no start of their own. Import each run whole"
BACKENDS = {number: name for name, number in mnn.FORWARD_TYPES.items()}
# It reads every input as float32, which holds whole numbers up to here.
EXACT_INTEGERS = 1 << 24


class ModuleBasic(Program):
    name = "ModuleBasic.out"
    runtime = mnn.RUNTIME._replace(
        options=tuple(o for o in mnn.RUNTIME.options if o.name in ("precision", "tuning"))
    )
    signature = re.compile(f"{START}|{TIMES}", re.MULTILINE)
    result_line = "^Avg= ", TIMES
    has_help = False
    names_backend = True
    logcat_tag = LOGCAT_TAG
    limits = "prints only the mean, least and greatest time, after two calls of warm-up"

    def is_named(self, file_name: str) -> bool:
        return "modulebasic" in file_name

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {f"{name}.txt": as_text(values) for name, values in sample.items() if _is_fit(name)}

    def description_files(self, sample: Sample, facts: Facts) -> dict[str, bytes]:
        described = {
            "inputs": [{"name": name, "shape": values.shape} for name, values in sample.items()],
            "outputs": [tensor.name for tensor in facts.outputs],
        }
        return {"input.json": json.dumps(described).encode()}

    def invocation(self, call: Call) -> Invocation:
        for name, values in call.inputs.items():
            if not _is_fit(name):
                raise UnfitError(f'{self.name} needs a file named after the input "{name}"')
            if values.dtype.kind in "iu" and np.abs(values).max(initial=0) > EXACT_INTEGERS:
                raise UnfitError(f'{self.name} would round the integers of "{name}"')
        no_debugging = 0
        settings = [
            no_debugging,
            mnn.FORWARD_TYPES[call.backend],
            call.calls,
            thread_argument(call.options, call.threads),
            PRECISIONS[call.options["precision"]],
        ]
        # It writes into the working folder, and keeps its tuned kernels there.
        folder = f"{call.cache_folder}/output"
        return Invocation(
            [call.model, call.input_folder, *map(str, settings)],
            output_files=[f"{folder}/0_{index}.txt" for index in range(len(call.facts.outputs))],
            folders=[folder],
        )

    def read_outputs(self, contents: Sequence[bytes], tensors: Sequence[Tensor]) -> list[Array]:
        # A .mnn file does not state the types of its outputs.
        types = ["float32" if tensor.dtype == "unknown" else tensor.dtype for tensor in tensors]
        return [
            np.array(data.split(), np.float64).astype(dtype)
            for data, dtype in zip(contents, types, strict=True)
        ]

    def parse(self, text: str) -> list[Result]:
        results = []
        for run in split_before(START, text):
            first, *others = split_before(TIMES, run)
            results.append(_parse_run(first))
            for other in others:
                is_stray = bool(results[0].model)
                results.append(Result().refuse("failed", STRAY) if is_stray else _parse_run(other))
        return results


def _is_fit(name: str) -> bool:
    return "/" not in name and "\0" not in name


def _parse_run(text: str) -> Result:
    model, number = find(START, text), find_count("Use extra forward type:", text)
    # Without that line it is the CPU, provided that the output has its start.
    backend = BACKENDS.get(number) if number is not None else "cpu" if model else None
    result = Result(model=model, backend_asked=backend)
    found = re.findall(TIMES, text, re.MULTILINE)
    if (problem := find_problem(text, backend)) or not found:
        result = result.refuse("failed", problem or NO_TIME)
    else:
        result.backend = backend
        result.mean, result.min, result.max = map(float, found[0])
    return read_placement(result, text, text)
