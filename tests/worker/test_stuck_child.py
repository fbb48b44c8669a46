"""A worker that takes no signal, as one inside a driver does, costs no more than itself."""

import contextlib
import ctypes
import os
import signal
import sys
from dataclasses import replace

import psutil
import pytest
from rigs.rig import wait_for
from support import need_zig

from edgegauge.envs.native_build import native_executable
from edgegauge.targets.connection import connect
from edgegauge.targets.local import LocalTarget
from edgegauge.worker.protocol import HANDSHAKE, Frame

PTRACE_SEIZE = 0x4206
MARK = "stuck-child-test"


class NativeTarget(LocalTarget):
    def reach(self):
        site = super().reach()
        return replace(
            site, supervisor=[str(native_executable(site.platform)), "supervisor", "120"]
        )


@contextlib.contextmanager
def traced(pid):
    """Its parent then sees it neither stop nor end, until this process has collected it."""
    if sys.platform != "linux" or ctypes.CDLL(None).ptrace(PTRACE_SEIZE, pid, None, None):
        pytest.skip("this process may not trace another")
    try:
        yield
    finally:
        os.kill(pid, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            pass


@pytest.mark.parametrize("target", [LocalTarget, NativeTarget])
def test_the_supervisor_gives_up_on_it_and_serves_on(target, tmp_path):
    need_zig()
    ready = tmp_path / "ready"
    hello = HANDSHAKE + Frame(version="1").encode()
    script = f"import os, time; os.write(1, {hello!r}); os.mkdir({str(ready)!r}); time.sleep(99)"
    with connect(target()) as connection:
        argv = [sys.executable, "-c", script, MARK]
        connection.request(Frame(command="start", worker="w").put_list("arg", argv))
        (child,) = (p for p in psutil.Process().children(recursive=True) if MARK in p.cmdline())
        assert wait_for(ready.exists)
        with traced(child.pid):
            reply = connection.request(Frame(command="greet", worker="w", deadline=30))
            assert reply["error"] == "lost" and "stuck in a driver" in reply["reason"]
            assert connection.execute(["echo", "alive"], 30).stdout == b"alive\n"
