"""Orders of axes. A tensor stays as it is stored until some operator needs it otherwise.

So LiteRT's TRANSPOSE costs nothing by itself, and a chain of convolutions stays NCHW throughout.
Quantised tensors return to LiteRT's order by real transposes. ONNX Runtime's integer kernels are
NHWC, so it cancels those against its own, which a reshape in between would prevent.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from edgegauge.convert.tflite_to_onnx.graph import Axes, Graph, Value
from edgegauge.convert.tflite_to_onnx.source import Shape

ALLOW_ZERO_OPSET = 14


def same_order(rank: int) -> Axes:
    return tuple(range(rank))


def channels_first(rank: int) -> Axes:
    return (0, rank - 1, *range(1, rank - 1)) if rank > 2 else same_order(rank)


def plain(graph: Graph, value: Value) -> Value:
    """Return the tensor stored in LiteRT's own order."""
    return arrange(graph, value, same_order(value.rank))


def as_image(graph: Graph, value: Value) -> Value:
    """Return the tensor stored with its channels first, as ONNX's image operators take it."""
    return arrange(graph, value, channels_first(value.rank))


def arrange(graph: Graph, value: Value, order: Axes) -> Value:
    """Return the same tensor, stored in `order`."""
    if value.order == order:
        return value
    permutation = [value.axis(axis) for axis in order]
    shape = tuple(value.stored_shape[axis] for axis in permutation)
    wide = [axis for axis in permutation if value.stored_shape[axis] != 1]
    if value.data is not None:
        result = graph.constant(value.data.transpose(permutation))
        result = replace(result, quantization=value.quantization)
    elif wide == sorted(wide) and None not in shape and not value.quantization:
        result = _reshape_stored(graph, value, shape)
    else:
        result = _transpose_stored(graph, value, permutation)
    return replace(result, order=order)


def transposed(value: Value, permutation: Sequence[int]) -> Value:
    """Return what TRANSPOSE would, without a node."""
    permutation = [axis % value.rank for axis in permutation]
    return replace(value, order=tuple(permutation.index(axis) for axis in value.order))


def reshape(graph: Graph, value: Value, shape: Sequence[int]) -> Value:
    """Return what RESHAPE would. One size may be -1."""
    if None in value.shape:
        result = graph.move("Reshape", plain(graph, value), shape)
        return replace(result, order=same_order(len(shape)))
    rest = math.prod(size for size in shape if size != -1)
    sizes = tuple(value.elements // max(rest, 1) if size == -1 else size for size in shape)
    if sizes == value.shape:
        return value
    order = None if value.quantization else _order_after_reshape(value, sizes)
    if order is None:
        value, order = plain(graph, value), same_order(len(sizes))
    return replace(_reshape_stored(graph, value, tuple(sizes[a] for a in order)), order=order)


def insert_axes(graph: Graph, value: Value, axes: Sequence[int]) -> Value:
    """Return the tensor with axes of size 1 at those positions of the result."""
    rank = value.rank + len(axes)
    axes = [axis % rank for axis in axes]
    if not axes:
        return value
    if None in value.shape:
        return graph.move("Unsqueeze", plain(graph, value), axes)
    sizes = iter(value.sizes)
    return reshape(graph, value, [1 if axis in axes else next(sizes) for axis in range(rank)])


def remove_axes(graph: Graph, value: Value, axes: Sequence[int]) -> Value:
    """Return the tensor without those axes, which have size 1."""
    axes = [axis % value.rank for axis in axes]
    if not axes:
        return value
    if None in value.shape:
        return graph.move("Squeeze", plain(graph, value), axes)
    return reshape(graph, value, [n for axis, n in enumerate(value.sizes) if axis not in axes])


def order_without(order: Axes, axes: Sequence[int]) -> Axes:
    """Return the order that is left when some of LiteRT's axes are taken out."""
    kept = [axis for axis in order if axis not in axes]
    return tuple(sorted(kept).index(axis) for axis in kept)


def align(graph: Graph, values: Sequence[Value]) -> tuple[list[Value], Axes]:
    """Store tensors so that they broadcast as in LiteRT, moving as few elements as possible."""
    rank = max(value.rank for value in values)

    def widened(value: Value) -> Value:
        return insert_axes(graph, value, range(rank - value.rank))

    def moved_elements(order: Axes) -> int:
        return sum(v.elements for v in values if v.data is None and _must_move(v, order))

    orders = [value.order for value in values if value.rank == rank and value.data is None]
    orders.sort(key=lambda order: order != channels_first(rank))
    order = min(orders or [same_order(rank)], key=moved_elements)
    if order == same_order(rank):
        return [plain(graph, value) for value in values], order
    return [v if v.rank == 0 else arrange(graph, widened(v), order) for v in values], order


def before_reshape(graph: Graph, formula: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Apply an elementwise formula ahead of a reshape that all its operands went through.

    That reshape then merges with the next one, and often both vanish.
    """
    tensors = [each for each in operands if each.data is None or each.rank]
    sources = {each.name: graph.reshaped_from.get(each.name) for each in tensors}
    earlier = {source and source.stored_shape for source in sources.values()}
    shapes = {each.stored_shape for each in tensors}
    is_alike = None not in earlier and len(earlier) == len(shapes) == 1
    if not is_alike or any(each.quantization for each in operands):
        return formula(graph, *operands)
    unshaped = (replace(sources.get(each.name) or each, quantization=None) for each in operands)
    result = formula(graph, *unshaped)
    return _reshape_stored(graph, result, shapes.pop())


def _must_move(value: Value, order: Axes) -> bool:
    missing = len(order) - value.rank
    wide = [axis + missing for axis in value.order if value.shape[axis] != 1]
    return wide != [axis for axis in order if axis in wide]


def _transpose_stored(graph: Graph, value: Value, permutation: list[int]) -> Value:
    if value.name in graph.transposed_from:
        source, earlier = graph.transposed_from[value.name]
        value = replace(source, quantization=value.quantization)
        permutation = [earlier[axis] for axis in permutation]
    if permutation == sorted(permutation):
        return value
    result = graph.move("Transpose", value, perm=permutation)
    graph.transposed_from[result.name] = value, permutation
    return result


def _reshape_stored(graph: Graph, value: Value, shape: Shape) -> Value:
    quantization = value.quantization
    if value.data is not None:
        sizes = [size or 0 for size in shape]
        return replace(graph.constant(value.data.reshape(sizes)), quantization=quantization)
    value = replace(graph.reshaped_from.get(value.name, value), quantization=quantization)
    if value.stored_shape == shape:
        return value
    attributes: dict[str, Any] = {}
    if 0 in shape:
        graph.require_opset(ALLOW_ZERO_OPSET)
        attributes["allowzero"] = 1
    (result,) = graph.add("Reshape", 1, [value, graph.constant(shape, "int64")], **attributes)
    graph.reshaped_from[result.name] = value
    return replace(result, quantization=quantization)


def _order_after_reshape(value: Value, sizes: tuple[int, ...]) -> Axes | None:
    """Return the order in which the same bytes hold the new shape, if there is one.

    A reshape merges and splits runs of axes. Each run must be stored together, and in order.
    """
    if 0 in sizes or math.prod(sizes) != value.elements:
        return None
    stored = [axis for axis in value.order if value.sizes[axis] != 1]
    old, new = sorted(stored), [axis for axis, size in enumerate(sizes) if size != 1]
    runs: dict[int, list[int]] = {}
    while old:
        ours, theirs = [old.pop(0)], [new.pop(0)]
        while excess := _product(value.sizes, ours) - _product(sizes, theirs):
            if excess < 0:
                ours.append(old.pop(0))
            else:
                theirs.append(new.pop(0))
        start = stored.index(ours[0])
        if stored[start : start + len(ours)] != ours:
            return None
        runs[start] = theirs
    wide = [axis for start in sorted(runs) for axis in runs[start]]
    # Axes of size 1 may go anywhere.
    for usual in (same_order(len(sizes)), channels_first(len(sizes))):
        if wide == [axis for axis in usual if sizes[axis] != 1]:
            return usual
    return tuple(axis if size == 1 else wide.pop(0) for axis, size in enumerate(sizes))


def _product(sizes: Sequence[int], axes: Sequence[int]) -> int:
    return math.prod(sizes[axis] for axis in axes)
