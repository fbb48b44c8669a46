"""A file's SHA-256, computed again only when the file has changed."""

import functools
import hashlib
from pathlib import Path

from edgegauge.files.guard import note_read


def sha256_of(path: Path) -> str:
    """Whatever is hashed is an input: a model, its weights, a checkpoint's files, a library."""
    note_read(path)
    status = path.stat()
    return _of_state(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _of_state(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
