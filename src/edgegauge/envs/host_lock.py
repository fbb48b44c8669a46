"""Keeps heavy work off this machine while another edgegauge process measures on it.

A job on `local` holds an exclusive lock on one folder, through its supervisor. Conversions, builds
and references for other targets hold a shared lock on the same folder.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator

from edgegauge.envs.waiting import wait
from edgegauge.errors import InputError

# Not under TMPDIR or the cache, which differ between users.
DEFAULT_FOLDER = "/tmp/edgegauge-host-lock"
POLL_SECONDS = 0.2
WAITING = "waiting for another edgegauge job on local to end"

# One entry for each job of this process that holds the exclusive lock.
_own_jobs: list[None] = []
_listeners: list[Callable[[str], object]] = []


def lock_folder() -> str:
    folder = os.path.abspath(os.environ.get("EDGEGAUGE_LOCK_DIR") or DEFAULT_FOLDER)
    try:
        with contextlib.suppress(FileExistsError):
            os.makedirs(folder)
            # Whatever the umask is, since other users must open it to lock it.
            os.chmod(folder, 0o755)
        os.close(os.open(folder, os.O_RDONLY))
    except OSError as error:
        raise InputError(
            f"the lock folder {folder} cannot be used: {error.strerror}. Set EDGEGAUGE_LOCK_DIR "
            "to a folder that all users of this machine can read."
        ) from None
    return folder


@contextlib.contextmanager
def held_by_this_process() -> Iterator[None]:
    """A job orders its own heavy work and timing, and must not wait for its own lock."""
    _own_jobs.append(None)
    try:
        yield
    finally:
        _own_jobs.pop()


@contextlib.contextmanager
def reporting_waits(listener: Callable[[str], object]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextlib.contextmanager
def heavy_work() -> Iterator[None]:
    """Waits until no other process measures here, and keeps one from starting."""
    descriptor = os.open(lock_folder(), os.O_RDONLY)
    try:
        wait_for_lock(descriptor, fcntl.LOCK_SH, WAITING, unless=lambda: bool(_own_jobs))
        yield
    finally:
        os.close(descriptor)


def wait_for_lock(
    descriptor: int, kind: int, waiting: str, unless: Callable[[], bool] = lambda: False
) -> None:
    """Take a lock with flock. Meanwhile the listeners are told `waiting`, and Ctrl-C works."""
    while not unless():
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            return
        for listener in _listeners:
            listener(waiting)
        wait(POLL_SECONDS)
