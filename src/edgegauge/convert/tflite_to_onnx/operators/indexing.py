"""Operators that pick or place elements by their positions."""

from dataclasses import replace

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Graph, Value
from edgegauge.convert.tflite_to_onnx.source import UnsupportedError

SCATTER_ADD_OPSET = 16
# Past either end of any axis. pnnx reads these as 32-bit numbers.
LAST, FIRST = 2**31 - 1, -(2**31) + 1


def _indices(call: Call, index: int) -> Value:
    return layout.plain(call.graph, call.graph.cast(call.input(index), "int64"))


def _cut(graph: Graph, x: Value, slices: dict[int, slice]) -> Value:
    """Return the tensor with some of LiteRT's axes sliced as in Python."""
    rows = []
    for axis, each in slices.items():
        size, step = x.shape[axis], each.step or 1
        if size is not None and range(size)[each] == range(size):
            continue
        start, stop = (0, LAST) if step > 0 else (LAST, FIRST)
        start = start if each.start is None else each.start
        stop = stop if each.stop is None else each.stop
        if (start, stop, step) != (0, LAST, 1):
            rows.append((start, stop, x.axis(axis), step))
    return graph.move("Slice", x, *zip(*rows, strict=True)) if rows else x


def _slice(call: Call) -> Value:
    graph, x = call.graph, call.input()
    if call.is_constant(1, 2):
        pairs = enumerate(zip(call.integers(1), call.integers(2), strict=True))
        slices = {axis: slice(at, None if n == -1 else at + n) for axis, (at, n) in pairs}
        return _cut(graph, x, slices)
    starts, sizes = _indices(call, 1), _indices(call, 2)
    is_open = graph.compute("Equal", sizes, -1)
    ends = graph.compute("Where", is_open, LAST, graph.compute("Add", starts, sizes))
    known = [-1] * x.rank if sizes.data is None else sizes.data.tolist()
    shape = tuple(None if known[axis] == -1 else known[axis] for axis in x.order)
    return graph.move("Slice", x, starts, ends, [*map(x.axis, range(x.rank))], result_shape=shape)


def _mask(call: Call, name: str, length: int) -> list[bool]:
    return [bool(call.option(f"{name}Mask") >> bit & 1) for bit in range(length)]


def _strided_slice(call: Call) -> Value:
    graph, x, steps = call.graph, call.input(), call.integers(3)
    if not call.is_constant(1, 2):
        return _dynamic_strided_slice(call, steps)
    from_start, to_end, is_ellipsis, is_new, shrinks = (
        _mask(call, name, len(steps))
        for name in ("begin", "end", "ellipsis", "newAxis", "shrinkAxis")
    )
    slices: dict[int, slice] = {}
    removed: list[int] = []
    inserted: list[int] = []
    axis = 0
    for entry, (start, stop) in enumerate(zip(call.integers(1), call.integers(2), strict=True)):
        if is_ellipsis[entry]:
            axis = x.rank - is_new[entry + 1 :].count(False)
            continue
        if is_new[entry]:
            inserted.append(axis - len(removed) + len(inserted))
            continue
        stop += start if call.option("offset") else 0
        if shrinks[entry]:
            start = 0 if from_start[entry] else start
            slices[axis] = slice(start, start + 1 or None)
            removed.append(axis)
        else:
            bounds = None if from_start[entry] else start, None if to_end[entry] else stop
            slices[axis] = slice(*bounds, steps[entry])
        axis += 1
    result = layout.remove_axes(graph, _cut(graph, x, slices), removed)
    return layout.insert_axes(graph, result, inserted)


def _dynamic_strided_slice(call: Call, steps: list[int]) -> Value:
    if call.option("ellipsisMask") or call.option("newAxisMask") or min(steps) < 0:
        raise UnsupportedError("computed bounds beside an ellipsis, a new axis or a step backwards")
    graph, x, compute = call.graph, call.input(), call.graph.compute
    from_start, to_end, shrinks = (
        np.array(_mask(call, name, len(steps))) for name in ("begin", "end", "shrinkAxis")
    )
    starts, ends = compute("Where", from_start, 0, _indices(call, 1)), _indices(call, 2)
    if call.option("offset"):
        ends = compute("Add", starts, ends)
    after = compute("Where", compute("Equal", starts, -1), LAST, compute("Add", starts, 1))
    ends = compute("Where", shrinks, after, compute("Where", to_end, LAST, ends))
    sizes = list(x.shape)
    for axis, step in enumerate(steps):
        if shrinks[axis] or not (from_start[axis] and to_end[axis] and step == 1):
            sizes[axis] = 1 if shrinks[axis] else None
    axes, shape = [*map(x.axis, range(len(steps)))], tuple(sizes[axis] for axis in x.order)
    result = graph.move("Slice", x, starts, ends, axes, steps, result_shape=shape)
    return layout.remove_axes(graph, result, np.flatnonzero(shrinks).tolist())


def _gather(call: Call) -> Value:
    graph, x, indices = call.graph, call.input(), layout.plain(call.graph, call.input(1))
    if indices.dtype not in ("int32", "int64"):
        indices = graph.cast(indices, "int64")
    axis, batch_axes = call.option("axis") % x.rank, call.option("batchDims")
    batch_axes += indices.rank if batch_axes < 0 else 0
    if batch_axes:
        if axis != batch_axes:
            raise UnsupportedError("axes between its batch axes and the one that it indexes")
        rows = layout.insert_axes(graph, graph.cast(indices, "int64"), [-1])
        return graph.move("GatherND", layout.plain(graph, x), rows, batch_dims=batch_axes)
    # The indices' axes take the place of the indexed one, wherever that is stored.
    order = [
        new
        for old in x.order
        for new in (
            range(axis, axis + indices.rank)
            if old == axis
            else [old if old < axis else old + indices.rank - 1]
        )
    ]
    return replace(graph.move("Gather", x, indices, axis=x.axis(axis)), order=tuple(order))


def _gather_nd(call: Call) -> Value:
    return call.graph.move("GatherND", layout.plain(call.graph, call.input()), _indices(call, 1))


def _embedding_lookup(call: Call) -> Value:
    graph = call.graph
    return graph.move("Gather", layout.plain(graph, call.input(1)), call.input(), axis=0)


def _scatter_nd(call: Call) -> Value:
    graph, updates = call.graph, layout.plain(call.graph, call.input(1))
    graph.require_opset(SCATTER_ADD_OPSET)
    zeros = graph.compute("Expand", graph.constant(0, updates.real_dtype), call.integers(2))
    return graph.compute("ScatterND", zeros, _indices(call, 0), updates, reduction="add")


def _dynamic_update_slice(call: Call) -> Value:
    graph, compute = call.graph, call.graph.compute
    (x, update), order = layout.align(graph, [call.input(0), call.input(1)])
    partial = [axis for axis in range(x.rank) if update.sizes[axis] != x.sizes[axis]]
    if len(partial) > 1:
        raise UnsupportedError("an update that is smaller than its tensor along several axes")
    if not partial:
        return update
    (axis,) = partial
    # LiteRT moves an update back that would not fit.
    start = compute("Gather", _indices(call, 2), axis)
    start = compute("Clip", start, 0, x.sizes[axis] - update.sizes[axis])
    offsets = np.arange(update.sizes[axis]).reshape([-1 if a == axis else 1 for a in order])
    positions = compute("Expand", compute("Add", start, offsets), [update.sizes[a] for a in order])
    return compute("ScatterElements", x, positions, update, axis=x.axis(axis))


def _one_hot(call: Call) -> Value:
    graph, indices = call.graph, layout.plain(call.graph, call.input())
    axis = call.option("axis") % (indices.rank + 1)
    # ONNX's own operator counts negative indices from the end, where LiteRT's gives no class.
    classes = np.arange(call.integers(1)[0], dtype=indices.dtype)
    classes = classes.reshape([-1] + [1] * (indices.rank - axis))
    is_hot = graph.compute("Equal", layout.insert_axes(graph, indices, [axis]), classes)
    return graph.compute("Where", is_hot, call.input(2), call.input(3))


def _reverse(call: Call) -> Value:
    x = call.input()
    return _cut(call.graph, x, {axis % x.rank: slice(None, None, -1) for axis in call.integers(1)})


def _where(call: Call) -> Value:
    x = layout.plain(call.graph, call.input())
    found = call.graph.compute("NonZero", x, result_shape=(x.rank, None))
    return layout.transposed(found, [1, 0])


RULES: dict[str, Rule] = {
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "ONE_HOT": _one_hot,
    "REVERSE_V2": _reverse,
    "SCATTER_ND": _scatter_nd,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "WHERE": _where,
}
