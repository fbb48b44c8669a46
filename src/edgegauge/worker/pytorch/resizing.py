"""Resizes an image and then cuts out its middle, with the rounding of transformers or timm.

The export compares this code with a model's real processor, and `data/images.py` then uses it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

# A width and a height.
Size = tuple[int, int]
# An image of extreme proportions is cut first, since it could otherwise fill the memory.
MAX_RESIZED_PIXELS = 2**24


class Resizing(NamedTuple):
    # "transformers" or "timm".
    library: str
    # As --resize, --crop and --filter.
    resize: str
    crop: float
    filter: str

    def apply(self, image: Any, wanted: Size, fill: Any = 0) -> tuple[Any, tuple[float, ...]]:
        """Return the new Pillow image, and its left, top, right and bottom within the old one."""
        from PIL import Image

        resized = self._resized(image.size, wanted)
        left, top = (self._margin(side - kept) for side, kept in zip(resized, wanted, strict=True))
        across, down = image.width / resized[0], image.height / resized[1]
        box = left * across, top * down, (left + wanted[0]) * across, (top + wanted[1]) * down
        method = Image.Resampling[self.filter.upper()]
        if self.resize == "crop" and math.prod(resized) > MAX_RESIZED_PIXELS:
            inside = (*box[:2], min(box[2], image.width), min(box[3], image.height))
            return image.resize(wanted, method, inside), box
        result = Image.new(image.mode, wanted, fill)
        result.paste(self._resample(image, resized, method), (-left, -top))
        return result, box

    def _resample(self, image: Any, size: Size, method: Any) -> Any:
        """timm resizes with Pillow, and transformers with PyTorch."""
        if self.library == "timm":
            return image.resize(size, method)
        if self.filter == "nearest":
            return _nearest_as_pytorch(image, size)
        # Each pass is rounded, and Pillow would choose their order by the sizes.
        return image.resize((size[0], image.height), method).resize(size, method)

    def _resized(self, size: Size, wanted: Size) -> Size:
        whole = math.floor if self.library == "timm" else round
        width, height = (whole(side / self.crop) for side in wanted)
        if self.resize == "stretch":
            return width, height
        if self.resize == "crop" and width == height:
            return int(width * size[0] / min(size)), int(width * size[1] / min(size))
        ratio = (min if self.resize == "crop" else max)(size[0] / width, size[1] / height)
        return max(1, round(size[0] / ratio)), max(1, round(size[1] / ratio))

    def _margin(self, excess: int) -> int:
        """Return how much is cut from the first edge. A negative amount is added."""
        return round(excess / 2) if self.library == "timm" and excess > 0 else int(excess / 2)


def _nearest_as_pytorch(image: Any, size: Size) -> Any:
    """Where two pixels are equally near, float32's rounding decides, and Pillow's differs."""
    from PIL import Image

    columns, rows = (
        ((np.arange(new, dtype=np.float32) + 0.5) * np.float32(old / new))
        .astype(int)
        .clip(0, old - 1)
        for old, new in zip(image.size, size, strict=True)
    )
    return Image.fromarray(np.asarray(image)[rows][:, columns])


class Sides(NamedTuple):
    """For a processor that keeps an image's proportions and cuts nothing, as DETR's does."""

    short: int
    # The most for the longer side.
    long: int | None = None
    # Both sides are rounded down to a multiple of this.
    step: int = 1

    def size_for(self, size: Size) -> Size:
        least, most = sorted(size)
        exact: float = self.short
        if self.long and most / least * self.short > self.long:
            exact = self.long * least / most
        sides = (round(exact), most if round(exact) == least else int(exact * most / least))
        short, long = (max(self.step, side - side % self.step) for side in sides)
        return (short, long) if size[0] < size[1] else (long, short)
