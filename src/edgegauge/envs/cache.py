"""Folders that are built once for a key, and built again if they are found damaged."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from edgegauge.envs.cache_lock import using_cache
from edgegauge.envs.folders import cache_folder
from edgegauge.envs.hashing import sha256_of
from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InputError

PACKAGE = Path(__file__).parent.parent
# Beside each entry. Its time is that of the entry's last use.
CHECKSUMS = ".sums"


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def code_version(*patterns: str) -> str:
    """Changes with the code that makes an entry, so that an upgrade never reads a stale one."""
    found = [sorted(PACKAGE.glob(pattern)) for pattern in patterns]
    assert all(found), f"one of {patterns} matches no file, so no change would show in it"
    files = [path for paths in found for path in paths]
    return key_of(*(path.read_bytes() for path in files))


@using_cache()
def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`. If there is no sound one, `build` fills an empty one."""
    folder = cache_folder() / kind / key
    if is_intact(folder):
        return folder
    from filelock import FileLock  # 60 ms that a warm run need not spend

    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # In this order, or the job that holds the host could wait for this entry for ever.
        with heavy_work(), FileLock(folder.with_suffix(".lock")):
            if not is_intact(folder):
                remove(folder)
                remove(draft)
                draft.mkdir()
                try:
                    build(draft)
                    draft.rename(folder)
                    write_checksums(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache in {cache_folder()}: {error.strerror}. "
            "Free some space, or set EDGEGAUGE_CACHE_DIR to a writable folder."
        ) from None
    return folder


def write_checksums(folder: Path) -> None:
    files = (path for path in folder.rglob("*") if path.is_file())
    sums = {str(path.relative_to(folder)): sha256_of(path) for path in files}
    folder.with_suffix(CHECKSUMS).write_text(json.dumps(sums))


def is_intact(folder: Path) -> bool:
    listing = folder.with_suffix(CHECKSUMS)
    try:
        sums = json.loads(listing.read_bytes())
        if not folder.is_dir() or any(sha256_of(folder / n) != s for n, s in sums.items()):
            return False
    except (OSError, ValueError, AttributeError):
        return False
    with contextlib.suppress(OSError):
        os.utime(listing)
    return True


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
