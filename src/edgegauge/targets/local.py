"""This machine."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgegauge import limits
from edgegauge.envs.cache import PACKAGE
from edgegauge.envs.folders import cache_folder
from edgegauge.envs.host_lock import heavy_work, lock_folder
from edgegauge.envs.platforms import host_platform
from edgegauge.envs.tools import warn_if_outdated
from edgegauge.errors import EdgegaugeError, InputError
from edgegauge.targets.connection import Finished, connect
from edgegauge.targets.target import Site, Target, TargetKind

BOOT = str(PACKAGE / "worker" / "boot.py")


class LocalTarget(Target):
    name = "local"
    is_remote = False
    controller_patience = 120.0
    # A controller that ends closes the pipe. Silence means only that it is suspended, by Ctrl-Z.
    supervisor_patience = 14 * 24 * 3600.0

    def reach(self) -> Site:
        if os.name != "posix":
            raise InputError("edgegauge pauses workers with POSIX signals. On Windows, use WSL.")
        supervisor = [sys.executable, "-S", BOOT, "supervisor", str(self.supervisor_patience)]
        folder = str(cache_folder())
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
        return Site(supervisor, folder, lock_folder(), host_platform(), sys.executable, BOOT)


KIND = TargetKind("local", ("local",), lambda address: LocalTarget())


def execute_here(
    argv: Sequence[str | Path],
    seconds: float,
    folder: Path,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Runs a program on the host, under a supervisor so that it cannot outlive the controller."""
    warn_if_outdated(argv[0])
    with heavy_work(), connect(LocalTarget()) as connection:
        return connection.execute([str(part) for part in argv], seconds, env, str(folder))


def execute_module(
    module: str, arguments: Sequence[str | Path], seconds: float, folder: Path
) -> Finished:
    """Runs one of edgegauge's own modules in a child."""
    search = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)
    argv = [sys.executable, "-u", "-P", "-m", module, *arguments]
    return execute_here(argv, seconds, folder, {"PYTHONPATH": search})


def run_module(doing: str, module: str, arguments: Sequence[str | Path], folder: Path) -> None:
    """Run a module that should not fail. `doing` starts the error's sentence if it does."""
    finished = execute_module(module, arguments, limits.READ_SECONDS, folder)
    if finished.status != 0:
        raise EdgegaugeError(f"{doing} {finished.ending}: {finished.stderr[-300:]}")
