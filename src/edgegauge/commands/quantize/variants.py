"""Makes a quantised variant of a float row's file, and checks that it runs as intended."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from edgegauge.check.probe import probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.quantizers.recipe import Build, Recipe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.checking import CandidateChecker
from edgegauge.engine.job import ModelJob
from edgegauge.profiling.operator_times import is_weighted
from edgegauge.record.quantization import Variant
from edgegauge.runners.failure import CandidateError
from edgegauge.worker.tensors import Sample

# A file that keeps this much of its size has had no weight quantised.
UNCHANGED_SIZE = 0.97


@dataclass(eq=False)
class Trial:
    # The float row whose file it was made from.
    source: CheckedCandidate
    build: Build
    checked: CheckedCandidate
    variant: Variant = field(default_factory=Variant)

    @property
    def float_file(self) -> Artifact:
        assert self.source.setup
        return self.source.setup.artifact

    @property
    def bytes(self) -> int:
        return self.checked.setup.artifact.model.bytes if self.checked.setup else 0


def refused(source: CheckedCandidate, recipe: Recipe, reason: str) -> Trial:
    error = CandidateError("unsupported", reason)
    checked = CheckedCandidate(
        replace(source.candidate, named=False), error=error, recipe=recipe.name
    )
    return Trial(source, Build(recipe), checked)


class VariantMaker:
    def __init__(self, job: ModelJob, reference: ReferenceData) -> None:
        self._job, self._reference = job, reference
        self._checker = CandidateChecker(job, reference)

    def make(
        self,
        source: CheckedCandidate,
        recipe: Recipe,
        calibration: Sequence[Sample],
        keep_float: Sequence[str] = (),
    ) -> Trial:
        assert source.setup
        original, candidate = source.setup.artifact, replace(source.candidate, named=False)
        samples = [*map(original.translate, calibration)] if recipe.calibrates else []
        build = Build(recipe, samples, keep_float)
        try:
            rounding = "fp16" if recipe.name == "fp16" else "requantized"
            artifact = self._job.conversions.quantized(original, build.step(), rounding)
        except CandidateError as error:
            checked = CheckedCandidate(candidate, error=error, recipe=recipe.name)
            return Trial(source, build, checked)
        for backend in candidate.backends:
            checked = self._checker.check_file(candidate, backend, artifact)
            if not checked.error or checked.error.status != "fallback":
                break
        checked.recipe = recipe.name
        return Trial(source, build, checked)

    def verify(self, trial: Trial) -> None:
        """Quantisers leave models as they were, and runtimes compute in float, without a word."""
        checked, recipe, variant = trial.checked, trial.build.recipe, trial.variant
        if not checked.passed or not checked.setup:
            return
        if recipe.is_integer:
            is_unchanged = checked.setup.artifact.model.facts.arithmetic in ("fp32", "fp16")
        else:
            is_unchanged = trial.bytes > UNCHANGED_SIZE * trial.float_file.model.bytes
        if is_unchanged:
            reason = f"{recipe.quantizer.package} found no weights that it quantises"
            checked.error = CandidateError("unsupported", reason)
        elif recipe.is_integer and (kernels := self._kernels(checked)):
            pattern = re.compile(recipe.quantizer.integer_kernels)
            variant.kernels = len(kernels)
            variant.integer_kernels = sum(bool(pattern.search(kernel)) for kernel in kernels)
            if not variant.integer_kernels:
                reason = "it computes every convolution and matrix product in float"
                checked.error = CandidateError("fallback", reason)

    def _kernels(self, checked: CheckedCandidate) -> list[str]:
        """Empty where the runtime does not tell."""
        setup, reference = checked.setup, self._reference
        if not setup or not setup.runtime.can_profile:
            return []
        pool, profiled = self._job.session.pool, replace(setup, profiling=True)
        try:
            with probing(pool, profiled, reference.samples[0], reference.steps) as probe:
                calls = probe.worker.profile(0, 1).calls
        except CandidateError:
            return []
        events = [event for call in calls[:1] for event in call.events if is_weighted(event.type)]
        return [f"{event.type} {event.implementation or ''}".strip() for event in events]
