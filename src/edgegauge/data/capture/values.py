"""The inputs of a recorded call. Only this part of reading a capture needs NumPy."""

import math
from pathlib import Path

import numpy as np

from edgegauge import limits
from edgegauge.data.capture.folder import Call
from edgegauge.data.capture.lines import REMEDY, StoredTensor
from edgegauge.errors import InputError
from edgegauge.formats.shapes import NUMERIC
from edgegauge.worker.tensors import STRING, Array, decode


def read_values(call: Call) -> list[Array]:
    """Return an array for each input of a call that has values."""
    return [_read_tensor(call.values_file, tensor) for tensor in call.line.inputs]


def _read_tensor(path: Path, tensor: StoredTensor) -> Array:
    assert tensor.offset is not None
    if tensor.dtype not in (*NUMERIC, STRING):
        raise InputError(f'input "{tensor.name}" is {tensor.dtype}, which edgegauge cannot feed.')
    if tensor.size > limits.TENSOR_BYTES:
        raise InputError(
            f'input "{tensor.name}" takes {limits.describe_bytes(tensor.size)}, and the limit for '
            f"one tensor is {limits.describe_bytes(limits.TENSOR_BYTES)}."
        )
    try:
        stored = np.fromfile(path, np.uint8, tensor.size, offset=tensor.offset)
        is_text = tensor.dtype == STRING
        values = decode(STRING, stored.data) if is_text else stored.view(tensor.dtype)
        if stored.size != tensor.size or values.size != math.prod(tensor.shape):
            raise ValueError
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. {REMEDY}") from None
    except ValueError:
        raise InputError(f"{path} lacks values that its list of calls names. {REMEDY}") from None
    return values.reshape(tensor.shape)
