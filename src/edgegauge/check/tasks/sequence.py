"""The same sequence after greedy decoding."""

import itertools
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Hamming, Levenshtein

from edgegauge.check.tasks.choices import Scores
from edgegauge.check.tasks.task import Task, pairs_of, percent
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# With more ties than this lost, the inputs are too ambiguous to show agreement.
MIN_SAME = 0.9


class Decoding(Task):
    def __init__(self, output: str, scores: Scores, *, is_ctc: bool, blank: int | None) -> None:
        """With `is_ctc`, positions are frames, and repeats and blanks are dropped."""
        self.outputs, self._scores = (output,), scores
        self._is_ctc, self._blank = is_ctc, blank

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        same, total, is_overturned = 0, 0, False
        for pair in pairs_of(self.outputs[0], expected, actual):
            found = self._scores.choices(*pair)
            untied = np.where(found.is_tied, found.expected, found.actual)
            ours, theirs, firm = (
                self._decode(ids[found.is_kept]) for ids in (found.expected, found.actual, untied)
            )
            length = max(len(ours), len(theirs))
            distance = Levenshtein.distance if self._is_ctc else Hamming.distance
            same, total = same + length - distance(ours, theirs), total + length
            is_overturned |= firm != ours and theirs != ours
        if not total:
            return Agreement(task="sequence", value=None, agrees=None, summary="nothing decoded")
        whole, part = ("text", "characters") if self._is_ctc else ("sequence", "tokens")
        return Agreement(
            task="sequence",
            value=same / total,
            agrees=False if is_overturned else same >= MIN_SAME * total or None,
            summary=f"same {whole}" if same == total else f"{percent(same / total)} of {part}",
        )

    def untested(self, expected: Sequence[Sample]) -> str | None:
        is_silent = self._is_ctc and not any(map(self.symbols, expected))
        return "the reference decodes no text from any input" if is_silent else None

    def symbols(self, outputs: Sample) -> list[int]:
        values = outputs[self.outputs[0]]
        found = self._scores.choices(values, values)
        return self._decode(found.expected[found.is_kept])

    def _decode(self, ids: Array) -> list[int]:
        if not self._is_ctc:
            return [*ids.tolist()]
        symbols = [token for token, _ in itertools.groupby(ids.tolist()) if token != self._blank]
        # Where the blank is unknown, the same class in every frame is the blank.
        return [] if self._blank is None and not symbols[1:] else symbols
