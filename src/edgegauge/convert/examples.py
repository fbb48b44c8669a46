"""Valid inputs for a converter that runs or traces the model."""

import numpy as np
from msgspec.structs import replace

from edgegauge.convert.step import Task
from edgegauge.data.generate import SPREADS, generate


def write_examples(task: Task) -> list[str]:
    """The names of .npy files beside the source, in the order of its inputs."""
    tensors = [replace(t, shape=task.shapes[t.name]) for t in task.facts.inputs]
    sample = generate(tensors, SPREADS[0], np.random.default_rng(0))
    names = [f"in{index}.npy" for index in range(len(sample))]
    for name, values in zip(names, sample.values(), strict=True):
        np.save(task.source.with_name(name), values)
    return names
