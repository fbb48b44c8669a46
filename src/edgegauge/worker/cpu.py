"""What the kernel says of the processor."""

from __future__ import annotations

import contextlib
import os
import sys

CORES = "/sys/devices/system/cpu"
# Cores of one kind are binned to top speeds a few percent apart.
SAME_KIND = 0.95


def cpuinfo() -> dict[str, str]:
    """The first value of each field of /proc/cpuinfo; empty where there is no such file."""
    fields: dict[str, str] = {}
    if os.path.exists("/proc/cpuinfo"):
        with open("/proc/cpuinfo", errors="replace") as lines:
            for line in lines:
                key, _, value = line.partition(":")
                fields.setdefault(key.strip(), value.strip())
    return fields


def features() -> set[str]:
    fields = cpuinfo()
    return set((fields.get("flags") or fields.get("Features") or "").split())


def has_arm_fp16() -> bool:
    return "asimdhp" in features() or (sys.platform == "darwin" and os.uname().machine == "arm64")


def fastest_cores() -> list[int]:
    """The usable cores of the most capable kind. Empty where a process cannot be pinned."""
    if sys.platform != "linux":
        return []
    usable = sorted(os.sched_getaffinity(0))
    strengths = {core: _strength(core) for core in usable}
    return [core for core in usable if strengths[core] >= SAME_KIND * max(strengths.values())]


def _strength(core: int) -> int:
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        with contextlib.suppress(OSError, ValueError), open(f"{CORES}/cpu{core}/{name}") as file:
            return int(file.read())
    return 0


def usable_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
