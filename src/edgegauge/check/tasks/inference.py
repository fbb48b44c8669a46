"""Works out a model's task from its graph, its metadata and its outputs."""

from collections.abc import Sequence

from edgegauge.check.tasks.task import Task
from edgegauge.model.facts import Facts
from edgegauge.worker.tensors import Sample


def find_task(
    facts: Facts, inputs: Sequence[Sample], outputs: Sequence[Sample], named: str | None = None
) -> Task | None:
    """`named` is from --task. Raises InputError if the outputs do not suit that task."""
    return None
