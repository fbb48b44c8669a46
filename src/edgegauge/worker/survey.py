"""Describes the machine and the runtimes that this Python has, without importing any of them."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import sys

from edgegauge.worker import cpu, memory
from edgegauge.worker.protocol import HANDSHAKE, Frame, write_all

# The instruction sets that decide which kernels a runtime picks.
KERNEL_FEATURES = (
    "sse4_2 avx2 fma f16c avx512f avx512_vnni avx_vnni avx512_bf16 avx512_fp16 amx_tile "
    "neon asimd asimdhp asimddp i8mm bf16 sve sve2 sme sme2"
)


def main(*wanted: str) -> None:
    """Each argument is `module:distribution` to look for, or a path to test."""
    fields, features = cpu.cpuinfo(), cpu.features()
    reply = Frame(
        system=platform.system(),
        release=platform.release(),
        architecture=platform.machine(),
        cpu=fields.get("model name") or fields.get("Model") or platform.processor() or None,
        cores=cpu.usable_count(),
        features=" ".join(name for name in KERNEL_FEATURES.split() if name in features),
        memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        available_bytes=_available_bytes(),
        python=platform.python_version(),
    )
    reply.put_list("fast_core", cpu.fastest_cores())
    reply.put_list(
        "path", (path for path in wanted if path.startswith("/") and os.path.exists(path))
    )
    for pair in (pair for pair in wanted if not pair.startswith("/")):
        module, package = pair.split(":")
        if importlib.util.find_spec(module):
            reply[f"installed.{module}"] = _version(package)
    write_all(sys.stdout.fileno(), HANDSHAKE + reply.encode())


def _available_bytes() -> int | None:
    available = memory.read_kilobytes("/proc/meminfo", "MemAvailable")
    # In a container /proc/meminfo describes the host, and the control group sets the limit.
    try:
        with open("/sys/fs/cgroup/memory.max") as file:
            limit = int(file.read())
    except (OSError, ValueError):
        return available
    return min(limit, available or limit)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # Another distribution provides the module, as onnxruntime-gpu does.
        return ""
