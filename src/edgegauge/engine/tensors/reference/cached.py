"""What the search for one model's reference keeps in the cache, and under which keys."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from edgegauge import limits
from edgegauge.check import input_selection
from edgegauge.check.effort import CallCost
from edgegauge.check.noise import Noise
from edgegauge.check.parts import Part
from edgegauge.check.reference_runners import ReferenceRunners
from edgegauge.check.spool import Spool
from edgegauge.convert.artifact import Artifact
from edgegauge.data.branches import Branch
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference import store
from edgegauge.engine.tensors.reference.sample_set import SampleSet
from edgegauge.envs.cache import key_of
from edgegauge.formats.shapes import Shape
from edgegauge.runners.sizes import declared_bytes
from edgegauge.worker.tensors import Sample


class SelectionSummary(Struct):
    """All that is cached besides tensors."""

    choice: input_selection.Choice
    parts: list[Part]
    noise: dict[str, Noise]
    is_rough: bool
    # The label of the setup that measured the noise, and its outputs' shapes on the first sample.
    cross_check: str
    shapes: dict[str, Shape]
    branches: list[Branch]
    # The label of the setup that gave the expected outputs, and whether the cross-check agreed.
    reference: str | None = None
    confirmed: bool = False


class Selected(NamedTuple):
    summary: SelectionSummary
    # The cross-check's outputs for the first few samples. None are cached.
    seen: Sequence[Sample] = ()
    # The reference's outputs as it stores them, if they were cached.
    stored: Sequence[Sample] = ()


class CachedSelection:
    def __init__(
        self,
        model: ModelUnderTest,
        session: TargetSession,
        artifact: Artifact,
        runners: ReferenceRunners,
        sample_set: SampleSet,
    ) -> None:
        self._model, self._session, self._artifact = model, session, artifact
        self._runners, self._set = runners, sample_set

    @functools.cached_property
    def _key(self) -> str:
        runners = [*self._runners.quickest_first(), *self._runners.plainest_first()]
        host = store.host_key(self._session, [runner.setup for runner in runners])
        artifact = self._artifact
        return key_of(
            host, artifact.model.sha256, artifact.model.facts, artifact.bindings, self._set.steps
        )

    @functools.cached_property
    def _user_digest(self) -> str:
        return store.digest(self._set.given)

    def _summary_key(self) -> str:
        model = self._model
        given = (
            store.digest(self._set.shared.samples)
            if self._set.shared
            else (self._user_digest, self._set.user_sample_count()[0])
        )
        inputs = self._set.tensors, self._set.seed, self._set.effort, given
        return key_of(self._key, inputs, model.counted_outputs, bool(model.expected))

    def read(self, spool: Spool) -> Selected | None:
        """Return what is cached, and restore the cost and the samples from it."""
        if not (cost := store.read(self._key, CallCost)):
            return None
        self._set.cost = cost[0]
        if not (entry := store.read(self._summary_key(), SelectionSummary)):
            return None
        summary, tensors = entry
        count = len(summary.choice.picks) if tensors and not self._set.is_given else 0
        if count:
            self._set.samples = tensors[:count]
        else:
            self._set.adopt(summary.choice)
        branched = [branch.of(self._set.samples[0]) for branch in summary.branches]
        self._set.samples = [*self._set.samples, *branched]
        stored = spool.put_all(tensors[count:])
        return Selected(summary, stored=stored)

    def write(self, summary: SelectionSummary, stored: Sequence[Sample]) -> None:
        assert self._set.cost
        inputs = [] if self._set.is_given else self._set.samples[: len(summary.choice.picks)]
        size = len(inputs) * declared_bytes(self._set.tensors)
        size += len(stored) * self._set.cost.output_bytes
        tensors = [*inputs, *stored] if size <= limits.REFERENCE_ENTRY_BYTES else []
        self._write(self._summary_key(), summary, tensors)

    def write_cost(self, cost: CallCost) -> None:
        self._write(self._key, cost)

    @property
    def noise_key(self) -> str:
        return key_of(self._summary_key(), "noise")

    def _write(self, key: str, value: object, samples: Sequence[Sample] = ()) -> None:
        # A runtime may map the file, and so see a change after it has loaded it.
        self._artifact.model.require_unchanged()
        store.write(key, value, samples)
