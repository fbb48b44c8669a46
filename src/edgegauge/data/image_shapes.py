"""The input's shape for a model whose processor keeps each image's proportions, e.g. DETR."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from edgegauge.data.images import load_image, size_of_image
from edgegauge.data.preprocessing import LineSides, Preprocessing
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import Shape, default_shape, fits, shape_of
from edgegauge.worker.pytorch.resizing import Sides
from edgegauge.worker.tensors import Array

# The user's files, by the input's name.
Images = Mapping[str, Sequence[Path]]


def with_line_sides(preprocessing: Preprocessing, inputs: Sequence[Tensor]) -> Preprocessing:
    """Let each line of text have its own width, if the model leaves that open."""
    images = [tensor for tensor in inputs if tensor.layout == "NCHW" and tensor.shape]
    if (
        preprocessing.resize != "line"
        or not images
        or not isinstance((images[0].shape or ())[3], str)
    ):
        return preprocessing
    height, width = default_shape(images[0])[2:]
    least = width if images[0].stored_shape else height
    return dataclasses.replace(preprocessing, sides=LineSides(height, least))


def shapes_for_images(
    images: Images, inputs: Sequence[Tensor], preprocessing: Preprocessing
) -> dict[str, Shape]:
    """Return the shape that the processor gives each input's first image, where the model can."""
    shapes = {}
    for tensor in inputs:
        if tensor.layout == "NCHW" and (paths := images.get(tensor.name)):
            # Lines of text are padded to the longest.
            tried = paths if isinstance(preprocessing.sides, LineSides) else paths[:1]
            sides = max(
                filter(None, (_height_and_width(p, preprocessing) for p in tried)), default=None
            )
            if sides and fits(shape := (*default_shape(tensor)[:2], *sides), tensor.shape or ()):
                shapes[tensor.name] = shape
    return shapes


def warn_of_stretching(
    images: Images, tensors: Sequence[Tensor], preprocessing: Preprocessing
) -> Iterator[str]:
    """`tensors` have their final shapes."""
    for tensor in (
        t for t in tensors if t.layout == "NCHW" and isinstance(preprocessing.sides, Sides)
    ):
        height, width = shape_of(tensor)[2:]
        sizes = [_height_and_width(path, preprocessing) for path in images.get(tensor.name, ())]
        if count := sum(size != (height, width) for size in sizes):
            yield (
                "The model's own processor gives each image a shape that keeps its proportions, "
                f"but a run has one shape. So {count} of your {len(sizes)} images were stretched "
                f"to {width}x{height}, and their results differ from the processor's. Pass images "
                "of one size to avoid that."
            )


def in_own_shape(
    path: Path, size: tuple[int, int], tensor: Tensor, preprocessing: Preprocessing
) -> Array | None:
    """Return an image of that width and height in the processor's shape, if the input's differs."""
    if not preprocessing.sides or tensor.layout != "NCHW":
        return None
    shape = (*shape_of(tensor)[:2], *preprocessing.sides.size_for(size)[::-1])
    if shape == tensor.shape:
        return None
    return load_image(path, replace(tensor, shape=shape), preprocessing)


def _height_and_width(path: Path, preprocessing: Preprocessing) -> tuple[int, int] | None:
    if preprocessing.sides and (size := size_of_image(path)):
        return preprocessing.sides.size_for(size)[::-1]
    return None
