"""What a converted file's inputs take over from those of its source."""

from collections.abc import Sequence

from msgspec.structs import replace

from edgegauge.convert.binding import axis_orders, pair_by_name
from edgegauge.formats.facts import Role, Tensor
from edgegauge.formats.shapes import Shape, default_shape


def paired(inputs: Sequence[Tensor], originals: Sequence[Tensor]) -> dict[str, Tensor]:
    """Return each input's original: by name, or else by order."""
    pairs = pair_by_name(inputs, originals)
    if not pairs and len(inputs) == len(originals):
        return {ours.name: theirs for ours, theirs in zip(inputs, originals, strict=True)}
    return pairs


def completed_from(inputs: Sequence[Tensor], originals: Sequence[Tensor]) -> list[Tensor]:
    """A conversion loses what its source knew of an input: its shape, its role, its scaling."""
    pairs = paired(inputs, originals)
    completed = []
    for tensor in inputs:
        if (original := pairs.get(tensor.name)) and original.shape is not None:
            if tensor.shape is None:
                tensor = replace(tensor, shape=_without_batch(original))
            if tensor.role == Role("values") and original.role and not original.layout:
                tensor = replace(tensor, role=original.role, sets_size=original.sets_size)
            if not tensor.mean:
                tensor = replace(tensor, mean=original.mean, std=original.std)
        completed.append(tensor)
    return completed


def _without_batch(original: Tensor) -> Shape:
    """A file that leaves out whole shapes (e.g. ncnn's) has no batch axis, and channels first."""
    shape = default_shape(original)
    if original.layout == "NHWC":
        shape = tuple(shape[axis] for axis in axis_orders(4, "first")[0])
    return shape[1:] if len(shape) > 1 and shape[0] == 1 else shape
