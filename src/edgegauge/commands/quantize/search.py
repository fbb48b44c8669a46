"""Makes and scores the variants of each float row, and a mixed one where full int8 fails."""

from collections.abc import Iterator, Sequence

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.quantize.judge import Judge
from edgegauge.commands.quantize.samples import Samples
from edgegauge.commands.quantize.sensitivity import sensitive_operators
from edgegauge.commands.quantize.variants import Trial, VariantMaker, refused
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.envs.tools import QUANTIZERS
from edgegauge.formats.graph import plain_name
from edgegauge.sources.graph import operators_of

FULL_INT8, MIXED = "static-int8", "mixed-int8"
# The search calibrates dozens of times.
SEARCH_SAMPLES = 16
NOT_COMPUTING = ("constant", "const", "shape", "shapeof", "parameter", "result", "dequantize")


class Search:
    def __init__(
        self, job: ModelJob, reference: ReferenceData, samples: Samples, judge: Judge
    ) -> None:
        self._job, self._samples, self._judge = job, samples, judge
        self._maker = VariantMaker(job, reference)
        self.trials: list[Trial] = []
        # Why recipes were not tried, each once.
        self.obstacles: dict[str, None] = {}

    def run(self, floats: Sequence[CheckedCandidate], recipes: Sequence[Recipe]) -> None:
        pairs = [*_pairs(floats, recipes)]
        for done, (source, recipe) in enumerate(pairs):
            self._job.progress(f"making {source.candidate.text} {recipe.name}", done / len(pairs))
            if obstacle := self._obstacle(recipe):
                self.obstacles[obstacle] = None
                self.trials.append(refused(source, recipe, obstacle))
            else:
                self._add(self._maker.make(source, recipe, self._samples.calibration))
        full = [t for t in self.trials if t.checked.recipe == FULL_INT8 and t.checked.output_check]
        if full and not self._judge.obstacle and not any(map(self._judge.is_within_limit, full)):
            # In the user's own file, the layers have the names that they know.
            full.sort(key=lambda trial: (trial.float_file.converted, trial.checked.call_seconds))
            any(map(self._mix, full))

    def _obstacle(self, recipe: Recipe) -> str | None:
        arithmetic = self._job.model.facts.arithmetic
        if arithmetic not in ("fp32", "fp16"):
            return f"the model is quantised already ({arithmetic}): name its float source"
        if recipe.quantizer.version() is None:
            return f"it needs the makers' quantisers: run `{QUANTIZERS.install_command}`"
        return self._samples.problem if recipe.calibrates else None

    def _add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.checked.error and trial.checked.error.status == "wrong":
            self._judge.measure(trial)
            self._judge.review(trial)
        self._maker.verify(trial)
        if trial.checked.passed:
            self._judge.measure(trial)

    def _mix(self, full: Trial) -> bool:
        """False if its tool does not know the operators by the file's names."""
        source, recipe, calibration = full.source, full.build.recipe, self._samples.calibration
        graph = operators_of(full.float_file.model, full.float_file.shapes)
        names = [op.name for op in graph if plain_name(op.type) not in NOT_COMPUTING]
        few = calibration[:: -(-len(calibration) // SEARCH_SAMPLES)]

        def error_of(quantised: Sequence[str]) -> float:
            self._job.progress(f"looking for sensitive layers: {len(quantised)} of {len(names)}")
            chosen = set(quantised)
            others = [name for name in names if name not in chosen]
            check = self._maker.make(source, recipe, few, others).checked.output_check
            # A file that does not run, or gives NaN, has no error to measure.
            return check.check.error if check and check.check.error is not None else 1.0

        if not names or error_of([]) > error_of(names) / 2:
            return False
        for kept in sensitive_operators(names, error_of):
            trial = self._maker.make(source, recipe, calibration, kept)
            trial.checked.recipe, trial.variant.kept_float = MIXED, kept
            self._add(trial)
            if self._judge.is_within_limit(trial):
                break
        return True


def _pairs(
    floats: Sequence[CheckedCandidate], recipes: Sequence[Recipe]
) -> Iterator[tuple[CheckedCandidate, Recipe]]:
    # A repaired file follows its original, and takes its place.
    for source in {each.candidate.text: each for each in floats if each.passed}.values():
        assert source.setup
        facts = source.setup.artifact.model.facts
        for recipe in recipes:
            tool = recipe.quantizer
            is_its = tool.runtime == source.candidate.runtime.name and facts.format in tool.accepts
            if is_its and recipe.suits(facts):
                yield source, recipe
