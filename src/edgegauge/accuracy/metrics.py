"""What every way of marking a model's answers offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from edgegauge.accuracy.inference import Predictions
from edgegauge.record.accuracy import Accuracy, Difference
from edgegauge.stats.proportions import jackknife, paired_figures

JACKKNIFE_GROUPS = 10


class Metrics(ABC):
    @abstractmethod
    def take(self, predictions: Predictions) -> None: ...

    @abstractmethod
    def accuracy(self) -> Accuracy: ...

    @property
    @abstractmethod
    def scored(self) -> list[int]:
        """The places in the data set of the samples that count."""

    @abstractmethod
    def figure(self, samples: Sequence[int]) -> float:
        """The main figure on some of those, from 0 to 1."""

    @property
    def telling(self) -> int:
        """How many of those could show a loss. An image with nothing to detect cannot."""
        return len(self.scored)

    @property
    def chance(self) -> float:
        """The main figure that the same answers would get with the labels shuffled."""
        return 0.0

    def against(self, other: "Metrics", baseline: str, comparisons: int) -> Difference | None:
        if self.scored != other.scored:
            return None
        difference = self.figure(self.scored) - other.figure(self.scored)
        gaps = [a - b for a, b in zip(self._without_each, other._without_each, strict=True)]
        found = paired_figures(difference, gaps, comparisons)
        return Difference(baseline=baseline, **found._asdict())

    def interval(self, whole: float) -> tuple[float | None, float | None]:
        if not (spread := jackknife(whole, self._without_each)):
            return None, None
        return max(0, whole - spread.half_width), min(1, whole + spread.half_width)

    @cached_property
    def _without_each(self) -> list[float]:
        scored = self.scored
        groups = min(JACKKNIFE_GROUPS, len(scored))
        kept = ([each for n, each in enumerate(scored) if n % groups != g] for g in range(groups))
        return [self.figure(samples) for samples in kept if samples]
