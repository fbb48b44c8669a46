"""Operators that combine or rank the values along some axes."""

from dataclasses import replace

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Value

# LiteRT's floor for the length of a vector that it normalises.
LEAST_NORM = 1e-6


def _reduce(call: Call, kind: str, x: Value) -> Value:
    graph, keeps_axes = call.graph, bool(call.option("keepDims"))
    axes = sorted({axis % x.rank for axis in call.integers(1)}) if x.rank else []
    # pnnx cannot follow a reduction over the batch, even one of size 1, or one that drops axes.
    stored = sorted(x.axis(axis) for axis in axes if x.shape[axis] != 1)
    if kind == "ReduceMean" and x.rank == 4 and stored == [2, 3] and "float" in x.real_dtype:
        x = graph.compute("GlobalAveragePool", x)
    elif stored and kind == "ReduceSum":
        x = graph.compute(kind, x, stored, keepdims=1)
    elif stored:
        x = graph.compute(kind, x, axes=stored, keepdims=1)
    return x if keeps_axes else layout.remove_axes(graph, call.finish(x), axes)


def _reduction(kind: str) -> Rule:
    return lambda call: _reduce(call, kind, call.input())


def _logical_reduction(kind: str) -> Rule:
    return lambda call: _reduce(call, kind, call.graph.cast(call.input(), "int32"))


def _position(call: Call, kind: str) -> Value:
    x = call.input()
    axis = call.integers(1)[0] % x.rank
    result = call.graph.compute(kind, x, axis=x.axis(axis), keepdims=0)
    return replace(result, order=layout.order_without(x.order, [axis]))


def _softmax(call: Call, kind: str = "Softmax") -> Value:
    graph, x = call.graph, call.input()
    # For any axis but the last, ONNX Runtime would transpose there and back.
    if x.axis(-1) != x.rank - 1:
        x = layout.plain(graph, x)
    if (beta := float(call.option("beta", 1))) != 1:
        x = graph.compute("Mul", x, beta)
    return graph.compute(kind, x, axis=x.rank - 1)


def _l2_normalization(call: Call) -> Value:
    compute, x = call.graph.compute, call.input()
    norm = compute("ReduceL2", x, axes=[x.axis(-1)], keepdims=1)
    return call.finish(compute("Div", x, compute("Clip", norm, LEAST_NORM)))


def _top_k(call: Call) -> list[Value]:
    graph, x = call.graph, call.input()
    count = layout.reshape(graph, graph.cast(call.input(1), "int64"), [1])
    shape = None if call.is_constant(1) else _with_open_axis(x, x.axis(-1))
    return graph.compute_many("TopK", 2, x, count, axis=x.axis(-1), result_shape=shape)


def _with_open_axis(x: Value, axis: int) -> tuple[int | None, ...]:
    return (*x.stored_shape[:axis], None, *x.stored_shape[axis + 1 :])


def _cumulative_sum(call: Call) -> Value:
    x = call.input()
    flags = {name: int(call.option(name)) for name in ("exclusive", "reverse")}
    axis = call.graph.constant(x.axis(call.integers(1)[0]), "int64")
    return call.graph.compute("CumSum", x, axis, **flags)


RULES: dict[str, Rule] = {
    "ARG_MAX": lambda call: _position(call, "ArgMax"),
    "ARG_MIN": lambda call: _position(call, "ArgMin"),
    "CUMSUM": _cumulative_sum,
    "L2_NORMALIZATION": _l2_normalization,
    "LOG_SOFTMAX": lambda call: _softmax(call, "LogSoftmax"),
    "MEAN": _reduction("ReduceMean"),
    "REDUCE_ALL": _logical_reduction("ReduceMin"),
    "REDUCE_ANY": _logical_reduction("ReduceMax"),
    "REDUCE_MAX": _reduction("ReduceMax"),
    "REDUCE_MIN": _reduction("ReduceMin"),
    "REDUCE_PROD": _reduction("ReduceProd"),
    "SOFTMAX": _softmax,
    "SUM": _reduction("ReduceSum"),
    "TOPK_V2": _top_k,
}
