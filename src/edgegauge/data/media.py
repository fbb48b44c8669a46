"""The sentences or the recordings that the user gave for one input."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from edgegauge import limits
from edgegauge.data.encoding import Encoder
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import bytes_of, shape_of
from edgegauge.worker.tensors import Sample


@dataclass
class Media:
    kind: Literal["text", "audio"]
    # The input that the user named, or "".
    name: str
    files: list[Path] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
    # Which of a table's columns the texts are from.
    columns: str = ""
    # Known once the model's shapes are.
    encoder: Encoder[Any] | None = None

    def add(self, path: Path, items: Sequence[Any], columns: str = "") -> None:
        if not items:
            raise InputError(f"{path} holds no text. Write one sentence a line.")
        self.files.append(path)
        self.items += items
        self.columns = self.columns or columns

    @property
    def names(self) -> list[str]:
        return self.encoder.names if self.encoder else []

    def samples(self, tensors: Sequence[Tensor], most: int) -> tuple[list[Sample], set[int], bool]:
        """Return the samples, those that begin an item, and whether some were left out."""
        assert self.encoder
        shapes = {tensor.name: shape_of(tensor) for tensor in tensors}
        size = sum(bytes_of(tensor) for tensor in tensors if tensor.name in self.names)
        most = min(most, max(1, limits.SAMPLE_SET_BYTES // max(1, size)))
        samples: list[Sample] = []
        starts: set[int] = set()
        for number, item in enumerate(self.items, 1):
            if len(samples) == most:
                return samples, starts, True
            starts.add(len(samples))
            try:
                for sample in self.encoder.pieces(item, shapes):
                    if len(samples) == most:
                        return samples, starts, True
                    samples.append(sample)
            except InputError as error:
                called = item if self.kind == "audio" else f"text {number} of {self.files[0]}"
                raise InputError(f"{called} {error}") from None
        return samples, starts, False

    def describe(self, name: str) -> str:
        assert self.encoder
        more = f" and {len(self.files) - 1} more" if self.files[1:] else ""
        files = f"{self.files[0].name}{more}"
        if self.kind == "audio" and name != self.names[0]:
            return f"to go with {files}"
        return f"{files}: {', '.join(filter(None, [self.columns, self.encoder.describe()]))}"
