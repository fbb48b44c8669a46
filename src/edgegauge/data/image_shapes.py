"""The input's shape for a model whose processor keeps each image's proportions, e.g. DETR."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from edgegauge.data.images import size_of_image
from edgegauge.data.preprocessing import Preprocessing
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import Shape, default_shape, fits, shape_of

# The user's files, by the input's name.
Images = Mapping[str, Sequence[Path]]


def shapes_for_images(
    images: Images, inputs: Sequence[Tensor], preprocessing: Preprocessing
) -> dict[str, Shape]:
    """Return the shape that the processor gives each input's first image, where the model can."""
    shapes = {}
    for tensor in inputs:
        if tensor.layout == "NCHW" and (paths := images.get(tensor.name)):
            sides = _height_and_width(paths[0], preprocessing)
            if sides and fits(shape := (*default_shape(tensor)[:2], *sides), tensor.shape or ()):
                shapes[tensor.name] = shape
    return shapes


def warn_of_stretching(
    images: Images | None, tensors: Sequence[Tensor], preprocessing: Preprocessing
) -> list[str]:
    """`tensors` have their final shapes. `images` is None for a data set."""
    warnings = []
    for tensor in (t for t in tensors if t.layout == "NCHW" and preprocessing.sides):
        height, width = shape_of(tensor)[2:]
        which = "the data set's images of other proportions"
        if images is not None:
            sizes = [_height_and_width(path, preprocessing) for path in images.get(tensor.name, ())]
            if not (count := sum(size != (height, width) for size in sizes)):
                continue
            which = f"{count} of your {len(sizes)} images"
        warnings.append(
            "The model's own processor gives each image a shape that keeps its proportions, but a "
            f"run has one shape. So {which} were stretched to {width}x{height}, and their results "
            "differ from the processor's. Measure images of one size at a time to avoid that."
        )
    return warnings


def _height_and_width(path: Path, preprocessing: Preprocessing) -> tuple[int, int] | None:
    if preprocessing.sides and (size := size_of_image(path)):
        return preprocessing.sides.size_for(size)[::-1]
    return None
