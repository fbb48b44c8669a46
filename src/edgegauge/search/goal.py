"""What a search makes least, and within which limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from edgegauge.record.limits import Limits
from edgegauge.record.tuning import Objective

Entrant = TypeVar("Entrant")

# Files this close in size hold the same weights in another wrapping, so speed decides among them.
SAME_SIZE = 1.03
# Each further confirmation is another chance for an interval to meet a limit by luck.
MAX_CONFIRMATIONS = 3


@dataclass(frozen=True)
class Goal:
    objective: Objective = "median"
    limits: Limits | None = None

    @property
    def timed(self) -> Objective:
        """What is timed."""
        return "median" if self.objective == "size" else self.objective

    @property
    def max_latency_ms(self) -> float | None:
        return self.limits.latency_ms if self.limits else None

    @property
    def wants_small(self) -> bool:
        """Whether a slower row may win by its size or its memory."""
        limits = self.limits or Limits()
        return self.objective == "size" or (limits.size_bytes, limits.memory_bytes) != (None, None)

    def contests(
        self, entrants: Iterable[Entrant], size_of: Callable[[Entrant], int]
    ) -> list[list[Entrant]]:
        """Return groups in order of merit. The first group with a confirmed leader wins."""
        if self.objective != "size":
            return [list(entrants)]
        groups: list[list[Entrant]] = []
        for each in sorted(entrants, key=size_of):
            if not groups or size_of(each) > SAME_SIZE * size_of(groups[-1][0]):
                groups.append([])
            groups[-1].append(each)
        return groups
