"""`quantize` for an NPU that is only emulated: accuracy and placement decide, and no time."""

from collections.abc import Sequence

from edgegauge.commands.quantize.screening import Screener
from edgegauge.commands.quantize.variants import Quantized
from edgegauge.convert.quantizers.registry import RECIPES
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.limits import check_bytes, nearest_row
from edgegauge.engine.rows import build_result
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.errors import InputError
from edgegauge.record.quantization import Advice
from edgegauge.record.schema import Row
from edgegauge.runtimes.candidates import Candidate
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.goal import Goal
from edgegauge.search.trials import Tried

OWN = [recipe.name for recipe in RECIPES if recipe.backend]


def is_emulated(candidates: Sequence[Candidate], architecture: str, goal: Goal) -> bool:
    """Raises InputError if an emulator is asked what only a time can answer."""
    named = [each for each in candidates if each.named]
    if not (emulated := [e for e in named if architecture in e.backends[0].emulated_on]):
        return False
    lead = f"{emulated[0].text} is emulated here, so it has no time"
    if named[1:]:
        raise InputError(
            f"{lead} to set against others. Name it alone, and run once for each chip."
        )
    if goal.limits and (goal.limits.latency_ms, goal.limits.memory_bytes) != (None, None):
        raise InputError(f"{lead} and no figure of memory. Leave out the limits on those.")
    return True


class EmulatedSearch:
    """Of the variants that are accurate, the NPU's largest share wins, and then the fewest bits."""

    def __init__(
        self, workload: TensorWorkload, screener: Screener, limit: AccuracyLimit, goal: Goal
    ) -> None:
        self._workload, self._screener, self._limit, self._goal = workload, screener, limit, goal
        self._floats = workload.check_candidates()
        self._baseline: CheckedCandidate | None = None
        self.winner: Quantized | None = None
        # The float model is no answer for an NPU unless `run` says so.
        self.recommended: Tried | None = None

    def run(self) -> None:
        limit, on_cpu = self._limit, [each for each in self._floats if each.passed]
        self._screener.read_patterns(self._floats)
        self._baseline = limit.set_baseline(self._workload, on_cpu)
        if not self._baseline:
            return
        self._screener.run([each for each in self._floats if each not in on_cpu])
        # The sort keeps the recipes' order, which has the narrowest first.
        right = sorted((v for v in self._screener.variants if v.checked.is_right), key=_left_to_cpu)
        fitting = (v for v in right if self._fits(v) and limit.is_met(v.checked))
        self.winner = self.recommended = next(
            (v for v in fitting if limit.confirm(v.checked)), None
        )

    def summarize(self, advice: Advice) -> TensorResult:
        """Return the rows, and fill in the advice."""
        limit, variants = self._limit, self._screener.variants
        result = build_result(self._workload, [*self._floats, *(v.checked for v in variants)])
        for checked, row in result.rows.items():
            row.recipe = checked.variant or "float"
            if checked.passed:
                row.status, row.reason = "ok", None
        for made in variants:
            self._describe(made, result.rows[made.checked])
        advice.is_emulated = True
        advice.baseline = result.rows[self._baseline].id if self._baseline else None
        advice.winner = result.rows[self.winner.checked].id if self.winner else None
        if not self.winner:
            nearest = nearest_row([row for row in result.rows.values() if row.status == "ok"])
            advice.nearest = nearest.id if nearest else advice.baseline
        advice.choosing_samples = len(limit.choosing)
        advice.confirming_samples = len(limit.confirming)
        # Without variants, it does not matter that they could not have been scored.
        advice.obstacles = [*self._screener.obstacles] or [*filter(None, [limit.obstacle])]
        if self._baseline and not variants:
            advice.obstacles = [f"--recipe names none of the NPU's, which are {' and '.join(OWN)}"]
        return result

    def _fits(self, made: Quantized) -> bool:
        checks = check_bytes(self._goal.limits, made.checked.file_bytes, None)
        return all(each.verdict == "met" for each in checks)

    def _describe(self, made: Quantized, row: Row) -> None:
        limit, checked, variant = self._limit, made.checked, made.variant
        row.variant = variant
        made.note_drops(limit)
        if row.status != "ok":
            return
        row.limits = [*check_bytes(self._goal.limits, row.file_bytes, None), limit.check(checked)]
        if made is self.winner:
            # The answer words a limit that the user did not set in another way.
            row.limits = row.limits if self._goal.limits else []
            return
        if excess := limit.excess(checked):
            variant.rejected = excess
        elif not self._fits(made):
            variant.rejected = "too large"
        elif not self.winner or not row.meets_limits:
            variant.rejected = "accuracy unproven"
        elif _left_to_cpu(made) > _left_to_cpu(self.winner):
            variant.rejected = "leaves more to the CPU"
        else:
            variant.rejected = "fewer bits are enough"


def _left_to_cpu(made: Quantized) -> tuple[int, int]:
    assert made.checked.loaded
    return made.checked.loaded.applied.left_to_cpu
