"""Fetches what `install` was asked for: the makers' archives."""

import hashlib
import re
from pathlib import Path

import httpx

from edgegauge.errors import InstallError

SILENT_SECONDS = 60
CHECKSUMS = ("sha256", "sha1")


def download(address: str, folder: Path, *, has_checksum_file: bool = True) -> None:
    """Verified, where a checksum is published beside it, as in every Maven repository."""
    path = folder / address.rpartition("/")[2]
    try:
        with httpx.Client(timeout=SILENT_SECONDS, follow_redirects=True) as client:
            with client.stream("GET", address) as response, path.open("wb") as file:
                file.writelines(response.raise_for_status().iter_bytes())
            published = _published_checksum(client, address) if has_checksum_file else None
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
