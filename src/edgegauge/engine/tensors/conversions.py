"""One model's converted, repaired and otherwise changed files. Each is made once."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial, reduce

from edgegauge import limits
from edgegauge.convert.artifact import Artifact, advance, as_it_is, twin
from edgegauge.convert.binding import BindingError
from edgegauge.convert.edits import generate_weights, repair, select_signature
from edgegauge.convert.routes import Route
from edgegauge.convert.step import ConversionError, Converter
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.envs.side_by_side import side_by_side
from edgegauge.errors import InputError
from edgegauge.runners.failure import CandidateError, from_conversion
from edgegauge.sources.model import Model

# A converter holds a framework, and the model in several forms.
CONVERTER_BYTES, COPIES_OF_WEIGHTS = 2 * limits.GIB, 8


class ConversionCache:
    """Every method raises CandidateError if a step fails."""

    def __init__(
        self,
        model: ModelUnderTest,
        announce: Callable[[str], None] = lambda text: None,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        self.model, self._announce, self._lock = model, announce, lock or nullcontext()
        self._made: dict[tuple[str, ...], Artifact | CandidateError] = {}
        self._given = as_it_is(model.source.model, model.fixed.tensors, model.call_style)
        # Time spent converting, which no budget includes.
        self.seconds = 0.0

    def original(self, route: Route = ()) -> Artifact:
        """The user's file, changed only as far as running it at all demands."""
        facts, signature = self.model.facts, self.model.options.signature
        if self.model.gets_generated_weights:
            route = (generate_weights(facts.format), *route)
        if signature and len(facts.signatures) > 1:
            route = (select_signature(facts.format, facts.signature or signature), *route)
        return self._follow("model", self._given, route)

    def repaired(self, route: Route = ()) -> Artifact:
        facts = self.model.facts
        return self.original((repair(facts.format), *route) if facts.defects else route)

    def prepare(self, routes: Sequence[Route]) -> None:
        """Follow routes from the repaired file side by side, so that asking for them is quick.

        Raises no CandidateError. A step that fails here is tried again alone when it is asked
        for, since it may only have lacked memory.
        """
        groups: dict[str, list[Route]] = {}
        for route in filter(None, routes):
            groups.setdefault(route[0].name, []).append(route)

        with suppress(CandidateError):
            if len(groups) > 1:
                self._side_by_side([(self.repaired(), group) for group in groups.values()])

    def quantize_ahead(self, steps: Sequence[tuple[Artifact, Converter]]) -> None:
        """Like `prepare`, for the files that `quantized` will be asked for."""
        distinct = {(start.model.sha256, step.label): (start, [(step,)]) for start, step in steps}
        if len(distinct) > 1:
            self._side_by_side([*distinct.values()])

    def _side_by_side(self, jobs: Sequence[tuple[Artifact, Sequence[Route]]]) -> None:
        def follow(start: Artifact, routes: Sequence[Route]) -> None:
            for route in routes:
                with suppress(ConversionError):
                    reduce(partial(advance, announce=self._announce), route, start)

        started, largest = time.monotonic(), max(start.model.bytes for start, _ in jobs)
        with self._lock:
            calls = [partial(follow, *job) for job in jobs]
            side_by_side(calls, CONVERTER_BYTES + COPIES_OF_WEIGHTS * largest)
        self.seconds += time.monotonic() - started

    def own(self, model: Model, route: Route = ()) -> Artifact:
        """A conversion that the user made."""
        try:
            bound = twin(self._given, model)
        except BindingError as error:
            raise CandidateError("unsupported", f"in {model.path.name}, {error}") from None
        label = f"own file {model.path.name} ({model.sha256[:8]})"
        return self._follow(label, replace(bound, route=(label,), foreign=True), route)

    def quantized(self, artifact: Artifact, step: Converter, rounding: str) -> Artifact:
        made = self._follow(f"{artifact.model.sha256} {step.label}", artifact, (step,))
        return replace(made, rounding=rounding)

    def reference_file(self) -> Artifact:
        """The file whose outputs are the expected ones."""
        reference, facts = self.model.reference, self.model.reference_facts
        is_blocked = any(defect.blocks_loading for defect in facts.defects)
        if not reference:
            return self.repaired() if is_blocked else self.original()
        if not facts.has_weights:
            raise InputError(
                f"--reference: {reference.name} has no weights. Name a model that has."
            )
        try:
            bound = twin(self._given, reference.model)
        except BindingError as error:
            raise InputError(
                f"--reference: in {reference.name}, {error}. Name the model that this one was "
                "converted from."
            ) from None
        return self._follow("reference", bound, (repair(facts.format),) if is_blocked else ())

    def _follow(self, start: str, artifact: Artifact, route: Route) -> Artifact:
        key: tuple[str, ...] = (start,)
        for step in route:
            key = (*key, step.name)
            if key not in self._made:
                started = time.monotonic()
                try:
                    with self._lock:
                        self._made[key] = advance(artifact, step, self._announce)
                except ConversionError as error:
                    self._made[key] = from_conversion(error, self.model.facts)
                self.seconds += time.monotonic() - started
            made = self._made[key]
            if isinstance(made, CandidateError):
                raise made
            artifact = made
        return artifact
