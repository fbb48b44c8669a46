"""Images as the values of a model's input."""

import contextlib
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from edgegauge.data.preprocessing import Preprocessing, View
from edgegauge.data.values import image_size_of, to_stored
from edgegauge.errors import InputError
from edgegauge.formats.facts import Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.worker.pytorch.resizing import Resizing
from edgegauge.worker.tensors import Array

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
LETTERBOX_GREY = 114
TIFF_BITS, TIFF_PHOTOMETRIC, TIFF_SAMPLE_FORMAT = 258, 262, 339
WHITE_IS_ZERO = 0


class DamagedImageError(InputError):
    """The file is no image that can be read."""


class ImageInput:
    """Its InputErrors have a text that follows a file's name."""

    def __init__(self, tensor: Tensor, preprocessing: Preprocessing) -> None:
        self._shape, self._preprocessing = shape_of(tensor), preprocessing
        layout = image_layout(tensor)
        if not layout:
            raise InputError(
                f'is an image, but input "{tensor.name}" takes {tensor.describe()}, which is not a '
                "image. Pass a tensor of that shape."
            )
        self._is_planar = layout.endswith("CHW")
        # Height, width and channels.
        self.size = image_size_of(self._shape, layout) if "C" in layout else (*self._shape[-2:], 1)
        self._table = pixel_table(tensor, preprocessing, self.size[2])
        # timm and PaddleOCR pad with the mean colour.
        mean = (preprocessing.normalisation(tensor) or ((0.0,),))[0]
        self._fill = tuple(round(level) for level in np.resize(mean, self.size[2]).clip(0, 255))

    def read(self, path: Path) -> tuple[Array, View]:
        """Its pixels, in the input's size."""
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as image:
                image.load()
                ImageOps.exif_transpose(image, in_place=True)
                return self._fit(image)
        except InputError:
            raise
        # Pillow's decoders have no closed list of errors.
        except Exception as error:
            cause = str(error).replace(f" {str(path)!r}", "")
            reason = f"cannot be decoded as an image ({cause}). Save it again."
            raise DamagedImageError(reason) from None

    def resized(self, stack: Array) -> Array:
        """From images of any one size, with their channels last or absent."""
        from PIL import Image

        stack = stack[..., 0] if stack.ndim == 4 and stack.shape[3] == 1 else stack
        if (*stack.shape[1:], 1)[:3] == self.size and not self._preprocessing.crop:
            return stack.reshape(-1, *self.size)
        return np.stack([self._fit(Image.fromarray(pixels))[0] for pixels in stack])

    def values(self, stack: Array) -> Array:
        """From a stack of pixels in the input's size to a stack of inputs."""
        order = list(range(self.size[2]))
        if self._preprocessing.bgr and self.size[2] >= 3:
            order[:3] = 2, 1, 0
        planes = np.empty((len(stack), len(order), *self.size[:2]), self._table.dtype)
        if not self._is_planar and order == sorted(order) and (self._table == self._table[0]).all():
            stored: Array = self._table[0].take(stack)
        else:
            for channel, source in enumerate(order):
                planes[:, channel] = self._table[channel].take(stack[..., source])
            stored = planes if self._is_planar else planes.transpose(0, 2, 3, 1)
        copies = int(np.prod(self._shape)) // stored[0].size
        return (stored.repeat(copies, 0) if copies > 1 else stored).reshape(-1, *self._shape)

    def _fit(self, image: Any) -> tuple[Array, View]:
        from PIL import Image

        height, width, channels = self.size
        image = _with_eight_bits(image)
        if image.mode != MODES[channels]:
            image = image.convert(MODES[channels])
        if self._preprocessing.resize == "letterbox":
            return self._letterbox(image)
        if self._preprocessing.resize == "line":
            return self._line(image)
        if (steps := self._preprocessing).resize_as:
            resizing = Resizing(steps.resize_as, steps.resize, steps.crop or 1, steps.filter)
            fitted, (left, top, right, bottom) = resizing.apply(image, (width, height), self._fill)
            return np.asarray(fitted).reshape(self.size), View(left, top, right, bottom, image.size)
        view = self._preprocessing.view(image.size, (width, height))
        if view[:4] != (0, 0, *image.size):
            image = image.crop(view[:4])
        image = image.resize((width, height), Image.Resampling[self._preprocessing.filter.upper()])
        return np.asarray(image).reshape(self.size), view

    def _line(self, image: Any) -> tuple[Array, View]:
        from PIL import Image

        height, width, _ = self.size
        columns = min(width, math.ceil(height * image.width / image.height))
        method = Image.Resampling[self._preprocessing.filter.upper()]
        pixels = np.full(self.size, self._fill, np.uint8)
        inner = np.asarray(image.resize((columns, height), method))
        pixels[:, :columns] = inner.reshape(height, columns, -1)
        return pixels, View(0, 0, image.width * width / columns, image.height, image.size)

    def _letterbox(self, image: Any) -> tuple[Array, View]:
        from PIL import Image

        height, width, _ = self.size
        gain = min(width / image.width, height / image.height)
        columns, rows = (max(1, round(gain * side)) for side in image.size)
        left, top = (width - columns) // 2, (height - rows) // 2
        across, down = image.width / columns, image.height / rows
        if self._preprocessing.filter == "bilinear":
            # As OpenCV's, which YOLO is trained with: Pillow's resize would smooth first.
            warp = Image.Transform.AFFINE, (across, 0, 0, 0, down, 0), Image.Resampling.BILINEAR
            planes = [band.convert("F").transform((columns, rows), *warp) for band in image.split()]
            inner = np.floor(np.stack(planes, -1) + 0.5)
        else:
            method = Image.Resampling[self._preprocessing.filter.upper()]
            inner = np.asarray(image.resize((columns, rows), method)).reshape(rows, columns, -1)
        pixels = np.full(self.size, LETTERBOX_GREY, np.uint8)
        pixels[top : top + rows, left : left + columns] = inner
        corners = -left * across, -top * down, (width - left) * across, (height - top) * down
        return pixels, View(*corners, image.size)


def _with_eight_bits(image: Any) -> Any:
    """Pillow's own conversion would clip deeper pixels at 255, rather than scale them."""
    from PIL import Image

    if image.mode not in ("I", "F") and not image.mode.startswith("I;"):
        return image
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(TIFF_BITS, (32 if image.mode in ("I", "F") else 16,))[0]
    is_signed = tags.get(TIFF_SAMPLE_FORMAT, (1,))[0] != 1
    # Pillow opens a deep PGM as 32-bit, and scales it to 16.
    bits = 16 if image.mode == "I" and image.format in ("PPM", "PNG") else bits
    if image.mode == "F" or is_signed or bits > 16:
        kind = "floating-point" if image.mode == "F" else "signed" if is_signed else "integer"
        raise InputError(
            f"has {bits}-bit {kind} pixels, so nothing says which values are black and white. "
            "Save it with 8 or 16 unsigned bits, or pass the input's values as an .npy file."
        )
    levels = np.rint(np.asarray(image) * (255 / (2**bits - 1))).astype(np.uint8)
    # Pillow inverts such a TIFF only at 8 bits and fewer.
    return Image.fromarray(255 - levels if tags.get(TIFF_PHOTOMETRIC) == WHITE_IS_ZERO else levels)


def size_of_image(path: Path) -> tuple[int, int] | None:
    """Return its width and height when upright, or None if it cannot be decoded."""
    from PIL import Image, ImageOps

    # Reading its pixels will name the cause.
    quietly = warnings.catch_warnings(action="ignore")
    with contextlib.suppress(Exception), quietly, Image.open(path) as image:
        return ImageOps.exif_transpose(image).size
    return None


def load_image(path: Path, tensor: Tensor, preprocessing: Preprocessing) -> Array:
    image = ImageInput(tensor, preprocessing)
    with warnings.catch_warnings(action="ignore"):
        return np.ascontiguousarray(image.values(image.read(path)[0][None])[0])


def pixel_table(tensor: Tensor, preprocessing: Preprocessing, channels: int) -> Array:
    """For each channel, what the input stores for each of the 256 levels."""
    if preprocessing.refusal:
        raise InputError(f"cannot be prepared as the model expects, since {preprocessing.refusal}")
    levels = np.tile(np.arange(256.0), (channels, 1))
    scaling = preprocessing.normalisation(tensor)
    if not scaling:
        return to_stored(levels - (128 if tensor.dtype == "int8" else 0), tensor.dtype, None)
    if any(len(part) not in (1, channels) for part in scaling):
        raise InputError(
            f"becomes {channels} channels, so --mean and --std take 1 or {channels} values."
        )
    mean, std = (np.array(part)[:, None] for part in scaling)
    return to_stored((levels - mean) / std, tensor.dtype, tensor.quantization)


def image_layout(tensor: Tensor) -> str | None:
    """A grey image needs no channel axis, and a small one is not recognised by its shape."""
    shape = shape_of(tensor)
    if tensor.layout or tensor.dtype == "string":
        return tensor.layout
    if len(shape) == 4 and shape[3] in MODES:
        return "NHWC"
    if len(shape) == 4 and shape[1] in MODES:
        return "NCHW"
    return "HW" if len(shape) in (2, 3) and min(shape[-2:]) > 1 else None
