"""Runs the program as if edgegauge were not between it and its caller."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PASSED_ON = (*STOPS, signal.SIGUSR1, signal.SIGUSR2)
# How long a signal to the whole process group may take to end the witness.
WITNESS_SECONDS = 0.25


class Exit(NamedTuple):
    # Minus the signal's number, if one ended the program.
    status: int
    run_ns: int
    was_interrupted: bool


class _Relay:
    """Passes on the signals that only edgegauge got.

    Ctrl-C reaches the whole process group, and a second one would break into the program's
    clean-up. An idle process in the group tells the two apart: it dies if the group was meant.
    """

    def __init__(self) -> None:
        self.program: subprocess.Popen[bytes] | None = None
        self.received: list[int] = []
        self._witness = self._start_witness()

    def handle(self, number: int, frame: object) -> None:
        self.received.append(number)
        try:
            self._witness.wait(WITNESS_SECONDS)
        except subprocess.TimeoutExpired:
            if self.program:
                self.program.send_signal(number)
        else:
            self.close()
            self._witness = self._start_witness()

    def close(self) -> None:
        assert self._witness.stdin
        self._witness.stdin.close()
        self._witness.wait()

    @staticmethod
    def _start_witness() -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            "read line", shell=True, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}
        )


def run_program(command: Sequence[str], environment: Mapping[str, str]) -> Exit:
    """Run it with this process's streams. Raises OSError if it cannot be started."""
    relay = _Relay()
    # The program inherits a signal that is ignored, as under nohup.
    numbers = [number for number in PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, relay.handle) for number in numbers}
    try:
        began = time.monotonic_ns()
        program = subprocess.Popen(command, env=environment, close_fds=False)
        relay.program = program
        # One that came while the program was being started.
        for number in relay.received[:1]:
            program.send_signal(number)
        status = program.wait()
        run_ns = time.monotonic_ns() - began
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        relay.close()
    return Exit(status, run_ns, any(number in STOPS for number in (-status, *relay.received)))


def exit_like(status: int) -> NoReturn:
    """End this process with the program's exit code, or by the signal that ended it."""
    if status >= 0:
        sys.exit(status)
    sys.stderr.flush()
    # A core file of edgegauge would replace the program's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # SIGKILL has no handler to reset.
    with contextlib.suppress(OSError):
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    sys.exit(128 - status)
