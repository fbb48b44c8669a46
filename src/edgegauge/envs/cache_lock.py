"""Keeps `cache --prune` away from a cache that is in use.

Each command holds a shared lock on the cache's folder from its start to its end, since it may come
back to an entry at any time. Pruning takes the exclusive lock. Both come before the host's lock.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from edgegauge.envs.folders import cache_folder
from edgegauge.envs.host_lock import wait_for_lock


@contextlib.contextmanager
def using_cache() -> Iterator[None]:
    """Wait until a pruning has ended, and keep the next from starting."""
    with _locked(fcntl.LOCK_SH, "waiting for `edgegauge cache --prune` to end"):
        yield


@contextlib.contextmanager
def owning_cache() -> Iterator[None]:
    """Wait until no command uses the cache, and keep others from starting."""
    with _locked(fcntl.LOCK_EX, "waiting for the edgegauge commands that use the cache to end"):
        yield


@contextlib.contextmanager
def _locked(kind: int, waiting: str) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # A cache that cannot be opened is reported by whatever first needs it.
        with contextlib.suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            descriptor = os.open(cache_folder(), os.O_RDONLY)
            stack.callback(os.close, descriptor)
            wait_for_lock(descriptor, kind, waiting)
        yield
