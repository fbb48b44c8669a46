"""Facts of an .ort file. Its graph is rebuilt as ONNX, without the weights, and read as that."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from edgegauge.formats.facts import DamagedModelError, Facts
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.graph import Operator
from edgegauge.formats.onnx.reader import KEPT_ELEMENTS, all_graphs, facts_of, operators_of

# Field numbers, from ONNX Runtime's ort.fbs. Tables of one or two fields are read by number.
SESSION_VERSION, SESSION_MODEL = 0, 1
MODEL_IR, MODEL_OPSETS, MODEL_PRODUCER, MODEL_PRODUCER_VERSION = 0, 1, 2, 3
MODEL_DESCRIPTION, MODEL_GRAPH, MODEL_METADATA = 6, 7, 9
GRAPH_WEIGHTS, GRAPH_VALUES, GRAPH_NODES, GRAPH_INPUTS, GRAPH_OUTPUTS = 0, 1, 2, 5, 6
NODE_NAME, NODE_DOMAIN, NODE_INDEX, NODE_TYPE, NODE_INPUTS, NODE_OUTPUTS = 0, 2, 4, 5, 8, 9
NODE_ATTRIBUTES, NODE_INPUTS_OF_BODIES = 10, 12
VALUE_NAME, VALUE_TYPE = 0, 2
TYPE_KIND, TYPE_DETAILS = 1, 2
DIMENSION_KIND, DIMENSION_SIZE, DIMENSION_NAME = 0, 1, 2
TENSOR_NAME, TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BYTES, TENSOR_TEXTS = 0, 2, 3, 4, 5
ATTRIBUTE_NAME, ATTRIBUTE_KIND, ATTRIBUTE_FLOAT, ATTRIBUTE_INT, ATTRIBUTE_TEXT = 0, 2, 3, 4, 5
ATTRIBUTE_TENSOR, ATTRIBUTE_GRAPH, ATTRIBUTE_FLOATS, ATTRIBUTE_INTS = 6, 7, 8, 9
ATTRIBUTE_TEXTS = 10
# Values of TYPE_KIND and of DIMENSION_KIND. The other enumerations are those of ONNX.
IS_TENSOR, IS_SEQUENCE, IS_MAP = 1, 2, 3
IS_SIZE, IS_NAME = 1, 2
# A float32 has 13 more bits of mantissa than a float16.
LAST_FP16_BIT = 1 << 13
SAMPLED_VALUES, MIN_FULL_VALUES = 4096, 16


def read(data: Any) -> Facts:
    session = FlatTable.root(data)
    facts = facts_of(_as_onnx(session))
    # What the optimiser could fold, it has folded, and no copy can be repaired.
    facts.format, facts.defects = "ort", []
    if facts.stored_weights == "fp32" and _has_widened_weights(session):
        facts.stored_weights = "fp16"
    facts.metadata["ort_format_version"] = session.text(SESSION_VERSION)
    return facts


def list_operators(data: Any, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    return operators_of(_as_onnx(FlatTable.root(data)), input_shapes)


def _has_widened_weights(session: FlatTable) -> bool:
    """Whether a tensor was fp16 until the optimiser folded its cast. Only its values show that."""
    graph = _required(_required(session, SESSION_MODEL), MODEL_GRAPH)
    for tensor in graph.tables(GRAPH_WEIGHTS):
        if tensor.scalar(TENSOR_TYPE, "int32") == onnx.TensorProto.FLOAT:
            bits = tensor.array(TENSOR_BYTES, "u1")[: 4 * SAMPLED_VALUES].view("<u4")
            # Round numbers, such as a grid's, also fit fp16, but seldom need its last bit.
            needs_last_bit = np.unique(bits[bits & LAST_FP16_BIT > 0])
            if not (bits % LAST_FP16_BIT).any() and len(needs_last_bit) >= MIN_FULL_VALUES:
                return True
    return False


def _as_onnx(session: FlatTable) -> Any:
    source = _required(session, SESSION_MODEL)
    model = onnx.ModelProto(
        ir_version=source.scalar(MODEL_IR, "int64"),
        producer_name=source.text(MODEL_PRODUCER),
        producer_version=source.text(MODEL_PRODUCER_VERSION),
        doc_string=source.text(MODEL_DESCRIPTION),
    )
    for entry in source.tables(MODEL_METADATA):
        model.metadata_props.add(key=entry.text(0), value=entry.text(1))
    _copy_graph(_required(source, MODEL_GRAPH), model.graph)
    # The file lists every operator set that the runtime knew.
    used = {"", *(node.domain for graph in all_graphs(model.graph) for node in graph.node)}
    for entry in source.tables(MODEL_OPSETS):
        if entry.text(0) in used:
            model.opset_import.add(domain=entry.text(0), version=entry.scalar(1, "int64"))
    return model


def _required(table: FlatTable, field: int) -> FlatTable:
    if not (found := table.table(field)):
        raise DamagedModelError("a part of its graph is missing")
    return found


def _copy_graph(source: FlatTable, graph: Any) -> None:
    for tensor in source.tables(GRAPH_WEIGHTS):
        _copy_tensor(tensor, graph.initializer.add())
    types = {v.text(VALUE_NAME): v.table(VALUE_TYPE) for v in source.tables(GRAPH_VALUES)}
    inputs, outputs = source.texts(GRAPH_INPUTS), source.texts(GRAPH_OUTPUTS)
    for node in _in_running_order(source.tables(GRAPH_NODES)):
        kind, index = node.text(NODE_TYPE), node.scalar(NODE_INDEX, "int32")
        copy = graph.node.add(
            # As the profiler calls a node that has no name.
            name=node.text(NODE_NAME) or f"{kind}_{index}",
            domain=node.text(NODE_DOMAIN),
            op_type=kind,
            input=node.texts(NODE_INPUTS),
            output=node.texts(NODE_OUTPUTS),
        )
        for attribute in node.tables(NODE_ATTRIBUTES):
            _copy_attribute(attribute, copy.attribute.add())
    inner = [name for node in graph.node for name in node.output if name and name not in outputs]
    for names, values in (inputs, graph.input), (outputs, graph.output), (inner, graph.value_info):
        for name in names:
            value = values.add(name=name)
            if described := types.get(name):
                _copy_type(described, value.type)


def _in_running_order(nodes: list[FlatTable]) -> list[FlatTable]:
    """The optimiser appends the nodes that it fuses."""
    makers = {name: n for n, node in enumerate(nodes) for name in node.texts(NODE_OUTPUTS) if name}
    needs = {
        number: [
            makers[name]
            for name in (*node.texts(NODE_INPUTS), *node.texts(NODE_INPUTS_OF_BODIES))
            if name in makers
        ]
        for number, node in enumerate(nodes)
    }
    return [nodes[number] for number in graphlib.TopologicalSorter(needs).static_order()]


def _copy_tensor(source: FlatTable, tensor: Any) -> None:
    tensor.name, tensor.data_type = source.text(TENSOR_NAME), source.scalar(TENSOR_TYPE, "int32")
    tensor.dims.extend(source.array(TENSOR_SHAPE, "<i8").tolist())
    # Also of the large ones, since taking the view proves that the file holds them.
    content = source.array(TENSOR_BYTES, "u1")
    if tensor.data_type == onnx.TensorProto.STRING:
        tensor.string_data.extend(text.encode() for text in source.texts(TENSOR_TEXTS))
    elif math.prod(tensor.dims) <= KEPT_ELEMENTS:
        tensor.raw_data = content.tobytes()


def _copy_attribute(source: FlatTable, attribute: Any) -> None:
    attribute.name = source.text(ATTRIBUTE_NAME)
    attribute.type = source.scalar(ATTRIBUTE_KIND, "int32")
    match attribute.type:
        case onnx.AttributeProto.FLOAT:
            attribute.f = source.real(ATTRIBUTE_FLOAT)
        case onnx.AttributeProto.INT:
            attribute.i = source.scalar(ATTRIBUTE_INT, "int64")
        case onnx.AttributeProto.STRING:
            attribute.s = source.text(ATTRIBUTE_TEXT).encode()
        case onnx.AttributeProto.TENSOR:
            _copy_tensor(_required(source, ATTRIBUTE_TENSOR), attribute.t)
        case onnx.AttributeProto.GRAPH:
            _copy_graph(_required(source, ATTRIBUTE_GRAPH), attribute.g)
        case onnx.AttributeProto.FLOATS:
            attribute.floats.extend(source.array(ATTRIBUTE_FLOATS, "<f4").tolist())
        case onnx.AttributeProto.INTS:
            attribute.ints.extend(source.array(ATTRIBUTE_INTS, "<i8").tolist())
        case onnx.AttributeProto.STRINGS:
            attribute.strings.extend(text.encode() for text in source.texts(ATTRIBUTE_TEXTS))


def _copy_type(source: FlatTable, described: Any) -> None:
    kind, details = source.scalar(TYPE_KIND, "int8"), _required(source, TYPE_DETAILS)
    if kind == IS_SEQUENCE:
        _copy_type(_required(details, 0), described.sequence_type.elem_type)
    elif kind == IS_MAP:
        described.map_type.key_type = details.scalar(0, "int32")
        _copy_type(_required(details, 1), described.map_type.value_type)
    elif kind == IS_TENSOR:
        described.tensor_type.elem_type = details.scalar(0, "int32")
        if shape := details.table(1):
            _copy_shape(shape, described.tensor_type.shape)


def _copy_shape(source: FlatTable, shape: Any) -> None:
    # A scalar has a shape, with no dimensions.
    shape.SetInParent()
    for entry in source.tables(0):
        dimension, value = shape.dim.add(), entry.table(0)
        if value and value.scalar(DIMENSION_KIND, "int8") == IS_SIZE:
            dimension.dim_value = value.scalar(DIMENSION_SIZE, "int64")
        elif value and value.scalar(DIMENSION_KIND, "int8") == IS_NAME:
            dimension.dim_param = value.text(DIMENSION_NAME)
