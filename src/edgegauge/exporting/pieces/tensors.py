"""Between real numbers, stored values and files of tensors."""

from typing import Any

import numpy as np

from edgegauge.worker.tensors import Array


def quantize(real: Array, dtype: str, scale: float = 1, zero_point: int = 0) -> Array:
    steps = np.rint(real / scale + zero_point).astype(np.float64)
    return np.array(steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype, order="C")


def dequantize(stored: Array, scale: float, zero_point: int) -> Array:
    return (stored.astype(np.float64) - zero_point) * scale


def read_tensors(path: str, dtypes: dict[str, Any]) -> dict[str, Array]:
    """Read an .npz with an array for each input, or an .npy for a model with one input."""
    found = np.load(path)
    arrays = {next(iter(dtypes)): found} if isinstance(found, np.ndarray) else dict(found)
    if missing := dtypes.keys() - arrays.keys():
        raise ValueError(f"{path} lacks {sorted(missing)}. Pass an .npz with all the inputs.")
    # Real numbers for an integer input are refused, since a cast would not quantise them.
    return {name: arrays[name].astype(dtype, "C", "same_kind") for name, dtype in dtypes.items()}
