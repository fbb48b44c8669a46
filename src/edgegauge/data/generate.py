"""Seeded inputs that are valid for their role in the graph."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgegauge.data.generated_images import draw_image
from edgegauge.data.values import image_size_of, to_stored
from edgegauge.formats.facts import Role, Tensor
from edgegauge.formats.shapes import shape_of
from edgegauge.worker.tensors import Array, Sample

WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")
# A batch repeats this many images, so that drawing it stays quick.
DISTINCT_IMAGES = 4
# For a model that is told the size of an image which it does not get, as a mask decoder is.
USUAL_IMAGE_SIZE = 480, 640


class Spread(NamedTuple):
    """A guess at the ranges that a model was trained on, for where its file does not say."""

    pixels: tuple[float, float]
    amplitude: float
    positive: bool = False
    # Flags get their last value, for a model that refuses the first.
    other_branch: bool = False


# The narrow ones first: too wide a range overflows in fp16 and saturates classifiers.
SPREADS = (
    Spread((0, 1), 1),
    Spread((-1, 1), 1, positive=True),
    Spread((-2.5, 2.5), 0.1),
    Spread((0, 255), 10),
    Spread((-128, 127), 100, positive=True),
)


def distinct_spreads(tensors: Sequence[Tensor]) -> list[Spread]:
    """The spreads that make a difference to these inputs."""
    seen = {tuple(describe(t, spread) for t in tensors): spread for spread in reversed(SPREADS)}
    return [spread for spread in SPREADS if spread in seen.values()]


def generate(tensors: Sequence[Tensor], spread: Spread, random: np.random.Generator) -> Sample:
    return {tensor.name: _values(tensor, tensors, spread, random) for tensor in tensors}


def describe(tensor: Tensor, spread: Spread) -> str:
    role = _role(tensor)
    if tensor.dtype == "string":
        return "generated words"
    if role.kind == "picture":
        if tensor.mean:
            return "generated images, normalised as the metadata says"
        low, high = _image_range(tensor, spread)
        return f"generated images, {low:g} to {high:g}"
    if role.kind == "index":
        return f"generated indices below {role.limit}"
    if role.kind in ("fixed", "flag", "setting"):
        value = _constant(role, spread)
        return f"the constant {bool(value) if tensor.dtype == 'bool' else format(value, 'g')}"
    if role.kind == "image_size":
        return "the size of the image"
    if role.kind != "values":
        return f"a generated {role.kind}"
    if _is_plain_integer(tensor):
        return f"generated integers of {'1 and 2' if spread.positive else '0 and 1'}"
    sign = "positive " if spread.positive else ""
    return f"generated {sign}values of size {_amplitude(tensor, spread):.3g}"


def is_continuous(tensor: Tensor) -> bool:
    """Whether a slightly different value is still a valid one."""
    numeric = tensor.dtype not in ("string", "bool") and not _is_plain_integer(tensor)
    return numeric and _role(tensor).kind in ("values", "picture", "state")


def _role(tensor: Tensor) -> Role:
    return tensor.role or Role("values")


def _constant(role: Role, spread: Spread) -> float:
    return role.values[-1 if role.kind == "flag" and spread.other_branch else 0]


def _is_plain_integer(tensor: Tensor) -> bool:
    """Narrow integers without a scale are signals or pixels; wide ones count something."""
    return tensor.dtype.endswith(("int32", "int64")) and tensor.quantization is None


def _values(
    tensor: Tensor, tensors: Sequence[Tensor], spread: Spread, random: np.random.Generator
) -> Array:
    shape, role = shape_of(tensor), _role(tensor)
    if tensor.dtype == "string":
        texts = [" ".join(random.choice(WORDS, 4)).encode() for _ in range(math.prod(shape))]
        return np.array(texts, dtype=object).reshape(shape)
    if role.kind == "picture" and tensor.layout:
        return _images(tensor, tensor.layout, spread, random)
    if is_continuous(tensor):
        scale = _amplitude(tensor, spread) * (0.1 if role.kind == "state" else 1)
        signal = _signal(shape, random)
        real = scale * (np.abs(signal) + 0.05 if spread.positive else signal)
        return to_stored(np.asarray(real), tensor.dtype, tensor.quantization)
    match role.kind:
        case "index":
            largest = np.iinfo(tensor.dtype).max if "int" in tensor.dtype else 2**11
            values = random.integers(min(role.limit or 1, largest + 1), size=shape)
        case "mask":
            values = _mask(shape, random)
        case "fixed" | "flag" | "setting":
            values = np.full(shape, _constant(role, spread))
        case "image_size":
            values = np.broadcast_to(_image_size(tensors), shape)
        case "shape":
            count = math.prod(shape)
            values = np.array(([1] * count + [*role.values])[-count:]).reshape(shape)
        case "length":
            values = np.full(shape, _sequence_length(tensors))
        case _:
            values = random.integers(2, size=shape) + spread.positive
    return np.asarray(values).astype(tensor.dtype)


def _image_range(tensor: Tensor, spread: Spread) -> tuple[float, float]:
    if "int" in tensor.dtype and (tensor.quantization or tensor.dtype.endswith("int8")):
        return float(np.iinfo(tensor.dtype).min), float(np.iinfo(tensor.dtype).max)
    return spread.pixels if "float" in tensor.dtype else (0, 255)


def _images(tensor: Tensor, layout: str, spread: Spread, random: np.random.Generator) -> Array:
    shape = shape_of(tensor)
    batch = shape[0] if layout.startswith("N") else 1
    low, high = _image_range(tensor, spread)
    images = []
    for _ in range(min(batch, DISTINCT_IMAGES)):
        pixels = draw_image(random, *image_size_of(shape, layout), writing=True)
        if tensor.mean and tensor.std:
            real = (255 * pixels - np.array(tensor.mean)) / np.array(tensor.std)
            pixels = to_stored(real, tensor.dtype, tensor.quantization)
        else:
            pixels = to_stored(low + (high - low) * pixels, tensor.dtype, None)
        images.append(pixels.transpose(2, 0, 1) if layout.endswith("CHW") else pixels)
    stack = [images[index % len(images)] for index in range(batch)]
    return np.array(stack, tensor.dtype).reshape(shape)


def _amplitude(tensor: Tensor, spread: Spread) -> float:
    if "float" in tensor.dtype:
        return spread.amplitude
    # A quantised range was calibrated on real data, whose extremes are some 4 deviations out.
    steps = (np.iinfo(tensor.dtype).max - np.iinfo(tensor.dtype).min) / 8
    scale = tensor.quantization.scale if tensor.quantization else 1
    return float(steps * scale * min(spread.amplitude, 2))


def _signal(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Noise plus a trend along each axis, as features and sensor readings have."""
    signal = random.standard_normal(shape, np.float32) * random.uniform(0.2, 1)
    for axis, size in enumerate(shape):
        if size > 1:
            knots = random.normal(0, 0.6, min(size, 12))
            trend = np.interp(np.linspace(0, len(knots) - 1, size), np.arange(len(knots)), knots)
            signal += trend.reshape([size if n == axis else 1 for n in range(len(shape))])
    return np.asarray(signal)


def _mask(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Mostly ones, with a zero in each row: whichever means "keep", a row keeps something."""
    if not shape or shape[-1] < 3:
        return np.ones(shape, bool)
    lengths = random.integers((shape[-1] + 1) // 2, shape[-1], size=(*shape[:-1], 1))
    return np.arange(shape[-1]) < lengths


def _sequence_length(tensors: Sequence[Tensor]) -> int:
    """The second axis of the largest input, which is time in nearly every sequence model."""
    largest = max((shape_of(tensor) for tensor in tensors), key=math.prod)
    return largest[1] if len(largest) > 1 else 1


def _image_size(tensors: Sequence[Tensor]) -> tuple[int, ...]:
    sizes = (image_size_of(shape_of(t), t.layout)[:2] for t in tensors if t.layout)
    return next(sizes, USUAL_IMAGE_SIZE)
