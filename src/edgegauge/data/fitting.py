"""Fits the values from a user's file to a tensor's shape and type, or says why they do not fit."""

import math

import numpy as np

from edgegauge.data.tensor_files import Values, unknown_kind
from edgegauge.data.values import to_real, to_stored
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor, describe_tensor
from edgegauge.formats.shapes import Shape, default_shape, fits, shape_of
from edgegauge.worker.tensors import Array


def implied_shape(values: Values, tensor: Tensor) -> Shape | None:
    """The shape that these values give to a tensor with open dimensions, if they give one."""
    declared, found = tensor.shape, values.array.shape
    if values.presumed:
        return None
    if declared is None:
        return found if values.shaped else None
    if values.shaped:
        return next((s for s in (found, (1, *found), found[1:]) if fits(s, declared)), None)
    # A bare count fixes one open dimension. A leading one is the batch, which stays as it is.
    open_axes = [
        axis for axis, d in enumerate(declared) if isinstance(d, str) and (axis or not declared[1:])
    ]
    if len(open_axes) != 1:
        return None
    sizes = list(default_shape(tensor))
    sizes[open_axes[0]] = 1
    sizes[open_axes[0]], left_over = divmod(values.array.size, math.prod(sizes) or 1)
    return None if left_over else tuple(sizes)


def split_samples(values: Values, tensor: Tensor, side: str, most: int) -> list[Array]:
    """One array of the tensor's shape, or several if the file holds a stack of them."""
    shape, array = shape_of(tensor), values.array
    size = math.prod(shape)
    if values.shaped:
        wanted = _without_ones(shape)
        is_one = _without_ones(array.shape) == wanted or array.shape == (size,)
        is_stack = array.ndim > 0 and _without_ones(array.shape[1:]) in (wanted, [size])
    else:
        is_one = array.size == size
        # Raw bytes of another type would pass for a stack, so only lines of text can be one.
        is_stack = values.line_length == size
    if is_one:
        return [array.reshape(shape)]
    if values.presumed:
        raise unknown_kind(values.origin)
    if is_stack and array.size:
        stack = array.reshape(-1, *shape)
        if not values.shaped and size > 1 and np.array_equal(stack[0].ravel(), np.arange(size)):
            raise InputError(
                f"{values.origin} starts with 0, 1, 2 and so on, which may be column names or a "
                "sample. Save it without a header, or as .npy."
            )
        return [np.asarray(sample) for sample in stack[:most]]
    holds = (
        describe_tensor(array.dtype.name, array.shape) if values.shaped else f"{array.size} values"
    )
    verb = "takes" if side == "input" else "is"
    advice = ", or leave out --input to generate one" if side == "input" else ""
    raise InputError(
        f'{side} "{tensor.name}" {verb} {tensor.describe()}'
        f"{'' if values.shaped else f' ({size} values)'}, but {values.origin} holds {holds}. "
        f"Pass a tensor of that shape{advice}."
    )


def are_stored(values: Values) -> bool:
    """Integers are a quantised tensor's stored values; anything else is real numbers."""
    if values.typed:
        return values.array.dtype.kind in "iu"
    return bool((values.array == np.rint(values.array)).all())


def as_input(array: Array, values: Values, tensor: Tensor) -> Array:
    if tensor.dtype == "string":
        return _as_strings(array, values, tensor)
    _require_numbers(array, values, tensor)
    if not np.isfinite(array).all():
        raise InputError(f"{values.origin} holds NaN or Inf. Pass finite values.")
    if tensor.quantization and not are_stored(values):
        return to_stored(np.array(array, np.float64), tensor.dtype, tensor.quantization)
    if tensor.quantization and array.dtype.itemsize == 1 and array.dtype != tensor.dtype:
        raise InputError(
            f'{values.origin} holds {array.dtype}, and input "{tensor.name}" takes {tensor.dtype}. '
            f"Pass {tensor.dtype} values, or real ones as floats, which are then quantised."
        )
    with np.errstate(all="ignore"):
        converted = np.array(array).astype(tensor.dtype)
    kept = np.isfinite(converted) if converted.dtype.kind == "f" else converted == array
    if not kept.all():
        advice = (
            "Pass real values as floats in a .npy file" if tensor.quantization else "Correct it"
        )
        raise InputError(
            f'{values.origin} holds {array[~kept].flat[0]:g}, which input "{tensor.name}" of type '
            f"{tensor.dtype} cannot take. {advice}."
        )
    return converted


def as_expected(array: Array, values: Values, tensor: Tensor) -> Array:
    if tensor.dtype == "string":
        return _as_strings(array, values, tensor)
    _require_numbers(array, values, tensor)
    if tensor.quantization and are_stored(values):
        return to_real(np.array(array, np.int64), tensor.quantization)
    return np.array(array, np.float64)


def _as_strings(array: Array, values: Values, tensor: Tensor) -> Array:
    if array.dtype.kind not in "OSU":
        raise InputError(f'{values.origin} holds numbers, and "{tensor.name}" holds strings.')
    texts = [text if isinstance(text, bytes) else text.encode() for text in array.ravel().tolist()]
    return np.array(texts, dtype=object).reshape(array.shape)


def _require_numbers(array: Array, values: Values, tensor: Tensor) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(
            f'{values.origin} holds {array.dtype}, and "{tensor.name}" is {tensor.describe()}. '
            "Save plain numbers."
        )


def _without_ones(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
