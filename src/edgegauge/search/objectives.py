"""What a search makes least."""

import math
from collections.abc import Sequence

import numpy as np

from edgegauge.record.schema import Generation
from edgegauge.record.tuning import Objective
from edgegauge.stats import ratio
from edgegauge.stats.latency import steady
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.series import samples_of

LACKS = {"p90": "the time of each call", "cold": "its load and its first call"}


def objective_logs(
    objective: Objective, ours: Measurement, theirs: Measurement, only: int | None = None
) -> list[float]:
    """Return a log ratio for each generation that both have, or for the one of that index."""
    sides = [[g for g in each.generations if only in (None, g.index)] for each in (ours, theirs)]
    if objective == "median":
        first, second = (
            samples_of(side, each.setup.runtime.is_resident)
            for side, each in zip(sides, (ours, theirs), strict=True)
        )
        return ratio.generation_logs(first, second)
    mine, other = ({g.index: _figure(objective, g) for g in side} for side in sides)
    return [math.log(ns / base) for index, ns in mine.items() if ns and (base := other.get(index))]


def objective_ratio(
    objective: Objective, ours: Measurement, theirs: Measurement
) -> ratio.Ratio | None:
    if objective != "median":
        return ratio.from_logs(objective_logs(objective, ours, theirs))
    return ratio.compare(ours.timings(), theirs.timings())


def has_figure(objective: Objective, generations: Sequence[Generation]) -> bool:
    return objective == "median" or all(_figure(objective, each) for each in generations)


def _figure(objective: Objective, generation: Generation) -> float | None:
    if objective == "p90":
        calls = steady(generation.turns_ns)
        return float(np.percentile(calls, 90)) if calls else None
    if generation.load_ns is None or generation.first_ns is None:
        return None
    return generation.load_ns + (generation.prepare_ns or 0) + generation.first_ns
