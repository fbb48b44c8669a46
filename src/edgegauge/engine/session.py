"""A target made ready for a command: its connection, what it has installed, and its workers."""

import contextlib
import datetime
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from edgegauge import limits
from edgegauge.envs.host_lock import heavy_work, held_by_this_process
from edgegauge.envs.libraries import Library, find_libraries
from edgegauge.envs.platforms import Platform
from edgegauge.envs.tools import TOOLS
from edgegauge.errors import EdgegaugeError
from edgegauge.programs.registry import PROGRAMS
from edgegauge.record.timing import Timing
from edgegauge.runners.pool import WorkerPool
from edgegauge.runtimes.language import LANGUAGE_RUNTIMES
from edgegauge.runtimes.registry import KnownRuntime, known_runtimes, web_runtimes
from edgegauge.targets.clocks import restore_leftovers
from edgegauge.targets.connection import Connection, connect
from edgegauge.targets.device_info import read_device_info
from edgegauge.targets.local import LocalTarget
from edgegauge.targets.target import Target
from edgegauge.timing.thermal import ThermalMonitor
from edgegauge.worker.adapter import Backend

# What is going on, and how far along it is where that is known.
Progress = Callable[[str, float | None], None]
Result = TypeVar("Result")
DEFAULT_TIMING = Timing()


def silent(text: str, done: float | None) -> None:
    pass


class TargetSession:
    def __init__(
        self, connection: Connection, timing: Timing = DEFAULT_TIMING, progress: Progress = silent
    ) -> None:
        runtimes = (*known_runtimes().values(), *LANGUAGE_RUNTIMES.all.values())
        declarations = [runtime.declared for runtime in runtimes]
        packages = {each.module: each.package for each in declarations if each.module}
        paths = [each.system_python[1] for each in declarations if each.system_python]
        self.connection, self.timing, self._progress = connection, timing, progress
        connection.on_wait = lambda reason: progress(reason, None)
        # A command's targets share it. It is held while converting, computing a reference or
        # timing on the host, which disturb each other.
        self.host_lock = threading.RLock()
        # Whether the rows' ids end in the target's name.
        self.names_target = False
        self.device = read_device_info(connection, packages, paths)
        self.thermal = ThermalMonitor(
            lambda: self.device.sensors.read(connection), connection.rest, timing
        )
        self.pool = WorkerPool(connection, self.device.machine.cores, timing.timeout)
        self._libraries: dict[tuple[str, str | None], list[Library]] = {}
        self.stopped_by: KeyboardInterrupt | EdgegaugeError | None = None

    def progress(self, text: str, done: float | None) -> None:
        self._progress(text, done)
        self.connection.show(text, done)

    def attempt(self, step: Callable[[], Result]) -> Result | None:
        """Run a step. Return None if Ctrl-C or an error stopped it or an earlier one.

        So a command runs on to its end and returns what it has. `open_session` raises the cause.
        """
        try:
            return None if self.stopped_by else step()
        except (KeyboardInterrupt, EdgegaugeError) as cause:
            self.stopped_by = cause
        except MemoryError:
            self.stopped_by = EdgegaugeError(limits.OUT_OF_MEMORY)
        return None

    def clock(self) -> float:
        """Return the time on a clock that stops for cooling, for sensors and for the user."""
        return time.monotonic() - self.thermal.seconds_away - self.connection.seconds_waiting

    @property
    def runtimes(self) -> list[KnownRuntime]:
        """Those that such a target can have."""
        return [*(web_runtimes() if self.connection.target.is_page else known_runtimes()).values()]

    @cached_property
    def installed(self) -> list[KnownRuntime]:
        return [runtime for runtime in self.runtimes if self.locate(runtime)]

    def locate(self, runtime: KnownRuntime, backend: Backend | None = None) -> KnownRuntime | None:
        """Return the runtime with the interpreter or library that has it, if there is one."""
        if runtime.script or self.connection.target.is_page:
            return runtime if runtime.script and self.connection.target.is_page else None
        if runtime.executable:
            return runtime
        if runtime.worker != "native" and (found := self._in_python(runtime, backend)):
            return found
        return None if runtime.worker == "python" else self._as_library(runtime, backend)

    def version(self, runtime: KnownRuntime) -> str | None:
        """Return its package's version. A worker reports that of the library that it loaded."""
        located = self.locate(runtime)
        if located and located.script:
            return self.device.installed.get(runtime.declared.package)
        if located and located.library:
            return located.library.version
        is_ours = located is runtime and not (runtime.python or runtime.executable)
        return (is_ours and self.device.installed.get(runtime.declared.module)) or None

    def select_cores(self, cpus: str | None) -> tuple[int, ...]:
        return self.device.topology.select(cpus, self.connection.target.name) if cpus else ()

    def remedy(self, runtime: KnownRuntime) -> str:
        """Return what to type to get a runtime that cannot be located."""
        site, target = self.connection.site, self.connection.target
        if target.is_remote or runtime.worker == "native":
            return device_remedy(runtime, target.name, site.platform, bool(site.python))
        return runtime.declared.install

    def _in_python(self, runtime: KnownRuntime, backend: Backend | None) -> KnownRuntime | None:
        declared, tool = runtime.declared, TOOLS.get((backend and backend.tool) or runtime.name)
        if not self.connection.site.python:
            return None
        if runtime.python:
            return runtime
        # Before edgegauge's own Python, whose NumPy may be one that the runtime gets wrong.
        if tool and not self.connection.target.is_remote and tool.version():
            return replace(runtime, python=str(tool.python))
        if declared.module in self.device.installed:
            return runtime
        if declared.system_python and declared.system_python[1] in self.device.paths:
            return replace(runtime, python=declared.system_python[0])
        return None

    def _as_library(self, runtime: KnownRuntime, backend: Backend | None) -> KnownRuntime | None:
        native, platform = runtime.declared.native, self.connection.site.platform
        if not native or not platform:
            return None
        key = runtime.name, runtime.libraries
        if key not in self._libraries:
            self._libraries[key] = find_libraries(runtime.declared, platform, runtime.libraries)
        lacks = {api.adapter: api.lacks for api in native.apis}

        def unfitness(library: Library) -> tuple[bool, bool]:
            name, device = (backend.name, backend.device) if backend else ("", "")
            return name in lacks[library.adapter], device == "gpu" and not library.gpu

        library = min(self._libraries[key], key=unfitness, default=None)
        return replace(runtime, library=library) if library else None


def device_remedy(
    runtime: KnownRuntime, target: str, platform: Platform | None, has_python: bool
) -> str:
    """A command, or a `-r` text, that gets a runtime going on a device. Empty if there is none."""
    declared, command = runtime.declared, f"edgegauge install {runtime.name} --target {target}"
    if has_python and declared.adapter and runtime.worker != "native":
        return declared.install if declared.system_python else command
    if declared.native and platform and runtime.worker != "python":
        is_published = platform.system == "android" or declared.native.wheel
        return command + ((" --native" if has_python else "") if is_published else " --from PATH")
    return f"-r {runtime.name},program=PATH" if runtime.name in PROGRAMS.all else ""


@contextlib.contextmanager
def open_session(
    target: Target, timing: Timing = DEFAULT_TIMING, progress: Progress | None = None
) -> Iterator[TargetSession]:
    """Wait until no other job has the device."""
    with claimed(target, progress) as connection:
        yield (session := TargetSession(connection, timing, progress or silent))
        if session.stopped_by:
            raise session.stopped_by


@contextlib.contextmanager
def claimed(target: Target, progress: Progress | None) -> Iterator[Connection]:
    with connect(target) as connection:
        text = f"waiting for another edgegauge job on {target.name} to end"
        connection.claim(lambda: progress and progress(text, None))
        with held_by_this_process() if target.is_on_host else contextlib.nullcontext():
            restore_leftovers(connection)
            yield connection


@contextlib.contextmanager
def host_session(beside: TargetSession) -> Iterator[TargetSession]:
    """Open a session on this machine for the reference, once no job measures here."""
    if not beside.connection.target.is_remote:
        yield beside
        return
    with heavy_work(), connect(LocalTarget()) as connection:
        yield TargetSession(connection, beside.timing)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
