"""Opens a session on each target, side by side, and gives a command its workloads there."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Generic

from edgegauge import limits
from edgegauge.engine.notes import warnings_on_device
from edgegauge.engine.page import show_ranking
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.session import Progress, TargetSession, open_session, silent
from edgegauge.engine.workload import AnyWorkload
from edgegauge.envs.waiting import STOP
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Machine
from edgegauge.record.timing import Timing
from edgegauge.targets.clocks import lock_clocks
from edgegauge.targets.target import Target

# Makes a command's workloads for one target.
Workloads = Callable[[TargetSession], Sequence[AnyWorkload]]
# What the command does with them.
Measure = Callable[[Sequence[AnyWorkload]], Iterable[ModelResult[AnyWorkload]]]


@dataclass
class TargetResult(Generic[AnyWorkload]):
    """What was measured, also before an error or Ctrl-C."""

    target: Target
    machine: Machine | None = None
    models: list[ModelResult[AnyWorkload]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: EdgegaugeError | None = None
    interrupted: bool = False


def each_model(measure: Callable[[AnyWorkload], ModelResult[AnyWorkload]]) -> Measure[AnyWorkload]:
    """Measure one model after the other."""

    def measure_all(workloads: Sequence[AnyWorkload]) -> Iterator[ModelResult[AnyWorkload]]:
        for workload in workloads:
            with workload.exclusive():
                result = measure(workload)
            yield result

    return measure_all


def all_models(measure: Measure[AnyWorkload]) -> Measure[AnyWorkload]:
    """Measure the models together, so that their rows can be compared."""

    def measure_all(workloads: Sequence[AnyWorkload]) -> Iterable[ModelResult[AnyWorkload]]:
        with workloads[0].exclusive():
            return measure(workloads)

    return measure_all


def run_on_targets(
    targets: Sequence[Target],
    timing: Timing,
    workloads: Workloads[AnyWorkload],
    measure: Measure[AnyWorkload],
    progress: Progress | None,
    *,
    name_targets: bool = False,
    when_done: Callable[[TargetResult[AnyWorkload]], None] = lambda result: None,
) -> list[TargetResult[AnyWorkload]]:
    """Return each target's result. An error or Ctrl-C is part of it, and is not raised.

    `when_done` gets a result as soon as it is complete, in the target's own thread. No target
    waits for another while it holds its device, so two commands cannot deadlock.
    """
    host_lock, speaking, is_alone = threading.RLock(), threading.Lock(), len(targets) == 1

    def run_on(target: Target) -> TargetResult[AnyWorkload]:
        def report(text: str, done: float | None) -> None:
            with speaking:
                (progress or silent)(text if is_alone else f"{target.name}: {text}", done)

        result = TargetResult[AnyWorkload](target)
        try:
            with open_session(target, timing, report) as session:
                session.host_lock, session.names_target = host_lock, name_targets or not is_alone
                _work(session, workloads, measure, result)
        except KeyboardInterrupt:
            result.interrupted = True
        except EdgegaugeError as error:
            result.error = error
        except MemoryError:
            result.error = EdgegaugeError(limits.OUT_OF_MEMORY)
        else:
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


def _work(
    session: TargetSession,
    workloads: Workloads[AnyWorkload],
    measure: Measure[AnyWorkload],
    result: TargetResult[AnyWorkload],
) -> None:
    machine = result.machine = session.device.machine
    found, connection = workloads(session), session.connection
    session.attempt(lambda: _prepare_device(session))
    for measured in measure(found):
        result.models.append(measured)
    machine.pushed_bytes = connection.site.pushed_bytes + connection.store.pushed_bytes
    result.warnings = list(warnings_on_device(session.device, session.thermal))
    if connection.target.is_page:
        session.attempt(
            lambda: show_ranking(connection, [[*e.rows.values()] for e in result.models])
        )


def _prepare_device(session: TargetSession) -> None:
    thermal, machine = session.thermal, session.device.machine
    thermal.observe()
    if percent := session.timing.lock_clocks:
        # A hot device would not hold them.
        thermal.cool(lambda text: session.progress(text, None))
        cores = [core for kind in machine.core_kinds for core in kind.cores]
        machine.locked_khz = lock_clocks(session.connection, cores, percent)
        thermal.accept_limits()
