"""The supervisor's commands that concern the device itself: its files, its lock, and undoing."""

from __future__ import annotations

import contextlib
import fcntl
import os
import subprocess

from edgegauge.worker.protocol import Frame


class Device:
    """Every command may raise OSError."""

    def __init__(self) -> None:
        self._lock: int | None = None
        self._deferred: list[subprocess.Popen[bytes]] = []

    def size(self, request: Frame) -> Frame:
        path = request["path"]
        return Frame(size=os.path.getsize(path) if os.path.exists(path) else None)

    def put(self, request: Frame) -> Frame:
        draft = request["path"] + ".part"
        try:
            os.makedirs(os.path.dirname(draft), exist_ok=True)
            with open(draft, "ab" if request.integer("offset") else "wb") as file:
                file.write(request.body)
            if request.flag("last"):
                os.chmod(draft, 0o755)
                os.rename(draft, request["path"])
        except OSError:
            with contextlib.suppress(OSError):
                os.remove(draft)
            raise
        return Frame()

    def get(self, request: Frame) -> Frame:
        with open(request["path"], "rb") as file:
            content = file.read()
        os.remove(request["path"])
        return Frame(content)

    def lock(self, request: Frame) -> Frame:
        if self._lock is None:
            self._lock = os.open(request["path"], os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return Frame(busy=True)
        return Frame()

    def defer(self, request: Frame) -> Frame:
        """The script waits for the end of its stdin, which comes however the supervisor dies."""
        waiting = subprocess.Popen(
            ["sh", "-c", f"trap '' HUP TERM; read line; {request['script']}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            # It keeps the lock, so that the next job finds the device as it was.
            pass_fds=() if self._lock is None else (self._lock,),
        )
        self._deferred.append(waiting)
        return Frame()

    def release(self) -> None:
        """Lets the deferred scripts run, and waits for them."""
        for waiting in self._deferred:
            waiting.communicate()
