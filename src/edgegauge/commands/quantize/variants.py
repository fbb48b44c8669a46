"""Makes a quantised variant of a float row's file, and checks that it runs as intended."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace

from edgegauge.check.probe import probing
from edgegauge.commands.quantize.float_layers import matching, mixed_end
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.binding import BindingError
from edgegauge.convert.quantizers.recipe import Build, Recipe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.formats.graph import Operator
from edgegauge.profiling.operator_times import is_weighted
from edgegauge.record.quantization import Variant
from edgegauge.runners.failure import CandidateError
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.trials import Tried
from edgegauge.sources.graph import operators_of
from edgegauge.worker.tensors import Sample

# A file that keeps this much of its size has had no weight quantised.
UNCHANGED_SIZE = 0.97
MIXED = "mixed-int8"


@dataclass(eq=False, kw_only=True)
class Quantized(Tried):
    # The float row whose file it was made from.
    source: CheckedCandidate
    build: Build
    variant: Variant = field(default_factory=Variant)

    @property
    def float_file(self) -> Artifact:
        assert self.source.setup
        return self.source.setup.artifact

    def note_drops(self, limit: AccuracyLimit) -> None:
        self.variant.drop = limit.whole_drop(self.checked)
        self.variant.choosing_drop = limit.drop(self.checked, limit.choosing)
        self.variant.confirming_drop = limit.confirming_drop(self.checked)

    def with_settings(self, tuned: Tried) -> "Quantized":
        """Return the same file as another row."""
        return Quantized(
            tuned.checked,
            tuned.check_seconds,
            source=self.source,
            build=self.build,
            variant=copy(self.variant),
        )


class VariantMaker:
    def __init__(self, workload: TensorWorkload, patterns: Sequence[str]) -> None:
        """`patterns` are those of --keep-float."""
        self.workload, self._checker, self.patterns = workload, workload.checker(), patterns

    def graph_of(self, source: CheckedCandidate) -> list[Operator]:
        assert source.setup
        return operators_of(source.setup.artifact.model, source.setup.artifact.shapes)

    def make_ahead(
        self,
        orders: Sequence[tuple[CheckedCandidate, Recipe, Sequence[str]]],
        calibration: Sequence[Sample],
    ) -> None:
        """Run the tools side by side, so that `make` finds their files in the cache."""
        steps = []
        for source, recipe, sensitive in orders:
            with suppress(CandidateError):
                assert source.setup
                build, _ = self._build(source, recipe, calibration, sensitive)
                steps.append((source.setup.artifact, build.step()))
        self.workload.conversions.quantize_ahead(steps)

    def refuse(self, source: CheckedCandidate, recipe: Recipe, reason: str) -> Quantized:
        checked = self._blank(source, recipe.name).failed(CandidateError("unsupported", reason))
        return Quantized(checked, source=source, build=Build(recipe))

    def make(
        self,
        source: CheckedCandidate,
        recipe: Recipe,
        calibration: Sequence[Sample],
        sensitive: Sequence[str] = (),
    ) -> Quantized:
        """`sensitive` are further operators to keep in float."""
        assert source.setup
        original, started = source.setup.artifact, self.workload.seconds
        try:
            build, variant = self._build(source, recipe, calibration, sensitive)
        except CandidateError as error:
            return self.refuse(source, recipe, error.reason)
        blank = self._blank(source, MIXED if sensitive else recipe.name)
        try:
            rounding = "fp16" if recipe.name == "fp16" else "requantized"
            artifact = self.workload.conversions.quantized(original, build.step(), rounding)
        except CandidateError as error:
            return Quantized(blank.failed(error), source=source, build=build)
        for backend in blank.candidate.backends:
            checked = self._checker.check_file(blank, backend, artifact)
            if not checked.error or checked.error.status != "fallback":
                break
        seconds = self.workload.seconds - started
        # The check would advise what has been done.
        checked = replace(checked, advice=()) if variant.seven_bits else checked
        return Quantized(checked, seconds, source=source, build=build, variant=variant)

    def verify(self, made: Quantized) -> None:
        """Fail a variant that was left as it was, or computes in float. The tools do not say so."""
        checked, recipe, variant = made.checked, made.build.recipe, made.variant
        if not checked.is_right or not checked.setup:
            return
        if recipe.is_integer:
            is_unchanged = checked.setup.artifact.model.facts.arithmetic in ("fp32", "fp16")
        else:
            is_unchanged = checked.file_bytes > UNCHANGED_SIZE * made.float_file.model.bytes
        if is_unchanged:
            reason = f"{recipe.quantizer.package} found no weights that it quantises"
            made.checked = checked.failed(CandidateError("unsupported", reason))
        elif recipe.is_integer and not recipe.backend and (kernels := self._kernels(checked)):
            pattern = re.compile(recipe.quantizer.integer_kernels)
            variant.kernels = len(kernels)
            variant.integer_kernels = sum(bool(pattern.search(kernel)) for kernel in kernels)
            if not variant.integer_kernels:
                reason = "it computes every convolution and matrix product in float"
                made.checked = checked.failed(CandidateError("fallback", reason))

    def _build(
        self,
        source: CheckedCandidate,
        recipe: Recipe,
        calibration: Sequence[Sample],
        sensitive: Sequence[str],
    ) -> tuple[Build, Variant]:
        """Raises CandidateError if the recipe cannot do what is asked."""
        assert source.setup
        try:
            translate = source.setup.artifact.translate
            samples = [*map(translate, calibration)] if recipe.calibrates else []
        except BindingError as error:
            reason = f"its file cannot take every sample: {error}"
            raise CandidateError("unsupported", reason) from None
        variant = Variant(
            kept_float=[*dict.fromkeys([*sensitive, *self._asked_for(source, recipe)])]
        )
        contract = self.workload.reference.contract or self.workload.model.contract
        detects = contract.task.name == "detection"
        if recipe.calibrates:
            variant.float_end = mixed_end(self.graph_of(source), decodes=detects)
        kept = dict.fromkeys([*variant.kept_float, *variant.float_end])
        # OpenVINO calls an operator that gives an output by that output's name.
        outputs = {tensor.name for tensor in source.setup.artifact.model.facts.outputs}
        for op in (op for op in (self.graph_of(source) if kept else ()) if op.name in kept):
            kept |= dict.fromkeys(name for name in op.outputs if name in outputs)
        machine = self.workload.session.device.machine
        variant.seven_bits = recipe.can_avoid_overflow and machine.overflows_int8
        return Build(recipe, samples, [*kept], variant.seven_bits, detects), variant

    def _asked_for(self, source: CheckedCandidate, recipe: Recipe) -> Iterator[str]:
        if self.patterns and not recipe.can_keep_float:
            raise CandidateError(
                "unsupported", "its tool cannot leave out the layers of --keep-float"
            )
        for pattern in self.patterns:
            if not (names := matching(self.graph_of(source), pattern)):
                reason = f'no layer of its converted file matches --keep-float "{pattern}"'
                raise CandidateError("unsupported", reason)
            yield from names

    def _blank(self, source: CheckedCandidate, name: str) -> CheckedCandidate:
        return CheckedCandidate(
            replace(source.candidate, named=False), source.model_name, variant=name
        )

    def _kernels(self, checked: CheckedCandidate) -> list[str]:
        """Return its weighted kernels, or nothing where the runtime does not tell."""
        setup, reference = checked.setup, self.workload.reference
        if not setup or not setup.runtime.can_profile:
            return []
        pool, profiled = self.workload.session.pool, replace(setup, profiling=True)
        try:
            with probing(pool, profiled, reference.samples[0], reference.steps) as probe:
                calls = probe.worker.profile(0, 1).calls
        except CandidateError:
            return []
        events = [event for call in calls[:1] for event in call.events if is_weighted(event.type)]
        return [f"{event.type} {event.implementation or ''}".strip() for event in events]
