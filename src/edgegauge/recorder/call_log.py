"""One process's pair of files: a line for each call, and the values that the lines point to."""

from __future__ import annotations

import itertools
import json
import os
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from .allowance import Allowance
from .calls import Session
from .destination import Destination
from .values import Value

# An input of this size is written once for as long as it stays the same from call to call.
REUSED_BYTES = 64 * 1024

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class _Written(NamedTuple):
    """What the files hold of a session."""

    id: int
    # The large inputs of its last call, by position, each with its offset.
    previous: dict[int, tuple[bytes, int]]


class CallLog:
    """Appends without a buffer, so that a crash loses at most the last line."""

    def __init__(self, destination: Destination) -> None:
        self.allowance = Allowance(destination)
        # The recorder's own time that no line has reported yet.
        self.overhead_ns = 0
        # Process ids are reused.
        stem = os.path.join(destination.calls, f"{os.getpid()}-{os.urandom(4).hex()}")
        self._lines, self._values = stem + ".jsonl", stem + ".bin"
        self._has_files = False
        # Reentrant, since a signal handler or a finaliser may call a model.
        self._lock = threading.RLock()
        self._ids = itertools.count()
        self._sessions: weakref.WeakKeyDictionary[Session, _Written] = weakref.WeakKeyDictionary()

    def write_call(
        self, runtime: str, session: Session, values: Sequence[Value], start_ns: int, ns: int
    ) -> None:
        began = time.monotonic_ns()
        with self._lock:
            written = self._sessions.get(session) or self._write_session(runtime, session)
            offsets = self._write_values(session, values, written.previous)
            inputs = [(v.name, v.dtype, v.shape, at, v.size) for v, at in zip(values, offsets)]
            now = time.monotonic_ns()
            overhead_ns, self.overhead_ns = self.overhead_ns + now - began, 0
            self._write_line(
                kind="call",
                session=written.id,
                start_ns=start_ns,
                ns=ns,
                overhead_ns=overhead_ns,
                inputs=inputs,
            )
            self.overhead_ns += time.monotonic_ns() - now

    def write_skipped(
        self, runtime: str, model: str | None, reason: str, start_ns: int, ns: int
    ) -> None:
        with self._lock:
            self._write_line(
                kind="skipped",
                model=model,
                runtime=runtime,
                reason=reason,
                start_ns=start_ns,
                ns=ns,
            )

    def _write_session(self, runtime: str, session: Session) -> _Written:
        written = _Written(next(self._ids), {})
        self._write_line(
            kind="session",
            id=written.id,
            model=session.model,
            runtime=runtime,
            version=session.version,
            backend=session.backend,
            threads=session.threads,
            options=session.options,
            signature=session.signature,
            open_shapes=session.open_shapes,
            load_ns=session.load_ns,
        )
        self._sessions[session] = written
        return written

    def _write_values(
        self, session: Session, values: Sequence[Value], previous: dict[int, tuple[bytes, int]]
    ) -> Sequence[int | None]:
        """Return the offset of each. A call keeps all its values, or none."""
        contents = [value.content for value in values if value.content is not None]
        offsets = {i: at for i, (old, at) in previous.items() if contents[i : i + 1] == [old]}
        new = {i: content for i, content in enumerate(contents) if i not in offsets}
        previous.clear()
        size = sum(map(len, new.values()))
        if len(contents) < len(values) or not self.allowance.take(session, size):
            return [None] * len(values)
        offset = _append(self._values, list(new.values()))
        for index, content in new.items():
            offsets[index] = offset
            offset += len(content)
        for index, content in enumerate(contents):
            if len(content) >= REUSED_BYTES:
                previous[index] = (content, offsets[index])
        return [offsets[index] for index in range(len(values))]

    def _write_line(self, **fields: Any) -> None:
        if not self._has_files:
            for path in (self._values, self._lines):
                os.close(os.open(path, os.O_CREAT, 0o600))
            self._has_files = True
        _append(self._lines, [_encode(fields).encode() + b"\n"])


_logs: dict[tuple[int, Destination], CallLog] = {}


def log_of_this_process(destination: Destination) -> CallLog:
    """A forked child gets files of its own, and a lock that no thread of its parent holds."""
    key = (os.getpid(), destination)
    return _logs.get(key) or _logs.setdefault(key, CallLog(destination))


def forget_log(destination: Destination) -> None:
    _logs.pop((os.getpid(), destination), None)


def _append(path: str, pieces: list[bytes]) -> int:
    """Write all of the pieces or none, and return where they start."""
    if len(pieces) > 1 and sum(map(len, pieces)) < REUSED_BYTES:
        pieces = [b"".join(pieces)]
    # Opened each time: a program may close every descriptor, and reuse the number for its own file.
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    try:
        start = os.lseek(descriptor, 0, os.SEEK_END)
        try:
            for piece in pieces:
                rest = memoryview(piece)
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
        except OSError:
            os.ftruncate(descriptor, start)
            raise
        return start
    finally:
        os.close(descriptor)
