"""Folders that are built once for a key, and are either complete or absent."""

import functools
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from edgegauge.envs.folders import cache_folder
from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InputError

PACKAGE = Path(__file__).parent.parent


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@functools.cache
def code_version(*patterns: str) -> str:
    """Changes with the code that makes an entry, so that an upgrade never reads a stale one."""
    found = [sorted(PACKAGE.glob(pattern)) for pattern in patterns]
    assert all(found), f"one of {patterns} matches no file, so no change would show in it"
    files = [path for paths in found for path in paths]
    return key_of(*(path.read_bytes() for path in files))


def cached(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`. If there is none yet, `build` fills an empty one."""
    folder = cache_folder() / kind / key
    if folder.is_dir():
        return folder
    from filelock import FileLock  # 60 ms that a warm run need not spend

    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # In this order, or the job that holds the host could wait for this entry for ever.
        with heavy_work(), FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                try:
                    build(draft)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"cannot write to the cache in {cache_folder()}: {error.strerror}. "
            "Free some space, or set EDGEGAUGE_CACHE_DIR to a writable folder."
        ) from None
    return folder
