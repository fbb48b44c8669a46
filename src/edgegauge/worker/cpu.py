"""What the kernel says of the processor."""

from __future__ import annotations

import contextlib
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


def confine(cores: list[int]) -> None:
    """Every thread of this process, as far as the kernel allows. The controller reads it back."""
    if sys.platform == "linux" and cores:
        for thread in _threads(os.getpid()):
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread, cores)


def allowed_cores(process: int) -> list[int]:
    """Those that any of its threads may run on. Empty where the system does not say."""
    cores: set[int] = set()
    if sys.platform == "linux":
        for thread in _threads(process):
            with contextlib.suppress(OSError):
                cores |= os.sched_getaffinity(thread)
    return sorted(cores)


def _threads(process: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{process}/task")]
    except OSError:
        return [process]
