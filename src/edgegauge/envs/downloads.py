"""Fetches what `install` was asked for: the makers' archives, and wheels for another machine."""

import hashlib
import importlib.metadata
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import httpx

from edgegauge.envs.tools import run_uv
from edgegauge.errors import InstallError
from edgegauge.worker.adapter import Runtime

SILENT_SECONDS = 60
CHECKSUMS = ("sha256", "sha1")
# The manylinux levels that uv knows.
GLIBC_MINORS = (17, 28, *range(31, 41))


def download(address: str, folder: Path) -> None:
    """Verified, where a checksum is published beside it, as in every Maven repository."""
    path = folder / address.rpartition("/")[2]
    try:
        with httpx.Client(timeout=SILENT_SECONDS, follow_redirects=True) as client:
            with client.stream("GET", address) as response, path.open("wb") as file:
                file.writelines(response.raise_for_status().iter_bytes())
            published = _published_checksum(client, address)
    except (OSError, httpx.HTTPError) as error:
        cause = str(error).partition("\n")[0].partition(" for url")[0]
        raise InstallError(
            f"{address} could not be fetched: {cause}. "
            "Download it elsewhere, and name it with --from."
        ) from None
    if published:
        algorithm, expected = published
        with path.open("rb") as content:
            found = hashlib.file_digest(content, algorithm).hexdigest()
        if found != expected:
            raise InstallError(
                f"{address} has the {algorithm} {found}, and its publisher gives {expected}. "
                "Nothing was installed. Try again, and check any proxy in between."
            )


def _published_checksum(client: httpx.Client, address: str) -> tuple[str, str] | None:
    for algorithm in CHECKSUMS:
        response = client.get(f"{address}.{algorithm}")
        if response.is_client_error:
            continue
        digits = 2 * hashlib.new(algorithm).digest_size
        if found := re.match(rf"[0-9a-f]{{{digits}}}\b", response.raise_for_status().text.lower()):
            return algorithm, found[0]
    return None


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
