"""Reads recordings, as one channel at a given sample rate."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

BLOCK_VALUES = 2**20


class Header(NamedTuple):
    rate: int
    channels: int
    samples: int

    def samples_at(self, rate: int) -> int:
        return -(-self.samples * rate // self.rate)


def read_header(path: Path, rate: int | None) -> Header:
    """`rate` is the one it will be read at. An InputError's text follows the file's name."""
    with _opened(path) as file:
        header = Header(file.samplerate, file.channels, file.frames)
    lowest, highest = limits.SAMPLE_RATES
    if not lowest <= header.rate <= highest:
        raise InputError(
            f"has a sample rate of {header.rate} Hz. Resample it to between {lowest} and {highest}."
        )
    if max(header.samples, header.samples_at(rate or header.rate)) > limits.RECORDING_SAMPLES:
        minutes = limits.RECORDING_SAMPLES // max(header.rate, rate or 0) // 60
        raise InputError(f"is longer than the limit of {minutes} minutes at its rate. Cut it.")
    return header


def read_waveform(path: Path, header: Header, rate: int) -> Array:
    """Return the mean of the channels, on a scale of -1 to 1."""
    blocks = []
    with _opened(path) as file:
        size = BLOCK_VALUES // header.channels
        while len(block := file.read(size, "float32", always_2d=True)):
            blocks.append(block.mean(1))
    if not blocks:
        raise InputError("holds no sound. Record it again.")
    samples: Array = np.concatenate(blocks)
    if not np.isfinite(samples).all():
        raise InputError("holds NaN or Inf. Save it again.")
    if rate == header.rate:
        return samples
    from scipy.signal import resample_poly

    common = math.gcd(rate, header.rate)
    return np.asarray(resample_poly(samples, rate // common, header.rate // common), np.float32)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        # By descriptor, since the library takes the suffix .raw to mean that there is no header.
        with path.open("rb") as raw, soundfile.SoundFile(os.dup(raw.fileno())) as file:
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"cannot be read as sound ({cause}). Save it as WAV or FLAC.") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
