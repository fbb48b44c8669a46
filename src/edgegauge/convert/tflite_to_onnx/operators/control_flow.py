"""Operators that call other subgraphs."""

from collections.abc import Sequence

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Body, Graph, Node, Value
from edgegauge.convert.tflite_to_onnx.source import Shape, UnsupportedError


def _run(call: Call, role: str, arguments: Sequence[Value]) -> list[Value]:
    return call.inline(call.subgraphs[call.option(f"{role}SubgraphIndex")], arguments)


def _crossing(graph: Graph, value: Value) -> Value:
    """Return a tensor in the one form in which all cross a subgraph's border."""
    return graph.dequantize(layout.plain(graph, value))


def _common_shape(one: Value, other: Value) -> Shape:
    if one.rank != other.rank:
        raise UnsupportedError("a tensor whose rank changes")
    return tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))


def _if(call: Call) -> list[Value]:
    graph = call.graph
    condition, *arguments = call.inputs()
    if condition.data is not None:
        return _run(call, "then" if condition.data.item() else "else", arguments)
    branches = {}
    for role in ("then", "else"):
        with graph.nested() as branches[f"{role}_branch"]:
            graph.body.outputs = [_crossing(graph, each) for each in _run(call, role, arguments)]
    results = [
        graph.variable("If", one.dtype, _common_shape(one, other))
        for one, other in zip(*(body.outputs for body in branches.values()), strict=True)
    ]
    graph.body.nodes.append(Node("If", [condition], results, branches))
    return results


def _while(call: Call) -> list[Value]:
    graph, values = call.graph, call.inputs()
    source = call.subgraphs[call.option("bodySubgraphIndex")]
    # What the body passes through unchanged, such as its weights, is read from outside the loop.
    carried = [n for n, tensor in enumerate(source.outputs) if tensor is not source.inputs[n]]
    first = [_crossing(graph, values[index]) for index in carried]

    def with_carried(others: Sequence[Value]) -> list[Value]:
        replaced = dict(zip(carried, others, strict=True))
        return [replaced.get(index, value) for index, value in enumerate(values)]

    def goes_on(arguments: Sequence[Value]) -> Value:
        return layout.reshape(graph, _run(call, "cond", arguments)[0], [])

    def body_for(shapes: Sequence[Shape]) -> Body:
        with graph.nested() as body:
            given = [graph.variable("in", v.dtype, s) for v, s in zip(first, shapes, strict=True)]
            counters = [graph.variable("step", "int64", ()), graph.variable("goes_on", "bool", ())]
            body.inputs = [*counters, *given]
            results = _run(call, "body", with_carried(given))
            body.outputs = [goes_on(results), *(_crossing(graph, results[n]) for n in carried)]
        return body

    # A size that one step changes is open, and then others may follow.
    shapes = [value.shape for value in first]
    while True:
        body = body_for(shapes)
        common = [*map(_common_shape, body.inputs[2:], body.outputs[1:])]
        if common == shapes:
            break
        shapes = common
    last = [graph.variable("Loop", v.dtype, shape) for v, shape in zip(first, shapes, strict=True)]
    graph.body.nodes.append(Node("Loop", [None, goes_on(values), *first], last, {"body": body}))
    return with_carried(last)


RULES: dict[str, Rule] = {
    "IF": _if,
    "STABLEHLO_COMPOSITE": lambda call: _run(call, "decomposition", call.inputs()),
    "WHILE": _while,
}
