"""Operators that work on each element alone, in whatever order the axes are stored."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule, stored_integers
from edgegauge.convert.tflite_to_onnx.graph import Graph, Value

HARD_SWISH_OPSET = 14

ONE_TO_ONE = {
    "ABS": "Abs",
    "ADD": "Add",
    "CEIL": "Ceil",
    "COS": "Cos",
    "DIV": "Div",
    "ELU": "Elu",
    "EQUAL": "Equal",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "ROUND": "Round",
    "SELECT_V2": "Where",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
    # TensorFlow's own, which converters leave in where LiteRT has or had no such operator.
    "FlexAddV2": "Add",
    "FlexAtan": "Atan",
    "FlexErf": "Erf",
    "FlexSoftplus": "Softplus",
}
CLAMPS = {
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def _broadcasting(formula: Callable[..., Value]) -> Rule:
    """Make a rule of a function of the graph and of operands that are stored alike."""

    def rule(call: Call) -> Value:
        operands, order = layout.align(call.graph, call.inputs())
        result = layout.before_reshape(call.graph, formula, operands)
        return call.finish(replace(result, order=order))

    return rule


def _node(kind: str) -> Rule:
    return _broadcasting(lambda graph, *operands: graph.compute(kind, *operands))


def _clamp(low: float, high: float) -> Rule:
    return lambda call: call.clamp(call.input(), low, high)


def _square(graph: Graph, x: Value) -> Value:
    return graph.compute("Mul", x, x)


def _sum(graph: Graph, *operands: Value) -> Value:
    return reduce(lambda total, each: graph.compute("Add", total, each), operands)


def _magnitude(graph: Graph, real: Value, imaginary: Value) -> Value:
    return graph.compute("Sqrt", _sum(graph, _square(graph, real), _square(graph, imaginary)))


def _floor_div(graph: Graph, a: Value, b: Value) -> Value:
    if "float" in a.real_dtype:
        return graph.compute("Floor", graph.compute("Div", a, b))
    # ONNX's integer division rounds towards zero.
    return graph.compute("Div", graph.compute("Sub", a, _floor_mod(graph, a, b)), b)


def _floor_mod(graph: Graph, a: Value, b: Value) -> Value:
    if "float" in a.real_dtype:
        return graph.compute("Sub", a, graph.compute("Mul", _floor_div(graph, a, b), b))
    return graph.compute("Mod", a, b)


def _atan2(graph: Graph, y: Value, x: Value) -> Value:
    compute = graph.compute
    # At the origin the quotient is not a number, and the angle is 0.
    slope = compute("Where", compute("Equal", y, 0.0), y, compute("Div", y, x))
    half_turn = np.array(math.pi, y.real_dtype)
    turn = compute("Where", compute("Less", y, 0.0), np.array(-half_turn), half_turn)
    angle = compute("Atan", slope)
    return compute("Where", compute("Less", x, 0.0), compute("Add", angle, turn), angle)


def _gelu(call: Call) -> Value:
    """The nodes are in the order in which ONNX Runtime and pnnx recognise them as one."""
    compute, x = call.graph.compute, call.graph.dequantize(call.input())
    if call.option("approximate"):
        inner = compute("Add", x, compute("Mul", compute("Pow", x, 3.0), 0.044715))
        curve = compute("Tanh", compute("Mul", inner, math.sqrt(2 / math.pi)))
        return compute("Mul", compute("Mul", x, 0.5), compute("Add", curve, 1.0))
    curve = compute("Erf", compute("Div", x, math.sqrt(2)))
    return compute("Mul", compute("Mul", x, compute("Add", curve, 1.0)), 0.5)


def _hard_swish(call: Call) -> Value:
    call.graph.require_opset(HARD_SWISH_OPSET)
    return call.graph.compute("HardSwish", call.input())


def _prelu(graph: Graph, x: Value, slope: Value) -> Value:
    # Without the batch axis is how pnnx knows a slope for each channel.
    if slope.data is not None and slope.rank == x.rank > 1 and slope.stored_shape[0] == 1:
        slope = graph.constant(np.asarray(graph.dequantize(slope).data)[0])
    return graph.compute("PRelu", x, slope)


def _select(call: Call) -> Value:
    """Unlike SELECT_V2, it matches a condition of one axis with the first axis."""
    condition, *choices = call.inputs()
    if condition.rank == 1:
        condition = layout.insert_axes(call.graph, condition, range(1, choices[0].rank))
    operands, order = layout.align(call.graph, [condition, *choices])
    return replace(call.graph.compute("Where", *operands), order=order)


def _cast(call: Call) -> Value:
    """It takes the stored integers, whatever scale the file gives them."""
    tensor = call.tensor(0)
    assert tensor
    return call.graph.cast(stored_integers(call.graph, call.input(), tensor), call.result.dtype)


def _fake_quant(call: Call) -> Value:
    compute, lowest = call.graph.compute, int(call.option("narrowRange"))
    highest = 2 ** call.option("numBits") - 1
    step = (call.option("max") - call.option("min")) / (highest - lowest)
    zero_point = min(max(math.floor(lowest - call.option("min") / step + 0.5), lowest), highest)
    low, high = (lowest - zero_point) * step, (highest - zero_point) * step
    steps = compute("Div", compute("Sub", compute("Clip", call.input(), low, high), low), step)
    return compute("Add", compute("Mul", compute("Floor", compute("Add", steps, 0.5)), step), low)


RULES: dict[str, Rule] = {
    **{name: _node(kind) for name, kind in ONE_TO_ONE.items()},
    **{name: _clamp(*bounds) for name, bounds in CLAMPS.items()},
    "ADD_N": _broadcasting(_sum),
    "ATAN2": _broadcasting(_atan2),
    "CAST": _cast,
    "COMPLEX_ABS": _broadcasting(_magnitude),
    "DEQUANTIZE": Call.input,
    "FAKE_QUANT": _fake_quant,
    "FLOOR_DIV": _broadcasting(_floor_div),
    "FLOOR_MOD": _broadcasting(_floor_mod),
    "GELU": _gelu,
    "HARD_SWISH": _hard_swish,
    "IMAG": lambda call: call.input(1),
    "LEAKY_RELU": lambda call: call.graph.compute(
        "LeakyRelu", call.input(), alpha=float(call.option("alpha"))
    ),
    "NOT_EQUAL": _broadcasting(lambda g, a, b: g.compute("Not", g.compute("Equal", a, b))),
    "PRELU": _broadcasting(_prelu),
    "QUANTIZE": Call.input,
    "REAL": Call.input,
    "RSQRT": _broadcasting(lambda g, x: g.compute("Reciprocal", g.compute("Sqrt", x))),
    "SELECT": _select,
    "SQUARE": _broadcasting(_square),
    "SQUARED_DIFFERENCE": _broadcasting(lambda g, a, b: _square(g, g.compute("Sub", a, b))),
}
