"""The controller's end of the conversation with a supervisor."""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

from edgegauge.envs.native_build import native_executable
from edgegauge.envs.waiting import STOP, wait
from edgegauge.errors import TargetError
from edgegauge.targets.store import RemoteStore, Store
from edgegauge.targets.target import Site, Target
from edgegauge.targets.traffic import log_command, log_reply, log_request
from edgegauge.worker.protocol import READ_BYTES, Frame, FrameReader, ProtocolError

HEARTBEATS_IN_PATIENCE, MAX_HEARTBEAT_SECONDS = 5, 5.0
# The supervisor enforces each request's deadline. This much later, it is itself presumed dead.
GRACE_SECONDS = 120.0
# How soon a wait notices that it is to stop.
GLANCE_SECONDS = 0.5
CLOSING_SECONDS = 15.0
# In characters, so that the frame fits the 512 bytes that any pipe takes at once.
MAX_SHOWN = 100


@dataclass(frozen=True)
class Finished:
    """A program that the supervisor ran to its end."""

    # None if it never started, hung or flooded.
    status: int | None
    # Completes a sentence that starts with the program's name.
    ending: str
    stdout: bytes
    stderr: str
    # Those that it ended on.
    cores: list[int] = field(default_factory=list)

    @property
    def log(self) -> str:
        return self.stdout[-16384:].decode("utf-8", "replace") + self.stderr


class Connection:
    def __init__(
        self, target: Target, site: Site, process: subprocess.Popen[bytes], errors: IO[bytes]
    ) -> None:
        assert process.stdin and process.stdout
        self.target, self.site = target, site
        self.store = (
            RemoteStore(self.request, target.name, site.folder) if target.is_remote else Store()
        )
        self._process, self._errors = process, errors
        self._to_supervisor, self._from_supervisor = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._to_supervisor, False)
        self._replies = FrameReader(expect_handshake=True)
        self._sending = threading.Lock()
        self._last_beat, self._longest_silence = time.monotonic(), 0.0
        # Gets the reason while the target waits for its user. No budget includes that time.
        self.on_wait: Callable[[str], object] = lambda reason: None
        self.seconds_waiting = 0.0

    def request(self, frame: Frame, seconds: float = 0) -> Frame:
        log_request(self.target.name, frame)
        try:
            with self._sending:
                unsent = memoryview(frame.encode())
                while unsent:
                    with contextlib.suppress(BlockingIOError):
                        unsent = unsent[os.write(self._to_supervisor, unsent) :]
                    if unsent:
                        self._await_progress(sending=True)
            waited, checked = 0.0, time.monotonic()
            while (reply := self._replies.take()) is None or reply.flag("alive"):
                if reply is None:
                    self._await_progress(sending=False)
                    continue
                # A longer gap between signs of life means that this process was suspended.
                gap = min(time.monotonic() - checked, 2 * MAX_HEARTBEAT_SECONDS)
                waited, checked = waited + gap, time.monotonic()
                if self._passes_on(reply):
                    waited, self.seconds_waiting = 0.0, self.seconds_waiting + gap
                if waited > seconds + GRACE_SECONDS:
                    raise self._lost(f"the supervisor on {self.target.name} is stuck")
        except BrokenPipeError:
            raise self._ended() from None
        except ProtocolError as error:
            raise self._lost(f"{self.target.name} broke the protocol ({error})") from None
        # A runtime may print any bytes.
        for key, value in reply.fields.items():
            if not value.isascii():
                reply[key] = value.encode(errors="surrogateescape").decode(errors="replace")
        log_reply(self.target.name, frame, reply)
        if cause := reply.get("fatal"):
            raise TargetError(cause)
        return reply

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
        cores_used = [int(core) for core in reply.get_list("core")]
        return Finished(
            reply.integer("status"), reply["reason"], reply.body, reply.get("log") or "", cores_used
        )

    def native_command(self, *arguments: str) -> list[str]:
        assert self.site.platform
        path = self.site.native or self.store.push(native_executable(self.site.platform))
        return [*self.site.emulator, path, *arguments]

    def claim(self, waiting: Callable[[], object]) -> None:
        """Waits until no other job has the device. It is ours for as long as the link lasts."""
        while self.request(Frame(command="lock", path=self.site.lock)).flag("busy"):
            waiting()
            self.rest(GLANCE_SECONDS)

    def defer(self, script: str) -> None:
        """Has a shell script run on the target when the connection ends, however it ends."""
        reply = self.request(Frame(command="defer", script=script))
        if reply.get("error"):
            raise TargetError(
                f"no shell could be started on {self.target.name}: {reply['reason']}."
            )

    def rest(self, seconds: float) -> None:
        wait(seconds)

    def beat(self) -> None:
        self._longest_silence, self._last_beat = self._silence(), time.monotonic()
        self._tell(Frame(command="heartbeat"))

    def show(self, text: str, done: float | None) -> None:
        """Put the progress on the target's own screen, if it has one."""
        if self.target.is_page:
            self._tell(Frame(command="show", text=text[-MAX_SHOWN:], done=done))

    def _tell(self, frame: Frame) -> None:
        """Send a frame that gets no reply. So short a write is whole or refused."""
        with self._sending, contextlib.suppress(OSError):
            os.write(self._to_supervisor, frame.encode())

    def _passes_on(self, sign: Frame) -> bool:
        """Tell the user what a sign of life has for them. Return whether it waits for them."""
        if notice := sign.get("notice"):
            # Nothing goes on unless they read it, so it is no part of the progress.
            print(f"\n{notice}", file=sys.stderr, flush=True)
        self.seconds_waiting += float(sign.get("seconds_lost") or 0)
        if reason := sign.get("waiting"):
            self.on_wait(reason)
        return bool(reason)

    def _silence(self) -> float:
        return max(self._longest_silence, time.monotonic() - self._last_beat)

    def _await_progress(self, *, sending: bool) -> None:
        poller, patience = select.poll(), self.target.controller_patience
        poller.register(self._from_supervisor, select.POLLIN)
        if sending:
            poller.register(self._to_supervisor, select.POLLOUT)
        # Counted in waits, so that a controller that was itself suspended blames nobody.
        for _ in range(round(patience / GLANCE_SECONDS)):
            if (stop := STOP.get()) and stop.is_set():
                raise KeyboardInterrupt
            ready = dict(poller.poll(1000 * GLANCE_SECONDS))
            if self._from_supervisor in ready:
                data = os.read(self._from_supervisor, READ_BYTES)
                if not data:
                    raise self._ended()
                self._replies.feed(data)
            if ready:
                return
        frozen = ": its daemon or the link is frozen" if self.target.is_remote else ""
        raise self._lost(f"{self.target.name} has not answered for {patience:g} s{frozen}")

    def _ended(self) -> TargetError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        if not self._replies.has_handshake:
            return self._lost(f"the supervisor on {self.target.name} did not start")
        if self._silence() > self.target.supervisor_patience:
            return TargetError(
                f"edgegauge was suspended for over {self.target.supervisor_patience:g} s, so "
                f"{self.target.name} stopped its workers and became free for others. Run it again."
            )
        if self.target.is_remote:
            return self._lost(f"the link to {self.target.name} was cut")
        return self._lost("the supervisor ended unexpectedly")

    def _lost(self, what: str) -> TargetError:
        if self.target.is_remote and not self.target.is_page:
            self._process.kill()
        self._errors.seek(0)
        said = self._errors.read().decode("utf-8", "replace").strip().splitlines()[-1:]
        return TargetError(f"{': '.join([what, *said]).rstrip('.')}. {self.target.advice}".strip())


@contextlib.contextmanager
def connect(target: Target) -> Iterator[Connection]:
    """When this ends, or the process that called it, so does everything started through it."""
    site = target.reach()
    log_command(target.name, site.supervisor)
    with tempfile.TemporaryFile() as errors:
        # Its own session keeps Ctrl-C from reaching it before it has cleaned up.
        process = subprocess.Popen(
            site.supervisor,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )
        connection, closing = Connection(target, site, process, errors), threading.Event()
        heart = threading.Thread(target=_beat, args=(connection, closing), daemon=True)
        heart.start()
        try:
            yield connection
        finally:
            closing.set()
            heart.join(1)
            try:
                process.communicate(timeout=CLOSING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            connection.store.close()


def _beat(connection: Connection, closing: threading.Event) -> None:
    seconds = connection.target.controller_patience / HEARTBEATS_IN_PATIENCE
    while not closing.wait(min(seconds, MAX_HEARTBEAT_SECONDS)):
        connection.beat()
