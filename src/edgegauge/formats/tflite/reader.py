"""Facts of a .tflite file, read in place through LiteRT's schema."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from msgspec.structs import replace

from edgegauge.errors import InputError
from edgegauge.formats.facts import (
    UNNAMED,
    Arithmetic,
    DamagedModelError,
    Defect,
    Facts,
    Quantization,
    SpecialOperator,
    Tensor,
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
from edgegauge.formats.origins import origin_of
from edgegauge.formats.roles import with_roles
from edgegauge.formats.tflite import metadata as tflite_metadata
from edgegauge.formats.weight_precision import precision_of_constants

OPERATOR_NAMES = {v: k for k, v in vars(schema.BuiltinOperator).items() if isinstance(v, int)}
DTYPES = {v: k.lower() for k, v in vars(schema.TensorType).items() if isinstance(v, int)}
WEIGHTED = ("CONV", "FULLY_CONNECTED", "MATMUL", "LSTM", "RNN", "SVDF", "EMBEDDING")
CALLING = ("WHILE", "IF", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE")
OPTIONS_WITH_AXIS = {"GATHER": schema.GatherOptions, "CONCATENATION": schema.ConcatenationOptions}
STATEFUL = ("VAR_HANDLE", "CIRCULAR_BUFFER", "SignalFramer", "SignalDelay", "SignalStacker",
            "SignalOverlapAdd", "SignalFilterBankSpectralSubtraction")  # fmt: skip


class _Tensor(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    is_constant: bool
    table: Any


class _Operator(NamedTuple):
    name: str
    is_custom: bool
    inputs: list[int]
    outputs: list[int]
    table: Any


class _Subgraph(NamedTuple):
    tensors: list[_Tensor]
    operators: list[_Operator]
    inputs: list[int]
    outputs: list[int]


def read(data: Any, signature: str | None = None) -> Facts:
    model = schema.Model.GetRootAs(data, 0)
    buffers = [_buffer(data, table) for table in _tables(model, "Buffers", data)]
    codes = [_operator_name(table) for table in _tables(model, "OperatorCodes", data)]
    subgraphs = [_subgraph(t, buffers, codes, data) for t in _tables(model, "Subgraphs", data)]
    if not subgraphs or not subgraphs[0].outputs:
        raise DamagedModelError("it holds no graph with outputs")
    signatures = {text_of(t.SignatureKey()): t for t in _tables(model, "SignatureDefs", data)}
    chosen = _choose_signature(signatures, signature)
    definition = None if chosen is None else signatures[chosen]
    main = subgraphs[definition.SubgraphIndex() if definition else 0]

    operators = dict(Counter(op.name for graph in subgraphs for op in graph.operators))
    custom = sorted({op.name for graph in subgraphs for op in graph.operators if op.is_custom})
    tensors = [tensor for graph in subgraphs for tensor in graph.tensors]
    graph = _neutral_graph(main, buffers)
    inputs = _ports(main, main.inputs, _aliases(definition, "Inputs", data))
    outputs = _ports(main, main.outputs, _aliases(definition, "Outputs", data))
    facts = Facts(
        format="tflite",
        inputs=with_roles(inputs, graph, [*map(str, main.inputs)]),
        outputs=[
            replace(tensor, origin=origin_of(graph, str(index)))
            for tensor, index in zip(outputs, main.outputs, strict=True)
        ],
        operators=operators,
        arithmetic=_arithmetic(subgraphs),
        stored_weights=precision_of_constants(
            (tensor.dtype, math.prod(tensor.shape)) for tensor in filter(_is_weight, tensors)
        ),
        parameters=_count_parameters(tensors),
        # A count without the subgraphs that it calls would be a wrong one.
        multiply_accumulates=None
        if any(op.name in CALLING for op in main.operators)
        else sum(_multiply_accumulates(op, main) for op in main.operators),
        signatures=list(signatures),
        signature=chosen,
        part=f"signature {chosen}" if chosen is not None and len(signatures) > 1 else None,
        stateful=any(t.table.IsVariable() for t in tensors) or bool({*STATEFUL} & {*operators}),
        random=is_random(operators),
        selection=selection_of(operators),
        special_operators=[_classify(name) for name in custom],
        defects=_defects(tensors),
    )
    entries = {text_of(t.Name()): buffers[t.Buffer()] for t in _tables(model, "Metadata", data)}
    tflite_metadata.add_to(facts, text_of(model.Description()), entries, data)
    return facts


def list_operators(data: Any, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    model = schema.Model.GetRootAs(data, 0)
    buffers = [_buffer(data, table) for table in _tables(model, "Buffers", data)]
    codes = [_operator_name(table) for table in _tables(model, "OperatorCodes", data)]
    graph = _subgraph(model.Subgraphs(0), buffers, codes, data)
    names = tensor_names([tensor.name for tensor in graph.tensors])
    for index, port in zip(graph.inputs, _ports(graph, graph.inputs, {}), strict=True):
        names[index] = port.name
    # The stored shapes hold only for the stored inputs.
    stored = [graph.tensors[index].shape for index in graph.inputs]
    sized = stored == [*map(tuple, input_shapes.values())]

    def shapes(indices: list[int]) -> list[list[int]]:
        return [list(graph.tensors[index].shape) for index in indices if index >= 0 and sized]

    return [
        Operator(
            type=op.name,
            name=names[op.outputs[0]] if op.outputs else op.name,
            inputs=[names[index] for index in op.inputs if index >= 0],
            outputs=[names[index] for index in op.outputs],
            input_shapes=shapes(op.inputs),
            output_shapes=shapes(op.outputs),
            multiply_accumulates=_multiply_accumulates(op, graph) if sized else None,
            is_depthwise=op.name == "DEPTHWISE_CONV_2D",
        )
        for op in graph.operators
    ]


def tensor_names(stored: Sequence[str]) -> list[str]:
    """Distinct ones, though a file may leave names out or repeat them."""
    counts = Counter(stored)
    return [name if name and counts[name] == 1 else f"{name}#{n}" for n, name in enumerate(stored)]


def has_misplaced_axis(table: Any) -> bool:
    """Old converters gave per-channel biases the channel axis of their 4-D weights."""
    quantization = table.Quantization()
    return bool(
        quantization and table.ShapeLength() == 1 and quantization.QuantizedDimension() != 0
    )


def _tables(owner: Any, field: str, data: Any) -> list[Any]:
    count = getattr(owner, field + "Length")()
    if 4 * count > len(data):
        raise DamagedModelError(f"it claims {count} {field.lower()}, more than it has room for")
    return [getattr(owner, field)(index) for index in range(count)]


def _integers(owner: Any, field: str) -> list[int]:
    count = getattr(owner, field + "Length")()
    return getattr(owner, field + "AsNumpy")().tolist() if count else []


def text_of(raw: bytes | None) -> str:
    return (raw or b"").decode("utf-8", "replace")


def _buffer(data: Any, table: Any) -> memoryview:
    # Models past 2 GiB keep their weights after the FlatBuffer, at an offset.
    if table.Offset() > 1:
        return np.frombuffer(data, np.uint8, table.Size(), table.Offset()).data
    return table.DataAsNumpy().data if table.DataLength() else memoryview(b"")


def _operator_name(table: Any) -> tuple[str, bool]:
    code = max(table.BuiltinCode(), table.DeprecatedBuiltinCode())
    if code == schema.BuiltinOperator.CUSTOM:
        return text_of(table.CustomCode()), True
    return OPERATOR_NAMES.get(code, f"BUILTIN_{code}"), False


def _subgraph(
    table: Any, buffers: list[memoryview], codes: list[tuple[str, bool]], data: Any
) -> _Subgraph:
    tensors = []
    for tensor in _tables(table, "Tensors", data):
        shape = tuple(_integers(tensor, "Shape"))
        tensors.append(
            _Tensor(
                name=text_of(tensor.Name()),
                dtype=DTYPES[tensor.Type()],
                shape=shape,
                signature=tuple(_integers(tensor, "ShapeSignature")) or shape,
                is_constant=bool(buffers) and len(buffers[tensor.Buffer()]) > 0,
                table=tensor,
            )
        )
    operators = [
        _Operator(name, is_custom, _integers(op, "Inputs"), _integers(op, "Outputs"), op)
        for op in _tables(table, "Operators", data)
        for name, is_custom in [codes[op.OpcodeIndex()]]
    ]
    return _Subgraph(tensors, operators, _integers(table, "Inputs"), _integers(table, "Outputs"))


def _choose_signature(signatures: dict[str, Any], wanted: str | None) -> str | None:
    if wanted is None:
        return next((key for key, t in signatures.items() if t.SubgraphIndex() == 0), None)
    if wanted not in signatures:
        known = ", ".join(signatures) or "none; leave out --signature"
        raise InputError(f'there is no signature "{wanted}". It has: {known}.')
    return wanted


def _aliases(definition: Any, side: str, data: Any) -> dict[int, str]:
    entries = _tables(definition, side, data) if definition else []
    return {entry.TensorIndex(): text_of(entry.Name()) for entry in entries}


def _ports(graph: _Subgraph, indices: list[int], aliases: dict[int, str]) -> list[Tensor]:
    ports: list[Tensor] = []
    for position, index in enumerate(indices):
        tensor = graph.tensors[index]
        if any(size < 0 for size in tensor.shape) or len(tensor.shape) != len(tensor.signature):
            raise DamagedModelError(f'tensor "{tensor.name}" has an impossible shape')
        port = Tensor(
            name=tensor.name,
            dtype=tensor.dtype,
            shape=tuple(UNNAMED if size < 0 else size for size in tensor.signature),
            stored_shape=tensor.shape,
            alias=aliases.get(index),
            quantization=_quantization(tensor),
        )
        if not port.name or any(port.name == other.name for other in ports):
            port = replace(port, name=f"{port.name}#{position}")
        ports.append(port)
    return ports


def _quantization(tensor: _Tensor) -> Quantization | None:
    table = tensor.table.Quantization()
    if not table or table.ScaleLength() != 1 or "int" not in tensor.dtype:
        return None
    scale, zero_point = table.Scale(0), table.ZeroPoint(0) if table.ZeroPointLength() else 0
    return Quantization(scale, zero_point) if 0 < scale < math.inf else None


def _neutral_graph(subgraph: _Subgraph, buffers: list[memoryview]) -> Graph:
    graph = Graph()
    for index, tensor in enumerate(subgraph.tensors):
        graph.shapes[str(index)] = tuple(size if size >= 0 else None for size in tensor.signature)
        is_small = math.prod(tensor.shape) <= SMALL_CONSTANT_ELEMENTS
        if tensor.is_constant and is_small and tensor.dtype in ("int32", "int64"):
            graph.constants[str(index)] = np.frombuffer(
                buffers[tensor.table.Buffer()], tensor.dtype
            )
    for op in subgraph.operators:
        axis = 0
        for index in op.inputs[:1] if op.name == "DEQUANTIZE" else ():
            if quantization := _quantization(subgraph.tensors[index]):
                graph.steps[str(index)] = quantization.scale
        if op.name in OPTIONS_WITH_AXIS and (table := op.table.BuiltinOptions()):
            options = OPTIONS_WITH_AXIS[op.name]()
            options.Init(table.Bytes, table.Pos)
            axis = options.Axis()
        names = [str(index) for index in op.inputs], [str(index) for index in op.outputs]
        graph.nodes.append(Node(plain_name(op.name), *names, axis))
    return graph


def _arithmetic(subgraphs: list[_Subgraph]) -> Arithmetic:
    activations, weights = set(), set()
    for graph in subgraphs:
        for op in graph.operators:
            for tensor in (graph.tensors[index] for index in op.inputs if index >= 0):
                if not tensor.is_constant and (_quantization(tensor) or "float" in tensor.dtype):
                    activations.add(tensor.dtype)
                elif tensor.is_constant and any(part in op.name for part in WEIGHTED):
                    weights.add(tensor.dtype)
    if activations & {"int8", "uint8", "int4"}:
        return "int8"
    if "int16" in activations:
        return "int16"
    if weights & {"int8", "uint8", "int4", "int2"}:
        return "hybrid"
    return "fp16" if "float16" in activations else "fp32"


def _is_weight(tensor: _Tensor) -> bool:
    """Whether it holds weights or biases. Plain integer constants are shapes and axes."""
    if not tensor.is_constant:
        return False
    return "float" in tensor.dtype or bool((q := tensor.table.Quantization()) and q.ScaleLength())


def _count_parameters(tensors: list[_Tensor]) -> int:
    sizes = {t.table.Buffer(): math.prod(t.shape) for t in filter(_is_weight, tensors)}
    return sum(sizes.values())


def _multiply_accumulates(op: _Operator, graph: _Subgraph) -> int:
    inputs = [graph.tensors[index].shape if index >= 0 else () for index in op.inputs]
    result = math.prod(graph.tensors[op.outputs[0]].shape) if op.outputs else 0
    match op.name, inputs:
        case "CONV_2D" | "FULLY_CONNECTED", [_, weights, *_]:
            return result * math.prod(weights[1:])
        case "CONV_3D", [_, weights, *_]:
            return result * math.prod(weights[:-1])
        case "DEPTHWISE_CONV_2D", [_, weights, *_]:
            return result * math.prod(weights[1:3])
        case "TRANSPOSE_CONV", [_, weights, source, *_]:
            return math.prod(source) * math.prod(weights[:3])
        case "Convolution2DTransposeBias", [source, weights, *_]:
            return math.prod(source) * math.prod(weights[:3])
        case "BATCH_MATMUL", [left, _] if len(left) >= 2:
            rows = graph.tensors[op.outputs[0]].shape[-2:-1] or (1,)
            return result * math.prod(left[-2:]) // max(1, rows[0])
        case name, [source, *_] if name.endswith(("LSTM", "RNN", "SVDF")):
            tables = [graph.tensors[index] for index in op.inputs[1:] if index >= 0]
            matrices = sum(
                math.prod(t.shape) for t in tables if t.is_constant and len(t.shape) == 2
            )
            return math.prod(source[:-1]) * matrices
    return 0


def _classify(name: str) -> SpecialOperator:
    if name.startswith("Flex"):
        return SpecialOperator(name, "flex")
    if name == "edgetpu-custom-op":
        return SpecialOperator(name, "edgetpu")
    return SpecialOperator(name, "ethos-u" if name == "ethos-u" else "custom")


def _defects(tensors: list[_Tensor]) -> list[Defect]:
    count = sum(has_misplaced_axis(tensor.table) for tensor in tensors)
    description = (
        f"{count} one-dimensional tensors give a quantized_dimension other than 0, as old "
        "converters wrote it, which LiteRT and OpenVINO refuse"
    )
    return [Defect("quantized-dimension", description, blocks_loading=True)] if count else []
