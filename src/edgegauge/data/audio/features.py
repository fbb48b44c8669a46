"""Mel spectrograms as Whisper and Kaldi compute them. Each has one row for each 10 ms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgegauge.worker.tensors import Array

ROWS_A_SECOND = 100
WHISPER_RATE, WHISPER_WINDOW, WHISPER_STEP, WHISPER_ROWS = 16000, 400, 160, 3000
# In powers of ten: how far below its loudest value a spectrogram is cut off.
WHISPER_RANGE = 8
KALDI_WINDOW_MS, KALDI_LOWEST_HZ, KALDI_PREEMPHASIS = 25, 20, 0.97
# So that a long recording's overlapping windows are never all in memory.
ROWS_AT_ONCE = 4096


def whisper_log_mel(samples: Array, bands: int) -> Array:
    """`samples` are at 16 kHz, and already padded to the model's length."""
    padded = np.pad(samples.astype(np.float64), WHISPER_WINDOW // 2, "reflect")
    windows = sliding_window_view(padded, WHISPER_WINDOW)[::WHISPER_STEP][:-1]
    power = np.abs(np.fft.rfft(windows * np.hanning(WHISPER_WINDOW + 1)[:-1])) ** 2
    edges = _slaney_edges(bands, WHISPER_RATE / 2)
    filters = _triangles(np.fft.rfftfreq(WHISPER_WINDOW, 1 / WHISPER_RATE), edges)
    logs = np.log10(np.maximum(power @ (filters * 2 / (edges[2:] - edges[:-2])), 1e-10))
    return np.asarray((np.maximum(logs, logs.max() - WHISPER_RANGE) + 4) / 4, np.float32)


def kaldi_rows(samples: int, rate: int) -> int:
    return max(0, 1 + (samples - rate * KALDI_WINDOW_MS // 1000) // (rate // ROWS_A_SECOND))


def kaldi_fbank(samples: Array, rate: int, bands: int) -> Array:
    """Use the defaults of compute-fbank-feats without dither, on the scale of 16-bit samples."""
    length = rate * KALDI_WINDOW_MS // 1000
    size = 1 << (length - 1).bit_length()
    lowest, highest = _kaldi_mel(np.array([KALDI_LOWEST_HZ, rate / 2]))
    edges = np.linspace(lowest, highest, bands + 2)
    filters = _triangles(_kaldi_mel(np.fft.rfftfreq(size, 1 / rate)), edges)
    povey = np.hanning(length) ** 0.85
    windows = sliding_window_view(samples, length)[:: rate // ROWS_A_SECOND]
    rows = np.empty((len(windows), bands), np.float32)
    for start in range(0, len(windows), ROWS_AT_ONCE):
        part = windows[start : start + ROWS_AT_ONCE].astype(np.float64) * 2**15
        part -= part.mean(1, keepdims=True)
        part -= KALDI_PREEMPHASIS * np.hstack([part[:, :1], part[:, :-1]])
        energy = np.abs(np.fft.rfft(part * povey, size)) ** 2 @ filters
        rows[start : start + ROWS_AT_ONCE] = np.log(np.maximum(energy, np.finfo(np.float32).eps))
    return rows


def _triangles(places: Array, edges: Array) -> Array:
    """Return each place's weight in each band. A band rises and falls over three edges."""
    rising = (places[:, None] - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - places[:, None]) / (edges[2:] - edges[1:-1])
    return np.asarray(np.maximum(0, np.minimum(rising, falling)))


def _kaldi_mel(hertz: Array) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))


def _slaney_edges(bands: int, highest: float) -> Array:
    """Return them in hertz. The scale is linear up to 1 kHz, which is 15 mels, and then a log."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(highest / 1000) / step, bands + 2)
    return np.asarray(np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15))))
