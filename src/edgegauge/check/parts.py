"""Cuts outputs into parts whose values share a scale, such as a detector's boxes and its scores."""

import itertools
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from edgegauge.contract.outputs.observed import holds_labels
from edgegauge.formats.facts import Facts, Origin, Tensor
from edgegauge.worker.tensors import Array, Sample

# Channels part where the next one is this many times larger, both in size and in spread. Inside a
# layer's features no such gap occurs by chance.
CHANNEL_GAP = 16
MIN_CHANNEL_VALUES, MAX_CHANNELS = 4, 4096
# A channel with this much more of exact zeros than others was clipped, and its small values come
# from sums as large as the others'.
CLIPPED_FRACTION = 0.1
# A signed channel this much smaller than the largest is a feature that training switched off.
UNUSED_FRACTION = 1e-6
# So few values, as a pooled embedding has, may all be positive although their channel is signed.
MAX_VALUES_OF_ONE_SIGN, MOST_CHANNELS = 64, 0.5
MAX_PARTS = 8

Span = tuple[int, int]


class Part(Struct, frozen=True):
    output: str
    # The graph's last operator, as `Node.op`. Empty where unknown.
    operator: str = ""
    # Names of classes, where 3 is no nearer to 4 than to 90.
    is_labels: bool = False
    # Counted from the end. Without spans, the part is the whole output.
    axis: int = -1
    spans: tuple[Span, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.output}{self.spans}{self.axis}" if self.spans else self.output

    def describe(self) -> str:
        if not self.spans:
            return f'output "{self.output}"'
        listed = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in self.spans[:3]]
        noun = "channel" if listed == [str(self.spans[0][0])] else "channels"
        more = ", ..." if self.spans[3:] else ""
        return f'output "{self.output}" ({noun} {", ".join(listed)}{more})'

    @property
    def indices(self) -> list[int]:
        return [index for span in self.spans for index in range(*span)]

    def of(self, outputs: Sample) -> Array:
        values = outputs[self.output]
        # A shape that the part was not made for is reported before any part is compared.
        if (
            not self.spans
            or values.ndim < -self.axis
            or values.shape[self.axis] < self.spans[-1][1]
        ):
            return values
        if self.spans[1:]:
            return values.take(self.indices, self.axis)
        return np.moveaxis(np.moveaxis(values, self.axis, 0)[slice(*self.spans[0])], 0, self.axis)


def split(parts: Sequence[Part], outputs: Sample) -> Sample:
    return {part.name: part.of(outputs) for part in parts}


def find_parts(facts: Facts | None, outputs: Sequence[Sample]) -> list[Part]:
    """Cut each output where the graph concatenated it, and then at gaps in its channels' sizes."""
    declared = {tensor.name: tensor for tensor in facts.outputs} if facts else {}
    shapes: dict[str, list[tuple[int, ...]]] = {}
    numeric = set()
    for sample in outputs:
        for name, values in sample.items():
            shapes.setdefault(name, []).append(values.shape)
            numeric |= set() if values.dtype == "O" else {name}
    parts: list[Part] = []
    for name, seen in shapes.items():
        tensor = declared.get(name) or Tensor(name, "", None)
        origin = tensor.origin or Origin("")
        is_labels = holds_labels(tensor, facts)
        if is_labels or name not in numeric or len({len(shape) for shape in seen}) > 1:
            parts.append(Part(name, origin.operator, is_labels))
            continue
        sizes = {-n: {shape[-n] for shape in seen} for n in range(len(seen[0]), 0, -1)}
        fixed = {axis: size for axis, (size, *others) in sizes.items() if not others}
        wide = [axis for axis in sizes if fixed.get(axis) != 1]
        ends = [axis for axis in dict.fromkeys(wide[-1:] + wide[:1]) if axis in fixed]
        for piece in _graph_pieces(name, origin, fixed):
            axes = [piece.axis] if piece.spans else ends
            groups = (_channel_groups(piece, axis, fixed[axis], outputs) for axis in axes)
            parts += next(filter(None, groups), [piece])
    return parts


def _graph_pieces(name: str, origin: Origin, sizes: dict[int, int]) -> list[Part]:
    """Return a part for each operator whose results the graph concatenated into this output.

    The axis is found by its size, since reshapes and conversions move it.
    """
    total = sum(piece.size for piece in origin.pieces)
    axes = [axis for axis, size in sizes.items() if size == total]
    axes = [axis for axis in axes if axis == origin.axis] or axes
    by_operator: dict[str, list[Span]] = {}
    stops = itertools.accumulate(piece.size for piece in origin.pieces)
    for piece, stop in zip(origin.pieces, stops, strict=True):
        by_operator.setdefault(piece.operator, []).append((stop - piece.size, stop))
    if len(axes) != 1 or not 0 < len(by_operator) <= MAX_PARTS:
        return [Part(name, origin.operator)]
    return [Part(name, op, False, axes[0], _joined(spans)) for op, spans in by_operator.items()]


def _channel_groups(part: Part, axis: int, size: int, outputs: Sequence[Sample]) -> list[Part]:
    """Split a part into groups of channels of similar size. Return [] if there is one group."""
    indices = np.array(part.indices) if part.spans else np.arange(min(size, MAX_CHANNELS + 1))
    if not 1 < len(indices) <= MAX_CHANNELS:
        return []
    found = [*_channel_ranges(part, axis, outputs)]
    count = sum(values for values, _ in found)
    if count < MIN_CHANNEL_VALUES:
        return []
    lows, highs, zeros = np.stack([ranges for _, ranges in found], axis=1)
    low, high, zeros = lows.min(axis=0), highs.max(axis=0), zeros.sum(axis=0) / count
    magnitudes, spreads = np.maximum(-low, high), high - low
    # Probabilities share the scale from 0 to 1, however small some are.
    if not np.isfinite(spreads).all() or (low.min() >= 0 and high.max() <= 1):
        return []
    is_free = (zeros <= zeros.min() + CLIPPED_FRACTION) & (spreads > 0)
    among_features = count <= MAX_VALUES_OF_ONE_SIGN and (low < 0).mean() > MOST_CHANNELS
    is_free &= ((low >= 0) & (not among_features)) | (
        magnitudes > UNUSED_FRACTION * magnitudes.max()
    )
    order = np.flatnonzero(is_free)[np.argsort(magnitudes[is_free])]
    sizes, spreads = magnitudes[order], spreads[order]
    spread_below = np.maximum.accumulate(spreads)[:-1]
    spread_above = np.minimum.accumulate(spreads[::-1])[::-1][1:]
    is_gap = (sizes[1:] >= CHANNEL_GAP * sizes[:-1]) & (spread_above >= CHANNEL_GAP * spread_below)
    *smaller, _ = np.split(order, np.flatnonzero(is_gap)[-MAX_PARTS:] + 1)
    if not smaller:
        return []
    groups = [np.setdiff1d(np.arange(len(indices)), np.concatenate(smaller)), *smaller]
    spans = (_joined([(n, n + 1) for n in sorted(indices[g].tolist())]) for g in groups)
    return [Part(part.output, part.operator, False, axis, each) for each in spans]


def _channel_ranges(
    part: Part, axis: int, outputs: Sequence[Sample]
) -> Iterator[tuple[int, Array]]:
    """Yield for each sample the size of a channel, and each one's minimum, maximum and zeros."""
    for values in filter(np.size, map(part.of, outputs)):
        others = tuple(n for n in range(-values.ndim, 0) if n != axis)
        count = values.size // values.shape[axis]
        with warnings.catch_warnings(action="ignore"):
            low, high = np.nanmin(values, others), np.nanmax(values, others)
        yield count, np.array([low, high, (values == 0).sum(others)], np.float64)


def _joined(spans: Sequence[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, stop in spans:
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, stop))
    return tuple(joined)
