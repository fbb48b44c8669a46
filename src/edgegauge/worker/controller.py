"""The supervisor's end of its link.

Whatever the supervisor waits for, it also watches its stdin: when that ends or falls silent, the
controller is gone.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import time

from edgegauge.worker.protocol import HANDSHAKE, READ_BYTES, Frame, FrameReader

STDIN, STDOUT = 0, 1
SECONDS_BETWEEN_SIGNS = 0.5


class ControllerGoneError(Exception):
    pass


def widen_pipe(descriptor: int) -> None:
    """Fewer switches between processes for a large frame. A user's pipes share one quota."""
    # Only Linux has it, and the descriptor may be a socket.
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_BYTES)


class Controller:
    def __init__(self, silence_seconds: float) -> None:
        self._silence_seconds = silence_seconds
        self._last_heard = self._last_spoke = time.monotonic()
        self._requests = FrameReader(expect_handshake=False)
        os.set_blocking(STDOUT, False)
        self._send_bytes(HANDSHAKE)

    def next_request(self) -> Frame:
        heard = False
        while True:
            request = self._requests.take()
            if request is None:
                if heard and self._requests.is_midway:
                    self._show_life()
                heard = STDIN in self._listen([], [], float("inf"))
            elif request["command"] != "heartbeat":
                return request

    def send(self, frame: Frame) -> None:
        if len(frame.body) <= READ_BYTES:
            self._send_bytes(frame.encode())
        else:
            widen_pipe(STDOUT)
            self._send_bytes(frame.encode_head())
            self._send_bytes(frame.body)

    def wait(self, readable: list[int], writable: list[int], seconds: float) -> list[int]:
        """The descriptors that are ready, at the first event or after that long."""
        ready = self._listen(readable, writable, seconds)
        if STDIN in ready:
            self._show_life()
        return ready

    def _show_life(self) -> None:
        """During a long request, this is how the controller tells work from a dead link."""
        if time.monotonic() - self._last_spoke > SECONDS_BETWEEN_SIGNS:
            self.send(Frame(alive=True))

    def _send_bytes(self, data: bytes) -> None:
        """Never blocks: a frozen link must not keep us from noticing its silence."""
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[os.write(STDOUT, unsent) :]
            except BlockingIOError:
                self._listen([], [STDOUT], float("inf"))
            except OSError:
                raise ControllerGoneError from None
        self._last_spoke = time.monotonic()

    def _listen(self, readable: list[int], writable: list[int], seconds: float) -> list[int]:
        poller = select.poll()
        for descriptor in (STDIN, *readable):
            poller.register(descriptor, select.POLLIN)
        for descriptor in writable:
            poller.register(descriptor, select.POLLOUT)
        patience = self._last_heard + self._silence_seconds - time.monotonic()
        ready = [d for d, _ in poller.poll(1000 * max(0, min(seconds, patience)))]
        if STDIN in ready:
            data = os.read(STDIN, READ_BYTES)
            if not data:
                raise ControllerGoneError
            self._requests.feed(data)
            self._last_heard = time.monotonic()
        elif patience <= 0:
            raise ControllerGoneError
        return ready
