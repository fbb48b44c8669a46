"""This machine."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgegauge.envs.cache import PACKAGE, cached
from edgegauge.errors import InputError
from edgegauge.targets.link import Finished, connect
from edgegauge.targets.target import Target

BOOT = str(PACKAGE / "worker" / "boot.py")


class LocalTarget(Target):
    name = "local"

    def supervisor_command(self, silence_seconds: float) -> list[str]:
        if os.name != "posix":
            raise InputError("edgegauge pauses workers with POSIX signals. On Windows, use WSL.")
        return [sys.executable, "-S", BOOT, "supervisor", str(silence_seconds)]

    def python_command(self, role: str, *arguments: str, python: str | None = None) -> list[str]:
        # -u also unbuffers C's stdout, or a runtime's last words would die with it.
        return [python or sys.executable, "-u", BOOT, role, *arguments]

    def push(self, path: Path, companions: Sequence[str] = ()) -> str:
        return str(path.absolute())

    def pull(self, path: str) -> bytes | None:
        try:
            content = Path(path).read_bytes()
        except FileNotFoundError:
            return None
        os.remove(path)
        return content

    def scratch_folder(self, key: str) -> str:
        return str(cached("scratch", key, lambda folder: None))


def execute_here(
    argv: Sequence[str | Path],
    seconds: float,
    folder: Path,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Runs a program on the host, under a supervisor so that it cannot outlive the controller."""
    with connect(LocalTarget()) as link:
        return link.execute([str(part) for part in argv], seconds, env, str(folder))


def execute_module(
    module: str, arguments: Sequence[str | Path], seconds: float, folder: Path
) -> Finished:
    """Runs one of edgegauge's own modules in a child."""
    search = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)
    argv = [sys.executable, "-u", "-P", "-m", module, *arguments]
    return execute_here(argv, seconds, folder, {"PYTHONPATH": search})
