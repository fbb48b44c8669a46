"""The search of `quantize`: from the fastest float row to one confirmed variant, or none."""

import math
from collections.abc import Sequence

from edgegauge.commands.quantize.samples import Samples
from edgegauge.commands.quantize.screening import Screener
from edgegauge.commands.quantize.variants import Quantized, file_bytes
from edgegauge.convert.quantizers.recipe import Recipe
from edgegauge.engine.comparison import compare_pairs
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.record.quantization import Advice
from edgegauge.record.schema import Row
from edgegauge.search.accuracy_limit import AccuracyLimit
from edgegauge.search.budget import PLANNED_ROUNDS
from edgegauge.search.race import MIN_ROUNDS, RaceSearch, Screening
from edgegauge.search.trials import Confirmation, Trials, Tried

# A smaller gain does not pay for another file to validate and ship.
MIN_GAIN = 1.1
# Of variants this close in time, the smaller file wins.
TIED = 1.05
# The part of the budget that may go into finding the fastest float row.
FLOATS_UNTIL = 0.25


class VariantSearch(RaceSearch[Tried]):
    def __init__(
        self,
        workload: TensorWorkload,
        samples: Samples,
        limit: AccuracyLimit,
        recipes: Sequence[Recipe],
    ) -> None:
        self.trials = Trials[Tried](workload, limit)
        super().__init__(self.trials, workload.timing.time)
        self.trials.fraction, self.on_budget = lambda: self.fraction, self.trials.announce_budget
        self._workload, self._limit, self._recipes = workload, limit, recipes
        workload.compute_reference()
        started, checked = workload.seconds, workload.check_candidates()
        self._floats = [
            Tried(each, (workload.seconds - started) / len(checked)) for each in checked
        ]
        self._screener = Screener(workload, samples, limit)
        self.baseline: Tried | None = None
        self._contenders: list[Tried] = []
        self._challenger: Tried | None = None
        self._confirmation = Confirmation(None, None)

    @property
    def winner(self) -> Quantized | None:
        winner = self._confirmation.winner
        return winner if isinstance(winner, Quantized) and self._confirmation.gain else None

    def run(self) -> None:
        self._race_floats()
        if not self._choose_baseline():
            return
        self._screener.run([each.checked for each in self._floats], self._recipes)
        everyone = self._enter([*self._floats, *self._screener.variants])
        self.plan_budget(self.trials.seconds, PLANNED_ROUNDS * self.round_seconds(everyone))
        # The table shows every row against the baseline, so they all play the first rounds.
        for number in range(PLANNED_ROUNDS):
            if not (baseline := self._choose_baseline()):
                return
            sound = [each for each in everyone if each.is_sound]
            if number and not self.has_time_for(sound):
                break
            self.play_round([baseline, *(each for each in sound if each is not baseline)])
        if baseline := self._choose_baseline():
            self._decide(baseline)

    def result(self, advice: Advice) -> TensorResult:
        """Return the rows, and fill in the advice."""
        variants, limit, baseline = self._screener.variants, self._limit, self.baseline
        result = self.trials.result([*self._floats, *variants], self.seconds)
        is_float = self._workload.model.facts.arithmetic in ("fp32", "fp16")
        rows = {each: result.rows[each.checked] for each in (*self._floats, *variants)}
        for each, row in rows.items():
            row.recipe = each.checked.variant or ("float" if is_float else None)
            row.file_bytes = file_bytes(each) or None
        if baseline and rows[baseline].generations:
            advice.baseline = result.run.baseline = rows[baseline].id
            timed = [each for each, row in rows.items() if row.generations and each is not baseline]
            # The confirmation is one comparison, which was fixed before it was measured.
            for is_confirmed in (False, True):
                group = [rows[each] for each in timed if each.is_confirmed == is_confirmed]
                compare_pairs([(row, rows[baseline]) for row in group])
        for each in variants:
            self._describe(each, rows[each])
        if self.winner and (gain := rows[self.winner].versus):
            advice.winner = rows[self.winner].id
            advice.ratio, advice.low, advice.high = gain.ratio, gain.low, gain.high
        advice.choosing_samples = len(limit.choosing)
        advice.confirming_samples = len(limit.confirming)
        advice.obstacles = [*self._screener.obstacles, *filter(None, [limit.obstacle])]
        if baseline and not variants:
            advice.obstacles = ["no recipe suits these runtimes and this file"]
        return result

    def _enter(self, tried: Sequence[Tried]) -> list[Tried]:
        for each in tried:
            # A variant has no name but itself.
            self.trials.tried[each] = each
            self.screenings[each] = Screening("ok")
            self.screening_seconds[each] = each.check_seconds
        return [each for each in tried if each.is_sound]

    def _race_floats(self) -> None:
        alive = self._enter(self._floats)
        for number in range(MIN_ROUNDS):
            if len(alive) < 2 or (number and not self.has_time_for(alive, until=FLOATS_UNTIL)):
                return
            alive = self.race.survivors([*self.play_round(alive)])

    def _choose_baseline(self) -> Tried | None:
        """Return the fastest float row that can be scored. It changes only if it fails."""
        if not (self.baseline and self.baseline.is_sound):
            scores = self.race.scores()
            sound = [each for each in self._floats if each.is_sound]
            sound.sort(key=lambda each: scores.get(each, math.inf))
            chosen = self._limit.set_baseline(self._workload, [each.checked for each in sound])
            self.baseline = next((each for each in sound if each.checked is chosen), None)
            for each in sound:
                each.checked = self._limit.review(each.checked)
        return self.baseline

    def _decide(self, baseline: Tried) -> None:
        scores = self.race.scores()
        slowest = scores.get(baseline, -math.inf) - math.log(MIN_GAIN)
        self._contenders = [
            v for v in self._screener.variants if v.is_sound and scores.get(v, math.inf) <= slowest
        ]
        # One whose first call was slow may not have been scored yet.
        for each in self._contenders:
            self._limit.score(self._workload, each.checked)
            each.checked = self._limit.review(each.checked)
        accurate = [
            each for each in self._contenders if each.is_sound and self._limit.is_met(each.checked)
        ]
        self._challenger = self.challenger(accurate)
        if not self._challenger or not (raced := baseline.measurement):
            return
        seconds = self.confirmation_seconds([self._challenger, baseline])
        self._confirmation = self.trials.confirm(self._challenger, baseline, seconds)
        # The other rows pair up with the baseline's generations in the race, so it keeps them.
        ours, theirs = self._challenger.measurement, baseline.measurement
        if ours and theirs and theirs is not raced:
            for generation in (*ours.generations, *theirs.generations):
                generation.index += self.trials.generations
            theirs.generations[:0] = raced.generations

    def _leader(self, alive: Sequence[Tried], field: Sequence[Tried]) -> Tried:
        scores = self.race.scores()
        slowest = scores[alive[0]] + math.log(TIED)
        tied = (each for each in field if each.is_sound and scores[each] <= slowest)
        return min(tied, key=lambda each: (file_bytes(each), scores[each]), default=alive[0])

    def _describe(self, made: Quantized, row: Row) -> None:
        limit, checked, variant, versus = self._limit, made.checked, made.variant, row.versus
        row.variant = variant
        variant.drop = limit.drop(checked, [*limit.choosing, *limit.confirming])
        variant.choosing_drop = limit.drop(checked, limit.choosing)
        variant.confirming_drop = limit.confirming_drop(checked)
        if row.status != "ok" or not versus or made is self.winner:
            return
        if excess := limit.excess(checked):
            variant.rejected = excess
        elif made not in self._contenders:
            is_slower = versus.verdict == "slower" or versus.ratio > MIN_GAIN
            variant.rejected = "slower" if is_slower else "little or no gain"
        elif not limit.is_met(checked):
            variant.rejected, variant.open_because = "accuracy unproven", "accuracy"
        elif self.winner:
            variant.rejected = "not the fastest"
        elif made is not self._challenger:
            variant.rejected, variant.open_because = "not confirmed", "tries"
        elif versus.verdict == "unclear" and versus.ratio <= 1 / MIN_GAIN:
            variant.rejected, variant.open_because = "too few timings to confirm", "time"
        else:
            variant.rejected = "its gain did not repeat"
