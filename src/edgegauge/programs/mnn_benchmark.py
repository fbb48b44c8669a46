"""MNN's benchmark.out."""

import os
import re

from edgegauge.formats.mnn.reader import NEEDS_MODULE_API
from edgegauge.programs.mnn_library import (
    LOGCAT_TAG,
    PRECISIONS,
    find_problem,
    read_placement,
    thread_argument,
)
from edgegauge.programs.mnn_module_basic import ModuleBasic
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

# The greatest time comes first.
TIMES = rf"^\[ - \] (\S.*?) *max = +({NUMBER}) ?ms +min = +({NUMBER}) ?ms +avg = +({NUMBER}) ?ms"
# Lines that the library prints, as it would print a fallback. The rest is the program's own.
LIBRARY_LINE = r"^(\[-INFO-\]|.*Don't support type|The device supports?:|CPU Group:)"
NO_LIBRARY_LINE = (
    "MNN's Android builds report a fallback to the CPU only in logcat, and this output has none "
    "of the library's lines"
)


class MnnBenchmark(Program):
    name = "benchmark.out"
    runtime = ModuleBasic.runtime
    alternatives = (ModuleBasic(),)
    signature = re.compile(rf"Forward type: |{TIMES}", re.MULTILINE)
    result_line = r"^\[ - \] (?P<model>.+?\.mnn|\S+)", TIMES
    has_help = pinnable = False
    chooses_cores = (
        "benchmark.out binds itself to the fastest cores; use ModuleBasic.out with --cpus"
    )
    names_backend = True
    logcat_tag = LOGCAT_TAG
    ignores_weights = True
    takes_folder = True
    limits = "prints only the mean, least and greatest time, with the copies, and takes no inputs"

    def invocation(self, call: Call) -> Invocation:
        if reason := call.facts.metadata.get(NEEDS_MODULE_API):
            raise UnfitError(
                f"{self.name} uses the session API, which cannot run {reason}; use ModuleBasic.out"
            )
        require_stored_shapes(self, call)
        threads = thread_argument(call.options, call.threads)
        backend, precision = mnn.FORWARD_TYPES[call.backend], PRECISIONS[call.options["precision"]]
        settings = [call.calls, max(1, call.warmup), backend, threads, precision]
        return Invocation([os.path.dirname(call.model), *map(str, settings)])

    def parse(self, text: str) -> list[Result]:
        results = []
        for run in split_before("Forward type: ", text):
            pieces = split_after(TIMES, run)
            if len(pieces) == 2 and not find(TIMES, pieces[1]):
                # One model, whose lines from logcat may follow its times.
                pieces = [run]
            elif len(pieces) > 1 and not (
                find(TIMES, pieces[-1]) or find_problem(pieces[-1], None)
            ):
                pieces.pop()
            results += [_result(piece, run) for piece in pieces]
        return results


def _result(text: str, run: str) -> Result:
    """The heading names the backend asked for, whatever ran."""
    backend = (find(r"Forward type: \**([\w/]+)", run) or "").lower().replace("n/a", "") or None
    times = re.search(TIMES, text, re.MULTILINE)
    threads = find_count("thread=", run) if backend == "cpu" else None
    result = Result(model=times[1] if times else None, backend_asked=backend, threads_asked=threads)
    if (problem := find_problem(text, backend)) or not times:
        return result.refuse("failed", problem or NO_TIME)
    result.count = find_count("loop =", run)
    result.max, result.min, result.mean = map(float, times.groups()[1:])
    if backend in ("cpu", None) or find(LIBRARY_LINE, run):
        result.backend = backend
    elif "Forward type: **" in run:
        # These releases print no line of the library's when all goes well.
        result.notes.append(f"{backend} was asked for; {NO_LIBRARY_LINE}")
    else:
        result.unproven = f"{backend} was asked for; {NO_LIBRARY_LINE}"
    if find_count("precision=", run) == PRECISIONS["fp16"]:
        result.notes.append("fp16 was allowed")
    return read_placement(result, text, run)
