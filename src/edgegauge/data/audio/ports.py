"""Which axes of an input hold sound, and which other inputs go with it."""

import re
from collections.abc import Sequence

from edgegauge.formats.facts import Tensor


def name_words(tensor: Tensor) -> set[str]:
    return set(re.findall("[a-z]+", f"{tensor.name} {tensor.alias or ''}".lower()))


def value_axes(tensor: Tensor) -> list[int]:
    """Return the axes of a declared shape that are neither of size 1 nor an open batch."""
    shape = tensor.shape or ()
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    return axes[1:] if axes[1:] and isinstance(shape[0], str) else axes


def may_hold_sound(tensor: Tensor) -> bool:
    is_signal = "float" in tensor.dtype or tensor.dtype == "int16" or bool(tensor.quantization)
    is_free = not tensor.role or tensor.role.kind in ("values", "picture")
    return is_signal and is_free and bool(value_axes(tensor))


def rate_input(tensors: Sequence[Tensor]) -> Tensor | None:
    """Return the input through which a model is told the sample rate."""
    for tensor in tensors:
        words = name_words(tensor)
        is_rate = {"sr", "samplerate"} & words or (
            "rate" in words and {"sample", "sampling"} & words
        )
        if is_rate and tensor.role and tensor.role.kind == "fixed":
            return tensor
    return None
