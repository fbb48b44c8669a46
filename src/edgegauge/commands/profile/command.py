"""`profile`: where does the time go, and where does a wrong output begin?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from edgegauge import limits
from edgegauge.check.reference_data import Standard
from edgegauge.commands.profile.diverge import DivergenceFinder
from edgegauge.commands.profile.operator_times import summarize_profile
from edgegauge.engine.options import ModelFlags, Timing, model_options
from edgegauge.engine.records import Models, conduct, new_record, read_subjects
from edgegauge.engine.rows import Entry
from edgegauge.engine.runner import Work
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
from edgegauge.timing.measurement import Contender, samples_of
from edgegauge.timing.thermal import Climate

# Some runtimes trace every call that a worker makes, so the turns stay few.
MOST_TIMED_CALLS = 48
# For each generation.
PROFILED_SECONDS, FEWEST_PROFILED, MOST_PROFILED = 0.05, 2, 20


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
    options, timing = model_options(**model), Timing(time, max_runs=MOST_TIMED_CALLS)
    contest = DivergenceContest if diverge else ProfileContest
    work = Work(read_subjects(models, options, progress), request, timing, timeout, contest=contest)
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
        self._twins: dict[Contender, tuple[Contender, list[Profiled]]] = {}

    def contenders(self, standard: Standard) -> dict[Contender, str]:
        plain = super().contenders(standard)
        for contender in (each for each in plain if each.setup.runtime.can_profile):
            found: list[Profiled] = []
            twin = Contender(
                replace(contender.setup, profiling=True),
                contender.samples,
                partial(_check_and_profile, contender, found),
                contender.call_seconds,
            )
            self._twins[contender] = twin, found
        return plain | {twin: f"{plain[each]}, profiled" for each, (twin, _) in self._twins.items()}

    def rows(self, cause: EdgegaugeError | None, *, name_target: bool) -> list[Row]:
        rows = super().rows(cause, name_target=name_target)
        for entry in self.entries:
            if entry.contender and entry.row.generations:
                entry.row.profile = self._profile(entry, entry.contender)
        return rows

    def _profile(self, entry: Entry, contender: Contender) -> Profile:
        setup, runtime = contender.setup, contender.setup.runtime
        if contender not in self._twins:
            name = runtime.program.name if runtime.program else runtime.declared.title
            return Profile(reason=f"{name} gives no times of operators")
        twin, found = self._twins[contender]
        if twin.failure or not twin.generations:
            cause = twin.failure.reason if twin.failure else "it was stopped"
            return Profile(reason=f"with the profiler on, {cause}")
        graph = operators_of(setup.artifact.model, setup.artifact.shapes)
        result = summarize_profile(found, graph, entry.row.applied.backend or "")
        profiled, plain = (
            samples_of(c.generations, runtime.is_resident) for c in (twin, contender)
        )
        overhead = ratio.compare(profiled, plain)
        result.overhead = overhead and Overhead(*overhead[:3])
        return result


class DivergenceContest(ProfileContest):
    def measure(self, standard: Standard, climate: Climate, started: float) -> None:
        super().measure(standard, climate, started)
        for entry in self.entries:
            failure = entry.contender and entry.contender.failure
            if entry.row.status == "wrong" or (failure and failure.status == "wrong"):
                self.progress(f"tracing {entry.candidate.text}")
                finder = DivergenceFinder(self.bench, self.subject, self.forms, standard, entry)
                with self.host.lock:
                    entry.row.divergence = finder.find()


def _check_and_profile(
    plain: Contender, found: list[Profiled], worker: Worker, sample: int
) -> None:
    plain.recheck(worker, sample)
    calls = round(PROFILED_SECONDS / max(plain.call_seconds, 1e-9))
    found.append(worker.profile(sample, max(FEWEST_PROFILED, min(calls, MOST_PROFILED))))
