"""Which of a model's decisions the samples exercise, and which values bear on them."""

import dataclasses

import numpy as np

from edgegauge.check.compare import DECISION_THRESHOLD
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.padding import Padding
from edgegauge.check.tasks.task import Task
from edgegauge.contract.outputs.observed import SIGMOIDS

# A sigmoid, or what leaves its result a probability.
PROBABILITY_ENDS = (*SIGMOIDS, "min", "clip", "resize", "upsample")


def untested_decision(expected: ExpectedOutputs, task: Task | None) -> str | None:
    """Say what the reference never decided. A candidate that cannot decide it would pass."""
    if task and (found := task.untested(expected.kept)):
        return found
    for part in (p for p in expected.parts if not task or p.output not in task.outputs):
        scale = expected.scales[part.name]
        is_decision = scale.is_probability and part.operator.startswith(PROBABILITY_ENDS)
        if is_decision and scale.largest <= DECISION_THRESHOLD:
            return f"no input took {part.describe()} above {DECISION_THRESHOLD}"
    return None


def without_unread(expected: ExpectedOutputs, task: Task) -> ExpectedOutputs | None:
    """Leave out the values that nobody reads, as padding is. None if there are no such values."""
    padding, is_any = [], False
    for index, sample in enumerate(expected.outputs):
        masks = {name: mask for name, mask in task.unread(sample).items() if np.any(mask)}
        padding.append(Padding(masks | (expected.padding[index].masks if expected.padding else {})))
        is_any |= bool(masks)
    return dataclasses.replace(expected, padding=padding) if is_any else None
