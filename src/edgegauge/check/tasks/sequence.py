"""The same sequence after greedy decoding."""

import difflib
import itertools
from collections.abc import Sequence

import numpy as np

from edgegauge.check.tasks.choices import Scores
from edgegauge.check.tasks.task import Task, pairs_of, percent
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Array, Sample

# With more ties than this lost, the inputs are too ambiguous to show agreement.
MIN_SAME = 0.9
# A CTC model gives its blank for at least this fraction of the frames.
MIN_BLANK_FRACTION = 0.3


class Decoding(Task):
    def __init__(self, output: str, scores: Scores, *, is_ctc: bool) -> None:
        """With `is_ctc`, positions are frames, and repeats and blanks are dropped."""
        self.outputs, self._scores, self._is_ctc = (output,), scores, is_ctc

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        found = [self._scores.choices(*p) for p in pairs_of(self.outputs[0], expected, actual)]
        blank = _blank([each.expected[each.is_kept] for each in found]) if self._is_ctc else None
        same, total, is_overturned = 0, 0, False
        for each in found:
            untied = np.where(each.is_tied, each.expected, each.actual)
            ours, theirs, firm = (
                self._decode(ids[each.is_kept], blank)
                for ids in (each.expected, each.actual, untied)
            )
            same += self._count_same(ours, theirs)
            total += max(len(ours), len(theirs))
            is_overturned |= firm != ours and theirs != ours
        if not total:
            return Agreement(task="sequence", value=None, agrees=None, summary="nothing decoded")
        return Agreement(
            task="sequence",
            value=same / total,
            agrees=False if is_overturned else same >= MIN_SAME * total or None,
            summary="same sequence" if same == total else f"{percent(same / total)} of tokens",
        )

    def _decode(self, ids: Array, blank: int | None) -> list[int]:
        if not self._is_ctc:
            return [*ids.tolist()]
        return [token for token, _ in itertools.groupby(ids.tolist()) if token != blank]

    def _count_same(self, ours: list[int], theirs: list[int]) -> int:
        if not self._is_ctc or ours == theirs:
            return sum(a == b for a, b in zip(ours, theirs, strict=True))
        blocks = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
        return sum(block.size for block in blocks)


def _blank(sequences: Sequence[Array]) -> int | None:
    tokens, counts = np.unique(np.concatenate(sequences), return_counts=True)
    if not tokens.size or counts.max() < MIN_BLANK_FRACTION * counts.sum():
        return None
    return int(tokens[counts.argmax()])
