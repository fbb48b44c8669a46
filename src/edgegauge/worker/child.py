"""One process owned by the supervisor: its pipes, its log, and pausing and killing it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import signal
import subprocess
import sys
import tty

from edgegauge.worker import cpu
from edgegauge.worker.protocol import READ_BYTES, FrameReader

LOG_TAIL_BYTES = 32 << 10
PR_SET_PDEATHSIG = 1
# A process that is inside a driver takes no signal until the driver returns, which may be never.
SIGNAL_SECONDS = 5.0
_LIBC = ctypes.CDLL(None)


def raise_timeout(*_: object) -> None:
    """The handler of SIGALRM, which ends a wait."""
    raise TimeoutError


class Child:
    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        folder: str | None,
        *,
        speaks_protocol: bool,
        on_terminal: bool,
        cores: list[int],
    ) -> None:
        # A program that aborts loses what it has buffered, and into a terminal it buffers nothing.
        self.stdout, theirs = os.openpty() if on_terminal else os.pipe()
        try:
            if on_terminal:
                tty.setraw(theirs)
            self._process = subprocess.Popen(
                argv,
                env={**os.environ, **env},
                cwd=folder,
                stdin=subprocess.PIPE if speaks_protocol else subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs if on_terminal else subprocess.PIPE,
                preexec_fn=lambda: detach(cores),
            )
        except OSError:
            os.close(self.stdout)
            raise
        finally:
            os.close(theirs)
        self.pid = self._process.pid
        self.stdin = self._process.stdin.fileno() if self._process.stdin else -1
        self.stderr = self._process.stderr.fileno() if self._process.stderr else -1
        for descriptor in (self.stdin, self.stdout, self.stderr):
            if descriptor >= 0:
                os.set_blocking(descriptor, False)
        self.frames = FrameReader(expect_handshake=True)
        self.log_bytes = 0
        self.log_open = not on_terminal
        self._log = b""

    def read_output(self) -> bytes:
        """Empty at its end, which a terminal reports as an error."""
        try:
            return os.read(self.stdout, READ_BYTES)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return b""

    def read_log(self) -> None:
        try:
            data = os.read(self.stderr, READ_BYTES)
        except BlockingIOError:
            return
        self.log_open = bool(data)
        self.log_bytes += len(data)
        self._log = (self._log + data)[-LOG_TAIL_BYTES:]

    def take_log(self) -> str:
        """The end of what the process has printed since this was last called."""
        if self.log_open:
            self.read_log()
        log, self._log = self._log, b""
        return log.decode("utf-8", "replace")

    def pause(self) -> bool:
        """Waits until the process has stopped, so that the next turn has the machine.

        False if it does not stop.
        """
        self._signal(signal.SIGSTOP)
        if self._process.returncode is None:
            # An alarm and not polling, since this is between any two turns.
            signal.setitimer(signal.ITIMER_REAL, SIGNAL_SECONDS)
            try:
                _, status = os.waitpid(self._process.pid, os.WUNTRACED)
            except TimeoutError:
                return False
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
            if not os.WIFSTOPPED(status):
                self._process.returncode = os.waitstatus_to_exitcode(status)
        return True

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def exit_status(self, wait_seconds: float) -> int | None:
        """Negative for a signal; None if the process is still there."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_seconds)
        return self._process.returncode

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def close(self, wait_seconds: float) -> None:
        self.kill()
        self.exit_status(wait_seconds)
        os.close(self.stdout)
        for pipe in (self._process.stdin, self._process.stderr):
            if pipe:
                pipe.close()

    def _signal(self, number: int) -> None:
        # The whole group, since drivers and converters start helpers of their own.
        # macOS answers EPERM for a group that holds only zombies.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


def detach(cores: list[int]) -> None:
    os.setpgid(0, 0)
    if sys.platform == "linux":
        # Covers a supervisor that is itself killed, when nobody is left to clean up.
        _LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    cpu.confine(cores)
