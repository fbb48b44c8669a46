"""Starts, pauses and resumes workers, plays their turns, and leaves none behind.

It is never paused and has one thread. native/supervisor.c does the same where there is no Python.
"""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import sys
import time

from edgegauge.worker import cpu
from edgegauge.worker.child import SIGNAL_SECONDS, Child, raise_timeout
from edgegauge.worker.controller import Controller, ControllerGoneError, widen_pipe
from edgegauge.worker.device import Device
from edgegauge.worker.protocol import Frame, ProtocolError

# Per request. Draining more than this would disturb the very calls being timed.
FLOOD_BYTES = 16 << 20
# A reply that takes this many reads is large enough for a wider pipe.
MIN_READS_TO_WIDEN = 32


class ChildError(Exception):
    """A child is beyond use. The text completes a sentence that starts with its name."""


class Supervisor:
    def __init__(self, controller: Controller) -> None:
        self._controller, self._device = controller, Device()
        self._children: dict[str, Child] = {}

    def serve(self) -> None:
        try:
            while True:
                self._controller.send(self._obey(self._controller.next_request()))
        finally:
            self._remove(list(self._children))
            self._device.release()

    def _obey(self, request: Frame) -> Frame:
        handlers = {
            "start": self._start,
            "greet": self._greet,
            "ask": self._ask,
            "play": self._play,
            "stop": self._stop,
            "execute": self._execute,
            "size": self._device.size,
            "put": self._device.put,
            "get": self._device.get,
            "lock": self._device.lock,
            "defer": self._device.defer,
        }
        try:
            return handlers[request["command"]](request)
        except OSError as error:
            return Frame(error="failed", errno=error.errno, reason=error.strerror)

    def _start(self, request: Frame, *, speaks_protocol: bool = True) -> Frame:
        argv = request.get_list("arg")
        try:
            self._children[request["worker"]] = Child(
                argv,
                request.get_group("env"),
                request.get("folder"),
                speaks_protocol=speaks_protocol,
                on_terminal=request.flag("terminal"),
                cores=[int(core) for core in request.get_list("core")],
            )
        except OSError as error:
            return Frame(error="lost", reason=f"could not be started: {argv[0]}: {error.strerror}")
        return Frame()

    def _greet(self, request: Frame) -> Frame:
        return self._exchange(request["worker"], b"", float(request["deadline"]))

    def _ask(self, request: Frame) -> Frame:
        return self._exchange(request["worker"], request.encode(), float(request["deadline"]))

    def _play(self, request: Frame) -> Frame:
        """All the turns of a generation, with no word from the controller between them."""
        before = cpu.allowed_cores(os.getpid())
        # On the workers' core a hand-over wakes no other core, and theirs never falls idle.
        cpu.confine([int(core) for core in request.get_list("core")])
        try:
            return self._play_turns(request)
        finally:
            cpu.confine(before)

    def _play_turns(self, request: Frame) -> Frame:
        reply, samples, outcomes = Frame(), [], []
        failed: set[str] = set()
        for line in request.get_list("turn"):
            worker, sample, calls, deadline = line.split()
            if worker not in failed:
                turn = Frame(op="turn", sample=sample, calls=calls)
                answer = self._exchange(worker, turn.encode(), float(deadline))
                if answer.get("error") is None:
                    samples.append(answer.body)
                    outcomes.append(f"{calls} {answer['wall_ns']} {answer['cpu_ns']}")
                    continue
                failed.add(worker)
                reply.put_group(f"failure.{worker}", answer.fields)
            outcomes.append("0 0 0")
        reply.body = b"".join(samples)
        return reply.put_list("outcome", outcomes)

    def _stop(self, request: Frame) -> Frame:
        self._remove(request.get_list("worker"))
        return Frame()

    def _execute(self, request: Frame) -> Frame:
        """Runs a program that does not speak the protocol to its end."""
        reply = self._start(request, speaks_protocol=False)
        if reply.get("error"):
            return reply
        child, seconds = self._children[request["worker"]], float(request["deadline"])
        deadline, output = time.monotonic() + seconds, bytearray()
        try:
            while data := self._read_stdout(child, deadline, seconds):
                output += data
                _check_flood(len(output))
            # At its end, since a program may choose other cores than it was started on.
            cores = cpu.allowed_cores(child.pid)
            while (status := child.exit_status(0.002)) is None:
                self._pump(child, [], deadline, seconds, patience=0.02)
            reply = Frame(bytes(output), status=status, reason=_describe_exit(status))
            reply.put_list("core", cores)
        except ChildError as error:
            reply = Frame(error="lost", reason=str(error))
        reply["log"] = child.take_log()
        self._remove([request["worker"]])
        return reply

    def _exchange(self, name: str, message: bytes, seconds: float) -> Frame:
        child = self._children.get(name)
        if child is None:
            return Frame(error="lost", reason="is no longer running")
        child.log_bytes = 0
        child.resume()
        try:
            reply = self._converse(child, message, seconds)
            if not child.pause():
                raise ChildError("could not be paused, and is probably stuck in a driver")
        except (ChildError, ProtocolError, MemoryError) as error:
            prefix = "broke the protocol: " if isinstance(error, ProtocolError) else ""
            cause = "sent more than fits in memory" if isinstance(error, MemoryError) else error
            child.kill()
            reply = Frame(error="lost", reason=f"{prefix}{cause}", log=child.take_log())
            self._remove([name])
            return reply
        reply["log"] = child.take_log()
        return reply

    def _converse(self, child: Child, message: bytes, seconds: float) -> Frame:
        deadline = time.monotonic() + seconds
        unsent = memoryview(message)
        while unsent:
            try:
                unsent = unsent[os.write(child.stdin, unsent) :]
            except BlockingIOError:
                self._pump(child, [child.stdin], deadline, seconds)
            except BrokenPipeError:
                break
        reads = 0
        while (reply := child.frames.take()) is None:
            data, reads = self._read_stdout(child, deadline, seconds), reads + 1
            if reads == MIN_READS_TO_WIDEN:
                widen_pipe(child.stdout)
            if not data:
                raise ChildError(_describe_exit(child.exit_status(2)))
            child.frames.feed(data)
        return reply

    def _read_stdout(self, child: Child, deadline: float, seconds: float) -> bytes:
        while child.stdout not in self._pump(child, [], deadline, seconds, [child.stdout]):
            pass
        return child.read_output()

    def _pump(
        self,
        child: Child,
        writable: list[int],
        deadline: float,
        seconds: float,
        readable: list[int] | None = None,
        patience: float = float("inf"),
    ) -> list[int]:
        """Waits for one event, keeping the child's log drained and its deadline enforced."""
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise ChildError(f"hung: no answer within {seconds:.3g} s")
        watched = [*(readable or []), *([child.stderr] if child.log_open else [])]
        ready = self._controller.wait(watched, writable, min(remaining, patience))
        if child.stderr in ready:
            child.read_log()
            _check_flood(child.log_bytes)
        return ready

    def _remove(self, names: list[str]) -> None:
        children = [self._children.pop(name) for name in names if name in self._children]
        for child in children:
            child.kill()
        deadline = time.monotonic() + SIGNAL_SECONDS
        for child in children:
            child.close(max(0, deadline - time.monotonic()))


def _check_flood(count: int) -> None:
    if count > FLOOD_BYTES:
        raise ChildError(f"flooded its output with more than {FLOOD_BYTES >> 20} MiB of text")


def _describe_exit(status: int | None) -> str:
    if status is None:
        return "closed its output without answering"
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed (SIGKILL), most often for lack of memory"
    names = {known.value: known.name for known in signal.Signals}
    return f"crashed with {names.get(-status, f'signal {-status}')}"


def main(silence_seconds: str) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    signal.signal(signal.SIGALRM, raise_timeout)
    # A crashing runtime costs one row; it should not also leave a core file.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ControllerGoneError):
        Supervisor(Controller(float(silence_seconds))).serve()
