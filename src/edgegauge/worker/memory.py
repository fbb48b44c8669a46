"""This process's resident memory, from the kernel's own high-water mark. Nothing is sampled."""

from __future__ import annotations

import resource
import sys


def start_watching() -> int | None:
    """Resets the peak and returns the bytes resident now, or None if that cannot be done."""
    if sys.platform == "darwin":
        return peak_bytes()
    try:
        with open("/proc/self/clear_refs", "w") as control:
            control.write("5")
    except OSError:
        return None
    return peak_bytes()


def peak_bytes() -> int | None:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status", errors="replace") as lines:
        return next((int(x.split()[1]) * 1024 for x in lines if x.startswith("VmHWM:")), None)
