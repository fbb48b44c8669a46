"""What every task offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample


class Task(ABC):
    # The outputs that the task's answer is read from. It vouches for no others.
    outputs: tuple[str, ...]
    # Whether they are a list of detections, whose order and length may differ.
    is_list = False

    @abstractmethod
    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        """Both hold real values, with the same names and layout. Expected NaNs are padding."""

    def untested(self, expected: Sequence[Sample]) -> str | None:
        """Say which decision the reference made on none of the samples, if there is one."""
        return None

    def unread(self, expected: Sample) -> Sample:
        """Mark, for some outputs, the values that are no part of this sample's answer."""
        return {}


def pairs_of(
    output: str, expected: Sequence[Sample], actual: Sequence[Sample]
) -> Iterator[tuple[Array, Array]]:
    for ours, theirs in zip(expected, actual, strict=True):
        yield ours[output], theirs[output]


def percent(fraction: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * fraction) / 10:g}%"
