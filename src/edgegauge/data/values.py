"""Between real numbers and the values that a tensor stores."""

import numpy as np

from edgegauge.formats.facts import Quantization
from edgegauge.worker.tensors import Array


def to_real(stored: Array, quantization: Quantization | None) -> Array:
    if quantization is None or stored.dtype.kind not in "iu":
        return stored
    return (stored.astype(np.float64) - quantization.zero_point) * quantization.scale


def to_narrow_real(stored: Array, quantization: Quantization | None) -> Array:
    """In float32 where that holds the stored type. A float32 array is not copied."""
    if stored.dtype == "O":
        return stored
    real = stored.astype(np.promote_types(stored.dtype, np.float32), copy=False)
    if quantization and stored.dtype.kind in "iu":
        real -= quantization.zero_point
        real *= quantization.scale
    return real


def to_stored(real: Array, dtype: str, quantization: Quantization | None) -> Array:
    """Rounds and clips, as a converter does."""
    if dtype == "string" or real.dtype == dtype:
        return real
    if np.dtype(dtype).kind in "iu" and (quantization or real.dtype.kind == "f"):
        if quantization:
            real = real / quantization.scale + quantization.zero_point
        real = np.rint(real.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(real).astype(dtype)


def image_size_of(shape: tuple[int, ...], layout: str) -> tuple[int, int, int]:
    return shape[layout.index("H")], shape[layout.index("W")], shape[layout.index("C")]
