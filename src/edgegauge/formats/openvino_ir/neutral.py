"""An IR's layers as the graph that roles and origins are read from.

The values of constants are in the .bin, so what matters of them is worked out from shapes.
"""

import numpy as np

from edgegauge.formats.graph import Graph, Node, plain_name
from edgegauge.formats.openvino_ir.layers import Layer

# Layer type: what other formats call it.
USUAL_NAMES = {
    "Broadcast": "broadcastto", "Ceiling": "ceil", "Clamp": "clip", "Convert": "cast",
    "ConvertLike": "cast", "Convolution": "conv", "Divide": "div", "FakeQuantize": "quantize",
    "GroupConvolution": "conv", "MatrixNms": "nonmaxsuppressionmatrix",
    "MulticlassNms": "nonmaxsuppressionmulticlass", "Multiply": "mul", "ShapeOf": "shape",
    "Subtract": "sub", "VariadicSplit": "split",
}  # fmt: skip
PLUMBING = ("Parameter", "Const", "Result")
# On constants alone, these unpack compressed weights. OpenVINO does not run them as layers.
UNPACKING = ("Convert", "Subtract", "Multiply", "Reshape", "FakeQuantize")


def constant_keys(layers: list[Layer]) -> set[str]:
    """Of the stored tensors, and of their unpacked forms."""
    keys: set[str] = set()
    for layer in layers:
        is_unpacked = layer.type in UNPACKING and all(port.key in keys for port in layer.inputs)
        if layer.type == "Const" or is_unpacked:
            keys.update(port.key for port in layer.outputs)
    return keys


def neutral_graph(layers: list[Layer]) -> Graph:
    graph, constants = Graph(), constant_keys(layers)
    for layer in layers:
        graph.shapes.update({port.key: port.shape for port in layer.outputs})
        graph.nodes += [Node("identity", [a.key], [b.key]) for a, b in layer.passed_in]
        if layer.type not in PLUMBING and not any(port.key in constants for port in layer.outputs):
            graph.nodes.append(_node(layer))
        if layer.type == "OneHot" and layer.outputs[0].shape:
            depth = layer.outputs[0].shape[int(layer.settings.get("axis", -1))]
            graph.constants[layer.inputs[1].key] = np.array(depth or 1)
    return graph


def _node(layer: Layer) -> Node:
    inputs, outputs = [p.key for p in layer.inputs], [p.key for p in layer.outputs]
    axis = int(layer.settings.get("axis", 0))
    if layer.type == "Gather":
        return Node("gather", inputs[:2], outputs, _gather_axis(layer))
    if layer.type.startswith("Embedding"):
        return Node("embeddinglookup", [inputs[1], inputs[0]], outputs)
    if layer.type == "Interpolate":
        if layer.settings.get("shape_calculation_mode") != "scales":
            return Node("resize", [inputs[0], "", "", inputs[1]], outputs)
        return Node(
            "resize", [inputs[0], "", inputs[2 if layer.version == "opset4" else 1]], outputs
        )
    # The IR has no ArgMax, and writes one as the top 1.
    if layer.type == "TopK" and layer.outputs[0].shape[axis:][:1] == (1,):
        op = "argmin" if layer.settings.get("mode") == "min" else "argmax"
        return Node(op, inputs[:1], outputs, axis)
    return Node(USUAL_NAMES.get(layer.type) or plain_name(layer.type), inputs, outputs, axis)


def _gather_axis(layer: Layer) -> int:
    """Of the axes that explain the result's shape, the shortest: its indices fit all of them."""
    table, result = layer.inputs[0].shape, layer.outputs[0].shape

    def explains(axis: int) -> bool:
        before, after = table[:axis], table[axis + 1 :]
        return result[:axis] == before and result[len(result) - len(after) :] == after

    axes = list(filter(explains, range(len(table)))) or range(len(table))
    return min(axes, key=lambda axis: table[axis] or 1, default=0)
