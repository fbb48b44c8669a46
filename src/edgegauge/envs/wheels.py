"""The runtimes' wheels for another machine: which to ask for, and unpacking them here."""

import importlib.metadata
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from edgegauge.envs.marker import Marker
from edgegauge.envs.tools import run_uv
from edgegauge.envs.versions import VersionList, install_tested, shipped_list
from edgegauge.worker.adapter import Runtime

# The manylinux levels that uv knows.
GLIBC_MINORS = (17, 28, *range(31, 41))


def board_list(python: str) -> VersionList:
    """Return the tested versions of the runtimes' wheels, for a board with that Python."""
    return shipped_list("boards-python3.10" if python == "3.10" else "boards")


def unpack_for_board(runtime: Runtime, machine: str, glibc: str, python: str, folder: Path) -> None:
    """Unpack a runtime and what it needs at their tested versions, with a marker that says so."""
    requirements, tested = requirements_of(runtime, python), board_list(python)

    def attempt(versions: VersionList | None) -> None:
        flags = versions.uv_flags() if versions else []
        unpack_wheels(requirements, machine, glibc, python, folder, *flags)

    what = f"{runtime.name} for {machine}, Python {python} and glibc {glibc}"
    marker = Marker.of(requirements, tested, was_met=install_tested(what, tested, attempt))
    msgspec.structs.replace(marker, python=python).write(folder)


def is_outdated_on_board(runtime: Runtime, marker: Marker) -> bool:
    return not marker.is_of(requirements_of(runtime, marker.python), board_list(marker.python))


def unpack_wheels(
    requirements: Sequence[str], machine: str, glibc: str, python: str, folder: Path, *flags: str
) -> None:
    """As pip would install them on a Linux machine with that glibc and Python.

    Each is verified against the hash that the index publishes.
    """
    minor = int(glibc.split(".")[1])
    level = max((known for known in GLIBC_MINORS if known <= minor), default=GLIBC_MINORS[0])
    where = ["--python-platform", f"{machine}-manylinux_2_{level}", "--python-version", python]
    where += ["--python", sys.executable, "--only-binary", ":all:", *flags]
    failure = f"{requirements[0]} has no wheels for {machine}, Python {python} and glibc {glibc}"
    with tempfile.TemporaryDirectory() as scratch:
        wanted, pinned = Path(scratch, "wanted.in"), Path(scratch, "pinned.txt")
        wanted.write_text("\n".join(requirements))
        run_uv(
            ["pip", "compile", *where, "--generate-hashes", str(wanted), "-o", str(pinned)], failure
        )
        install = ["--target", str(folder), "--require-hashes", "-r", str(pinned)]
        run_uv(["pip", "install", *where, *install], failure)


def requirements_of(runtime: Runtime, python: str) -> list[str]:
    """With the bounds that edgegauge itself declares, which keep telemetry switched off."""
    if older := dict(runtime.last_releases).get(python):
        return [older, "numpy"]
    ours = [line.partition(";") for line in importlib.metadata.requires("edgegauge") or ()]
    bounded = [
        requirement
        for requirement, _, marker in ours
        if re.match(rf"(?i){re.escape(runtime.package)}[<>=]", requirement)
        or f"extra == '{runtime.name}'" in marker
    ]
    return [*dict.fromkeys(bounded or [runtime.package]), "numpy"]
