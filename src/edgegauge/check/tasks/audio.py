"""The signal-to-noise ratio of a waveform, with the difference as the noise."""

import math
from collections.abc import Sequence

import numpy as np

from edgegauge.check.reductions import chunks
from edgegauge.check.tasks.task import Task, pairs_of
from edgegauge.record.check import Agreement
from edgegauge.worker.tensors import Sample

# In dB. 8-bit companded telephone speech has about 35, and below 15 the noise is plain to hear.
MIN_SAME_DB, MAX_DIFFERENT_DB = 30, 15
# Float32 holds no more, and the record cannot hold infinity.
MAX_DB = 150


class Audio(Task):
    def __init__(self, output: str) -> None:
        self.outputs = (output,)

    def agreement(self, expected: Sequence[Sample], actual: Sequence[Sample]) -> Agreement:
        signal = noise = 0.0
        for pair in pairs_of(self.outputs[0], expected, actual):
            for ours, theirs in chunks(*pair):
                kept = np.isfinite(ours)
                signal += float(np.square(ours[kept]).sum())
                noise += float(np.square(ours[kept] - theirs[kept]).sum())
        if not signal:
            return Agreement(task="audio", value=None, agrees=None, summary="silence")
        ratio = 10 * math.log10(signal / noise) if 0 < noise < math.inf else -MAX_DB
        decibels = min(ratio, MAX_DB) if noise else MAX_DB
        return Agreement(
            task="audio",
            value=decibels,
            agrees=False if decibels < MAX_DIFFERENT_DB else decibels >= MIN_SAME_DB or None,
            summary=f"SNR {decibels:.0f} dB" if noise else "same waveform",
        )
