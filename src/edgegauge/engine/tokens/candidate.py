"""What checking a language model on one runtime found, and which such rows compare."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import TargetSession
from edgegauge.formats.llm.weights import Weights
from edgegauge.record.llm import LanguageResult
from edgegauge.record.schema import Row
from edgegauge.sources.language_model import LanguageModel

# Rows are of like quality up to this factor and this distance from their group's lowest divergence.
# 0.03 is about 3% of perplexity.
LIKE_FACTOR, LIKE_DISTANCE = 2.0, 0.03


@dataclass(frozen=True, eq=False)
class LanguageCandidate(CheckedCandidate):
    # The files that ran.
    model: LanguageModel | None = None
    result: LanguageResult = field(default_factory=LanguageResult)
    # What its checkpoint is converted to.
    weights: Weights | None = None
    # A text for each of the check's tests that could not be made.
    untested: tuple[str, ...] = ()
    # False where all the rows have the same number of threads.
    names_threads: bool = False

    @property
    def label(self) -> str:
        text = replace(self.candidate, threads=1).text
        if self.names_threads:
            text += f",threads={self.candidate.threads or 'auto'}"
        return f"{text} {self.variant}" if self.variant else text

    @property
    def is_slow_build(self) -> bool:
        return bool(self.result.missing_instruction_sets)

    def new_row(self, session: TargetSession) -> Row:
        row = super().new_row(session)
        row.llm, row.arithmetic = copy.deepcopy(self.result), None
        row.file_bytes = self.model.facts.bytes if self.model else None
        return row


def of_like_quality(passed: Sequence[LanguageCandidate]) -> list[list[LanguageCandidate]]:
    """Return groups of similar divergence, the closest to the reference first."""
    keys: dict[LanguageCandidate, object] = {}
    lowest: dict[str | None, float] = {}
    for each in sorted(passed, key=lambda each: each.result.kl or 0):
        if (kl := each.result.kl) is not None:
            reference = each.check.reference
            if kl > LIKE_FACTOR * lowest.setdefault(reference, kl) + LIKE_DISTANCE:
                lowest[reference] = kl
            keys[each] = reference, lowest[reference]
    # One without a divergence joins another that ran the same file, or those with its bits.
    by_file = {each.model.files.sha256: key for each, key in keys.items() if each.model}
    for each in passed:
        if each not in keys and each.model:
            keys[each] = by_file.get(each.model.files.sha256, ("unchecked", each.model.facts.bits))
    groups: dict[object, list[LanguageCandidate]] = {}
    for each, key in keys.items():
        # A slow build is ranked only against others of its own runtime.
        runtimes = {other.candidate.runtime.name for other in keys if keys[other] == key}
        groups.setdefault((key, each.is_slow_build and len(runtimes) > 1), []).append(each)
    return [sorted(group, key=passed.index) for group in groups.values()]
