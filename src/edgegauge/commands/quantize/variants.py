"""Makes a quantised variant of a float row's file, and checks that it runs as intended."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from edgegauge.check.probe import probing
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.binding import BindingError
from edgegauge.convert.quantizers.recipe import Build, Recipe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.profiling.operator_times import is_weighted
from edgegauge.record.quantization import Variant
from edgegauge.runners.failure import CandidateError
from edgegauge.search.trials import Tried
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


def file_bytes(tried: Tried) -> int:
    return tried.checked.setup.artifact.model.bytes if tried.checked.setup else 0


class VariantMaker:
    def __init__(self, workload: TensorWorkload) -> None:
        self._workload, self._checker = workload, workload.checker()

    def refuse(self, source: CheckedCandidate, recipe: Recipe, reason: str) -> Quantized:
        checked = self._blank(source, recipe.name).failed(CandidateError("unsupported", reason))
        return Quantized(checked, source=source, build=Build(recipe))

    def make(
        self,
        source: CheckedCandidate,
        recipe: Recipe,
        calibration: Sequence[Sample],
        keep_float: Sequence[str] = (),
    ) -> Quantized:
        assert source.setup
        original, started = source.setup.artifact, self._workload.seconds
        try:
            samples = [*map(original.translate, calibration)] if recipe.calibrates else []
        except BindingError as error:
            return self.refuse(source, recipe, f"its file cannot take every sample: {error}")
        build = Build(recipe, samples, keep_float)
        blank = self._blank(source, MIXED if keep_float else recipe.name)
        try:
            rounding = "fp16" if recipe.name == "fp16" else "requantized"
            artifact = self._workload.conversions.quantized(original, build.step(), rounding)
        except CandidateError as error:
            return Quantized(blank.failed(error), source=source, build=build)
        for backend in blank.candidate.backends:
            checked = self._checker.check_file(blank, backend, artifact)
            if not checked.error or checked.error.status != "fallback":
                break
        seconds, variant = self._workload.seconds - started, Variant(kept_float=[*keep_float])
        return Quantized(checked, seconds, source=source, build=build, variant=variant)

    def verify(self, made: Quantized) -> None:
        """Fail a variant that was left as it was, or computes in float. The tools do not say so."""
        checked, recipe, variant = made.checked, made.build.recipe, made.variant
        if not checked.passed or not checked.setup:
            return
        if recipe.is_integer:
            is_unchanged = checked.setup.artifact.model.facts.arithmetic in ("fp32", "fp16")
        else:
            is_unchanged = file_bytes(made) > UNCHANGED_SIZE * made.float_file.model.bytes
        if is_unchanged:
            reason = f"{recipe.quantizer.package} found no weights that it quantises"
            made.checked = checked.failed(CandidateError("unsupported", reason))
        elif recipe.is_integer and (kernels := self._kernels(checked)):
            pattern = re.compile(recipe.quantizer.integer_kernels)
            variant.kernels = len(kernels)
            variant.integer_kernels = sum(bool(pattern.search(kernel)) for kernel in kernels)
            if not variant.integer_kernels:
                reason = "it computes every convolution and matrix product in float"
                made.checked = checked.failed(CandidateError("fallback", reason))

    def _blank(self, source: CheckedCandidate, name: str) -> CheckedCandidate:
        return CheckedCandidate(
            replace(source.candidate, named=False), source.model_name, variant=name
        )

    def _kernels(self, checked: CheckedCandidate) -> list[str]:
        """Return its weighted kernels, or nothing where the runtime does not tell."""
        setup, reference = checked.setup, self._workload.reference
        if not setup or not setup.runtime.can_profile:
            return []
        pool, profiled = self._workload.session.pool, replace(setup, profiling=True)
        try:
            with probing(pool, profiled, reference.samples[0], reference.steps) as probe:
                calls = probe.worker.profile(0, 1).calls
        except CandidateError:
            return []
        events = [event for call in calls[:1] for event in call.events if is_weighted(event.type)]
        return [f"{event.type} {event.implementation or ''}".strip() for event in events]
