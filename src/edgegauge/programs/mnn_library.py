"""What MNN's programs share: settings, and what the library prints of backends and failures."""

import re

from edgegauge.programs.program import Result, find
from edgegauge.worker.runtimes import mnn

LOGCAT_TAG = "MNNJNI"
PRECISIONS = {"auto": 0, "fp32": 1, "fp16": 2}
FALLBACK = r"^(?:ERROR: )?(Can't Find type=\d+ backend, use \d+ instead)"
PROBLEM = (
    r"^(.*(?:open .* failed|Can't open|Compute Shape Error|Can't run session|Invalidate buffer"
    r"|Create execution error|can't load module|Error in forward|Invalid json).*)"
)
# The CPU backend and Metal write the type in brackets, and only Metal has a backend behind it.
NO_KERNEL = r"^(.*Don't support type \[.*)"
LEFT_BACKEND = re.compile(r"Don't support type \[?(\w+)[^,\n]*(?:, memObject:\d+)?(?:, ?(\S+))?")
MOST_NAMED = 8


def find_problem(text: str, backend: str | None) -> str | None:
    return (None if backend == "metal" else find(NO_KERNEL, text)) or find(PROBLEM, text)


def read_placement(result: Result, text: str, run: str) -> Result:
    """`text` is one model's lines, and `run` all of the process's."""
    if fallback := find(FALLBACK, run):
        return result.refuse("fallback", f"{fallback}: the model ran on the CPU")
    left = [name.rstrip(".") or f"one of type {kind}" for kind, name in LEFT_BACKEND.findall(text)]
    if left := list(dict.fromkeys(left)):
        more = f" and {len(left) - MOST_NAMED} more" if len(left) > MOST_NAMED else ""
        result.notes.append(
            f"these operators ran on the CPU and not on {result.backend_asked or 'the backend'}: "
            f"{', '.join(left[:MOST_NAMED])}{more}"
        )
    return result


def thread_argument(options: dict[str, str], threads: int | None) -> int:
    """On a GPU the count of threads carries the tuning mode instead."""
    return mnn.GPU_TUNING.get(options.get("tuning", ""), threads or mnn.DEFAULT_THREADS)
