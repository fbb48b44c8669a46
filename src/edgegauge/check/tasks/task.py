"""What every task offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Sample


class Task(ABC):
    # The outputs that the task's answer is read from. It vouches for no others.
    outputs: tuple[str, ...]

    @abstractmethod
    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        """Both hold real values, with the same names and layout. Expected NaNs are padding."""
