"""`hf://OWNER/REPO[@REVISION][/FILE]`: a model from the Hugging Face Hub."""

import contextlib
import os
import re
import urllib.parse
from http import HTTPStatus
from pathlib import Path

from edgegauge.envs.cache import CHECKSUMS, key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.detect import detect
from edgegauge.sources import repository as repository_files
from edgegauge.sources.model import companions_named_by

PREFIX = "hf://"
# The Hub's own references have slashes in them. Any other revision writes a slash as %2F.
REVISION = r"refs/pr/\d+|refs/convert/[\w.-]+|[^/]+"
ADDRESS = re.compile(rf"hf://(?:models/)?([^/@]+/[^/@]+)(?:@({REVISION}))?(?:/(.*))?")


class AbsentError(InputError):
    pass


def parse_address(address: str) -> tuple[str, str | None, str | None]:
    """The repository, the revision and the file."""
    match = ADDRESS.fullmatch(address)
    if not match or ".." in Path(match[3] or "").parts:
        raise InputError(
            f"{address} names no model. Write hf://OWNER/REPO, or hf://OWNER/REPO/FILE."
        )
    repository, revision, name = match.groups()
    return repository, revision and urllib.parse.unquote(revision), name


def download(address: str) -> Path:
    repository, revision, name = parse_address(address)
    if not name:
        return _export(address, repository, revision)
    if name.endswith(".gguf"):
        raise InputError(f"{address} is a language model. Measure it with `edgegauge llm`.")
    path = fetch(repository, revision, name)
    for location in companions_named_by(path):
        fetch(repository, revision, str(Path(name).parent / location))
    model_format = detect(path)
    if model_format.weights_suffix:
        # A graph may have been published without weights. Reading it says what that means.
        with contextlib.suppress(InputError):
            fetch(repository, revision, str(Path(name).with_suffix(model_format.weights_suffix)))
    return path


def _export(address: str, name: str, revision: str | None) -> Path:
    def find(file: str) -> Path | None:
        if file == repository_files.CONFIG:
            return fetch(name, revision, file)
        with contextlib.suppress(AbsentError):
            return fetch(name, revision, file)
        return None

    # Before gigabytes are downloaded.
    repository_files.require_pytorch(address)
    return repository_files.export(address, repository_files.files_of(address, find))


def fetch(repository: str, revision: str | None, name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    # A folder of plain files: ONNX refuses external data behind the links of the Hub's own cache.
    folder = cache_folder() / "hub" / key_of(repository, revision)
    # The library goes by a file's time, which damage does not change.
    checksum = folder / f".{key_of(name)}{CHECKSUMS}"
    try:
        was_kept = checksum.exists() and (folder / name).exists()
        is_damaged = was_kept and checksum.read_bytes() != sha256_of(folder / name).encode()
        path = Path(
            huggingface_hub.hf_hub_download(
                repository, name, revision=revision, local_dir=folder, force_download=is_damaged
            )
        )
        checksum.with_suffix(".absent").unlink(missing_ok=True)
        checksum.write_text(sha256_of(path))
        return path
    # The library raises its own errors, its HTTP client's, and OSError.
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if line.strip()), repr(error))
        # Offline, a file is absent only if the Hub has said so before.
        # A mirror's plain 404 reaches us as the cause of another error.
        replies = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(reply, "status_code", None) == HTTPStatus.NOT_FOUND for reply in replies):
            with contextlib.suppress(OSError):
                checksum.with_suffix(".absent").touch()
        is_absent = checksum.with_suffix(".absent").exists()
        raise (AbsentError if is_absent else InputError)(
            f"hf://{repository}/{name} could not be downloaded: {cause.rstrip('.')}. Check the "
            "name and the network; a private or gated model needs HF_TOKEN."
        ) from None
