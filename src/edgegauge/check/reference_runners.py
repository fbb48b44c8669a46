"""Which setups can say what a model's outputs should be, and whether two are independent."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from edgegauge.convert.artifact import Artifact
from edgegauge.runtimes.registry import KnownRuntime, owner_of
from edgegauge.runtimes.setup import Setup, make_setup, spell


class ReferenceRunner(NamedTuple):
    setup: Setup
    # As `-r` would name it.
    label: str
    # Whether its options select other kernels than the backend's usual ones.
    other_kernels: bool = False

    def is_repeated_by(self, other: Setup) -> bool:
        """Whether `other` runs the same kernels, so that their agreement would prove nothing."""
        ours = self.setup
        if (ours.runtime.name, ours.backend) != (other.runtime.name, other.backend):
            return False
        if ours.artifact.model.sha256 != other.artifact.model.sha256:
            return False
        return not self.other_kernels or ours.options == other.options


class ReferenceRunners:
    """The runtimes that read a model as it is."""

    def __init__(
        self,
        artifact: Artifact,
        installed: Sequence[KnownRuntime],
        needed_options: Callable[[KnownRuntime], Mapping[str, str]],
    ) -> None:
        """`needed_options` are those without which a runtime cannot load the model at all."""
        self._artifact, self._needed = artifact, needed_options
        model_format = artifact.model.facts.format
        readers = [r for r in installed if model_format in r.declared.formats]
        owner = owner_of(model_format)
        self._owner = next((r for r in readers if owner and r.name == owner.name), None)
        self._others = [r for r in readers if r is not self._owner]

    def quickest_first(self) -> list[ReferenceRunner]:
        return self._defaults([self._owner, *self._others] if self._owner else self._others)

    def plainest_first(self, *, slow_kernels_last: bool = False) -> list[ReferenceRunner]:
        """Slow kernels are those that a runtime offers only up to some size of model."""
        if not (owner := self._owner):
            return self._defaults(self._others)
        operations = self._artifact.model.facts.multiply_accumulates or 0
        usable = [ref for ref in owner.declared.references if operations <= ref.most_operations]
        if slow_kernels_last:
            usable.sort(key=lambda ref: ref.most_operations < math.inf)
        own = [self._runner(owner, r.backend, dict(r.options), r.other_kernels) for r in usable]
        return own + self._defaults(self._others)

    def _defaults(self, runtimes: Sequence[KnownRuntime]) -> list[ReferenceRunner]:
        return [self._runner(r, name, {}) for r in runtimes for name in r.declared.default_backends]

    def _runner(
        self, runtime: KnownRuntime, backend: str, options: dict[str, str], other: bool = False
    ) -> ReferenceRunner:
        setup = make_setup(runtime, backend, self._artifact, {**self._needed(runtime), **options})
        return ReferenceRunner(setup, spell(runtime.name, backend, options), other)
