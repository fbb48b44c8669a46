"""`--max-accuracy-drop`: one half of the samples chooses, and the other half confirms."""

import random
from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import replace as replace_struct

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.drop_limit import check_drop
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.accuracy.loss import measure_loss, with_loss
from edgegauge.check.output_check import OutputCheck
from edgegauge.check.verdict import Loss
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.record.limits import LimitCheck

DEFAULT_POINTS = 1.0
MIN_SCORED = 20
# A baseline that scores less than this, or than twice the limit, has too little to lose.
MIN_POINTS = 5
# So has one that may be guessing, and gets less than this part of the way from chance to 100%.
MIN_SKILL = 0.2
# Each further try makes the confirming samples choose a little too.
MAX_TRIES = 3
NO_DATA = "generated inputs cannot show what a variant loses: pass --calibration or --data"


class AccuracyLimit:
    def __init__(
        self,
        model: ModelUnderTest,
        data: EvalDataset | None,
        points: float | None,
        baseline_name: str,
    ) -> None:
        """The user's `points` must be proven. The default is held against the estimate."""
        self._model, self._data, self._name = model, data, baseline_name
        self.points, self._needs_proof = (
            (DEFAULT_POINTS, False) if points is None else (points, True)
        )
        self.evaluator = Evaluator({model: data} if data else {})
        self.baseline: CheckedCandidate | None = None
        self.choosing: list[int] = []
        self.confirming: list[int] = []
        # Why no candidate can be shown to be within the limit.
        self.obstacle: str | None = f"the {baseline_name} could not be scored" if data else NO_DATA
        self._confirming_drops: dict[OutputCheck | None, float] = {}
        self._attempted: set[OutputCheck | None] = set()

    def set_baseline(
        self, workload: TensorWorkload, candidates: Sequence[CheckedCandidate]
    ) -> CheckedCandidate | None:
        """Take the first that can be scored. Raises InputError if the data do not fit the model."""
        if not self._data:
            return next(iter(candidates), None)
        for checked in candidates:
            self.score(workload, checked)
            if (found := self.evaluator.result_of(checked)) and self.review(checked).passed:
                break
        else:
            self.evaluator.scoreboard.require_any(candidates)
            return None
        scored, chance = found.metrics.scored, found.metrics.chance
        figure, low, _ = (each or 0 for each in found.accuracy.headline)
        is_guessing = low <= chance and figure - chance < MIN_SKILL * (1 - chance)
        shuffled = random.Random(workload.seed).sample(scored, len(scored))
        self.choosing, self.confirming = sorted(shuffled[::2]), sorted(shuffled[1::2])
        self.baseline, self.obstacle = checked, None
        if len(scored) < MIN_SCORED:
            self.obstacle = f"{len(scored)} samples are left to score on, and it takes {MIN_SCORED}"
        elif found.metrics.telling < MIN_SCORED:
            self.obstacle = (
                f"only {found.metrics.telling} of the {len(scored)} samples have something to "
                f"find, and it takes {MIN_SCORED}"
            )
        elif self._data.use.hints:
            self.obstacle = f"the {self._name} is probably fed wrongly: see the hint"
        elif is_guessing or 100 * figure < min(50, max(MIN_POINTS, 2 * self.points)):
            self.obstacle = (
                f"the {self._name} scores only {figure:.1%} on these samples, so a loss would not "
                "show: check the samples, their labels and their preprocessing"
            )
        return checked

    def score(self, workload: TensorWorkload, checked: CheckedCandidate) -> None:
        if self._data and checked.output_check and checked.output_check not in self._attempted:
            self._attempted.add(checked.output_check)
            with workload.outside_budget():
                self.evaluator.evaluate(workload, checked)

    def review(self, checked: CheckedCandidate) -> CheckedCandidate:
        """Return the candidate with what scoring it added to the evidence on its outputs."""
        checked = with_loss(self.evaluator.scoreboard.review(checked), self._loss(checked))
        is_all_scored = not self._model.counted_outputs[1:]
        if not (checked.error and checked.evidence and is_all_scored and self.is_met(checked)):
            return checked
        evidence = replace(
            checked.evidence, accurate_samples=len(self.choosing), accuracy_limit=self.points
        )
        return replace(checked, evidence=evidence)

    def _loss(self, checked: CheckedCandidate) -> Loss | None:
        ours = self.evaluator.result_of(checked)
        theirs = self.baseline and self.evaluator.result_of(self.baseline)
        if not (ours and theirs):
            return None
        loss = measure_loss(ours.metrics, theirs.metrics, f"the {self._name}")
        if not loss or self.obstacle:
            return loss
        is_past = loss.points > self.points or bool(self.excess(checked))
        return replace(loss, limit=self.points, is_past_limit=is_past)

    def drop(self, checked: CheckedCandidate, samples: Sequence[int]) -> float | None:
        """Return the percentage points that it loses against the baseline on those samples."""
        ours = self.evaluator.result_of(checked)
        theirs = self.baseline and self.evaluator.result_of(self.baseline)
        if not (ours and theirs and samples):
            return None
        # Rounded, so that one sample in a hundred is exactly one point.
        return round(100 * (theirs.metrics.figure(samples) - ours.metrics.figure(samples)), 9)

    def whole_drop(self, checked: CheckedCandidate) -> float | None:
        """Return the points that it loses on both halves together."""
        return self.drop(checked, [*self.choosing, *self.confirming])

    def confirming_drop(self, checked: CheckedCandidate) -> float | None:
        return self._confirming_drops.get(checked.output_check)

    def is_met(self, checked: CheckedCandidate) -> bool:
        drop = self.drop(checked, self.choosing)
        return not self.obstacle and drop is not None and drop <= self.points

    def confirm(self, checked: CheckedCandidate) -> bool:
        drop = self.drop(checked, self.confirming)
        if drop is not None:
            self._confirming_drops[checked.output_check] = drop
        return drop is not None and self.check(checked).verdict == "met"

    def check(self, checked: CheckedCandidate) -> LimitCheck:
        """Hold it to the limit on all the samples, and on each half that it was tried on."""
        baseline = self.evaluator.scored(self.baseline) if self.baseline else None
        found = check_drop(self.points, self.evaluator.scored(checked), baseline)
        if self.obstacle:
            return replace_struct(
                found, value=None, high=None, verdict="unproven", reason=self.obstacle
            )
        if found.verdict != "missed" and (excess := self.excess(checked)):
            return replace_struct(
                found, value=None, high=None, verdict="missed", reason=f"it {excess}"
            )
        if found.verdict == "unproven" and found.value is not None and not self._needs_proof:
            return replace_struct(found, high=None, verdict="met", reason=None)
        return found

    @property
    def has_tries_left(self) -> bool:
        # Settings that change no answer (e.g. threads) give the same drop, and are no new try.
        return len({*self._confirming_drops.values()}) < MAX_TRIES

    def excess(self, checked: CheckedCandidate) -> str | None:
        """Say what it loses, if that was seen to be past the limit."""
        drops = {
            "choosing": self.drop(checked, self.choosing),
            "confirming": self.confirming_drop(checked),
        }
        for half, drop in drops.items():
            if not self.obstacle and drop is not None and drop > self.points:
                return f"loses {drop:.1f} points on the {half} half"
        return None
