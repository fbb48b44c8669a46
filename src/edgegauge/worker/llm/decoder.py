"""What a language model's adapter implements.

A sample holds `ids`, the whole sequence so far, and `start`. With a start of 0 a call is a prefill
of all the ids. Otherwise the cache holds those before it, and a call decodes the rest one by one.
"""

from __future__ import annotations

from abc import abstractmethod

from edgegauge.worker.adapter import Adapter, Job, Option, Sample, UnsupportedError
from edgegauge.worker.tensors import Array

CONTEXT = Option("context", "the tokens to allocate the cache for", kind="count")


class Decoder(Adapter):
    # A call fills the cache, which `set_inputs` has to undo.
    overwrites_inputs = True
    # The most tokens that `feed_for_all` gets in one call, or None for a whole passage.
    block_tokens: int | None = 128

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._cached: list[int] = []
        self.invoke = self._call

    @abstractmethod
    def clear(self) -> None:
        """Empties the cache."""

    @abstractmethod
    def feed(self, ids: list[int]) -> Array:
        """Appends the tokens, and returns the last one's logits. They last until the next call."""

    def feed_for_all(self, ids: list[int]) -> Array:
        """With a row of logits for each token, or only the last where the model gives no more."""
        return self.feed(ids)[None]

    def tokenize(self, text: str) -> list[int]:
        raise UnsupportedError("it has no tokenizer.json; name its checkpoint with --reference")

    def reset(self) -> None:
        self.clear()
        self._cached = []

    def set_inputs(self, sample: Sample) -> None:
        self._ids, self._start = sample["ids"].tolist(), int(sample["start"])
        if not self._start or self._cached != self._ids[: self._start]:
            self.reset()
            if self._start:
                self.feed(self._ids[: self._start])

    def read_outputs(self) -> Sample:
        return {"logits": self._logits.copy()}

    def _call(self) -> None:
        if self._start:
            for token in self._ids[self._start :]:
                self._logits = self.feed([token])
        else:
            self._logits = self.feed(self._ids)
        self._cached = self._ids
