"""How the inputs of one file are given to another, so that both see the same values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edgegauge.data.values import to_real, to_stored
from edgegauge.formats.facts import Dimension, Tensor
from edgegauge.formats.shapes import NUMERIC, Shape, fits, shape_of
from edgegauge.worker.tensors import Array

Axes = tuple[int, ...]
Channels = Literal["first", "last"] | None


class BindingError(Exception):
    pass


@dataclass(frozen=True)
class Binding:
    source: Tensor
    target: Tensor
    # The source's axes in the target's order, and the shape that the target then takes.
    axes: Axes
    shape: Shape

    def translate(self, values: Array) -> Array:
        source, target = self.source, self.target
        values = values.transpose(self.axes).reshape(self.shape)
        # Integers with no scale on one side are the other side's stored values, passed through.
        unscaled = (
            "int" in source.dtype
            and "int" in target.dtype
            and not (source.quantization and target.quantization)
        )
        differs = source.dtype != target.dtype or source.quantization != target.quantization
        if unscaled and source.dtype != target.dtype:
            values = values.astype(target.dtype)
        elif differs and not unscaled:
            real = to_real(values, source.quantization)
            values = to_stored(real, target.dtype, target.quantization)
        return np.asarray(values, order="C")

    def translate_stack(self, stack: Array) -> Array:
        axes = (0, *(axis + 1 for axis in self.axes))
        return replace(self, axes=axes, shape=(len(stack), *self.shape)).translate(stack)

    @property
    def layout(self) -> str | None:
        if not self.source.layout:
            return None
        return "".join(self.source.layout[axis] for axis in self.axes)[-len(self.shape) :]


def axis_orders(rank: int, channels: Channels = None) -> list[Axes]:
    """The orders that a converter may put axes in, the likeliest first."""
    same = tuple(range(rank))
    if rank < 3:
        return [same]
    first, last = (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    orders = {"first": [first, same, last], "last": [last, same, first], None: [same, first, last]}
    unbatched = [(2, 0, 1), (1, 2, 0)] if rank == 3 else []
    return list(dict.fromkeys([*orders[channels], *unbatched]))


def bind(source: Tensor, target: Tensor, channels: Channels) -> Binding:
    shape = shape_of(source)
    if source.dtype != target.dtype and not {source.dtype, target.dtype} <= set(NUMERIC):
        raise BindingError(f'input "{target.name}" takes {target.dtype} in place of {source.dtype}')
    # Only images are known to be moved; for other tensors the shape alone decides.
    for axes in axis_orders(len(shape), channels if source.layout else None):
        moved = tuple(shape[axis] for axis in axes)
        for fitted in _with_other_ranks(moved, target.shape):
            if target.shape is None or fits(fitted, target.shape):
                return Binding(source, target, axes, fitted)
    raise BindingError(
        f'input "{target.name}" takes {target.describe()}, and the values are {source.describe()}'
    )


def pair_by_name(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> dict[str, Tensor]:
    """Our names to their tensors, where a name says so unambiguously."""
    pairs: dict[str, Tensor] = {}
    for spellings in (lambda t: {t.name}, _spellings):
        for tensor in (t for t in ours if t.name not in pairs):
            free = [other for other in theirs if other not in pairs.values()]
            matches = [other for other in free if spellings(tensor) & spellings(other)]
            if len(matches) == 1:
                pairs[tensor.name] = matches[0]
    return pairs


def _spellings(tensor: Tensor) -> set[str]:
    """Converters add a signature's prefix and a port number, and replace punctuation."""
    names = (name.removeprefix("serving_default_") for name in (tensor.name, tensor.alias) if name)
    return {"".join(filter(str.isalnum, name.removesuffix(":0"))).lower() for name in names}


def _with_other_ranks(shape: Shape, declared: tuple[Dimension, ...] | None) -> Iterator[Shape]:
    """The shape itself, then with axes of size 1 dropped or added."""
    if declared is None or len(declared) == len(shape):
        yield shape
    elif len(declared) > len(shape):
        yield (1,) * (len(declared) - len(shape)) + shape
    else:
        for axis in (axis for axis, size in enumerate(shape) if size == 1):
            yield from _with_other_ranks(shape[:axis] + shape[axis + 1 :], declared)
