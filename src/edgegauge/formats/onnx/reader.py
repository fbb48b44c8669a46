"""Facts of an .onnx file. Weights in external files are never read."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from edgegauge.errors import InputError
from edgegauge.formats import paddle_ocr, ultralytics
from edgegauge.formats.facts import (
    Arithmetic,
    Companion,
    DamagedModelError,
    Defect,
    Facts,
    SpecialOperator,
)
from edgegauge.formats.graph import (
    SMALL_CONSTANT_ELEMENTS,
    Graph,
    Node,
    Operator,
    is_random,
    plain_name,
    selection_of,
)
from edgegauge.formats.onnx.ports import dimension_of, map_keys, output_port, port, text, with_scale
from edgegauge.formats.onnx.training import training_effects
from edgegauge.formats.origins import origin_of
from edgegauge.formats.roles import with_roles
from edgegauge.formats.shapes import default_shapes
from edgegauge.formats.training import DROPOUT
from edgegauge.formats.weight_precision import precision_of_constants

BUILT_IN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
# ONNX Runtime's optimiser writes these, for its own layouts of memory.
OPTIMISED_DOMAINS = ("com.microsoft.nchwc", "com.ms.internal.nhwc")
# Shape inference reads constants up to this size.
KEPT_ELEMENTS = 4 * SMALL_CONSTANT_ELEMENTS
# From this version on, an initializer that is also an input is a default, not a constant.
OVERRIDABLE_INITIALIZERS_IR = 4
DYNAMICALLY_QUANTIZED = ("DynamicQuantize", "MatMulInteger", "ConvInteger", "MatMulNBits")
WIDE_INTEGERS = {onnx.TensorProto.INT16, onnx.TensorProto.UINT16}
WEIGHT_TYPES = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.FLOAT16: "float16",
    onnx.TensorProto.BFLOAT16: "bfloat16",
    onnx.TensorProto.INT8: "int8",
    onnx.TensorProto.UINT8: "uint8",
}
# What turns integers that were cast to floats into weights.
SCALING = ("Mul", "Div", "Sub")
# protobuf reads 100 levels of messages, and each subgraph takes three.
MAX_NESTING = 31
# Fused or quantised operator: a standard one with the same output shape, and which inputs it takes.
SAME_SHAPE_AS = {
    "FusedConv": ("Conv", slice(3)),
    "FusedGemm": ("Gemm", slice(3)),
    "QuickGelu": ("Identity", slice(1)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearLeakyRelu": ("Identity", slice(1)),
    "QLinearSigmoid": ("Identity", slice(1)),
    "QLinearSoftmax": ("Identity", slice(1)),
}


def read(data: Any) -> Facts:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(memoryview(data))
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise InputError(
                f"it nests subgraphs (If, Loop, Scan) deeper than the {MAX_NESTING} levels that "
                "protobuf, and so every ONNX runtime, can read. Export it with less nesting."
            ) from None
        raise
    return facts_of(model)


def facts_of(model: Any) -> Facts:
    """Changes the ModelProto that it is given."""
    if not model.graph.output or not model.opset_import:
        raise DamagedModelError("it lacks a graph with outputs, or its operator set")
    graphs = list(all_graphs(model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    stored = [tensor for graph in graphs for tensor in _stored_tensors(graph)]
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [port(value) for value in model.graph.input if value.name not in weights]
    outputs = [output_port(value, model.graph) for value in model.graph.output]
    inputs = [with_scale(tensor, model.graph, is_input=True) for tensor in inputs]
    outputs = [with_scale(tensor, model.graph, is_input=False) for tensor in outputs]
    operators = dict(Counter(node.op_type for node in nodes))
    known_domains = {*BUILT_IN_DOMAINS, *OPTIMISED_DOMAINS, *(f.domain for f in model.functions)}
    custom = {f"{n.domain}::{n.op_type}" for n in nodes if n.domain not in known_domains}
    effects = training_effects(graphs)
    facts = Facts(
        format="onnx",
        inputs=inputs,
        outputs=outputs,
        operators=operators,
        arithmetic=_arithmetic(nodes, stored),
        stored_weights=precision_of_constants(_weight_types(nodes, stored)),
        parameters=sum(math.prod(t.dims) for t in stored if t.data_type != onnx.TensorProto.INT64),
        random=is_random(operators) or DROPOUT in effects,
        training_effects=effects,
        selection=selection_of(operators),
        special_operators=[SpecialOperator(name, "custom") for name in sorted(custom)],
        defects=_defects(model, weights),
        companions=_companions(stored),
        metadata=_metadata(model),
        labels=_labels(model.graph),
    )
    _drop_weights(stored)
    graph = _neutral_graph(model)
    facts.inputs = with_roles(inputs, graph)
    paddle_ocr.add_to(facts)
    ultralytics.add_to(facts, facts.metadata)
    _fix_input_shapes(model, default_shapes(facts.inputs))
    _substitute_standard_operators(nodes)
    graph = _neutral_graph(model)
    facts.outputs = [replace(t, origin=origin_of(graph, t.name)) for t in outputs]
    counts = [_multiply_accumulates(node, graph) for node in graph.nodes]
    # A partial count would be a wrong one.
    facts.multiply_accumulates = None if None in counts else sum(filter(None, counts))
    return facts


def list_operators(data: Any, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    model = onnx.ModelProto()
    model.ParseFromString(memoryview(data))
    return operators_of(model, input_shapes)


def operators_of(model: Any, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    """Changes the ModelProto that it is given."""
    nodes, kinds = list(model.graph.node), [node.op_type for node in model.graph.node]
    _drop_weights(list(_stored_tensors(model.graph)))
    _fix_input_shapes(model, input_shapes)
    _substitute_standard_operators(nodes)
    graph = _neutral_graph(model)

    def shapes(names: list[str]) -> list[list[int]]:
        found = [graph.shapes.get(name, (None,)) for name in names if name]
        return [] if any(None in shape for shape in found) else [[n or 0 for n in s] for s in found]

    def is_depthwise(node: Any, plain: Node) -> bool:
        weights = graph.shapes.get(_weights_of(plain), ()) if "conv" in plain.op else ()
        return weights[1:2] == (1,) and any(a.name == "group" and a.i > 1 for a in node.attribute)

    return [
        Operator(
            type=kind,
            name=text(node.name) or "".join(plain.outputs[:1]),
            inputs=plain.inputs,
            outputs=plain.outputs,
            input_shapes=shapes(plain.inputs),
            output_shapes=shapes(plain.outputs),
            multiply_accumulates=_multiply_accumulates(plain, graph),
            is_depthwise=is_depthwise(node, plain),
            scopes=_scopes(node),
        )
        for kind, node, plain in zip(kinds, nodes, graph.nodes, strict=False)
    ]


def all_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in (attribute.g,) if attribute.HasField("g") else attribute.graphs:
                yield from all_graphs(inner)


def _stored_tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _arithmetic(nodes: list[Any], stored: list[Any]) -> Arithmetic:
    types = {tensor.name: tensor.data_type for tensor in stored}
    quantizing = [n for n in nodes if n.op_type.startswith(("QuantizeLinear", "QLinear", "QGemm"))]
    if quantizing:
        # The third input of each is an activation's zero point, which has its type.
        zero_points = {types.get("".join(node.input[2:3])) for node in quantizing}
        return "int16" if zero_points <= WIDE_INTEGERS else "int8"
    has_integer_weights = any(
        n.op_type == "DequantizeLinear" and n.input[0] in types for n in nodes
    )
    if has_integer_weights or any(n.op_type.startswith(DYNAMICALLY_QUANTIZED) for n in nodes):
        return "hybrid"
    half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in stored)
    return "fp16" if half else "fp32"


def _weight_types(nodes: list[Any], stored: list[Any]) -> Iterator[tuple[str, int]]:
    """Yield each constant's type and size. Integers are weights only if they become floats."""
    sources = {n.output[0]: n.input[0] for n in nodes if n.op_type == "Gather" and n.input}
    cast = {"".join(n.input[:1]) for n in nodes if n.op_type in ("Cast", "DequantizeLinear")}
    # A mask is cast as well, but not scaled.
    scaled = {name for node in nodes if node.op_type in SCALING for name in node.input}
    cast -= {n.input[0] for n in nodes if n.op_type == "Cast" and not {*n.output} & scaled}
    widened = {sources.get(name, name) for name in cast}
    for tensor in stored:
        dtype = WEIGHT_TYPES.get(tensor.data_type, "")
        if "float" in dtype or tensor.name in widened:
            yield dtype, math.prod(tensor.dims)


def _defects(model: Any, weights: set[str]) -> list[Defect]:
    count = sum(value.name in weights for value in model.graph.input)
    if not count or model.ir_version < OVERRIDABLE_INITIALIZERS_IR:
        return []
    description = (
        f"{count} weights are also listed as graph inputs, so ONNX Runtime cannot treat them as "
        "constants and skips folding, fusing and packing them"
    )
    return [Defect("weights-as-inputs", description)]


def _companions(stored: list[Any]) -> list[Companion]:
    ends: dict[str, int] = {}
    for tensor in stored:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            entries = {entry.key: text(entry.value) for entry in tensor.external_data}
            end = int(entries.get("offset", 0)) + int(entries.get("length", 0))
            ends[entries["location"]] = max(end, ends.get(entries["location"], 0))
    return [Companion(location, end) for location, end in sorted(ends.items())]


def _labels(graph: Any) -> list[str]:
    """The names of a classifier's columns, where its map has them as keys."""
    keys = next(filter(None, (map_keys(value.name, graph) for value in graph.output)), [])
    return [key for key in keys if isinstance(key, str)]


def _metadata(model: Any) -> dict[str, str]:
    sets = (f"{text(entry.domain) or 'ai.onnx'} {entry.version}" for entry in model.opset_import)
    described = {
        "producer": f"{text(model.producer_name)} {text(model.producer_version)}".strip(),
        "ir_version": str(model.ir_version),
        "opsets": ", ".join(sets),
        "description": text(model.doc_string),
        **{text(entry.key): text(entry.value) for entry in model.metadata_props},
    }
    return {key: value for key, value in described.items() if value}


def _drop_weights(stored: list[Any]) -> None:
    """Shape inference copies the model twice, and needs only the small constants."""
    for tensor in stored:
        if math.prod(tensor.dims) > KEPT_ELEMENTS:
            for field in ("raw_data", "float_data", "int32_data", "int64_data", "double_data"):
                tensor.ClearField(field)


def _fix_input_shapes(model: Any, shapes: Mapping[str, Sequence[int]]) -> None:
    for value in model.graph.input:
        for dimension, size in zip(
            value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False
        ):
            dimension.dim_value = size


def _substitute_standard_operators(nodes: list[Any]) -> None:
    """Shape inference stops at ONNX Runtime's own operators, so it gets their plain twins."""
    for node in nodes:
        if node.domain == "com.microsoft" and node.op_type in SAME_SHAPE_AS:
            node.op_type, positions = SAME_SHAPE_AS[node.op_type]
            inputs = list(node.input)[positions]
            node.domain = ""
            del node.input[:]
            node.input.extend(inputs)


def _neutral_graph(model: Any) -> Graph:
    # What inference cannot work out stays unknown; the runtime is the judge of validity.
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph = Graph()
    for part in all_graphs(model.graph):
        for value in (*part.input, *part.value_info, *part.output):
            if value.type.tensor_type.HasField("shape"):
                sizes = map(dimension_of, value.type.tensor_type.shape.dim)
                graph.shapes[value.name] = tuple(n if isinstance(n, int) else None for n in sizes)
        constants = {tensor.name: tensor for tensor in part.initializer}
        for node in part.node:
            attributes = {attribute.name: attribute for attribute in node.attribute}
            if node.op_type == "Constant" and "value" in attributes:
                constants[node.output[0]] = attributes["value"].t
            axis = attributes["axis"].i if "axis" in attributes else 0
            graph.nodes.append(Node(plain_name(node.op_type), [*node.input], [*node.output], axis))
        for name, tensor in constants.items():
            graph.shapes[name] = tuple(tensor.dims)
            is_small = math.prod(tensor.dims) <= SMALL_CONSTANT_ELEMENTS
            if is_small and tensor.data_location != onnx.TensorProto.EXTERNAL:
                graph.constants[name] = onnx.numpy_helper.to_array(tensor)
    return graph


def _weights_of(convolution: Node) -> str:
    return convolution.inputs[3 if convolution.op == "qlinearconv" else 1]


def _multiply_accumulates(node: Node, graph: Graph) -> int | None:
    """None where a shape is unknown."""

    def size(name: str, part: slice = slice(None)) -> int:
        return math.prod(graph.shapes[name][part])  # type: ignore[arg-type]

    op, inputs, outputs, _ = node
    try:
        if op in ("conv", "fusedconv", "convinteger", "qlinearconv"):
            return size(outputs[0]) * size(_weights_of(node), slice(1, None))
        if op == "convtranspose":
            return size(inputs[0]) * size(inputs[1], slice(1, None))
        if op in ("gemm", "qgemm"):
            return size(inputs[0]) * size(outputs[0], slice(1, None))
        if "matmul" in op:
            return size(outputs[0]) * size(inputs[0], slice(-1, None))
        if op in ("lstm", "gru", "rnn"):
            return size(inputs[0], slice(2)) * (size(inputs[1]) + size(inputs[2]))
    except (KeyError, TypeError):
        return None
    is_uncounted = op in ("einsum", "loop", "scan", "if") or op.endswith(("conv", "lstm"))
    return None if is_uncounted or "attention" in op else 0


def _scopes(node: Any) -> list[str]:
    """torch.onnx lists the full name of each module around a node, and then the node's."""
    listed = (text(e.value) for e in node.metadata_props if e.key == "pkg.torch.onnx.name_scopes")
    innermost = re.findall("'([^',]+)'", "".join(listed))[-2:-1]
    return [part for name in innermost for part in name.split(".")]
