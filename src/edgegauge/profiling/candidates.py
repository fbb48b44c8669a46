"""Profiles each candidate beside a twin that runs without the profiler."""

from dataclasses import replace
from typing import NamedTuple

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import check_candidates
from edgegauge.engine.job import ModelJob
from edgegauge.engine.reference.compute import compute_reference
from edgegauge.engine.rows import ModelResult, build_result, rank_rows
from edgegauge.engine.timing import Timings, time_candidates
from edgegauge.profiling.diverge import DivergenceFinder
from edgegauge.profiling.operator_times import summarize_profile
from edgegauge.record.profile import Overhead, Profile
from edgegauge.runners.worker import Profiled, Worker
from edgegauge.sources.graph import operators_of
from edgegauge.stats import ratio

# Some runtimes trace every call that a worker makes, so the turns stay few.
MAX_TIMED_CALLS = 48
# For each generation.
PROFILED_SECONDS, MIN_PROFILED, MAX_PROFILED = 0.05, 2, 20


def profile_candidates(job: ModelJob, *, diverge: bool = False) -> ModelResult:
    """Each candidate has a twin with its profiler on. They take turns, which gives the overhead."""
    reference = compute_reference(job)
    checked = check_candidates(job, reference)
    twins = {each: twin for each in checked if (twin := _profiled_twin(each))}
    timings = time_candidates(job, [*checked, *(twin.checked for twin in twins.values())])
    result = rank_rows(build_result(job, reference, checked, timings))
    for each, row in result.rows.items():
        if row.generations:
            row.profile = _profile(each, twins.get(each), timings)
        elif diverge and row.status == "wrong":
            job.progress(f"tracing {each.candidate.text}")
            with job.references.host_lock:
                row.divergence = job.session.attempt(DivergenceFinder(job, reference, each).find)
    return result


class Twin(NamedTuple):
    checked: CheckedCandidate
    # One for each generation.
    profiles: list[Profiled]


def _profiled_twin(plain: CheckedCandidate) -> Twin | None:
    if not (plain.passed and plain.setup and plain.setup.runtime.can_profile):
        return None
    wanted = round(PROFILED_SECONDS / max(plain.call_seconds, 1e-9))
    calls, profiles = max(MIN_PROFILED, min(wanted, MAX_PROFILED)), list[Profiled]()

    def add_profile(worker: Worker, sample: int) -> None:
        profiles.append(worker.profile(sample, calls))

    setup = replace(plain.setup, profiling=True)
    return Twin(replace(plain, setup=setup, after_turns=add_profile), profiles)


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
