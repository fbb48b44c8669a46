"""Several models whose candidates all take turns, so that rows of different models pair up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.budget import TimeBudget
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.rows import ModelResult, build_result
from edgegauge.engine.timing import Ask, Timings, time_candidates


class CheckedModel(NamedTuple):
    job: ModelJob
    reference: ReferenceData
    checked: list[CheckedCandidate]
    seconds: float

    @property
    def unrepaired(self) -> list[CheckedCandidate]:
        return [each for each in self.checked if not each.repaired]


def time_together(
    models: Sequence[CheckedModel], ask: Ask, seconds_per_row: float | None = None
) -> Timings:
    job = models[0].job
    timing = replace(job.timing, seconds=job.timing.seconds and len(models) * job.timing.seconds)
    budget = TimeBudget(timing, sum(each.seconds for each in models), seconds_per_row)
    checked = [candidate for each in models for candidate in each.checked]
    return time_candidates(job, checked, ask, budget=budget, progress=job.report)


def build_results(models: Sequence[CheckedModel], timings: Timings) -> list[ModelResult]:
    """What holds for all the models is said once: warnings at the top, and the rest at the end."""
    results = []
    brief = Timings(timings.measurements, timings.is_complete, timings.schedule, timings.seconds)
    for model in models:
        warnings = timings.warnings if model is models[0] else []
        own = replace(timings if model is models[-1] else brief, warnings=warnings)
        results.append(result := build_result(model.job, model.reference, model.checked, own))
        generations = (len(row.generations) for row in result.rows.values())
        result.run.generations = max(generations, default=0) or None
    return results
