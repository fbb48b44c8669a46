"""Which of many rivals is fastest, when each round of measuring them has a price."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

Rival = TypeVar("Rival", bound=Hashable)

# A rival's spread between rounds starts from this guess, which weighs as much as two rounds.
USUAL_SPREAD, ROUNDS_IN_GUESS = 0.04, 2
# Standard errors behind the leader.
CLEARLY_BEHIND = 2.5
# From the second round on, only this fraction goes on. It bounds the cost of many near-ties, and
# whoever it drops wrongly is nearly as slow as those that stay.
KEPT_FRACTION, MIN_KEPT = 0.7, 3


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
        cells = [(n, rival, log) for n, logs in enumerate(rounds) for rival, log in logs.items()]
        rivals = list(dict.fromkeys(rival for _, rival, _ in cells))
        if not cells:
            return {}
        design = np.zeros((len(cells), len(rounds) + len(rivals)))
        for row, (n, rival, _) in zip(design, cells, strict=True):
            row[[n, len(rounds) + rivals.index(rival)]] = 1
        # Only differences are determined, so the first round sets the zero.
        terms = np.linalg.lstsq(design[:, 1:], [log for _, _, log in cells])[0]
        levels, levelled = [0.0, *terms.tolist()], dict[Rival, list[float]]()
        for n, rival, log in cells:
            levelled.setdefault(rival, []).append(log - levels[n])
        return levelled


def _means(logs: Mapping[Rival, Sequence[float]]) -> dict[Rival, float]:
    return {rival: statistics.fmean(each) for rival, each in logs.items()}
