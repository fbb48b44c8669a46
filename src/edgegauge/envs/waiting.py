"""Waiting in a way that Ctrl-C ends, in any thread."""

import threading
from contextvars import ContextVar

# Ctrl-C reaches only the main thread. Setting this event passes it on to another.
STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def wait(seconds: float) -> None:
    if (STOP.get() or threading.Event()).wait(seconds):
        raise KeyboardInterrupt
