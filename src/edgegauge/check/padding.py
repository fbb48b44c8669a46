"""Finds the positions of an output that an attention mask marks as padding. No one reads those."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.formats.facts import Facts, Tensor
from edgegauge.worker.tensors import Array, Sample

# The words of a mask's name that tell which value keeps a position. Any other mask may mean either,
# and then every position is judged.
ZERO_KEEPS = {"pad", "padding", "padded"}
ONE_KEEPS = {"attention", "attn", "input", "token", "valid"}


class Padding(NamedTuple):
    """One sample's padding: for some outputs, a mask that broadcasts to their shape."""

    masks: dict[str, Array]

    def blank(self, outputs: Sample) -> Sample:
        """NaN marks the padding, since no comparison looks where the expected value is NaN."""
        blanked = {
            name: np.where(mask, np.nan, outputs[name])
            for name, mask in self.masks.items()
            if _fits(mask, outputs[name])
        }
        return outputs | blanked


def find_padding(
    facts: Facts, tensors: Sequence[Tensor], inputs: Sample, outputs: Sample
) -> Padding:
    """`tensors` are the model's inputs as its file declares them."""
    masks: dict[str, Array] = {}
    declared = {tensor.name: tensor.shape for tensor in facts.outputs}
    for tensor in tensors:
        padded = _padded(tensor, inputs[tensor.name]) if tensor.name in inputs else None
        if padded is None:
            continue
        is_open = tensor.shape and isinstance(tensor.shape[-1], str)
        for name, values in outputs.items():
            sizes = declared.get(name) or ("?",) * values.ndim
            is_same_batch = values.shape[:1] == padded.shape[:1]
            if values.dtype == "O" or len(sizes) != values.ndim or not is_same_batch:
                continue
            # A pooled vector may have as many features as there are tokens, by chance.
            axes = [
                axis
                for axis in range(1, min(3, values.ndim))
                if values.shape[axis] == padded.shape[1]
                and (isinstance(sizes[axis], str) if is_open else axis < values.ndim - 1)
            ]
            if axes and name not in masks:
                other_axes = [axis for axis in range(1, values.ndim) if axis != axes[0]]
                masks[name] = np.expand_dims(padded, other_axes)
    return Padding(masks)


def with_other_padding(
    sample: Sample, tensors: Sequence[Tensor], random: np.random.Generator
) -> Sample:
    """Other tokens where a mask marks padding, which changes no output that anyone reads."""
    result = dict(sample)
    masks = [m for t in tensors if (m := _padded(t, sample[t.name])) is not None]
    for padded in masks:
        for tensor in tensors:
            values, role = sample[tensor.name], tensor.role
            if role and role.kind == "index" and values.shape == padded.shape:
                others = random.integers(role.limit or 1, size=values.shape)
                result[tensor.name] = np.where(padded, others, values).astype(values.dtype)
    return result


def _padded(tensor: Tensor, values: Array) -> Array | None:
    if not tensor.role or tensor.role.kind != "mask" or values.ndim != 2:
        return None
    words = set(re.findall("[a-z]+", f"{tensor.name} {tensor.alias or ''}".lower()))
    is_integer = "int" in tensor.dtype
    if not (words & (ZERO_KEEPS | ONE_KEEPS) or is_integer) or not np.isin(values, (0, 1)).all():
        return None
    padded: Array = values == bool(words & ZERO_KEEPS)
    return padded if padded.any() and not padded.all(axis=1).any() else None


def _fits(mask: Array, values: Array) -> bool:
    pairs = zip(mask.shape, values.shape, strict=False)
    return mask.ndim == values.ndim and all(ours in (1, theirs) for ours, theirs in pairs)
