"""A .pt2 file's example as the default input: it is valid where generated values may not be."""

from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.check.effort import FULL
from edgegauge.formats.facts import Tensor
from edgegauge.formats.pytorch.example import read_example
from edgegauge.sources.model import Model
from edgegauge.worker.tensors import Array, Sample

ORIGIN = "the example that it was exported with"


class Example(NamedTuple):
    # What one lacks is generated.
    samples: Sequence[Sample] = ()

    def describe(self, tensor: Tensor) -> str | None:
        """Return where an input's values come from, or None if they are all generated."""
        if not self.samples or tensor.name not in self.samples[0]:
            return None
        return ORIGIN if tensor.name in self.samples[-1] else f"{ORIGIN}, then generated images"


def find_example(model: Model, tensors: Sequence[Tensor]) -> Example:
    """`tensors` have their final shapes. An example of other shapes is not used."""
    arrays = read_example(model.path) if model.facts.format == "pt2" else []
    if [(a.shape, a.dtype.name) for a in arrays] != [(t.shape, t.dtype) for t in tensors]:
        return Example()
    has_content = not all(map(_is_constant, arrays))
    first = {
        tensor.name: values
        for tensor, values in zip(tensors, arrays, strict=True)
        if not _is_placeholder(tensor, values, has_content=has_content)
    }
    # One sample reveals fewer faults than several, and any image is a valid one.
    others = {t.name: first[t.name] for t in tensors if t.name in first and not t.layout}
    count = FULL.samples if len(others) < len(tensors) else 1
    return Example([first, *[others] * (count - 1)] if first else [])


def _is_constant(values: Array) -> bool:
    return not values.size or bool((values == values.flat[0]).all())


def _is_placeholder(tensor: Tensor, values: Array, *, has_content: bool) -> bool:
    """Tell whether it is `torch.zeros` or the like, on which a faulty runtime could pass too."""
    if values.dtype.kind == "f" and not (abs(values) < float("inf")).all():
        # As from torch.empty.
        return True
    if not _is_constant(values):
        return False
    kind = tensor.role.kind if tensor.role else "values"
    if values.size == 1:
        return not has_content and not values.any()
    # Beside real tokens, a mask of ones is real too.
    return not has_content or (values.dtype.kind == "f" and kind != "mask")
