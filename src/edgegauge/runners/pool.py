"""The workers on one target: starting them, playing their turns, and ending them."""

import contextlib
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.errors import DeviceFullError
from edgegauge.runners.executable import Executable, provide_executable
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.program_worker import ProgramWorker
from edgegauge.runners.renewal import warn_if_due
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Loaded, Worker
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup
from edgegauge.targets.connection import Connection
from edgegauge.worker.protocol import Frame

# NumPy's BLAS would start a pool of threads in every worker, and no runtime here uses it.
WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}
# Where a Snapdragon's DSP looks for libraries, unless a variable replaces the list.
DSP_FOLDERS = "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/dsp"
# Spare cores start workers for this many later generations at no cost in time.
MAX_SETS_AHEAD = 4
STARTS_PER_CORE = 4


class Turn(NamedTuple):
    worker: ResidentWorker
    sample: int
    calls: int
    expected_seconds: float


class Played(NamedTuple):
    times: list[int]
    wall_ns: int
    cpu_ns: int


class KeptWorker(NamedTuple):
    """One that passed the check, and waits paused to be timed in the first generation."""

    worker: ResidentWorker
    setup: Setup
    loaded: Loaded
    # What loading it took, and will take again in every later generation.
    seconds: float


class WorkerPool:
    """Workers start side by side, since nothing is timed then, and wait paused until taken.

    Each is a process of its own from `exec` on. Forking a template would be cheaper, but forks
    share an address-space layout, and that luck is what generations exist to vary.
    """

    def __init__(self, connection: Connection, cores: int, timeout: float) -> None:
        self._connection, self._cores, self._timeout = connection, cores, timeout
        self._numbers = itertools.count(1)
        self._spares: dict[KnownRuntime, list[ResidentWorker]] = defaultdict(list)
        self._executables: dict[KnownRuntime, Executable] = {}
        self._kept: dict[Worker, KeptWorker] = {}
        self._ever_started: set[KnownRuntime] = set()

    def prestart(self, runtimes: Sequence[KnownRuntime], *, ahead: bool = False) -> None:
        """Have one spare worker ready for each entry. With `ahead`, more if cores would idle."""
        wanted = Counter(runtime for runtime in runtimes if runtime.is_resident)
        missing = [r for r, count in wanted.items() for _ in range(count - len(self._spares[r]))]
        if ahead and missing:
            missing *= max(1, min(MAX_SETS_AHEAD, self._cores // len(missing)))
        for runtime in set(missing) - self._ever_started:
            warn_if_due(self._connection, runtime)
        self._ever_started.update(missing)
        batch = STARTS_PER_CORE * self._cores
        for first in range(0, len(missing), batch):
            starting = [
                (runtime, *self._start(runtime)) for runtime in missing[first : first + batch]
            ]
            for runtime, worker, started in starting:
                worker.greet(started)
                self._spares[runtime].append(worker)

    def acquire(self, runtime: KnownRuntime) -> ResidentWorker:
        self.prestart([runtime])
        return self._spares[runtime].pop()

    def acquire_program(self, runtime: KnownRuntime) -> ProgramWorker:
        if runtime not in self._executables:
            self._executables[runtime] = provide_executable(self._connection, runtime)
        return ProgramWorker(self._connection, self._timeout, runtime, self._executables[runtime])

    @contextlib.contextmanager
    def borrow(self, runtime: KnownRuntime) -> Iterator[Worker]:
        if not runtime.is_resident:
            yield self.acquire_program(runtime)
            return
        worker = self.acquire(runtime)
        try:
            yield worker
        except (CandidateError, DeviceFullError):
            self.stop([worker])
            raise
        # Not after other errors: the link may be in mid-request, and closing it ends every worker.
        if worker not in self._kept:
            self.stop([worker])

    def keep(self, kept: KeptWorker, max_bytes: float) -> None:
        """Let a borrowed worker live on, unless all such would then hold more memory than that."""
        if sum(each.resident_bytes for each in (*self._kept, kept.worker)) <= max_bytes:
            self._kept[kept.worker] = kept

    def kept_for(self, setup: Setup) -> KeptWorker | None:
        return next((each for each in self._kept.values() if each.setup is setup), None)

    def play(
        self, turns: Sequence[Turn], cores: Sequence[int]
    ) -> tuple[list[Played], dict[ResidentWorker, CandidateError]]:
        """Return one result a turn. A worker that fails has empty ones from then on."""
        deadlines = [turn.worker.deadline(turn.expected_seconds) for turn in turns]
        lines = (
            f"{turn.worker.name} {turn.sample} {turn.calls} {deadline}"
            for turn, deadline in zip(turns, deadlines, strict=True)
        )
        frame = Frame(command="play").put_list("turn", lines).put_list("core", cores)
        workers = {turn.worker for turn in turns}
        longest = len(workers) * max(deadlines) + 5 * sum(t.expected_seconds for t in turns)
        reply = self._connection.request(frame, longest)
        times, played = iter(np.frombuffer(reply.body, "<i8").tolist()), []
        for line in reply.get_list("outcome"):
            calls, wall_ns, cpu_ns = map(int, line.split())
            played.append(Played(list(itertools.islice(times, calls)), wall_ns, cpu_ns))
        failures = {
            worker: worker.explain(Frame(**fields), "being timed")
            for worker in workers
            if (fields := reply.get_group(f"failure.{worker.name}"))
        }
        return played, failures

    def stop(self, workers: Iterable[ResidentWorker]) -> None:
        workers = list(workers)
        self._kept = {worker: kept for worker, kept in self._kept.items() if worker not in workers}
        self._connection.request(
            Frame(command="stop").put_list("worker", (w.name for w in workers))
        )

    def stop_spares(self) -> None:
        self.stop(
            itertools.chain((each.worker for each in self._kept.values()), *self._spares.values())
        )
        self._spares.clear()

    def _start(self, runtime: KnownRuntime) -> tuple[ResidentWorker, Frame]:
        version = runtime.library.version if runtime.library else None
        worker = ResidentWorker(self._connection, str(next(self._numbers)), self._timeout, version)
        try:
            argv, environment = self._command(runtime)
        except DeviceFullError as error:
            return worker, Frame(error="full", reason=str(error))
        frame = Frame(command="start", worker=worker.name).put_list("arg", argv)
        environment |= {**WORKER_ENVIRONMENT, **dict(runtime.declared.environment)}
        return worker, self._connection.request(frame.put_group("env", environment))

    def _command(self, runtime: KnownRuntime) -> tuple[list[str], dict[str, str]]:
        site, store = self._connection.site, self._connection.store
        if library := runtime.library:
            path = store.push(library.path_of(library.name), library.companions)
            argv = self._connection.native_command("worker", library.adapter, path)
            folder = os.path.dirname(path)
            return argv, {"LD_LIBRARY_PATH": folder, "ADSP_LIBRARY_PATH": f"{folder};{DSP_FOLDERS}"}
        if runtime.script:
            return [store.push(runtime.script)], {}
        assert runtime.adapter_path
        argv = site.python_command(
            "worker", store.push(runtime.adapter_path), python=runtime.python
        )
        is_ours = site.packages and not runtime.python
        return argv, {"PYTHONPATH": f"{site.packages}/{runtime.name}"} if is_ours else {}
