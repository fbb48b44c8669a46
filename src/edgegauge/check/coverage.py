"""Which classes of a quantised classifier some samples bring out.

An improbable class rounds to 0, and a fault in it would not show.
"""

from collections.abc import Sequence

import numpy as np

from edgegauge.check.bounds import MIN_SPAN
from edgegauge.check.expected import quantization_steps
from edgegauge.check.tolerance import TOLERANCES
from edgegauge.formats.facts import Facts
from edgegauge.worker.tensors import Sample

# A handful of samples cannot bring out more.
MAX_CLASSES = 32


class ClassCoverage:
    def __init__(self, facts: Facts, outputs: Sequence[Sample]) -> None:
        softmaxes = {t.name for t in facts.outputs if t.origin and "softmax" in t.origin.operator}
        columns = [
            np.array([each[name].ravel() for each in outputs])
            > MIN_SPAN * TOLERANCES["int8"].steps * step
            for name, step in quantization_steps(facts).items()
            if name in softmaxes and name in outputs[0]
            if all(each[name].size == outputs[0][name].size <= MAX_CLASSES for each in outputs)
        ]
        # A row for each sample, and a column for each class.
        self._shown = np.hstack(columns) if columns else np.ones((len(outputs), 1), bool)

    def fraction(self, chosen: Sequence[int]) -> float:
        return float(self._shown[list(chosen)].any(axis=0).mean())

    def extended(self, chosen: Sequence[int], usable: Sequence[int], limit: int) -> list[int]:
        """With the samples that add most classes, for as long as any adds one."""
        found = list(chosen)
        while len(found) < limit:
            best = max(usable, key=lambda index: self.fraction([*found, index]))
            if self.fraction([*found, best]) == self.fraction(found):
                break
            found.append(best)
        return found
