"""OpenVINO's benchmark_app, in Python or C++."""

import io
import re

import numpy as np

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
    split_by_order,
)
from edgegauge.worker.runtimes import openvino
from edgegauge.worker.tensors import Sample

COMMAND = r"benchmark_app\S* +(-.*)"
# Each run prints these once, in this order.
STAGES = (
    COMMAND,
    r"\[Step 1/11\]",
    r"\[Step 10/11\]",
    r"\[Step 11/11\]",
    r"Count: +\d+ iterations",
)
TYPES = {"float32": "f32", "float16": "f16", "float64": "f64", "bool": "boolean"}
PRECISIONS = {"f32": "fp32", "float32": "fp32", "f16": "fp16", "float16": "fp16",
              "bf16": "bf16", "bfloat16": "bf16"}  # fmt: skip
NO_LATENCY = "it printed no mean or median latency"
MILLISECONDS = {"ms": 1.0, "us": 0.001}


class OpenVinoBenchmarkApp(Program):
    name = "benchmark_app"
    runtime = openvino.RUNTIME._replace(
        options=tuple(o for o in openvino.RUNTIME.options if o.name == "precision"),
        # Older releases of its telemetry client heed only this.
        environment=(*openvino.RUNTIME.environment, ("CI", "true")),
    )
    signature = re.compile(r"\[Step \d+/11\]|Count: +\d+ iterations")
    has_help = False
    names_backend = True
    limits = "prints a summary and no outputs, and warms up with one call"

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        files = {}
        for index, values in enumerate(sample.values()):
            np.save(content := io.BytesIO(), values)
            files[f"{index}.npy"] = content.getvalue()
        return files

    def invocation(self, call: Call) -> Invocation:
        # Its own default is throughput, with many calls at once.
        arguments = ["-m", call.model, "-d", call.backend.upper(), "-api", "sync"]
        arguments += ["-niter", str(call.calls), "-hint"]
        if call.backend == "cpu" and call.threads:
            arguments += ["none", "-nstreams", "1", "-nthreads", str(call.threads), "-pin", "NO"]
        else:
            arguments += ["latency"]
        if precision := openvino.PRECISIONS.get(call.options.get("precision", "")):
            arguments += ["-infer_precision", precision]
        return Invocation([*arguments, *_input_arguments(call)])

    def parse(self, text: str) -> list[Result]:
        return [_parse_run(run) for run in split_by_order(STAGES, text)]


def _input_arguments(call: Call) -> list[str]:
    if not call.input_folder:
        raise UnfitError("benchmark_app takes only numeric inputs from files")
    files, types, shapes = [], [], []
    for index, (name, values) in enumerate(call.inputs.items()):
        files.append(f"{call.input_folder}/{index}.npy")
        # Unless it is told, it makes an input that looks like an image uint8.
        types.append(TYPES.get(values.dtype.name, f"{values.dtype.kind}{8 * values.itemsize}"))
        shapes.append(f"[{','.join(map(str, values.shape))}]")
        if len(call.inputs) > 1:
            if not re.fullmatch(r"[\w.]+", name):
                raise UnfitError(f'benchmark_app cannot be given a file for the input "{name}"')
            files[-1], types[-1] = f"{name}:{files[-1]}", f"{name}:{types[-1]}"
            shapes[-1] = name + shapes[-1]
    arguments = ["-i", ",".join(files), "-iop" if len(files) > 1 else "-ip", ",".join(types)]
    if any(call.inputs[tensor.name].shape != tensor.shape for tensor in call.facts.inputs):
        arguments += ["-shape", ",".join(shapes)]
    return arguments


def _parse_run(text: str) -> Result:
    command = find(COMMAND, text) or ""
    result = Result(
        model=find(r"(?:^| )-m +(\S+)", command),
        version=find(r"Build \.+ (\d+\.\d+\.\d+)", text),
        backend_asked=(find(r"(?:^| )-d +([\w.]+)(?: |$)", command) or "").lower() or None,
        threads_asked=find_count("INFERENCE_NUM_THREADS:", text) or None,
    )
    report = text.partition("Latency:")[2]
    result.mean, result.median, result.min, result.max = (
        _time(label, report) for label in ("Average|AVG", "Median", "Min|MIN", "Max|MAX")
    )
    if problem := find(r"\[ ERROR \] (?!Exception from|Check ')(.+)", text) or _last_error(text):
        return result.refuse("failed", problem)
    # Releases before 2022 print one figure, which is the median.
    result.median = result.median or _time("Latency", text)
    if result.mean is None and result.median is None:
        # With several devices it prints no latency, and some releases print any one percentile.
        said = find(r"((?:Latency \(\d+ percentile\)|Throughput):.*)", text)
        return result.refuse("failed", f"{NO_LATENCY}, only {said}" if said else NO_TIME)
    result.count = find_count("Count:", text)
    result.first = find_number("First inference took", text, " ms")
    result.load = find_number("Read (?:model|network) took", text, " ms")
    result.prepare = find_number("(?:Compile model|Load network) took", text, " ms")
    result.resolution = 0.00001 if re.search(r"\d us$", report, re.MULTILINE) else 0.01
    devices = find(r"(?:Execution Devices|EXECUTION_DEVICES): *(.+)", text) or ""
    result.backend = "+".join(re.findall(r"[A-Z]+(?:\.[1-9]\d*)?", devices)).lower() or None
    result.precision = PRECISIONS.get(find(r"PRECISION_HINT: (?:<Type: ')?(\w+)", text) or "")
    requests = int(find(r"(\d{1,9}) inference requests", text) or 1)
    if requests > 1:
        result.notes.append(
            f"{requests} calls ran at once, so this is not the latency of one alone"
        )
    return result


def _last_error(text: str) -> str | None:
    """An exception's message ends with its cause, after the places that passed it on."""
    said = text.partition("[ ERROR ]")[2].partition("Traceback")[0].strip().splitlines()
    return said[-1] if said else None


def _time(label: str, report: str) -> float | None:
    found = re.search(rf"(?:{label}): +({NUMBER}) (ms|us)", report)
    return round(float(found[1]) * MILLISECONDS[found[2]], 6) if found else None
