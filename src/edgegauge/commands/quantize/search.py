"""The search of `quantize`: from the fastest float row to one confirmed variant, or none."""

import math
from collections.abc import Sequence

from edgegauge.commands.quantize.finalists import FinalistTuner
from edgegauge.commands.quantize.screening import Screener
from edgegauge.commands.quantize.variants import Quantized
from edgegauge.record.schema import Generation
from edgegauge.search.budget import PLANNED_FIELD, PLANNED_ROUNDS, RACING_UNTIL
from edgegauge.search.goal import MAX_CONFIRMATIONS, SAME_SIZE
from edgegauge.search.race import CLEARLY_SLOWER, MIN_ROUNDS, RaceSearch, Screening
from edgegauge.search.trials import Confirmation, Trials, Tried
from edgegauge.stats.ratio import BEYOND_CHANCE

# A smaller gain does not pay for another file to validate and ship.
MIN_GAIN = 1.1
# Of variants this close in time, the smaller file wins.
TIED = 1.05
# The parts of the budget that may go into finding the fastest float row, and into tuning one row.
FLOATS_UNTIL, TUNING_PART = 0.25, 0.15
MAX_FINALISTS = 2
# With fewer, the intervals of so many rows say next to nothing.
TABLE_ROUNDS = 5
# Without --time, tuning a row takes as long as this many checks of it, and no less than that.
TUNING_CHECKS, MIN_TUNING_SECONDS = 12, 6.0


class VariantSearch(RaceSearch[Tried]):
    def __init__(self, screener: Screener, tuner: FinalistTuner) -> None:
        workload, limit = tuner.workload, tuner.limit
        self.trials = Trials[Tried](workload, limit, tuner.goal)
        super().__init__(self.trials, workload.timing.time)
        self.trials.fraction, self.on_budget = lambda: self.fraction, self.trials.announce_budget
        self.workload, self.limit, self.goal = workload, limit, tuner.goal
        self.screener, self._tuner = screener, tuner
        started, checked = workload.seconds, workload.check_candidates()
        self.floats = [Tried(each, (workload.seconds - started) / len(checked)) for each in checked]
        self.baseline: Tried | None = None
        # Each row whose settings were searched, and the row that came of it, if another is better.
        self.finalists: dict[Tried, Tried | None] = {}
        self.untried: list[str] = []
        # The variants that were fast enough to win, and those of them that were timed again.
        self.contenders: list[Tried] = []
        self.challengers: list[Tried] = []
        # The baseline's, from the last confirmation.
        self.confirming_generations: list[Generation] = []
        self._confirmation = Confirmation(None, None)

    @property
    def winner(self) -> Quantized | None:
        winner = self._confirmation.winner
        return winner if isinstance(winner, Quantized) and self._confirmation.gain else None

    @property
    def recommended(self) -> Tried | None:
        """The winner or, if it is within the limits, the float row."""
        if self.winner or not self.baseline or self.baseline.is_rejected:
            return self.winner
        is_in_time = self.goal.max_latency_ms is None or self._confirmation.winner is self.baseline
        return self.baseline if is_in_time else None

    def run(self) -> None:
        self.screener.read_patterns([each.checked for each in self.floats])
        sources = self._find_best_float()
        if not self._choose_baseline():
            return
        self.screener.run([self.limit.review(each.checked) for each in sources])
        everyone = self._enter([*self.floats, *self.screener.variants])
        rounds = TABLE_ROUNDS * self.round_seconds(everyone)
        tuning = MAX_FINALISTS * self._tuning_seconds(everyone[0])
        race = PLANNED_ROUNDS * self.round_seconds(everyone[:PLANNED_FIELD])
        self.plan_budget(self.trials.seconds, rounds + tuning + race)
        # The table shows every row against the baseline, so they all play the first rounds.
        self._play_with_baseline(everyone)
        if baseline := self._choose_baseline():
            self._decide(baseline)
            self._score_smallest(baseline)

    def _score_smallest(self, baseline: Tried) -> None:
        """Where float stays, the answer names the smallest variant that is accurate."""
        sound = [each for each in self.screener.variants if each.is_sound]
        if self.recommended is baseline:
            sound.sort(key=lambda each: each.checked.file_bytes)
            any(map(self._is_accurate, sound[:MAX_FINALISTS]))

    def _enter(self, tried: Sequence[Tried]) -> list[Tried]:
        for each in tried:
            # A variant has no name but itself.
            self.trials.tried[each] = each
            self.screenings[each] = Screening("ok")
            self.screening_seconds[each] = each.check_seconds
            self.trials.reject_if_too_large(each)
        return [each for each in tried if each.is_sound]

    def _find_best_float(self) -> list[Tried]:
        """Race and tune the float rows, and return those that the variants start from.

        All get the best row's threads, so that the table compares like with like.
        """
        sources = [*self.floats]
        self._race_floats(sources)
        fastest = next(iter(self._sound_floats()), None)
        if not fastest or not (tuned := self._tune(fastest)):
            return sources
        threads = tuned[0].checked.candidate.threads
        sources = [self._tuner.on_threads(each, threads) for each in sources]
        labels = {tuned[0].checked.label, fastest.checked.label}
        others = [each for each in sources if each.checked.label not in labels]
        self.floats = [*tuned, *others]
        self._race_floats(self.floats)
        return sources

    def _race_floats(self, floats: Sequence[Tried]) -> None:
        sound = self._enter(floats)
        alive = [each for each in sound if not each.is_rejected] or sound
        for number in range(MIN_ROUNDS):
            if len(alive) < 2 or (number and not self.has_time_for(alive, until=FLOATS_UNTIL)):
                return
            alive = self.race.survivors([*self.play_round(alive)])

    def _sound_floats(self) -> list[Tried]:
        """Return those within the limits first, and of those the fastest."""
        scores = self.race.scores()
        sound = [each for each in self.floats if each.is_sound]
        return sorted(sound, key=lambda f: (f.is_rejected, scores.get(f, math.inf)))

    def _choose_baseline(self) -> Tried | None:
        """Return the best float row that can be scored. It changes only if it fails."""
        if not (self.baseline and self.baseline.is_sound):
            sound = self._sound_floats()
            chosen = self.limit.set_baseline(self.workload, [each.checked for each in sound])
            self.baseline = next((each for each in sound if each.checked is chosen), None)
            for each in sound:
                each.checked = self.limit.review(each.checked)
        return self.baseline

    def _play_with_baseline(self, field: Sequence[Tried]) -> None:
        for number in range(TABLE_ROUNDS):
            if not (baseline := self._choose_baseline()):
                return
            others = [each for each in field if each.is_sound and each is not baseline]
            if number >= 2:
                scores = self.race.scores()
                slowest = scores.get(baseline, math.inf) + BEYOND_CHANCE + CLEARLY_SLOWER
                others = [each for each in others if scores.get(each, math.inf) < slowest]
                # The other float rows have had their own race, and lost it.
                others = [each for each in others if each not in self.floats]
            if number and not self.has_time_for([baseline, *others]):
                return
            self.play_round([baseline, *others])

    def _tuning_seconds(self, finalist: Tried) -> float:
        if self.workload.timing.time:
            left = RACING_UNTIL * self.seconds - self.trials.seconds
            return min(TUNING_PART * self.seconds, left)
        return max(MIN_TUNING_SECONDS, TUNING_CHECKS * finalist.check_seconds)

    def _tune(self, finalist: Tried) -> list[Tried]:
        """Return the finalist with better settings, if there are any."""
        tuned, untried = self._tuner.tune(finalist, self._tuning_seconds(finalist), self.fraction)
        self.untried += [" ".join(filter(None, [t, finalist.checked.variant])) for t in untried]
        if tuned and isinstance(finalist, Quantized):
            tuned = finalist.with_settings(tuned)
            self.screener.variants.append(tuned)
        self.finalists[finalist] = tuned
        return self._enter([tuned] if tuned else [])

    def _decide(self, baseline: Tried) -> None:
        variants = [each for each in self.screener.variants if each.is_sound]
        by_size = self.goal.objective == "size"
        if by_size and not baseline.is_rejected:
            most = baseline.checked.file_bytes / SAME_SIZE
            variants = [each for each in variants if each.checked.file_bytes < most]
        for group in self.goal.contests(variants, lambda each: each.checked.file_bytes):
            if len(self.challengers) >= MAX_CONFIRMATIONS or not baseline.is_sound:
                break
            tuned = [new for each in self._finalists(group, baseline) for new in self._tune(each)]
            if tuned:
                self._play_with_baseline(tuned)
            field = [each for each in (*group, *tuned) if not self.finalists.get(each)]
            contenders = [each for each in field if self._may_win(each, baseline)]
            self.contenders += contenders
            accurate = [each for each in contenders if self._is_accurate(each)]
            if challenger := self.challenger(accurate, self.trials.is_out_of_reach):
                self.challengers.append(challenger)
                self._confirm(challenger, baseline, is_smaller=by_size)
            if self.winner:
                return
        has_answer = self.challengers and not by_size
        if self.goal.max_latency_ms is not None and not (baseline.is_rejected or has_answer):
            self._confirm(baseline, baseline, is_smaller=False)

    def _finalists(self, group: Sequence[Tried], baseline: Tried) -> list[Tried]:
        """Return the fastest accurate variants, of those that other settings could let win."""
        scores, found = self.race.scores(), list[Tried]()
        slowest = scores.get(baseline, math.inf) if self._needs_gain(baseline) else math.inf
        # Settings may save memory, and cannot make a file smaller.
        timed = [each for each in group if each in scores and self.trials.fits_file(each)]
        for each in sorted(timed, key=lambda each: (each.is_rejected, scores[each])):
            threads = self._tuner.most_threads(each.checked) / (each.checked.candidate.threads or 1)
            is_hopeless = scores[each] > slowest or self.trials.is_out_of_reach(
                each, max(1, threads)
            )
            if len(found) < MAX_FINALISTS and not is_hopeless and self._is_accurate(each):
                slowest = min(slowest, scores[each] + CLEARLY_SLOWER)
                found.append(each)
        return found

    def _needs_gain(self, baseline: Tried) -> bool:
        """Whether float is an answer too, so that a variant must be faster to be worth it."""
        is_answer = not baseline.is_rejected and self.trials.is_in_time(baseline)
        return is_answer and self.goal.objective != "size"

    def _may_win(self, variant: Tried, baseline: Tried) -> bool:
        scores = self.race.scores()
        if not variant.is_sound or variant.is_rejected or variant not in scores:
            return False
        gain = scores.get(baseline, -math.inf) - scores[variant]
        if baseline.is_rejected or self.goal.objective == "size":
            return True
        return gain >= (math.log(MIN_GAIN) if self._needs_gain(baseline) else 0)

    def _is_accurate(self, variant: Tried) -> bool:
        # One whose first call was slow may not have been scored yet.
        self.limit.score(self.workload, variant.checked)
        variant.checked = self.limit.review(variant.checked)
        return variant.is_sound and self.limit.is_met(variant.checked)

    def _confirm(self, challenger: Tried, baseline: Tried, *, is_smaller: bool) -> None:
        raced, seconds = baseline.measurement, self.confirmation_seconds({challenger, baseline})
        self._confirmation = self.trials.confirm(challenger, baseline, seconds, is_smaller)
        # The other rows pair up with the baseline's generations in the race, so it keeps them.
        ours, theirs = challenger.measurement, baseline.measurement
        if raced and ours and theirs and theirs is not raced:
            fresh = {id(each): each for each in (*ours.generations, *theirs.generations)}.values()
            for generation in fresh:
                generation.index += self.trials.generations
            self.trials.generations = 1 + max((each.index for each in fresh), default=0)
            self.confirming_generations = [*theirs.generations]
            theirs.generations[:0] = raced.generations

    def _leader(self, alive: Sequence[Tried], field: Sequence[Tried]) -> Tried:
        scores = self.race.scores()
        # Under a limit on latency, the faster of two may be the only one that meets it.
        slowest = scores[alive[0]] + (math.log(TIED) if self.goal.max_latency_ms is None else 0)
        tied = (each for each in field if each.is_sound and scores[each] <= slowest)
        return min(tied, key=lambda each: (each.checked.file_bytes, scores[each]), default=alive[0])
