"""Holds rows to the limit: on one half of the samples to choose, and on the other to confirm."""

import random
from collections.abc import Sequence

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.evaluator import Evaluator
from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.quantize.agreement import AgreementMetrics, Expected
from edgegauge.commands.quantize.variants import Trial
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob

MIN_SCORED = 20
# A float model that scores less than this, or than twice the limit, has too little to lose.
MIN_POINTS = 5
# A variant this much slower than float cannot win, so it is not scored if that would take long.
HOPELESS_RATIO, WORTH_SAVING_SECONDS = 3, 20


class Judge:
    def __init__(
        self, job: ModelJob, reference: ReferenceData, data: EvalDataset | None, limit: float
    ) -> None:
        self._job, self._reference, self._data, self.limit = job, reference, data, limit
        self.evaluator = Evaluator({job.model: data} if data else {})
        self._expected: Expected = {}
        self._baseline: CheckedCandidate | None = None
        self.choosing: list[int] = []
        self.confirming: list[int] = []
        # Why no row can be shown to be within the limit.
        self.obstacle: str | None = "no float row could be scored"

    def choose_baseline(self, floats: Sequence[CheckedCandidate]) -> None:
        """Take the fastest float row that can be scored. Raises InputError if none can."""
        for checked in sorted(floats, key=lambda each: each.call_seconds):
            self.set_baseline(checked)
            if checked.passed:
                return
        self.evaluator.scoreboard.require_any(floats)

    def set_baseline(self, checked: CheckedCandidate) -> None:
        """A row that cannot be scored gets an error, and the baseline stays as it was."""
        if not self._data:
            self.obstacle = (
                "generated inputs cannot show what a variant loses: pass --calibration or --data"
            )
            return
        self._score(checked)
        if not (found := self.evaluator.evaluated.get(checked)):
            return
        self._baseline, scored = checked, found.metrics.scored
        shuffled = random.Random(self._job.model.options.seed).sample(scored, len(scored))
        self.choosing, self.confirming = sorted(shuffled[::2]), sorted(shuffled[1::2])
        points, self.obstacle = 100 * (found.accuracy.headline[0] or 0), None
        if len(scored) < MIN_SCORED:
            self.obstacle = f"{len(scored)} samples are left to score on, and it takes {MIN_SCORED}"
        elif self._data.use.hints:
            self.obstacle = "the float model is probably fed wrongly: see the hint"
        elif points < min(50, max(MIN_POINTS, 2 * self.limit)):
            self.obstacle = (
                f"the float model scores only {points:.1f}% on these samples, so a loss would not "
                "show: check the samples and their preprocessing"
            )

    def measure(self, trial: Trial) -> None:
        """A `wrong` row too, since its figure says how much the error matters."""
        if self._baseline and trial.checked.output_check and not self._is_hopeless(trial.checked):
            self._score(trial.checked)
            trial.variant.drop = self._drop(trial, [*self.choosing, *self.confirming])
            trial.variant.choosing_drop = self._drop(trial, self.choosing)

    def review(self, trial: Trial) -> None:
        """The check saw a few samples. A score on many, of its only output, says more."""
        checked, drop = trial.checked, trial.variant.choosing_drop
        if self.obstacle or drop is None or drop > self.limit or not checked.output_check:
            return
        check, is_all_scored = checked.output_check.check, not self._job.model.counted_outputs[1:]
        if check.verdict == "wrong" and check.error is not None and is_all_scored:
            check.verdict, checked.error = "inexact", None
            check.reason = (
                f"{check.reason}, but it is within the limit on {len(self.choosing)} samples"
            )

    def is_within_limit(self, trial: Trial) -> bool:
        drop = trial.variant.choosing_drop
        return (
            not self.obstacle and trial.checked.passed and drop is not None and drop <= self.limit
        )

    def confirm(self, trial: Trial) -> bool:
        drop = trial.variant.confirming_drop = self._drop(trial, self.confirming)
        return drop is not None and drop <= self.limit

    def _is_hopeless(self, checked: CheckedCandidate) -> bool:
        assert self._baseline
        if checked in self.evaluator.evaluated:
            return False
        seconds = checked.call_seconds * (len(self.choosing) + len(self.confirming))
        is_slow = checked.call_seconds > HOPELESS_RATIO * self._baseline.call_seconds
        return is_slow and seconds > WORTH_SAVING_SECONDS

    def _score(self, checked: CheckedCandidate) -> None:
        if self._data and checked not in self.evaluator.evaluated:
            metrics = None
            if self._data.use.task == "agree":
                metrics = AgreementMetrics(self._reference, self._job.model.facts, self._expected)
            self.evaluator.evaluate(self._job, self._reference, checked, metrics)

    def _drop(self, trial: Trial, samples: Sequence[int]) -> float | None:
        evaluated = self.evaluator.evaluated
        if not self._baseline or trial.checked not in evaluated or not samples:
            return None
        before, after = (evaluated[each].metrics for each in (self._baseline, trial.checked))
        # Rounded, so that one sample in a hundred is exactly one point.
        return round(100 * (before.figure(samples) - after.figure(samples)), 9)
