"""Fetches what `install` was asked for: the makers' archives, and wheels for another machine."""

import http.client
import importlib.metadata
import re
import shutil
import sys
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from edgegauge.envs.tools import run_uv
from edgegauge.errors import InstallError
from edgegauge.worker.adapter import Runtime

SILENT_SECONDS = 60
# The manylinux levels that uv knows.
GLIBC_MINORS = (17, 28, *range(31, 41))


def download(address: str, folder: Path) -> None:
    try:
        with (
            urllib.request.urlopen(address, timeout=SILENT_SECONDS) as response,
            (folder / address.rpartition("/")[2]).open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
    except (OSError, http.client.HTTPException) as error:
        raise InstallError(
            f"{address} could not be fetched: {getattr(error, 'reason', error)}. "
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
        for requirement, _, evaluator in ours
        if re.match(rf"(?i){re.escape(runtime.package)}[<>=]", requirement)
        or f"extra == '{runtime.name}'" in evaluator
    ]
    return [*dict.fromkeys(bounded or [runtime.package]), "numpy"]
