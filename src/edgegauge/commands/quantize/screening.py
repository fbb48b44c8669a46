"""Makes and scores the variants of each float row, and a mixed one where full int8 fails."""

from collections.abc import Iterator, Sequence

from edgegauge.commands.quantize.float_layers import computing, matching
from edgegauge.commands.quantize.samples import Samples
from edgegauge.commands.quantize.sensitivity import sensitive_operators
from edgegauge.commands.quantize.variants import MIXED, Quantized, VariantMaker
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.convert.quantizers.registry import RECIPES
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.envs.tools import QUANTIZERS
from edgegauge.errors import InputError
from edgegauge.profiling.operator_times import is_weighted
from edgegauge.record.quantization import Clipping
from edgegauge.runners.failure import ModelDeclinedError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal

FULL_INT8 = "static-int8"
# The search for sensitive layers calibrates dozens of times.
SEARCH_SAMPLES = 16
# A smaller loss can come and go with any change to the calibration.
MIN_CLIPPED_POINTS, RUINOUS_POINTS = 5, 20
# Clipping is the cause if wider ranges leave no more than this part of the loss.
CURED = 1 / 3
# Scoring that takes longer than this waits until the race shows that the variant can win.
WORTH_SAVING_SECONDS = 2
# One that fails the check cannot race unscored, so its first calls must show that it cannot win.
HOPELESS_RATIO = 1.5


class Screener:
    def __init__(
        self,
        maker: VariantMaker,
        samples: Samples,
        limit: AccuracyLimit,
        recipes: Sequence[Recipe],
        goal: Goal,
    ) -> None:
        self._wants_small = goal.wants_small
        self._workload, self._maker = maker.workload, maker
        self._samples, self._limit, self._recipes = samples, limit, recipes
        self.clipping: Clipping | None = None
        self.variants: list[Quantized] = []
        # Why recipes were not tried, each once.
        self.obstacles: dict[str, None] = {}

    def read_patterns(self, floats: Sequence[CheckedCandidate]) -> None:
        """Raise InputError, before the work, for a --keep-float that matches no layer anywhere."""
        sources = {source: None for source, _ in _pairs(floats, self._recipes)}
        for pattern in self._maker.patterns if sources else ():
            graphs = [self._maker.graph_of(source) for source in sources]
            if not any(matching(graph, pattern) for graph in graphs):
                names = [op.name for graph in graphs[:1] for op in graph if is_weighted(op.type)]
                example = f', e.g. "{names[-1]}"' if names else ""
                raise InputError(
                    f'--keep-float "{pattern}" matches no layer. It must match a whole name'
                    f"{example}, and * stands for any text. `edgegauge profile` lists the names."
                )

    def run(self, floats: Sequence[CheckedCandidate]) -> None:
        pairs = [*_pairs(floats, self._recipes)]
        possible = [(source, recipe, ()) for source, recipe in pairs if not self._obstacle(recipe)]
        self._maker.make_ahead(possible, self._samples.calibration)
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
            full.sort(key=lambda v: (not v.checked.is_right, v.float_file.converted, self._lost(v)))
            with self._workload.outside_budget():
                if not any(map(self._is_clipped, full[:1])):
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
        if made.checked.is_right:
            self._score(made)

    def _score(self, made: Quantized) -> None:
        limit, seconds = self._limit, made.checked.call_seconds
        if not limit.baseline:
            return
        is_quick = seconds * (len(limit.choosing) + len(limit.confirming)) <= WORTH_SAVING_SECONDS
        is_slow = seconds > HOPELESS_RATIO * limit.baseline.call_seconds
        needs_score = not made.checked.is_right or made.checked.variant in (FULL_INT8, MIXED)
        if (
            is_quick
            or made.checked.is_checked_only
            or (needs_score and (self._wants_small or not is_slow))
        ):
            limit.score(self._workload, made.checked)
            made.checked = limit.review(made.checked)

    def _is_accurate(self, made: Quantized) -> bool:
        return made.checked.is_right and self._limit.is_met(made.checked)

    def _lost(self, made: Quantized) -> float:
        return self._limit.whole_drop(made.checked) or 0

    def _is_clipped(self, full: Quantized) -> bool:
        """Whether its loss goes away once the calibration has seen the values of scoring samples.

        Wider ranges only coarsen the steps, so that can mend nothing but clipping.
        """
        limit = self._limit
        # A random part of one set spans about what the rest does.
        least = MIN_CLIPPED_POINTS if self._samples.are_two_sets else RUINOUS_POINTS
        if (lost := self._lost(full)) < least:
            return False
        self._workload.progress("trying whether the calibration's ranges are too narrow")
        added = self._samples.some_that_score()
        wider = self._maker.make(
            full.source, full.build.recipe, [*self._samples.calibration, *added]
        )
        limit.score(self._workload, wider.checked)
        left = limit.whole_drop(wider.checked)
        if left is not None and left <= CURED * lost:
            self.clipping = Clipping(
                variant=full.checked.label, drop=lost, widened_drop=left, added_samples=len(added)
            )
        return bool(self.clipping)

    def _mix(self, full: Quantized) -> bool:
        """Keep the sensitive layers in float. Return False if the tool lacks their names."""
        source, recipe, calibration = full.source, full.build.recipe, self._samples.calibration
        kept_anyway = {*full.build.keep_float}
        graph = computing(self._maker.graph_of(source))
        names = [op.name for op in graph if op.name not in kept_anyway]
        few = calibration[:: -(-len(calibration) // SEARCH_SAMPLES)]

        def errors_of(choices: Sequence[Sequence[str]]) -> list[float]:
            self._workload.progress(
                f"looking for sensitive layers: {len(choices[-1])} of {len(names)}"
            )
            others = [[name for name in names if name not in own] for own in map(set, choices)]
            self._maker.make_ahead([(source, recipe, each) for each in others], few)
            errors = (self._maker.make(source, recipe, few, o).checked.check.error for o in others)
            # A file that does not run, or gives NaN, has no error to measure.
            return [1.0 if error is None else error for error in errors]

        least, most = errors_of([[], names]) if names else (1, 0)
        if least > most / 2:
            return False
        # A ruinous loss has a few causes. A smaller one may be the noise of all the layers.
        lost = self._lost(full)
        is_ruinous = not full.checked.is_right or lost >= RUINOUS_POINTS
        needed = None if is_ruinous else min(1, max(self._limit.points, 0.1) / max(lost, 0.1))
        for kept in sensitive_operators(names, errors_of, most, needed):
            self._add(mixed := self._maker.make(source, recipe, calibration, kept))
            if self._is_accurate(mixed):
                break
        return True


def own_recipes_for(candidate: Candidate) -> str | None:
    """Return the name of its backend, if that has recipes of its own."""
    own = {(recipe.quantizer.runtime, recipe.backend) for recipe in RECIPES}
    return candidate.backend if (candidate.runtime.name, candidate.backend) in own else None


def _is_source(checked: CheckedCandidate) -> bool:
    """An NPU may refuse a float model, or overflow on it, and still take it in integers."""
    failed_on_floats = isinstance(checked.error, ModelDeclinedError) or checked.output_check
    return checked.is_right or bool(failed_on_floats and own_recipes_for(checked.candidate))


def _pairs(
    floats: Sequence[CheckedCandidate], recipes: Sequence[Recipe]
) -> Iterator[tuple[CheckedCandidate, Recipe]]:
    # A repaired file follows its original, and takes its place.
    for source in {each.candidate.text: each for each in floats if _is_source(each)}.values():
        assert source.setup
        backend = own_recipes_for(source.candidate)
        facts = source.setup.artifact.model.facts
        for recipe in recipes:
            tool = recipe.quantizer
            is_its = (
                tool.runtime == source.candidate.runtime.family and facts.format in tool.accepts
            )
            if is_its and recipe.backend == backend and recipe.suits(facts):
                yield source, recipe
