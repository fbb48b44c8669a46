"""Opens a session on each target, side by side, and gives a command its jobs there."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from edgegauge import limits
from edgegauge.engine.job import ModelJob, ReferenceCache
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.notes import warnings_on_device
from edgegauge.engine.options import Timing
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.selection import Request
from edgegauge.engine.session import Progress, TargetSession, open_session, silent
from edgegauge.envs.waiting import STOP
from edgegauge.errors import EdgegaugeError
from edgegauge.flags import declared
from edgegauge.record.schema import Machine
from edgegauge.targets.clocks import lock_clocks
from edgegauge.targets.target import Target
from edgegauge.timing.thermal import Cooling

# What a command does on one target.
Measure = Callable[[Sequence[ModelJob]], Iterable[ModelResult]]


@dataclass(frozen=True)
class RunConfig:
    """The same for every target."""

    models: Sequence[ModelUnderTest]
    request: Request
    timing: Timing
    timeout: float
    cooling: Cooling = field(default_factory=Cooling)
    lock_clocks: float | None = None

    def __post_init__(self) -> None:
        declared.TIMEOUT.check(self.timeout)
        declared.COOL_TO.check(self.cooling.celsius)
        declared.COOL_WAIT.check(self.cooling.max_seconds)
        declared.LOCK_CLOCKS.check(self.lock_clocks)


@dataclass
class TargetResult:
    """What was measured, also before an error or Ctrl-C."""

    target: Target
    machine: Machine | None = None
    models: list[ModelResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: EdgegaugeError | None = None
    interrupted: bool = False


def each_model(measure: Callable[[ModelJob], ModelResult]) -> Measure:
    """For a command whose models have nothing to do with each other."""

    def measure_all(jobs: Sequence[ModelJob]) -> Iterator[ModelResult]:
        for job in jobs:
            with job.exclusive():
                result = measure(job)
            yield result

    return measure_all


def run_on_targets(
    targets: Sequence[Target],
    config: RunConfig,
    measure: Measure,
    progress: Progress | None,
    *,
    name_targets: bool = False,
    when_done: Callable[[TargetResult], None] = lambda result: None,
) -> list[TargetResult]:
    """No target waits for another while it holds its device, so two commands cannot deadlock.

    `when_done` gets each target's result as soon as that is complete, in the target's own thread.
    """
    references, speaking, is_alone = ReferenceCache(), threading.Lock(), len(targets) == 1

    def run_on(target: Target) -> TargetResult:
        def report(text: str, done: float | None) -> None:
            with speaking:
                (progress or silent)(text if is_alone else f"{target.name}: {text}", done)

        names_target = name_targets or not is_alone
        result = _run_on_target(target, config, measure, report, references, names_target)
        if not result.error and not result.interrupted:
            when_done(result)
        return result

    if is_alone:
        return [run_on(targets[0])]
    stop = threading.Event()
    with ThreadPoolExecutor(len(targets), initializer=STOP.set, initargs=(stop,)) as pool:
        futures = [pool.submit(run_on, target) for target in targets]
        try:
            return [future.result() for future in futures]
        except KeyboardInterrupt:
            stop.set()
            return [replace(future.result(), interrupted=True) for future in futures]
        finally:
            stop.set()


def _run_on_target(
    target: Target,
    config: RunConfig,
    measure: Measure,
    progress: Progress,
    references: ReferenceCache,
    names_target: bool,
) -> TargetResult:
    models: list[ModelResult] = []

    def work(session: TargetSession) -> None:
        jobs = [
            ModelJob(session, model, found, config.timing, progress, references, names_target)
            for model in config.models
            for found in [config.request.candidates(session, model.source.model)]
        ]
        session.attempt(lambda: prepare_device(session, config.lock_clocks, progress))
        for measured in measure(jobs):
            measured.job.model.source.model.require_unchanged()
            models.append(measured)

    return replace(work_on(target, work, config.timeout, config.cooling, progress), models=models)


def work_on(
    target: Target,
    work: Callable[[TargetSession], None],
    timeout: float,
    cooling: Cooling,
    progress: Progress,
) -> TargetResult:
    """In a session of its own. An error or Ctrl-C is returned, not raised."""
    result = TargetResult(target)
    try:
        with open_session(target, timeout, progress, cooling) as session:
            machine = result.machine = session.device.machine
            work(session)
            connection = session.connection
            machine.pushed_bytes = connection.site.pushed_bytes + connection.store.pushed_bytes
            result.warnings = list(warnings_on_device(session.device, session.thermal, cooling))
    except KeyboardInterrupt:
        result.interrupted = True
    except EdgegaugeError as error:
        result.error = error
    except MemoryError:
        result.error = EdgegaugeError(limits.OUT_OF_MEMORY)
    return result


def prepare_device(session: TargetSession, percent: float | None, progress: Progress) -> None:
    thermal, machine = session.thermal, session.device.machine
    thermal.observe()
    if percent:
        # A hot device would not hold them.
        thermal.cool(lambda text: progress(text, None))
        cores = [core for kind in machine.core_kinds for core in kind.cores]
        machine.locked_khz = lock_clocks(session.connection, cores, percent)
        thermal.accept_limits()
