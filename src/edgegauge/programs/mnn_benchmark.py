"""MNN's benchmark.out."""

import os
import re

from edgegauge.formats.mnn.reader import NEEDS_MODULE_API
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
    require_stored_shapes,
    split_after,
    split_before,
)
from edgegauge.worker.runtimes import mnn

PRECISIONS = {"auto": 0, "fp32": 1, "fp16": 2}

# The greatest time comes first.
TIMES = rf"^\[ - \] (\S+) +max = +({NUMBER}) ?ms +min = +({NUMBER}) ?ms +avg = +({NUMBER}) ?ms"
FALLBACK = r"^(?:ERROR: )?(Can't Find type=\d+ backend, use \d+ instead)"
PROBLEM = (
    r"^(.*(?:open .* failed|Can't open file|Compute Shape Error"
    r"|Can't run session|Invalidate buffer|Don't support type \[.*\], ).*)"
)


class MnnBenchmark(Program):
    name = "benchmark.out"
    runtime = mnn.RUNTIME._replace(
        options=tuple(o for o in mnn.RUNTIME.options if o.name in ("precision", "tuning"))
    )
    signature = re.compile(rf"Forward type: |{TIMES}", re.MULTILINE)
    has_help = False
    ignores_weights = True
    takes_folder = True
    limits = "prints only the mean, least and greatest time, with the copies, and takes no inputs"

    def invocation(self, call: Call) -> Invocation:
        if reason := call.facts.metadata.get(NEEDS_MODULE_API):
            raise UnfitError(f"{self.name} uses the session API, which cannot run {reason}")
        require_stored_shapes(self, call)
        # On a GPU the count of threads carries the tuning mode instead.
        threads = mnn.GPU_TUNING.get(
            call.options.get("tuning", ""), call.threads or mnn.DEFAULT_THREADS
        )
        backend, precision = mnn.FORWARD_TYPES[call.backend], PRECISIONS[call.options["precision"]]
        settings = [call.calls, max(1, call.warmup), backend, threads, precision]
        return Invocation([os.path.dirname(call.model), *map(str, settings)])

    def parse(self, text: str) -> list[Result]:
        results = []
        for run in split_before("Forward type: ", text):
            pieces = split_after(TIMES, run)
            if len(pieces) > 1 and not re.search(f"{TIMES}|{PROBLEM}", pieces[-1], re.MULTILINE):
                pieces.pop()
            results += [_result(piece, run) for piece in pieces]
        return results


def _result(text: str, run: str) -> Result:
    """The heading names the backend asked for, whatever ran."""
    backend = (find(r"Forward type: \**([\w/]+)", run) or "").lower().replace("n/a", "") or None
    times = re.search(TIMES, text, re.MULTILINE)
    threads = find_count("thread=", run) if backend == "cpu" else None
    result = Result(model=times[1] if times else None, backend_asked=backend, threads_asked=threads)
    if (problem := find(PROBLEM, text)) or not times:
        return result.refuse("failed", problem or NO_TIME)
    if fallback := find(FALLBACK, run):
        return result.refuse("fallback", f"{fallback}: the model ran on the CPU")
    result.backend, result.count = backend, find_count("loop =", run)
    result.max, result.min, result.mean = map(float, times.groups()[1:])
    if backend != "cpu":
        result.notes.append("Android's builds report a fallback to the CPU only in logcat")
    if find_count("precision=", run) == PRECISIONS["fp16"]:
        result.notes.append("fp16 was allowed")
    return result
