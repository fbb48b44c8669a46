"""The samples that a model is checked on, and how many of them its cost allows."""

from edgegauge import limits
from edgegauge.check import input_selection
from edgegauge.check.effort import MAX_SMALL_OPERATIONS, CallCost, Effort, effort_for
from edgegauge.check.reference_data import ReferenceData
from edgegauge.convert.artifact import Artifact
from edgegauge.data.generate import Spread
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.inputs import affordable_samples, shared_samples
from edgegauge.engine.workload import Workload
from edgegauge.formats.shapes import default_shape
from edgegauge.runners.sizes import declared_bytes
from edgegauge.worker.tensors import Sample

# A generated sample is fed this often after a reset, so that state comes into play.
STATEFUL_STEPS = 4


class SampleSet:
    def __init__(
        self,
        workload: Workload,
        model: ModelUnderTest,
        artifact: Artifact,
        like: ReferenceData | None,
        given: list[Sample],
    ) -> None:
        """`given` are the user's samples that may be checked."""
        self._model, self.given = model, given
        self._candidates, self._seconds = workload.candidates, workload.timing.time
        self.samples: list[Sample] = []
        # Known after the first call, or from the cache.
        self.cost: CallCost | None = None
        self.tensors, self.seed = model.fixed.tensors, model.options.seed
        self.shared = like and shared_samples(model, like, given)
        self.steps = None
        if model.facts.stateful or model.reference_facts.stateful:
            self.steps = 1 if model.user_samples else STATEFUL_STEPS
        # The graph's count holds for the shapes in the file alone.
        is_default = all(
            artifact.shapes.get(t.name) == default_shape(t) for t in model.reference_facts.inputs
        )
        self._operations = model.reference_facts.multiply_accumulates if is_default else None
        self.is_small = 0 < (self._operations or 0) <= MAX_SMALL_OPERATIONS

    def start_from(self, spread: Spread) -> input_selection.Choice:
        """Takes the samples that need no search."""
        choice = input_selection.plain_choice(spread, self._model.reference_facts, self.tensors)
        choice = choice._replace(picks=choice.picks[: self.effort.samples])
        self.adopt(choice)
        return choice

    def adopt(self, choice: input_selection.Choice) -> None:
        given = self.given[: self.user_sample_count()[0]]
        if self.shared:
            self.samples = self.shared.samples
        elif given and len(given[0]) == len(self.tensors):
            self.samples = [{t.name: sample[t.name] for t in self.tensors} for sample in given]
        else:
            filler = self.samples = choice.samples(self.tensors, self.seed)
            if given:
                self.samples = [filler[n % len(filler)] | each for n, each in enumerate(given)]

    def user_sample_count(self) -> tuple[int, str | None]:
        """As many as fit a worker and are affordable, with a note if some are not."""
        fitting = limits.SAMPLE_SET_BYTES // max(1, declared_bytes(self.tensors))
        count = min(len(self.given), max(1, fitting))
        if not self.cost:
            return count, None
        return affordable_samples(count, self.cost, self._seconds, len(self._candidates))

    @property
    def is_given(self) -> bool:
        return bool(self.shared or self.given)

    @property
    def effort(self) -> Effort:
        declared = CallCost(0.0, declared_bytes(self._model.reference_facts.outputs))
        return effort_for(self.cost or declared, self._operations)

    @property
    def call_seconds(self) -> float:
        return self.cost.seconds if self.cost else 0.0
