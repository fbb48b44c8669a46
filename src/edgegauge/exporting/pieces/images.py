"""Each way to bring an image to an input's size, as `data/images.py` does it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

# A width and a height.
Size = tuple[int, int]
# The part of the image that the model sees: left, top, right and bottom.
View = tuple[float, float, float, float]
Resample = Callable[[Image.Image, Size], Image.Image]


def open_image(path: str, mode: str) -> Image.Image:
    with Image.open(path) as image:
        if image.mode.startswith(("I", "F")):
            raise ValueError(f"{path} has more than 8 bits a channel. Save it with 8.")
        return ImageOps.exif_transpose(image).convert(mode)


def central_part(image: Image.Image, width: float, height: float) -> tuple[Image.Image, View]:
    """What lies outside the image is black."""
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    view = left, top, max(image.width - left, left + 1), max(image.height - top, top + 1)
    return image.crop(view), view


def resize_then_cut(
    image: Image.Image,
    resized: Size,
    size: Size,
    resample: Resample,
    rounding: Callable[[float], int],
    fill: Any = 0,
) -> tuple[Image.Image, View]:
    margins = (resized[0] - size[0]) / 2, (resized[1] - size[1]) / 2
    left, top = (rounding(margin) if margin > 0 else int(margin) for margin in margins)
    result = Image.new(image.mode, size, fill)
    result.paste(resample(image, resized), (-left, -top))
    across, down = image.width / resized[0], image.height / resized[1]
    return result, (left * across, top * down, (left + size[0]) * across, (top + size[1]) * down)


def letterbox(image: Image.Image, size: Size, resample: Resample) -> tuple[Image.Image, View]:
    """Keep the proportions, and add grey bars."""
    gain = min(size[0] / image.width, size[1] / image.height)
    columns, rows = (max(1, round(gain * side)) for side in image.size)
    left, top = (size[0] - columns) // 2, (size[1] - rows) // 2
    result = Image.new(image.mode, size, (114,) * len(image.getbands()))
    result.paste(resample(image, (columns, rows)), (left, top))
    across, down = image.width / columns, image.height / rows
    return result, (-left * across, -top * down, (size[0] - left) * across, (size[1] - top) * down)


def pad_line(
    image: Image.Image, size: Size, resample: Resample, fill: Any
) -> tuple[Image.Image, View]:
    """Let a line of text fill the height, and pad it on the right."""
    columns = min(size[0], math.ceil(size[1] * image.width / image.height))
    result = Image.new(image.mode, size, fill)
    result.paste(resample(image, (columns, size[1])))
    return result, (0, 0, image.width * size[0] / columns, image.height)


def bilinear_as_opencv(image: Image.Image, size: Size) -> Image.Image:
    """Pillow's own resize would smooth the image first."""
    matrix = image.width / size[0], 0, 0, 0, image.height / size[1], 0
    warp = Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    planes = (np.asarray(band.convert("F").transform(size, *warp)) for band in image.split())
    rounded = [Image.fromarray(np.floor(plane + 0.5).astype(np.uint8)) for plane in planes]
    return Image.merge(image.mode, rounded)
