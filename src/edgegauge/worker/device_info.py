"""Says which runtimes this Python has, without importing any of them."""

from __future__ import annotations

import glob
import importlib.metadata
import importlib.util
import os
import platform
import sys

from edgegauge.worker.protocol import HANDSHAKE, Frame, write_all


def main(sites: str, *wanted: str) -> None:
    """`sites` is the folder that `install` fills, if any. Each other argument is a path to test,
    or `module:distribution` to look for."""
    sys.path[:0] = glob.glob(glob.escape(sites) + "/*") if sites else []
    reply = Frame(python=platform.python_version(), glibc=platform.libc_ver()[1])
    paths = [each for each in wanted if each.startswith("/")]
    reply.put_list("path", (path for path in paths if os.path.exists(path)))
    for pair in (each for each in wanted if each not in paths):
        module, package = pair.split(":")
        if importlib.util.find_spec(module):
            reply[f"installed.{module}"] = _version(package)
    write_all(sys.stdout.fileno(), HANDSHAKE + reply.encode())


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # Another distribution provides the module, as onnxruntime-gpu does.
        return ""
