"""Recordings, as `data/audio` reads and cuts them."""

from collections.abc import Iterator

import numpy as np
import soundfile
from scipy.signal import resample_poly

from edgegauge.worker.tensors import Array


def read_sound(path: str, rate: int) -> Array:
    """Return the mean of the channels at this sample rate, on a scale of -1 to 1."""
    channels, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return np.asarray(resample_poly(channels.mean(1), rate, own_rate), np.float32)


def windows(rows: Array, size: int, context: int = 0) -> Iterator[tuple[Array, int]]:
    """Yield `size` rows at a time, padded with zeros, and how many of them are no padding.

    Each window starts with the last `context` rows of the one before.
    """
    rest = [(0, 0)] * (rows.ndim - 1)
    padded = np.pad(rows, [(context, size), *rest])
    for start in range(0, len(rows), size - context):
        yield padded[start : start + size], min(size, context + len(rows) - start)
