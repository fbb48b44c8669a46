"""Makes and scores the variants of each float row, and a mixed one where full int8 fails."""

from collections.abc import Iterator, Sequence

from edgegauge.commands.quantize.samples import Samples
from edgegauge.commands.quantize.sensitivity import sensitive_operators
from edgegauge.commands.quantize.variants import Quantized, VariantMaker
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.envs.tools import QUANTIZERS
from edgegauge.formats.graph import plain_name
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.sources.graph import operators_of

FULL_INT8 = "static-int8"
# The search for sensitive layers calibrates dozens of times.
SEARCH_SAMPLES = 16
NOT_COMPUTING = ("constant", "const", "shape", "shapeof", "parameter", "result", "dequantize")
# A variant this much slower than float cannot win, so it is not scored if that would take long.
HOPELESS_RATIO, WORTH_SAVING_SECONDS = 3, 20


class Screener:
    def __init__(self, workload: TensorWorkload, samples: Samples, limit: AccuracyLimit) -> None:
        self._workload, self._samples, self._limit = workload, samples, limit
        self._maker = VariantMaker(workload)
        self.variants: list[Quantized] = []
        # Why recipes were not tried, each once.
        self.obstacles: dict[str, None] = {}

    def run(self, floats: Sequence[CheckedCandidate], recipes: Sequence[Recipe]) -> None:
        pairs = [*_pairs(floats, recipes)]
        for done, (source, recipe) in enumerate(pairs):
            self._workload.progress(
                f"making {source.candidate.text} {recipe.name}", done / len(pairs)
            )
            if obstacle := self._obstacle(recipe):
                self.obstacles[obstacle] = None
                self.variants.append(self._maker.refuse(source, recipe, obstacle))
            else:
                self._add(self._maker.make(source, recipe, self._samples.calibration))
        full = [v for v in self.variants if v.checked.variant == FULL_INT8]
        is_any_accurate = any(map(self._is_accurate, full))
        # One that was too slow to score would be slower still with float layers.
        full = [
            v for v in full if v.checked.check.verdict == "wrong" or self._limit.excess(v.checked)
        ]
        if not self._limit.obstacle and not is_any_accurate:
            # In the user's own file, the layers have the names that they know.
            full.sort(key=lambda each: (each.float_file.converted, each.checked.call_seconds))
            with self._workload.outside_budget():
                any(map(self._mix, full))

    def _obstacle(self, recipe: Recipe) -> str | None:
        arithmetic = self._workload.model.facts.arithmetic
        if arithmetic not in ("fp32", "fp16"):
            return f"the model is quantised already ({arithmetic}): name its float source"
        if recipe.quantizer.version() is None:
            return f"it needs the makers' quantisers: run `{QUANTIZERS.install_command}`"
        return self._samples.problem if recipe.calibrates else None

    def _add(self, made: Quantized) -> None:
        self.variants.append(made)
        # Its score says how much the error matters, and may outweigh the check.
        if made.checked.check.verdict == "wrong":
            self._score(made)
        self._maker.verify(made)
        if made.checked.passed:
            self._score(made)

    def _score(self, made: Quantized) -> None:
        limit, seconds = self._limit, made.checked.call_seconds
        if not limit.baseline:
            return
        is_slow = seconds > HOPELESS_RATIO * limit.baseline.call_seconds
        scoring_seconds = seconds * (len(limit.choosing) + len(limit.confirming))
        if not is_slow or scoring_seconds <= WORTH_SAVING_SECONDS:
            limit.score(self._workload, made.checked)
            made.checked = limit.review(made.checked)

    def _is_accurate(self, made: Quantized) -> bool:
        return made.checked.passed and self._limit.is_met(made.checked)

    def _mix(self, full: Quantized) -> bool:
        """Keep the sensitive layers in float. Return False if the tool lacks their names."""
        source, recipe, calibration = full.source, full.build.recipe, self._samples.calibration
        graph = operators_of(full.float_file.model, full.float_file.shapes)
        names = [op.name for op in graph if plain_name(op.type) not in NOT_COMPUTING]
        few = calibration[:: -(-len(calibration) // SEARCH_SAMPLES)]

        def error_of(quantised: Sequence[str]) -> float:
            self._workload.progress(
                f"looking for sensitive layers: {len(quantised)} of {len(names)}"
            )
            chosen = set(quantised)
            others = [name for name in names if name not in chosen]
            error = self._maker.make(source, recipe, few, others).checked.check.error
            # A file that does not run, or gives NaN, has no error to measure.
            return 1.0 if error is None else error

        if not names or error_of([]) > error_of(names) / 2:
            return False
        for kept in sensitive_operators(names, error_of):
            self._add(mixed := self._maker.make(source, recipe, calibration, kept))
            if self._is_accurate(mixed):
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
