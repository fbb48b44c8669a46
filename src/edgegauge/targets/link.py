"""The controller's end of the conversation with a supervisor."""

import contextlib
import os
import select
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from edgegauge.errors import TargetError
from edgegauge.targets.target import Target
from edgegauge.worker.protocol import READ_BYTES, Frame, FrameReader, ProtocolError, write_all

HEARTBEAT_SECONDS = 5.0
SILENCE_SECONDS = 120.0
# The supervisor enforces each request's deadline. This much later, it is itself presumed dead.
GRACE_SECONDS = 30.0


@dataclass(frozen=True)
class Finished:
    """A program that the supervisor ran to its end."""

    # None if it never started, hung or flooded.
    status: int | None
    # Completes a sentence that starts with the program's name.
    ending: str
    stdout: bytes
    stderr: str

    @property
    def log(self) -> str:
        return self.stdout[-16384:].decode("utf-8", "replace") + self.stderr


class Link:
    def __init__(self, target: Target, process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self.target = target
        self._errors = errors
        self._to_supervisor, self._from_supervisor = process.stdin.fileno(), process.stdout.fileno()
        self._replies = FrameReader(expect_handshake=True)
        self._sending = threading.Lock()

    def request(self, frame: Frame, seconds: float = 0) -> Frame:
        deadline = time.monotonic() + seconds + GRACE_SECONDS
        poller = select.poll()
        poller.register(self._from_supervisor, select.POLLIN)
        try:
            self.send(frame)
            while (reply := self._replies.take()) is None:
                if not poller.poll(1000 * HEARTBEAT_SECONDS):
                    if time.monotonic() > deadline:
                        raise self._lost("stopped answering")
                elif data := os.read(self._from_supervisor, READ_BYTES):
                    self._replies.feed(data)
                else:
                    raise self._lost("ended unexpectedly")
        except BrokenPipeError:
            raise self._lost("ended unexpectedly") from None
        except ProtocolError as error:
            raise self._lost(f"broke the protocol ({error})") from None
        return reply

    def send(self, frame: Frame) -> None:
        with self._sending:
            write_all(self._to_supervisor, frame.encode())

    def execute(
        self,
        argv: Sequence[str],
        seconds: float,
        env: Mapping[str, str] | None = None,
        folder: str | None = None,
        *,
        on_terminal: bool = False,
        cores: Sequence[int] = (),
    ) -> Finished:
        """On a terminal, both streams arrive as stdout, in order and up to the last line."""
        frame = Frame(command="execute", worker="program", deadline=seconds, folder=folder)
        frame.put_list("core", cores)["terminal"] = on_terminal
        reply = self.request(frame.put_list("arg", argv).put_group("env", {**(env or {})}), seconds)
        return Finished(
            reply.integer("status"), reply["reason"], reply.body, reply.get("log") or ""
        )

    def _lost(self, what: str) -> TargetError:
        self._errors.seek(0)
        said = self._errors.read().decode("utf-8", "replace").strip().splitlines()[-1:]
        return TargetError(": ".join([f"the supervisor on {self.target.name} {what}", *said]))


@contextlib.contextmanager
def connect(target: Target) -> Iterator[Link]:
    """When this ends, or the process that called it, so does everything started through it."""
    with tempfile.TemporaryFile() as errors:
        # Its own session keeps Ctrl-C from reaching it before it has cleaned up.
        process = subprocess.Popen(
            target.supervisor_command(SILENCE_SECONDS),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        link, closing = Link(target, process, errors), threading.Event()
        heart = threading.Thread(target=_beat, args=(link, closing), daemon=True)
        heart.start()
        try:
            yield link
        finally:
            closing.set()
            assert process.stdin and process.stdout
            # First, so that a supervisor blocked on a reply nobody reads wakes up.
            process.stdout.close()
            heart.join(1)
            process.stdin.close()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _beat(link: Link, closing: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while not closing.wait(HEARTBEAT_SECONDS):
            link.send(Frame(command="heartbeat"))
