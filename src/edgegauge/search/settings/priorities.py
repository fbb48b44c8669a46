"""Which settings `tune` tries first, and how much each could gain at best."""

import math
from collections.abc import Iterable, Mapping, Sequence

Change = tuple[str, str]
Factors = Mapping[str, Sequence[str]]

# The names that adapters give to the options that choose the precision.
PRECISION_OPTIONS = ("precision", "fast_math", "tf32")
# As logs. These only decide what is too far behind to try, so they are generous.
MAX_PRECISION_GAIN, MAX_CORE_KIND_GAIN, MAX_MINOR_GAIN = math.log(3), math.log(3), math.log(1.5)
# Assumed where the runtime chooses the count itself.
MAX_AUTOMATIC_THREADS = 16


def stages(factors: Factors) -> tuple[list[Change], list[Change], list[Change]]:
    """Precision and the most threads; other kinds of core and counts of threads; minor options."""

    def changes(names: Iterable[str]) -> list[Change]:
        return [(name, value) for name in names for value in factors.get(name, ())]

    threads = sorted(changes(["threads"]), key=max_gain, reverse=True)
    minor = [name for name in factors if name not in (*PRECISION_OPTIONS, "threads", "cpus")]
    return changes(PRECISION_OPTIONS) + threads[:1], changes(["cpus"]) + threads[1:], changes(minor)


def max_gain(change: Change) -> float:
    name, value = change
    if name == "threads":
        return math.log(int(value) if value.isdigit() else MAX_AUTOMATIC_THREADS)
    if name == "cpus":
        return MAX_CORE_KIND_GAIN
    return MAX_PRECISION_GAIN if name in PRECISION_OPTIONS else MAX_MINOR_GAIN
