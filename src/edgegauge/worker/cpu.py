"""What the kernel says of the processor."""

from __future__ import annotations

import os
import sys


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


def usable_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
