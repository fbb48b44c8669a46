"""Fetches what `install` was asked for: the makers' archives, and wheels for another machine."""

import importlib.metadata
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import httpx

from edgegauge.envs.tools import run_uv
from edgegauge.errors import InstallError
from edgegauge.worker.adapter import Runtime

SILENT_SECONDS = 60
# The manylinux levels that uv knows.
GLIBC_MINORS = (17, 28, *range(31, 41))


def download(address: str, folder: Path) -> None:
    try:
        with (
            httpx.stream("GET", address, timeout=SILENT_SECONDS, follow_redirects=True) as response,
            (folder / address.rpartition("/")[2]).open("wb") as file,
        ):
            file.writelines(response.raise_for_status().iter_bytes())
    except (OSError, httpx.HTTPError) as error:
        cause = str(error).partition("\n")[0].partition(" for url")[0]
        raise InstallError(
            f"{address} could not be fetched: {cause}. "
            "Download it elsewhere, and name it with --from."
        ) from None


def unpack_wheels(
    requirements: Sequence[str], machine: str, glibc: str, python: str, folder: Path, *flags: str
) -> None:
    """As pip would install them on a Linux machine with that glibc and Python."""
    minor = int(glibc.split(".")[1])
    level = max((known for known in GLIBC_MINORS if known <= minor), default=GLIBC_MINORS[0])
    where = ["--python-platform", f"{machine}-manylinux_2_{level}", "--python-version", python]
    where += ["--python", sys.executable]
    run_uv(
        [
            "pip",
            "install",
            "--only-binary",
            ":all:",
            "--target",
            str(folder),
            *where,
            *flags,
            *requirements,
        ],
        f"{requirements[0]} has no wheels for {machine}, Python {python} and glibc {glibc}",
    )


def requirements_of(runtime: Runtime) -> list[str]:
    """With the bounds that edgegauge itself declares, which keep telemetry switched off."""
    ours = [line.partition(";") for line in importlib.metadata.requires("edgegauge") or ()]
    bounded = [
        requirement
        for requirement, _, marker in ours
        if re.match(rf"(?i){re.escape(runtime.package)}[<>=]", requirement)
        or f"extra == '{runtime.name}'" in marker
    ]
    return [*dict.fromkeys(bounded or [runtime.package]), "numpy"]
