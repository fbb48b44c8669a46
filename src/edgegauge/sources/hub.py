"""`hf://OWNER/REPO[@REVISION][/FILE]`: a model from the Hugging Face Hub."""

import contextlib
import os
import re
import urllib.parse
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from edgegauge.envs.cache import CHECKSUMS, key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.detect import detect
from edgegauge.sources import repository as repository_files
from edgegauge.sources.bundles import is_bundle
from edgegauge.sources.model import companions_named_by
from edgegauge.sources.side_files import METADATA

PREFIX = "hf://"
# The Hub's own references have slashes in them. Any other revision writes a slash as %2F.
REVISION = r"refs/pr/\d+|refs/convert/[\w.-]+|[^/]+"
ADDRESS = re.compile(rf"hf://(?:models/)?([^/@]+/[^/@]+)(?:@({REVISION}))?(?:/(.*))?")
COMMIT = re.compile("[0-9a-f]{40}")
# With these, a 404 may only mean that the token has no access.
NOT_ABOUT_THE_FILE = ("RepoNotFound", "RevisionNotFound", "GatedRepo")
_WARNINGS: ContextVar[list[str]] = ContextVar("hub_warnings")


class AbsentError(InputError):
    """The Hub has said that the repository has no such file."""


class _Download(NamedTuple):
    """What the Hub said of a cached file when it was last asked."""

    commit: str
    etag: str
    day: str


@contextlib.contextmanager
def collecting(warnings: list[str]) -> Iterator[None]:
    """Add a warning for each repository whose cached files are used without the Hub's word."""
    token = _WARNINGS.set(warnings)
    try:
        yield
    finally:
        _WARNINGS.reset(token)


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
    if is_bundle(path):
        return path
    for location in companions_named_by(path):
        fetch(repository, revision, str(Path(name).parent / location))
    model_format = detect(path)
    if model_format.weights_suffix:
        # A graph may have been published without weights. Reading it says what that means.
        weights = Path(name).with_suffix(model_format.weights_suffix)
        fetch_if_present(repository, revision, str(weights))
        fetch_if_present(repository, revision, str(Path(name).with_name(METADATA)))
    return path


def _export(address: str, name: str, revision: str | None) -> Path:
    def find(file: str) -> Path | None:
        if file == repository_files.CONFIG:
            return fetch(name, revision, file)
        return fetch_if_present(name, revision, file)

    # Before gigabytes are downloaded.
    repository_files.require_pytorch(address)
    return repository_files.export(address, find, _WARNINGS.get([]).append)


def fetch_if_present(repository: str, revision: str | None, name: str) -> Path | None:
    with contextlib.suppress(AbsentError):
        return fetch(repository, revision, name)
    return None


def fetch(repository: str, revision: str | None, name: str) -> Path:
    """Return the current file or, with a warning, the cached one if the Hub gives no answer."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    # A folder of plain files: ONNX refuses external data behind the links of the Hub's own cache.
    folder = cache_folder() / "hub" / key_of(repository, revision)
    path = folder / name
    # The library goes by a file's time, which damage does not change.
    checksum = folder / f".{key_of(name)}{CHECKSUMS}"
    absent = checksum.with_suffix(".absent")
    try:
        was_kept = checksum.exists() and path.exists()
        is_intact = was_kept and checksum.read_bytes() == sha256_of(path).encode()
        earlier = _last_download(folder, name) if is_intact else None
        if earlier and _can_use(earlier, repository, revision, name):
            return path
        # Unless forced, the library answers any failure with the file that is there, in silence.
        huggingface_hub.hf_hub_download(
            repository, name, revision=revision, local_dir=folder, force_download=path.exists()
        )
        absent.unlink(missing_ok=True)
        checksum.write_text(sha256_of(path))
        return path
    # The library raises its own errors, its HTTP client's, and OSError.
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if line.strip()), repr(error))
        # Offline, a file is absent only if the Hub has said so before.
        if _says_absent(error):
            with contextlib.suppress(OSError):
                absent.touch()
                # An older version's file must not be read beside the current ones.
                path.unlink(missing_ok=True)
        raise (AbsentError if absent.exists() else InputError)(
            f"hf://{repository}/{name} could not be downloaded: {cause.rstrip('.')}. Check the "
            "name and the network; a private or gated model needs HF_TOKEN."
        ) from None


def _last_download(folder: Path, name: str) -> _Download | None:
    """Read the library's note on a file. Without one, the file is downloaded again."""
    try:
        note = folder / ".cache" / "huggingface" / "download" / f"{name}.metadata"
        commit, etag, seconds = note.read_text().splitlines()
        return _Download(commit, etag, f"{datetime.fromtimestamp(float(seconds), UTC):%Y-%m-%d}")
    except (OSError, ValueError):
        return None


def _can_use(earlier: _Download, repository: str, revision: str | None, name: str) -> bool:
    """Tell whether a cached file is current, or is all that can be had. The latter is warned of."""
    import huggingface_hub

    if COMMIT.fullmatch(revision or ""):
        return True
    try:
        url = huggingface_hub.hf_hub_url(repository, name, revision=revision)
        timeout = huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
        current = huggingface_hub.get_hf_file_metadata(url, timeout=timeout)
        if current.etag and current.commit_hash:
            return bool(current.etag == earlier.etag)
        cause = "something other than the Hub answered"
    except Exception as error:
        if _says_absent(error):
            raise
        cause = _describe_failure(error)
    start = f"hf://{repository}{f'@{revision}' if revision else ''} was not checked for a newer"
    warnings = _WARNINGS.get([])
    if not any(warning.startswith(start) for warning in warnings):
        warnings.append(
            f"{start} version, since {cause}. This is the cached copy of {earlier.day} (commit "
            f"{earlier.commit[:12]}), which may be outdated."
        )
    return True


def _reply_to(error: BaseException) -> Any:
    """Return the HTTP reply behind an error. A mirror's reaches us as another error's cause."""
    replies = (getattr(each, "response", None) for each in (error, error.__cause__))
    return next((reply for reply in replies if reply is not None), None)


def _says_absent(error: BaseException) -> bool:
    reply = _reply_to(error)
    return (
        reply is not None
        and reply.status_code == HTTPStatus.NOT_FOUND
        and reply.headers.get("X-Error-Code") not in NOT_ABOUT_THE_FILE
    )


def _describe_failure(error: BaseException) -> str:
    """Leave out the error's own text, which may hold an address with credentials."""
    import huggingface_hub

    if (reply := _reply_to(error)) is not None:
        is_refusal = reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        return f"the Hub answered {reply.status_code}{' (check HF_TOKEN)' if is_refusal else ''}"
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    return "the Hub could not be reached"
