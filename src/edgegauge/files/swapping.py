"""Lets two paths change places."""

import ctypes
import os
import secrets
from pathlib import Path

AT_FDCWD = -100
# Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP. Python has no call for either.
EXCHANGE = 2


def swap(shown: Path, hidden: Path) -> None:
    """Exchange the two, of which one may be absent. A second call undoes the first."""
    if not os.path.lexists(shown):
        hidden.rename(shown)
    elif not os.path.lexists(hidden):
        shown.rename(hidden)
    elif not _exchange(shown, hidden):
        # If the process is killed in between, the earlier files are still in plain sight.
        aside = shown.rename(shown.with_name(f"{shown.name}.earlier-{secrets.token_hex(3)}"))
        try:
            hidden.rename(shown)
        except BaseException:
            aside.rename(shown)
            raise
        aside.rename(hidden)


def _exchange(first: Path, second: Path) -> bool:
    """Do it in one step. False where the system or the file system cannot, e.g. on NFS."""
    library = ctypes.CDLL(None)
    paths = os.fsencode(first), os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(AT_FDCWD, paths[0], AT_FDCWD, paths[1], EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(*paths, EXCHANGE)
