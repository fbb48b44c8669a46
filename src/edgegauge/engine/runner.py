"""One target's part of a run, and several of those side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from edgegauge import limits
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.notes import warnings_on_device
from edgegauge.engine.options import Timing, require_range
from edgegauge.engine.reference.sharing import Host
from edgegauge.engine.selection import Request
from edgegauge.engine.session import Progress, TargetSession, open_session
from edgegauge.engine.steps import Contest
from edgegauge.envs.waiting import STOP
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Machine
from edgegauge.runtimes.candidates import Candidate
from edgegauge.targets.clocks import lock_clocks
from edgegauge.targets.target import Target
from edgegauge.timing.thermal import Cooling, ThermalMonitor


@dataclass(frozen=True)
class RunConfig:
    """The same for every target."""

    subjects: Sequence[ModelUnderTest]
    request: Request
    timing: Timing
    timeout: float
    cooling: Cooling = field(default_factory=Cooling)
    lock_clocks: float | None = None
    contest: Callable[
        [TargetSession, Host, ModelUnderTest, Sequence[Candidate], Progress], Contest
    ] = Contest

    def __post_init__(self) -> None:
        require_range("--timeout", self.timeout, 0.001, limits.BUDGET_SECONDS)


class Visit:
    def __init__(self, target: Target, work: RunConfig, host: Host, progress: Progress) -> None:
        self.target, self._work, self._host, self._progress = target, work, host, progress
        self.machine: Machine | None = None
        self.contests: list[Contest] = []
        self.warnings: list[str] = []
        self.error: EdgegaugeError | None = None
        # Called, in the visit's own thread, as soon as it has ended without an error.
        self.when_done: Callable[[], object] = lambda: None

    def make(self) -> None:
        """An error is kept, beside what was measured before it."""
        try:
            with open_session(self.target, self._work.timeout, self._progress) as session:
                self._hold_contests(session)
        except EdgegaugeError as error:
            self.error = error
        except MemoryError:
            self.error = EdgegaugeError(limits.OUT_OF_MEMORY)
        else:
            self.when_done()

    def _hold_contests(self, session: TargetSession) -> None:
        work, connection, machine = self._work, session.connection, session.device.machine
        thermal = ThermalMonitor(
            lambda: session.device.sensors.read(connection), connection.rest, work.cooling
        )
        self.machine = machine
        try:
            for subject in work.subjects:
                candidates = work.request.candidates(session, subject.source.model)
                self.contests.append(
                    work.contest(session, self._host, subject, candidates, self._progress)
                )
            thermal.observe()
            if work.lock_clocks:
                # A hot device would not hold them.
                thermal.cool(lambda text: self._progress(text, None))
                cores = [core for kind in machine.core_kinds for core in kind.cores]
                machine.locked_khz = lock_clocks(connection, cores, work.lock_clocks)
                thermal.accept_limits()
            for contest in self.contests:
                contest.hold(work.timing, thermal)
        finally:
            machine.pushed_bytes = connection.site.pushed_bytes + connection.store.pushed_bytes
            self.warnings = list(warnings_on_device(machine, thermal, work.cooling))


def plan_visits(targets: Sequence[Target], work: RunConfig, progress: Progress) -> list[Visit]:
    host, speaking = Host(), threading.Lock()

    def labelled(name: str) -> Progress:
        def report(text: str, done: float | None) -> None:
            with speaking:
                progress(f"{name}: {text}", done)

        return report if targets[1:] else progress

    return [Visit(target, work, host, labelled(target.name)) for target in targets]


def make_visits(visits: Sequence[Visit]) -> None:
    """None waits for another while it holds its device, so two commands cannot deadlock."""
    if len(visits) == 1:
        visits[0].make()
        return
    stop = threading.Event()
    with ThreadPoolExecutor(len(visits), initializer=STOP.set, initargs=(stop,)) as pool:
        try:
            for future in [pool.submit(visit.make) for visit in visits]:
                future.result()
        finally:
            stop.set()
