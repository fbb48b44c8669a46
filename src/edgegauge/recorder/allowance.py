"""Decides which calls keep their values, so that a capture stays near its limit of size."""

from __future__ import annotations

import os
import zlib

from .calls import Session
from .destination import Destination

# Of each model and signature, whatever the limit, so that one which is first called late can
# still be replayed.
CALLS_ALWAYS_KEPT = 3
# A process looks at the others' files whenever it has written this fraction of the limit.
RECOUNT_FRACTION = 1 / 256


class Allowance:
    """One process's view of the room that all processes share."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._used = 0
        self._recount_at = 0.0
        # It stays full, so that the calls with values are a run without gaps.
        self._is_full = False
        self._first_calls: dict[tuple[str | None, str | None], int] = {}

    def may_keep(self, session: Session) -> bool:
        """False if it is no use to copy the inputs of this session's next call."""
        taken = self._first_calls.get((session.model, session.signature), 0)
        return not self._is_full or taken < CALLS_ALWAYS_KEPT

    def take(self, session: Session, size: int) -> bool:
        """Whether a call may write this many bytes, which then count as written."""
        limit = self._destination.max_bytes
        if not self._is_full and self._used + size >= self._recount_at:
            with os.scandir(self._destination.calls) as files:
                self._used = sum(f.stat().st_size for f in files if f.name.endswith(".bin"))
            self._recount_at = self._used + limit * RECOUNT_FRACTION
        self._used += size
        self._is_full = self._is_full or self._used > limit
        return self._is_among_first(session) or not self._is_full

    def _is_among_first(self, session: Session) -> bool:
        key = (session.model, session.signature)
        # Counted over all processes, since a program may start one for each call.
        while (taken := self._first_calls.get(key, 0)) < CALLS_ALWAYS_KEPT:
            self._first_calls[key] = taken + 1
            if self._destination.note(f"kept-{zlib.crc32(ascii(key).encode())}-{taken}"):
                return True
        return False
