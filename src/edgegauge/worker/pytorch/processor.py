"""Finds the settings that reproduce a real image processor, by running it on known images.

The settings are facts of an `InputMeaning`. What cannot be reproduced is left out, and the fact
`mismatch` says why.
"""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgegauge.worker.pytorch.export import cause_of
from edgegauge.worker.pytorch.resizing import Resizing, Sides, Size

FILTERS = ("bilinear", "bicubic", "nearest", "lanczos", "box")
# The first decides the default shape where that follows the image. The others have odd margins in
# both directions, need enlarging, or reach a limit on the longer side.
PROBE_SIZES = ((640, 480), (301, 452), (517, 331), (97, 61), (823, 211))
# In levels of 255. PyTorch and Pillow round each of a resize's two passes in their own way.
MAX_LEVELS = 2.5
# LeViT resizes by this much more than its settings say.
USUAL_CROP = 224 / 256

Facts = dict[str, Any]


class Processor(NamedTuple):
    name: str
    library: str
    # From a Pillow image to the model's values, with the channels first.
    run: Callable[[Any], Any]
    # The crops and the rules for the sides that its settings suggest, given its output's size.
    crops: Callable[[Size], list[float]]
    sides: tuple[Sides, ...] = ()


class Reproduced(NamedTuple):
    facts: Facts
    # Of the first probe's result, if there was one.
    size: Size | None = None
    follows_image: bool = False


def timm_processor(settings: dict[str, Any]) -> Processor:
    import timm

    transform = timm.data.create_transform(**settings)
    return Processor("timm's transform", "timm", transform, lambda size: [settings["crop_pct"]])


def transformers_processor(folder: Path) -> Processor:
    from transformers import AutoImageProcessor

    real = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    size = getattr(real, "size", None)
    stated = dict(size) if size and not isinstance(size, int) else {}

    def crops(final: Size) -> list[float]:
        edges = [edge for key in ("shortest_edge", "width") if (edge := stated.get(key))]
        shares = (1, getattr(real, "crop_pct", None) or USUAL_CROP)
        return [1, *(final[0] / int(edge / share) for edge in edges for share in shares)]

    def run(image: Any) -> Any:
        return real(images=image, return_tensors="pt")["pixel_values"][0]

    short, long = stated.get("shortest_edge"), stated.get("longest_edge")
    # YOLOS rounds to its patches.
    sides = tuple(Sides(short, long, step) for step in (1, 16)) if short else ()
    return Processor(type(real).__name__, "transformers", run, crops, sides)


def reproduce(load: Callable[[], Processor], channels: int) -> Reproduced:
    try:
        return _reproduce(load(), channels)
    # The libraries have no closed list of errors, and generated inputs need no processor.
    except Exception as error:
        traceback.print_exc()
        return Reproduced({"mismatch": f"its processor fails ({cause_of(error).rstrip('.')})"})


def _reproduce(processor: Processor, channels: int) -> Reproduced:
    images = [_pattern(size, channels) for size in PROBE_SIZES]
    results = [np.asarray(processor.run(image), np.float64) for image in images]
    if any(result.shape[:-2] != (channels,) for result in results):
        shape = list(results[0].shape)
        return Reproduced({"mismatch": f"{processor.name} turns an image into {shape} values"})
    sizes = [(result.shape[2], result.shape[1]) for result in results]
    follows_image = len({*sizes}) > 1
    if not (facts := _scaling(processor, channels)):
        facts = {"mismatch": f"{processor.name} does not scale each channel by a fixed rule"}
        return Reproduced(facts, sizes[0])
    mean, std = np.array(facts["mean"]), np.array(facts["std"])
    levels = [each.transpose(1, 2, 0) * std + mean for each in results]
    if facts["bgr"]:
        levels = [each[..., ::-1] for each in levels]
    fill = tuple(round(value) for value in mean)

    def errors(resizing: Resizing) -> Iterator[Any]:
        for image, size, theirs in zip(images, sizes, levels, strict=True):
            ours = np.asarray(resizing.apply(image, size, fill)[0])
            yield np.abs(ours.reshape(theirs.shape) - theirs)

    def fits(resizing: Resizing) -> bool:
        return all(each.max() <= MAX_LEVELS for each in errors(resizing))

    rules = [rule for rule in processor.sides if [*map(rule.size_for, PROBE_SIZES)] == sizes]
    best = next(filter(fits, _resizings(processor, sizes)), None)
    if not best or (follows_image and not rules):
        facts["mismatch"] = f"{processor.name} resizes in a way that edgegauge cannot reproduce"
        return Reproduced(facts, sizes[0])
    facts |= {"resize": best.resize, "crop": best.crop, "filter": best.filter}
    facts["resize_as"] = best.library
    if follows_image:
        facts |= dict(zip(("short_side", "long_side", "side_step"), rules[0], strict=True))
    return Reproduced(facts, sizes[0], follows_image)


def _resizings(processor: Processor, sizes: list[Size]) -> Iterator[Resizing]:
    crops = [crop for crop in dict.fromkeys(processor.crops(sizes[0])) if 0.01 <= crop <= 1]
    ways = itertools.product(FILTERS, ("stretch", "crop", "pad"), crops)
    for method, resize, crop in ways:
        if len({*sizes}) == 1 or (resize, crop) == ("stretch", 1):
            yield Resizing(processor.library, resize, float(crop), method)


def _scaling(processor: Processor, channels: int) -> Facts | None:
    """Return the mean, the deviation and the channels' order, from images of one colour."""
    from PIL import Image

    def middle(colour: Any) -> Any:
        image = Image.fromarray(np.full((64, 64, channels), colour, np.uint8).squeeze())
        values = np.asarray(processor.run(image), np.float64)
        return values[:, values.shape[1] // 2, values.shape[2] // 2]

    black, white = middle(0), middle(255)
    if (black == white).any():
        return None
    std = 255 / (white - black)
    mean = -black * std
    colour = np.array([200, 100, 30][:channels])
    found = middle(colour) * std + mean
    for bgr in (False, True):
        if np.allclose(found, colour[::-1] if bgr else colour, atol=0.01):
            return {"mean": _tidy(mean), "std": _tidy(std), "bgr": bgr}
    return None


def _tidy(values: Any) -> list[float]:
    """Drop the digits that only float32's rounding made."""
    return [float(f"{value:.6g}") + 0.0 for value in values]


def _pattern(size: Size, channels: int) -> Any:
    """Return small blocks of random colours, in which a shift by one pixel or a filter shows."""
    from PIL import Image

    width, height = size
    blocks = np.random.default_rng(0).integers(32, 224, (height, width, channels), np.uint8)
    return Image.fromarray(blocks[np.arange(height) // 3][:, np.arange(width) // 3].squeeze())
