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
    return read_kilobytes("/proc/self/status", "VmHWM")


def read_kilobytes(path: str, key: str) -> int | None:
    """One `Key: 123 kB` line of a /proc file, in bytes."""
    try:
        with open(path, errors="replace") as lines:
            return next((int(x.split()[1]) * 1024 for x in lines if x.startswith(key + ":")), None)
    except OSError:
        return None
