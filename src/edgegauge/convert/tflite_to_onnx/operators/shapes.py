"""Operators that read shapes, or reshape, join, split, pad and repeat tensors."""

import math
from collections.abc import Sequence

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule, inner_quantization
from edgegauge.convert.tflite_to_onnx.graph import Graph, Value, is_8_bit
from edgegauge.convert.tflite_to_onnx.source import Shape
from edgegauge.worker.tensors import Array

REFLECT = 0


def _shape_of(graph: Graph, x: Value) -> Value:
    """Return LiteRT's shape of a tensor as int64, which is a constant wherever it is known."""
    if None not in x.shape:
        return graph.constant(x.shape, "int64")
    (stored,) = graph.add("Shape", 1, [x])
    return graph.compute("Gather", stored, [x.axis(axis) for axis in range(x.rank)])


def _sizes(call: Call, index: int) -> tuple[Value, Shape | None]:
    """Return an input that lists sizes and, if it is not a constant, the rank that it gives."""
    sizes = layout.reshape(call.graph, call.graph.cast(call.input(index), "int64"), [-1])
    return sizes, None if sizes.data is not None else (None,) * sizes.sizes[0]


def _reshape(call: Call) -> Value:
    graph, x = call.graph, call.input()
    if not call.tensor(1) or call.input(1).rank != 1:
        sizes = call.option("newShape", None)
        sizes = [] if sizes is None else [int(size) for size in sizes]
        # Old converters wrote a scalar's shape as [0].
        return layout.reshape(graph, x, [] if sizes == [0] else sizes)
    if call.is_constant(1):
        return layout.reshape(graph, x, call.integers(1))
    wanted, shape = _sizes(call, 1)
    return graph.move("Reshape", layout.plain(graph, x), wanted, result_shape=shape)


def _squeeze(call: Call) -> Value:
    x, axes = call.input(), call.option("squeezeDims", None)
    if axes is None or not len(axes):
        axes = [axis for axis, size in enumerate(x.sizes) if size == 1]
    return layout.remove_axes(call.graph, x, [int(axis) for axis in axes])


def _join(call: Call, values: Sequence[Value], axis: int) -> Value:
    graph = call.graph
    values = [value for value in values if value.elements] or values[:1]
    operands, order = layout.align(graph, values)
    if len(operands) == 1:
        return operands[0]
    stored_axis = order.index(axis % len(order))
    if all(value.quantization == inner_quantization(call.result) for value in operands):
        return graph.move("Concat", *operands, axis=stored_axis)
    return graph.compute("Concat", *operands, axis=stored_axis)


def _pack(call: Call) -> Value:
    axis = call.option("axis")
    return _join(call, [layout.insert_axes(call.graph, v, [axis]) for v in call.inputs()], axis)


def _split(call: Call, x: Value, axis: int, sizes: Sequence[int] | None = None) -> list[Value]:
    count = len(call.operator.outputs)
    if count == 1:
        return [x]
    if sizes is None or -1 in sizes:
        total = x.sizes[axis]
        sizes = sizes or [total // count] * count
        sizes = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return call.graph.move_many("Split", count, x, sizes, axis=x.axis(axis))


def _unpack(call: Call) -> list[Value]:
    axis = call.option("axis")
    parts = _split(call, call.input(), axis)
    return [layout.remove_axes(call.graph, part, [axis]) for part in parts]


def _pad(graph: Graph, x: Value, pads: Array, filler: Value | None = None) -> Value:
    """`pads` has a row for each of LiteRT's axes: how much goes before, and how much after."""
    if not pads.any():
        return x
    stored = pads[list(x.order)].T.ravel().tolist()
    if x.quantization and is_8_bit(x) and not filler:
        return graph.move("Pad", x, stored, np.array(x.quantization.zero_point, x.dtype))
    # pnnx takes a Pad only with its mode.
    filler = filler and layout.reshape(graph, filler, [])
    return graph.compute("Pad", x, stored, filler, mode="constant")


def _constant_pad(call: Call) -> Value:
    graph, x = call.graph, call.input()
    filler = call.input(2) if call.tensor(2) else None
    if call.is_constant(1):
        return _pad(graph, x, call.array(1), filler)
    pads = layout.transposed(graph.cast(call.input(1), "int64"), [1, 0])
    operands = layout.plain(graph, x), layout.plain(graph, layout.reshape(graph, pads, [-1]))
    filler = filler and layout.reshape(graph, filler, [])
    return graph.compute("Pad", *operands, filler, result_shape=(None,) * x.rank)


def _mirror_pad(call: Call) -> Value:
    graph, x, pads = call.graph, call.input(), call.array(1)
    if call.option("mode") == REFLECT:
        add = graph.move if is_8_bit(x) else graph.compute
        return add("Pad", x, pads[list(x.order)].T.ravel().tolist(), mode="reflect")
    # ONNX has no mode that repeats the edge.
    for axis in np.flatnonzero(pads.any(axis=1)).tolist():
        indices = np.pad(np.arange(x.sizes[axis]), pads[axis], "symmetric")
        x = graph.move("Gather", x, indices, axis=x.axis(axis))
    return x


def _tile(call: Call) -> Value:
    graph, x = call.graph, call.input()
    repeats, shape = _sizes(call, 1)
    if repeats.data is not None and (repeats.data == 1).all():
        return x
    return graph.move("Tile", x, graph.compute("Gather", repeats, x.order), result_shape=shape)


def _expand(call: Call, x: Value, index: int) -> Value:
    graph = call.graph
    sizes, shape = _sizes(call, index)
    x = layout.insert_axes(graph, x, range(sizes.sizes[0] - x.rank))
    if sizes.data is not None and tuple(sizes.data) == x.shape:
        return x
    return graph.move("Expand", x, graph.compute("Gather", sizes, x.order), result_shape=shape)


def _zeros_like(call: Call) -> Value:
    graph, x = call.graph, call.input()
    zero = graph.constant(0, x.real_dtype)
    return graph.compute("Expand", zero, _shape_of(graph, x), result_shape=x.shape)


def _broadcast_args(call: Call) -> Value:
    return call.graph.constant(np.broadcast_shapes(call.integers(0), call.integers(1)))


def _range(call: Call) -> Value:
    return call.graph.compute("Range", *(layout.reshape(call.graph, v, []) for v in call.inputs()))


def _space_to_batch(call: Call) -> Value:
    graph, x, blocks = call.graph, call.input(), call.integers(1)
    pads = np.zeros((x.rank, 2), np.int64)
    pads[1 : len(blocks) + 1] = call.array(2)
    x = _pad(graph, x, pads)
    batch, *sides = x.sizes[: len(blocks) + 1]
    rest = x.sizes[len(blocks) + 1 :]
    coarse = [side // block for side, block in zip(sides, blocks, strict=True)]
    pairs = [size for pair in zip(coarse, blocks, strict=True) for size in pair]
    split = layout.reshape(graph, x, [batch, *pairs, *rest])
    end = len(pairs) + 1
    axes = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, split.rank)]
    sizes = [batch * math.prod(blocks), *coarse, *rest]
    return layout.reshape(graph, layout.transposed(split, axes), sizes)


def _batch_to_space(call: Call) -> Value:
    graph, x, blocks = call.graph, call.input(), call.integers(1)
    count = len(blocks)
    batch, sides = x.sizes[0] // math.prod(blocks), x.sizes[1 : count + 1]
    rest = x.sizes[count + 1 :]
    split = layout.reshape(graph, x, [*blocks, batch, *sides, *rest])
    pairs = [axis for index in range(count) for axis in (count + 1 + index, index)]
    joined = layout.transposed(split, [count, *pairs, *range(2 * count + 1, split.rank)])
    fine = [side * block for side, block in zip(sides, blocks, strict=True)]
    x, crops = layout.reshape(graph, joined, [batch, *fine, *rest]), call.array(2)
    if not crops.any():
        return x
    axes = [x.axis(axis + 1) for axis in range(count)]
    return graph.move("Slice", x, crops[:, 0].tolist(), (fine - crops[:, 1]).tolist(), axes)


RULES: dict[str, Rule] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_ARGS": _broadcast_args,
    "BROADCAST_TO": lambda call: _expand(call, call.input(), 1),
    "CONCATENATION": lambda call: call.finish(_join(call, call.inputs(), call.option("axis"))),
    "EXPAND_DIMS": lambda call: layout.insert_axes(call.graph, call.input(), call.integers(1)),
    "FILL": lambda call: _expand(call, call.input(1), 0),
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _constant_pad,
    "PADV2": _constant_pad,
    "RANGE": _range,
    "RANK": lambda call: call.graph.constant(call.input().rank),
    "RESHAPE": _reshape,
    "SHAPE": lambda call: _shape_of(call.graph, call.input()),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SPLIT": lambda call: _split(call, call.input(1), call.integers(0)[0]),
    "SPLIT_V": lambda call: _split(call, call.input(), call.integers(2)[0], call.integers(1)),
    "SQUEEZE": _squeeze,
    "TILE": _tile,
    "TRANSPOSE": lambda call: layout.transposed(call.input(), call.integers(1)),
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}
