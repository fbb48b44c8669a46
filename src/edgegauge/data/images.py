"""An image file as the values of a picture input."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgegauge.data.values import arrange_picture, picture_size, to_stored
from edgegauge.errors import InputError
from edgegauge.model.facts import Tensor
from edgegauge.model.shapes import shape_of
from edgegauge.worker.tensors import Array

MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Preprocessing:
    """real = (pixel - mean) / std, for pixels from 0 to 255 in the model's channel order."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    # The central share of each side to keep before resizing.
    crop: float | None = None

    def normalisation(self, tensor: Tensor) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """None where pixels span the stored range of an integer input."""
        if self.mean or self.std:
            return self.mean or (0.0,), self.std or (1.0,)
        if tensor.mean and tensor.std:
            return tensor.mean, tensor.std
        return ((0.0,), (255.0,)) if "float" in tensor.dtype else None

    def describe(self, tensor: Tensor) -> str:
        steps = [f"central {self.crop:.1%}"] if self.crop else []
        steps.append("BGR" if self.bgr else "RGB")
        if scaling := self.normalisation(tensor):
            mean, std = (",".join(f"{value:g}" for value in part) for part in scaling)
            steps.append(f"(pixel - {mean}) / {std}")
        return ", ".join(steps)


def load_image(path: Path, tensor: Tensor, preprocessing: Preprocessing) -> Array:
    """Raises InputError with a text that follows the file's name."""
    shape = shape_of(tensor)
    layout = tensor.layout or _plain_layout(shape)
    if not layout:
        raise InputError(
            f'is an image, but input "{tensor.name}" takes {tensor.describe()}, which is not a '
            "picture. Pass a tensor of that shape."
        )
    height, width, channels = picture_size(shape, layout) if "C" in layout else (*shape[-2:], 1)
    pixels = _decode(path, height, width, channels, preprocessing.crop)
    if preprocessing.bgr and channels >= 3:
        pixels[..., :3] = pixels[..., 2::-1].copy()
    if scaling := preprocessing.normalisation(tensor):
        if any(len(part) not in (1, channels) for part in scaling):
            raise InputError(
                f"becomes {channels} channels, so --mean and --std take 1 or {channels} values."
            )
        real = (pixels - np.array(scaling[0])) / np.array(scaling[1])
        stored = to_stored(real, tensor.dtype, tensor.quantization)
    else:
        stored = to_stored(pixels - (128 if tensor.dtype == "int8" else 0), tensor.dtype, None)
    picture = arrange_picture(stored, layout) if "C" in layout else stored[..., 0]
    return np.ascontiguousarray(np.broadcast_to(picture, shape))


def _plain_layout(shape: tuple[int, ...]) -> str | None:
    """A grey picture needs no channel axis, and a small one is not recognised by its shape."""
    if len(shape) == 4 and shape[3] in MODES:
        return "NHWC"
    if len(shape) == 4 and shape[1] in MODES:
        return "NCHW"
    return "HW" if len(shape) in (2, 3) and min(shape[-2:]) > 1 else None


def _decode(path: Path, height: int, width: int, channels: int, crop: float | None) -> Array:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                # Pillow would clip 16-bit grey to 255 rather than scale it.
                image = Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8))
            image = image.convert(MODES[channels])
    # Pillow's decoders have no closed list of errors.
    except Exception as error:
        raise InputError(f"cannot be decoded as an image ({error}). Save it again.") from None
    if crop:
        left, top = (round(side * (1 - crop) / 2) for side in image.size)
        right, bottom = max(image.width - left, left + 1), max(image.height - top, top + 1)
        image = image.crop((left, top, right, bottom))
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float64).reshape(height, width, channels)
