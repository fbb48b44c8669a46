"""ONNX Runtime's onnxruntime_perf_test."""

import re

from edgegauge.formats.facts import UNNAMED
from edgegauge.programs.program import (
    NO_TIME,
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
from edgegauge.worker.runtimes import onnxruntime

LEVELS = {"off": 0, "basic": 1, "extended": 2, "all": 99}
COMMAND = r"onnxruntime_perf_test\S* +(-.*)"
# Each run prints these once, in this order.
STAGES = (
    COMMAND,
    "Setting intra_op_num_threads",
    "Session creation time cost",
    "Total inference time cost",
    "Total inference requests",
    "Average inference time cost",
)
FAILURE = r"^(.*(?:Run failed|what\(\):|\[E:onnxruntime|failed:|is not supported in this build).*)"
# Logged with -v.
PLACED = re.compile(r"placed on \[(\w+)ExecutionProvider\]\. Number of nodes: (\d{1,9})")
SEED = 1


class OrtPerfTest(Program):
    name = "onnxruntime_perf_test"
    runtime = onnxruntime.RUNTIME._replace(
        options=tuple(o for o in onnxruntime.RUNTIME.options if o.name in ("optimize", "settings")),
        other_backends="",
    )
    signature = re.compile("Session creation time cost|Average inference time cost")
    has_help = False
    names_backend = True
    logcat_tag = "onnxruntime"
    limits = "makes up its own inputs, with 0 for integers, and warms up with one call"

    def invocation(self, call: Call) -> Invocation:
        if onnxruntime.is_optimised(call.model) and call.options["optimize"] != "all":
            raise UnfitError("an .ort file was optimised when it was saved. Leave out optimize=")
        arguments = ["-e", call.backend, "-m", "times", "-r", str(call.calls), "-s"]
        arguments += ["-I", "-S", str(SEED), "-o", str(LEVELS[call.options["optimize"]])]
        arguments += ["-x", str(call.threads)] if call.threads else []
        for name, size in _open_dimensions(call).items():
            arguments += ["-f", f"{name}:{size}"]
        if settings := call.options.get("settings"):
            pairs = (pair.replace(":", "|", 1) for pair in settings.split("+"))
            arguments += ["-i", " ".join(pairs)]
        # Only its verbose log says where the nodes went, and that would slow a timed run.
        arguments += ["-v"] if call.checking and call.backend != "cpu" else []
        return Invocation([*arguments, call.model])

    def parse(self, text: str) -> list[Result]:
        return [_parse_run(run) for run in split_by_order(STAGES, text)]


def _open_dimensions(call: Call) -> dict[str, int]:
    sizes = {}
    for tensor in call.facts.inputs:
        if tensor.sets_size:
            raise UnfitError(
                f'onnxruntime_perf_test makes up "{tensor.name}", whose values set the work'
            )
        for declared, size in zip(tensor.shape or (), call.inputs[tensor.name].shape, strict=False):
            if declared == size:
                continue
            if isinstance(declared, str) and declared != UNNAMED and ":" not in declared:
                sizes[declared] = size
            elif isinstance(declared, int) or size != 1:
                raise UnfitError(
                    f'onnxruntime_perf_test can set only named dimensions of "{tensor.name}"'
                )
    return sizes


def _parse_run(text: str) -> Result:
    command = find(COMMAND, text) or ""
    result = Result(
        model=find(r"(\S+\.(?:onnx|ort))\b", command),
        backend_asked=find(r"(?:^| )-e +(\w+)", command),
        threads_asked=find_count("Setting intra_op_num_threads to", text)
        or find_count(r"(?:^| )-x", command),
    )
    mean = find_number("Average inference time cost(?: total)?:", text, " ms")
    total = find_number("Total inference time cost:", text, " s")
    count = find_count("Total inference requests:", text)
    if mean is None and total is not None and count:
        mean = 1000 * total / count
    if (problem := find(FAILURE, text)) or mean is None:
        return result.refuse("failed", problem or NO_TIME)

    def milliseconds(label: str) -> float | None:
        seconds = find_number(label, text, " s")
        return None if seconds is None else round(1000 * seconds, 6)

    result.mean, result.count = mean, count
    result.load = milliseconds("Session creation time cost:")
    # It prints whole milliseconds, cut down.
    result.first = find_number("First inference time cost:", text, " ms") or None
    result.min, result.max = milliseconds("Min Latency:"), milliseconds("Max Latency:")
    result.median = milliseconds("P50 Latency:")
    result.memory_bytes = int(find(r"Peak working set size: (\d{1,15}) bytes", text) or 0) or None
    result.resolution = 0.0
    if (find_count(r"(?:^| )-c", command) or 1) > 1:
        result.notes.append("several calls ran at once, so this is not the latency of one alone")
    return _read_placement(result, text)


def _read_placement(result: Result, text: str) -> Result:
    nodes: dict[str, int] = {}
    for provider, count in PLACED.findall(text):
        nodes[provider.lower()] = nodes.get(provider.lower(), 0) + int(count)
    others = [provider for provider in nodes if provider != "cpu"]
    if others:
        result.backend, result.total = "+".join(others), sum(nodes.values())
        result.delegated = result.total - nodes.get("cpu", 0)
    elif nodes and result.backend_asked not in (None, "cpu"):
        return result.refuse("fallback", f"the {result.backend_asked} provider took no node")
    elif nodes or result.backend_asked == "cpu":
        result.backend = "cpu"
    elif result.backend_asked:
        result.notes.append(f"{result.backend_asked} was asked for; only -v shows what it ran")
    return result
