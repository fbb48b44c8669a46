"""Profiles each candidate beside a twin that runs without the profiler."""

from dataclasses import replace
from typing import NamedTuple

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.ranking import rank_rows
from edgegauge.engine.rows import build_result
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.engine.timing import CheckedModel, Timings, time_candidates
from edgegauge.profiling.diverge import DivergenceFinder
from edgegauge.profiling.operator_times import summarize_profile
from edgegauge.record.profile import Divergence, Overhead, Profile
from edgegauge.runners.worker import Profiled, Worker
from edgegauge.sources.graph import operators_of
from edgegauge.stats import ratio

# Some runtimes trace every call that a worker makes, so the turns stay few.
MAX_TIMED_CALLS = 48
# For each generation.
PROFILED_SECONDS, MIN_PROFILED, MAX_PROFILED = 0.05, 2, 20


def profile_candidates(workload: TensorWorkload, *, diverge: bool = False) -> TensorResult:
    """Let each candidate take turns with a twin whose profiler is on, which gives the overhead."""
    workload.compute_reference()
    workload.takes_untimed = diverge
    checked = workload.check_candidates()
    twins = {each: twin for each in checked if (twin := _profiled_twin(each))}
    everyone = [*checked, *(twin.checked for twin in twins.values())]
    timings = time_candidates([CheckedModel(workload, everyone, workload.seconds)])
    result = build_result(workload, checked, timings)
    rank_rows([result], timings.alpha)
    for each, row in result.rows.items():
        if row.generations:
            row.profile = _profile(each, twins.get(each), timings)
        elif row.status == "ok":
            row.divergence = Divergence(
                reason="its outputs pass the check, so there is no fault to find"
            )
        elif diverge and row.status == "wrong":
            workload.progress(f"tracing {each.candidate.text}")
            with workload.session.host_lock:
                row.divergence = workload.session.attempt(DivergenceFinder(workload, each).find)
    return result


class Twin(NamedTuple):
    checked: CheckedCandidate
    # One for each generation.
    profiles: list[Profiled]


def _profiled_twin(plain: CheckedCandidate) -> Twin | None:
    if not (plain.passed and plain.calls and plain.setup and plain.setup.runtime.can_profile):
        return None
    recheck = plain.calls.recheck
    wanted = round(PROFILED_SECONDS / max(plain.call_seconds, 1e-9))
    calls, profiles = max(MIN_PROFILED, min(wanted, MAX_PROFILED)), list[Profiled]()

    def add_profile(worker: Worker, sample: int) -> None:
        recheck(worker, sample)
        profiles.append(worker.profile(sample, calls))

    setup = replace(plain.setup, profiling=True)
    return Twin(
        replace(plain, setup=setup, calls=replace(plain.calls, recheck=add_profile)), profiles
    )


def _profile(checked: CheckedCandidate, twin: Twin | None, timings: Timings) -> Profile:
    assert checked.setup and checked.loaded
    runtime, artifact = checked.setup.runtime, checked.setup.artifact
    if not twin:
        name = runtime.program.name if runtime.program else runtime.declared.title
        return Profile(reason=f"{name} gives no times of operators")
    profiled, plain = timings.measurements[twin.checked], timings.measurements[checked]
    if profiled.failure or not profiled.generations:
        cause = profiled.failure.reason if profiled.failure else "it was stopped"
        return Profile(reason=f"with the profiler on, {cause}")
    graph = operators_of(artifact.model, artifact.shapes)
    result = summarize_profile(twin.profiles, graph, checked.loaded.applied.backend or "")
    overhead = ratio.compare(profiled.timings(), plain.timings())
    result.overhead = overhead and Overhead(*overhead[:3])
    return result
