"""A labelled data set: names and labels in memory, and the samples left where they are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from edgegauge.record.accuracy import Unmatched
from edgegauge.worker.tensors import Sample


@dataclass
class Dataset:
    source: str
    count: int
    # By heading. A list may have several columns, and only the model tells which one is meant.
    columns: dict[str, list[str]] = field(default_factory=dict)
    # Either files, each with the name that the user knows it by; an absent one has no path.
    names: list[str] = field(default_factory=list)
    paths: list[str | None] = field(default_factory=list)
    # Or arrays: given a size, this yields stacks of that many samples by their names.
    read_stacks: Callable[[int], Iterator[Sample]] | None = None
    # Or texts: each is one sentence, or a pair.
    texts: list[tuple[str, ...]] = field(default_factory=list)
    # Which of a table's columns were taken for what.
    method: str = ""
    # Other files that hold its labels.
    companions: list[str] = field(default_factory=list)
    # For detection: the annotations, with `images` in the order of the files.
    coco: dict[str, Any] | None = None
    # For segmentation: each file's mask, where it has one.
    masks: list[str | None] = field(default_factory=list)
    unmatched: Unmatched | None = None

    @property
    def task(self) -> Literal["classify", "detect", "segment"]:
        return "detect" if self.coco else "segment" if self.masks else "classify"

    def name_of(self, index: int) -> str:
        return self.names[index] if self.names else f"sample {index}"
