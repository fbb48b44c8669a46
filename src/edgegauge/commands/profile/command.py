"""`profile`: where does the time go, and where does a wrong output begin?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from edgegauge import limits
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.profile.diverge import DivergenceFinder
from edgegauge.commands.profile.operator_times import summarize_profile
from edgegauge.engine.options import ModelFlags, Timing, model_options
from edgegauge.engine.records import Models, conduct, new_record, read_models
from edgegauge.engine.rows import Entry
from edgegauge.engine.runner import RunConfig
from edgegauge.engine.selection import parse_request
from edgegauge.engine.session import Progress
from edgegauge.engine.steps import Contest
from edgegauge.errors import EdgegaugeError
from edgegauge.record.profile import Overhead, Profile
from edgegauge.record.schema import Profiling, Row, Settings
from edgegauge.runners.worker import Profiled, Worker
from edgegauge.runtimes.candidates import Threads
from edgegauge.sources.graph import operators_of
from edgegauge.stats import ratio
from edgegauge.timing.measurement import Measurement, samples_of
from edgegauge.timing.thermal import ThermalMonitor

# Some runtimes trace every call that a worker makes, so the turns stay few.
MAX_TIMED_CALLS = 48
# For each generation.
PROFILED_SECONDS, MIN_PROFILED, MAX_PROFILED = 0.05, 2, 20


def profile(
    models: Models,
    runtimes: str | Sequence[str] = (),
    *,
    target: str | Sequence[str] = "local",
    threads: Threads = 1,
    cpus: str | None = None,
    time: float | None = None,
    diverge: bool = False,
    timeout: float = limits.CALL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **model: Unpack[ModelFlags],
) -> Profiling:
    """Times each operator, by default on the model's own runtime. Otherwise it is like `run`.

    With `diverge`, each `wrong` row also gets the first operator that leaves the reference.
    """
    targets, request = parse_request(target, runtimes, threads, cpus, own_runtime=True)
    options, timing = model_options(**model), Timing(time, max_runs=MAX_TIMED_CALLS)
    contest = DivergenceContest if diverge else ProfileContest
    work = RunConfig(
        read_models(models, options, progress), request, timing, timeout, contest=contest
    )
    settings = Settings(
        seed=options.seed,
        time=time,
        timeout=timeout,
        tolerance=options.tolerance,
        task=options.task,
    )
    return conduct(new_record(Profiling, command, settings), work, targets, progress)


class ProfileContest(Contest):
    """Each candidate has a twin with its profiler on. They take turns, which gives the overhead."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._twins: dict[Measurement, tuple[Measurement, list[Profiled]]] = {}

    def measurements(self, reference: ReferenceData) -> dict[Measurement, str]:
        plain = super().measurements(reference)
        for measurement in (each for each in plain if each.setup.runtime.can_profile):
            found: list[Profiled] = []
            twin = Measurement(
                replace(measurement.setup, profiling=True),
                measurement.samples,
                partial(_check_and_profile, measurement, found),
                measurement.call_seconds,
            )
            self._twins[measurement] = twin, found
        return plain | {twin: f"{plain[each]}, profiled" for each, (twin, _) in self._twins.items()}

    def rows(self, cause: EdgegaugeError | None, *, name_target: bool) -> list[Row]:
        rows = super().rows(cause, name_target=name_target)
        for entry in self.entries:
            if entry.measurement and entry.row.generations:
                entry.row.profile = self._profile(entry, entry.measurement)
        return rows

    def _profile(self, entry: Entry, measurement: Measurement) -> Profile:
        setup, runtime = measurement.setup, measurement.setup.runtime
        if measurement not in self._twins:
            name = runtime.program.name if runtime.program else runtime.declared.title
            return Profile(reason=f"{name} gives no times of operators")
        twin, found = self._twins[measurement]
        if twin.failure or not twin.generations:
            cause = twin.failure.reason if twin.failure else "it was stopped"
            return Profile(reason=f"with the profiler on, {cause}")
        graph = operators_of(setup.artifact.model, setup.artifact.shapes)
        result = summarize_profile(found, graph, entry.row.applied.backend or "")
        profiled, plain = (
            samples_of(c.generations, runtime.is_resident) for c in (twin, measurement)
        )
        overhead = ratio.compare(profiled, plain)
        result.overhead = overhead and Overhead(*overhead[:3])
        return result


class DivergenceContest(ProfileContest):
    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        super().measure(reference, thermal, started)
        for entry in self.entries:
            failure = entry.measurement and entry.measurement.failure
            if entry.row.status == "wrong" or (failure and failure.status == "wrong"):
                self.progress(f"tracing {entry.candidate.text}")
                finder = DivergenceFinder(
                    self.session, self.subject, self.conversions, reference, entry
                )
                with self.host.lock:
                    entry.row.divergence = finder.find()


def _check_and_profile(
    plain: Measurement, found: list[Profiled], worker: Worker, sample: int
) -> None:
    plain.recheck(worker, sample)
    calls = round(PROFILED_SECONDS / max(plain.call_seconds, 1e-9))
    found.append(worker.profile(sample, max(MIN_PROFILED, min(calls, MAX_PROFILED))))
