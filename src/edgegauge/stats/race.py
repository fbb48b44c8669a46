"""Which of many rivals is fastest, when each round of measuring them has a price."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

Rival = TypeVar("Rival", bound=Hashable)

# A rival's spread between rounds starts from this guess, which weighs as much as two rounds.
USUAL_SPREAD, ROUNDS_IN_GUESS = 0.04, 2
# Standard errors behind the leader.
CLEARLY_BEHIND = 2.5
# From the second round on, only this share goes on. It bounds the cost of many near-ties, and
# whoever it drops wrongly is nearly as slow as those that stay.
KEPT_FRACTION, MIN_KEPT = 0.7, 3
SWEEPS = 12


class Race(Generic[Rival]):
    def __init__(self) -> None:
        # Log times, each round from a zero of its own.
        self.rounds: list[Mapping[Rival, float]] = []

    def scores(self) -> dict[Rival, float]:
        """Log times on one scale: a least-squares fit of a term for each rival and each round."""
        return _means(self._levelled())

    def survivors(self, rivals: Sequence[Rival]) -> list[Rival]:
        """Those that may yet be the fastest, the leader first."""
        levelled = self._levelled()
        scores = _means(levelled)
        ranked = sorted((rival for rival in rivals if rival in scores), key=scores.__getitem__)

        def variance(rival: Rival) -> float:
            logs = levelled[rival]
            squares = sum((log - scores[rival]) ** 2 for log in logs)
            guess = ROUNDS_IN_GUESS * USUAL_SPREAD**2
            return (guess + squares) / (ROUNDS_IN_GUESS + len(logs) - 1) / len(logs)

        kept = [
            rival
            for rival in ranked
            if scores[rival] - scores[ranked[0]]
            <= CLEARLY_BEHIND * math.sqrt(variance(rival) + variance(ranked[0]))
        ]
        if len(self.rounds) > 1:
            return kept[: max(MIN_KEPT, math.ceil(KEPT_FRACTION * len(ranked)))]
        return kept

    def _levelled(self) -> dict[Rival, list[float]]:
        rounds = [each for each in self.rounds if each]
        levels, levelled = [0.0] * len(rounds), dict[Rival, list[float]]()
        for _ in range(SWEEPS):
            levelled = {}
            for level, logs in zip(levels, rounds, strict=True):
                for rival, log in logs.items():
                    levelled.setdefault(rival, []).append(log - level)
            means = _means(levelled)
            levels = [statistics.fmean(logs[r] - means[r] for r in logs) for logs in rounds]
        return levelled


def _means(logs: Mapping[Rival, Sequence[float]]) -> dict[Rival, float]:
    return {rival: statistics.fmean(each) for rival, each in logs.items()}
