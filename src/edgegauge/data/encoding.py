"""What turns a sentence or a recording into a model's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from edgegauge.formats.shapes import Shape
from edgegauge.record.export import Steps
from edgegauge.worker.tensors import Sample

Item = TypeVar("Item")


class Encoded(NamedTuple):
    sample: Sample
    # The shapes without the padding, if the model allows them and padding may change its answer.
    own_shapes: dict[str, Shape] | None = None


class Encoder(ABC, Generic[Item]):
    """Each method raises InputError. One about an item has a text that follows the item's name."""

    # The inputs that it fills.
    names: list[str]

    @abstractmethod
    def shapes_for(self, items: Sequence[Item]) -> dict[str, Shape]:
        """Return the shapes that hold the longest item, for inputs whose length is open."""

    @abstractmethod
    def encode(self, item: Item, shapes: Mapping[str, Shape]) -> Encoded:
        """Return one call's inputs. What does not fit is cut off."""

    def pieces(self, item: Item, shapes: Mapping[str, Shape]) -> Iterator[Sample]:
        """Yield the inputs of as many calls as the item needs."""
        yield self.encode(item, shapes).sample

    @abstractmethod
    def describe(self, *, own_lengths: bool = False) -> str:
        """Say what was done to the items so far, and what was assumed."""

    @abstractmethod
    def steps(self) -> Steps:
        """Return what another program must do to get the same inputs."""

    @property
    def warning(self) -> str | None:
        """What was lost of the items so far, if a score may suffer from it."""
        return None

    def seconds_in(self, shapes: Mapping[str, Shape]) -> float | None:
        """Return how much sound one call takes."""
        return None
