"""Reads mask images as class numbers, whichever way a program saved them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.errors import InputError
from edgegauge.worker.tensors import Array

WHITE, GREY, SAMPLED_MASKS = 255, 128, 64
WHITE_IN_16_BITS, STEP_IN_16_BITS = 65535, 257
# As 0xRRGGBB. A grey level times this is its colour.
GREY_STEP = 0x010101
BLACK_AND_WHITE = {0, WHITE * GREY_STEP}
IN_COLOURS = "has a mask in colours. Save it with a palette, or as class numbers."


class _Layers(NamedTuple):
    # Grey levels, palette indices or wide numbers. None for an image in colours.
    numbers: Array | None
    # Each pixel as 0xRRGGBB. None for wide numbers.
    colours: Array | None = None
    alpha: Array | None = None
    palette: Sequence[int] = ()


class MaskReader:
    """One mask rarely shows what its values mean, so a sample of the whole set decides."""

    def __init__(self, paths: Sequence[str | None]) -> None:
        """Raises InputError if the masks contradict each other."""
        self._sampled = paths[:: max(1, len(paths) // SAMPLED_MASKS)]
        opaque_colours: set[int] = set()
        wide_values: set[float] = set()
        # For each mask with a palette: the colour of each index that it uses.
        legends: list[dict[int, int]] = []
        has_transparency, has_grey_palettes = False, True
        for numbers, colours, alpha, palette in self._sampled_layers():
            if colours is None:
                assert numbers is not None
                wide_values.update(np.unique(numbers).tolist())
                continue
            opaque = colours if alpha is None else colours[alpha >= GREY]
            has_transparency |= opaque.size < colours.size
            opaque_colours.update(np.unique(opaque)[: WHITE + 1].tolist())
            if palette and numbers is not None:
                legends.append({n: palette[n] for n in np.unique(numbers).tolist()})
                has_grey_palettes &= _holds_values(palette)
        is_numbered = any(
            0 < colour < GREY * GREY_STEP for colour in filter(_is_grey, opaque_colours)
        )
        # A palette's own colours tell its classes apart, whether or not one is transparent.
        has_legend = any(len({*legend.values()}) > 1 for legend in legends) and not (
            opaque_colours <= BLACK_AND_WHITE
        )
        self.is_by_alpha = (
            has_transparency and len(opaque_colours) == 1 and not is_numbered and not has_legend
        )
        used = {colour for legend in legends for colour in legend.values()}
        is_distinct = all(len({*legend.values()}) == len(legend) for legend in legends)
        self._is_by_colour = is_distinct and (used <= BLACK_AND_WHITE or has_grey_palettes)
        if is_distinct and not (self._is_by_colour or self.is_by_alpha):
            _require_one_legend(legends)
        self._white = _white_of(wide_values)

    def sampled_values(self) -> list[set[int]]:
        """Return the values that occur in each sampled mask."""
        found = []
        for path in self._sampled:
            with contextlib.suppress(InputError):
                found.append({*np.unique(self.read(path)).tolist()})
        return found

    def read(self, path: str | None) -> Array:
        """Return a number for each pixel. An InputError's text follows the image's name."""
        numbers, colours, alpha, palette = _decode(path)
        if self.is_by_alpha and colours is not None:
            return np.full(colours.shape, WHITE, np.int32) if alpha is None else alpha
        if palette and self._is_by_colour and colours is not None:
            numbers = _grey_levels(colours)
        if numbers is None:
            raise InputError(IN_COLOURS)
        if colours is not None:
            # What is transparent was not painted, whatever its colour. A palette says otherwise.
            return numbers if alpha is None or palette else np.where(alpha >= GREY, numbers, 0)
        if self._white:
            return np.rint(numbers * (WHITE / self._white)).astype(np.int32)
        return np.where(numbers == WHITE_IN_16_BITS, WHITE, numbers).astype(np.int32)

    def _sampled_layers(self) -> Iterator[_Layers]:
        for path in self._sampled:
            with contextlib.suppress(InputError):
                yield _decode(path)


def _decode(path: str | None) -> _Layers:
    from PIL import Image, ImageOps

    if not path:
        raise InputError("has no mask.")
    try:
        with Image.open(path) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(("I", "F")):
                return _Layers(np.nan_to_num(np.asarray(image)))
            if image.mode == "P":
                entries = np.reshape(image.getpalette() or (), (-1, 3))
                palette = [*_packed(entries).tolist(), *[0] * (WHITE + 1 - len(entries))]
                indices = np.asarray(image).astype(np.int32)
            else:
                palette, indices = [], None
            pixels = np.asarray(image.convert("RGBA"))
    # Pillow's decoders have no closed list of errors.
    except Exception as error:
        raise InputError(f"has a mask that cannot be decoded ({error}). Save it again.") from None
    colours, alpha = _packed(pixels), pixels[..., 3]
    return _Layers(
        _grey_levels(colours) if indices is None else indices,
        colours,
        None if (alpha == WHITE).all() else alpha.astype(np.int32),
        palette,
    )


def _packed(pixels: Array) -> Array:
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _is_grey(colour: int) -> bool:
    return colour % GREY_STEP == 0


def _grey_levels(colours: Array) -> Array | None:
    levels = colours & WHITE
    return levels if (levels * GREY_STEP == colours).all() else None


def _holds_values(palette: Sequence[int]) -> bool:
    """Whether it lists a grey image's levels, as a program that shrinks PNG files writes it.

    Greys that rise evenly towards white only make the indices visible.
    """
    if not all(map(_is_grey, palette)):
        return False
    levels = np.trim_zeros(np.array(palette) // GREY_STEP, "b")
    steps = np.diff(levels)
    return not (len(steps) > 1 and levels[-1] >= GREY and steps.min() >= max(1, steps.max() - 1))


def _require_one_legend(legends: Sequence[dict[int, int]]) -> None:
    indices: dict[int, int] = {}
    for legend in legends:
        for index, colour in legend.items():
            if indices.setdefault(colour, index) != index:
                raise InputError(
                    f"--data: the colour #{colour:06x} is entry {indices[colour]} of one mask's "
                    f"palette and entry {index} of another's, so the entries are no classes. Save "
                    "the masks with one palette, or as class numbers."
                )


def _white_of(values: set[float]) -> float | None:
    """Return the value of white where wide numbers are shades, and None where they are classes."""
    if any(value % 1 for value in values) and max(values) <= 1:
        return 1.0
    between = values - {0, WHITE_IN_16_BITS}
    is_widened = WHITE_IN_16_BITS in values and all(n % STEP_IN_16_BITS == 0 for n in between)
    has_soft_edges = WHITE_IN_16_BITS in values and max(between, default=0) > WHITE_IN_16_BITS / 2
    return WHITE_IN_16_BITS if is_widened or has_soft_edges else None
