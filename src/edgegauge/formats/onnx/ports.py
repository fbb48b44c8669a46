"""A graph's inputs and outputs as tensors."""

import math
from typing import Any

import onnx
from msgspec.structs import replace

from edgegauge.formats.facts import UNNAMED, Dimension, Quantization, Tensor

# These move integers without changing what a step is worth.
MOVES = ("Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Split",
         "Pad", "Concat", "Clip")  # fmt: skip


def port(value: Any) -> Tensor:
    return _tensor(text(value.name), value.type)


def output_port(value: Any, graph: Any) -> Tensor:
    """A sequence or a map is described as the one tensor that the worker makes of it."""
    name, described, rows = text(value.name), value.type, list[Dimension]()
    if described.HasField("sequence_type"):
        described, rows = described.sequence_type.elem_type, [UNNAMED]
    if described.HasField("map_type"):
        values = _tensor(name, described.map_type.value_type)
        return replace(values, shape=(*rows, len(map_keys(name, graph)) or UNNAMED))
    element = _tensor(name, described)
    return element if element.shape is None else replace(element, shape=(*rows, *element.shape))


def with_scale(tensor: Tensor, graph: Any, *, is_input: bool) -> Tensor:
    """Add the scale with which the graph dequantises an integer input, or quantised an output."""
    if tensor.dtype not in ("int8", "uint8", "int16", "uint16"):
        return tensor
    scalars = {
        each.name: each
        for each in graph.initializer
        if math.prod(each.dims) == 1 and each.data_location != onnx.TensorProto.EXTERNAL
    }
    wanted = "DequantizeLinear" if is_input else "QuantizeLinear"
    names, found = {tensor.name}, set[Quantization | None]()
    for node in graph.node if is_input else reversed(graph.node):
        moved = node.input if node.op_type == "Concat" else node.input[:1]
        if names.isdisjoint(node.input if is_input else node.output):
            continue
        if node.op_type in MOVES:
            names.update(node.output if is_input else moved)
        elif node.op_type == wanted and all(name in scalars for name in node.input[1:]):
            scale, *zero = (onnx.numpy_helper.to_array(scalars[n]).item() for n in node.input[1:])
            found.add(Quantization(scale, sum(zero)) if 0 < scale < math.inf else None)
        else:
            found.add(None)
    return replace(tensor, quantization=found.pop()) if len(found) == 1 else tensor


def map_keys(output: str, graph: Any) -> list[int | str]:
    """In the order of the columns. Empty unless a ZipMap makes the output."""
    maker = next((node for node in graph.node if output in node.output), None)
    if not maker or maker.op_type != "ZipMap":
        return []
    keys = {key for each in maker.attribute for key in (*each.ints, *map(text, each.strings))}
    return sorted(keys)


def text(value: str | bytes) -> str:
    """Protobuf hands back bytes for a name that is not UTF-8."""
    return value if isinstance(value, str) else value.decode("utf-8", "replace")


def dimension_of(dimension: Any) -> Dimension:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return int(dimension.dim_value)
    return text(dimension.dim_param) or UNNAMED


def _tensor(name: str, described: Any) -> Tensor:
    kind = described.WhichOneof("value")
    if kind != "tensor_type":
        return Tensor(name, (kind or "unknown").removesuffix("_type"), None)
    tensor = described.tensor_type
    dtype = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    shape = tuple(map(dimension_of, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Tensor(name, {"float": "float32", "double": "float64"}.get(dtype, dtype), shape)
