"""Gets the user's build of a maker's program ready to run on a target."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from edgegauge.envs.hashing import sha256_of
from edgegauge.envs.libraries import LIBRARY_NAMES
from edgegauge.programs.program import Program
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.worker_choice import ON_TARGET
from edgegauge.targets.connection import Connection

HELP_SECONDS, INSTALL_SECONDS = 20.0, 180.0


@dataclass(frozen=True)
class Executable:
    # On the target.
    path: str
    sha256: str
    environment: dict[str, str]
    help_text: str


def provide_executable(connection: Connection, runtime: KnownRuntime) -> Executable:
    """Raises CandidateError."""
    assert runtime.program and runtime.executable
    program, environment, help_text = runtime.program, {}, ""
    if runtime.executable.startswith(ON_TARGET):
        path = runtime.executable.removeprefix(ON_TARGET)
        digest = _digest_on_target(connection, path)
    else:
        file = Path(runtime.executable)
        digest = sha256_of(file)
        # The makers' releases keep a program's shared libraries beside it.
        beside = sorted(each.name for each in file.parent.glob(LIBRARY_NAMES) if each.is_file())
        beside = beside if connection.target.is_remote and program.context == "shell" else []
        path = connection.store.push(file, beside)
        environment = {"LD_LIBRARY_PATH": os.path.dirname(path)} if beside else {}
    _install(connection, program, path)
    if program.has_help:
        finished = connection.execute([path, "--help"], HELP_SECONDS, environment, on_terminal=True)
        help_text = finished.stdout.decode("utf-8", "replace")
    return Executable(path, digest, environment, help_text)


def _digest_on_target(connection: Connection, path: str) -> str:
    finished = connection.execute(["sh", "-c", 'sha256sum <"$1"', "sh", path], INSTALL_SECONDS)
    if found := re.match(rb"[0-9a-f]{64}", finished.stdout):
        return found[0].decode()
    raise CandidateError(
        "failed", f"{path} cannot be read on {connection.target.name}", finished.log
    )


def _install(connection: Connection, program: Program, path: str) -> None:
    if program.install_script:
        finished = connection.execute(
            ["sh", "-c", program.install_script, "sh", path], INSTALL_SECONDS
        )
        if finished.status != 0:
            said = "".join(finished.log.strip().splitlines()[-1:]) or f"it {finished.ending}"
            raise CandidateError(
                "failed", f"{program.name} was not installed: {said}", finished.log
            )
    if program.stop_script:
        connection.defer(program.stop_script)
