"""One target's part of a run, and several of those side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from edgegauge import limits
from edgegauge.engine.model import Subject
from edgegauge.engine.notes import warnings_on_device
from edgegauge.engine.options import Timing, require_range
from edgegauge.engine.reference.sharing import Host
from edgegauge.engine.selection import Request
from edgegauge.engine.session import Bench, Progress, open_bench
from edgegauge.engine.steps import Contest
from edgegauge.envs.waiting import STOP
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Machine
from edgegauge.runtimes.candidates import Candidate
from edgegauge.targets.clocks import lock_clocks
from edgegauge.targets.target import Target
from edgegauge.timing.thermal import Climate, Cooling


@dataclass(frozen=True)
class Work:
    """The same for every target."""

    subjects: Sequence[Subject]
    request: Request
    timing: Timing
    timeout: float
    cooling: Cooling = field(default_factory=Cooling)
    lock_clocks: float | None = None
    contest: Callable[[Bench, Host, Subject, Sequence[Candidate], Progress], Contest] = Contest

    def __post_init__(self) -> None:
        require_range("--timeout", self.timeout, 0.001, limits.BUDGET_SECONDS)


class Visit:
    def __init__(self, target: Target, work: Work, host: Host, progress: Progress) -> None:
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
            with open_bench(self.target, self._work.timeout, self._progress) as bench:
                self._hold_contests(bench)
        except EdgegaugeError as error:
            self.error = error
        except MemoryError:
            self.error = EdgegaugeError(limits.OUT_OF_MEMORY)
        else:
            self.when_done()

    def _hold_contests(self, bench: Bench) -> None:
        work, link, machine = self._work, bench.link, bench.survey.machine
        climate = Climate(lambda: bench.survey.sensors.read(link), link.rest, work.cooling)
        self.machine = machine
        try:
            for subject in work.subjects:
                candidates = work.request.candidates(bench, subject.source.model)
                self.contests.append(
                    work.contest(bench, self._host, subject, candidates, self._progress)
                )
            climate.observe()
            if work.lock_clocks:
                # A hot device would not hold them.
                climate.cool(lambda text: self._progress(text, None))
                cores = [core for kind in machine.core_kinds for core in kind.cores]
                machine.locked_khz = lock_clocks(link, cores, work.lock_clocks)
                climate.accept_limits()
            for contest in self.contests:
                contest.hold(work.timing, climate)
        finally:
            machine.pushed_bytes = link.site.pushed_bytes + link.store.pushed_bytes
            self.warnings = list(warnings_on_device(machine, climate, work.cooling))


def plan_visits(targets: Sequence[Target], work: Work, progress: Progress) -> list[Visit]:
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
