"""Facts of an .mnn file. Field numbers are those of MNN's schema."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgegauge.formats import ultralytics
from edgegauge.formats.facts import UNNAMED, DamagedModelError, Facts, Tensor
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.graph import Graph, is_random, selection_of
from edgegauge.formats.roles import with_role
from edgegauge.formats.weight_precision import precision_of_constants
from edgegauge.worker.runtimes._mnn_graph import (
    NET_OPERATORS,
    OP_INPUTS,
    OP_OUTPUTS,
    OP_PARAMETERS,
    OP_TYPE,
    why_module_api,
)
from edgegauge.worker.runtimes._mnn_operators import operator_name, unary_name
from edgegauge.worker.tensors import Array

NET_BIZ_CODE, NET_OUTPUT_NAMES, NET_TENSOR_NAMES, NET_SUBGRAPHS = 0, 4, 7, 10
SUBGRAPH_OPERATORS = 4
UNARY_OPERATION = 0
INPUT_DIMS, INPUT_DTYPE = 0, 1
CONVOLUTION_WEIGHTS, CONVOLUTION_BIAS, CONVOLUTION_QUANTIZED, CONVOLUTION_INT8 = 1, 2, 3, 4
CONVOLUTION_EXTERNAL = 6
# MNN's converter stores fp16 weights as one kind of quantised ones.
QUANTIZED_KIND, IS_HALF = 2, 3
CONSTANT_DIMS, CONSTANT_DTYPE, CONSTANT_FLOATS, HALF_DTYPE = 0, 2, 7, 19
CONVOLUTIONS = ("Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise")
# MNN computes in 32 bits whatever the source said.
DTYPES = {
    1: "float32", 2: "float32", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "string",
    9: "int32", 10: "int32", 11: "int8", 12: "uint8", 19: "float32",
}  # fmt: skip
# The key in the metadata that says why, if so.
NEEDS_MODULE_API = "needs the Module API for"


def read(data: Any) -> Facts:
    net = FlatTable.root(data)
    names = net.texts(NET_TENSOR_NAMES)
    main = [(_name(op), op) for op in net.tables(NET_OPERATORS)]
    inputs = [_input(name, table) for name, table in _inputs(net)]
    if not inputs:
        raise DamagedModelError("it has no input operator")
    consumed = {index for _, op in main for index in op.array(OP_INPUTS, "<i4").tolist()}
    ends = [
        names[index]
        for name, op in main
        for index in op.array(OP_OUTPUTS, "<i4").tolist()
        if index not in consumed and name not in ("Input", "Const")
    ]
    nested = (op for graph in net.tables(NET_SUBGRAPHS) for op in graph.tables(SUBGRAPH_OPERATORS))
    operators = main + [(_name(op), op) for op in nested]
    counts = dict(Counter(name for name, _ in operators if name not in ("Input", "Const")))
    tables = [(name, table) for name, op in operators if (table := op.table(OP_PARAMETERS))]
    convolutions = [table for name, table in tables if name in CONVOLUTIONS]
    stored_elsewhere = (CONVOLUTION_QUANTIZED, CONVOLUTION_INT8, CONVOLUTION_EXTERNAL)
    opaque = [any(table.has(field) for field in stored_elsewhere) for table in convolutions]
    weights = [len(table.array(CONVOLUTION_WEIGHTS, "<f4")) for table in convolutions]
    parameters = (
        sum(weights)
        + sum(len(table.array(CONVOLUTION_BIAS, "<f4")) for table in convolutions)
        + sum(len(table.array(CONSTANT_FLOATS, "<f4")) for name, table in tables if name == "Const")
    )
    # A convolution may also take its weights as a second input.
    fed = any(
        name in CONVOLUTIONS and len(op.array(OP_INPUTS, "<i4")) > 1 for name, op in operators
    )
    has_weights = not convolutions or any(weights) or any(opaque) or fed
    halves = sum(map(_has_half_weights, convolutions))
    constants = [_type_and_size(table) for name, table in tables if name == "Const"]
    constants += [("float32", count) for count in weights]
    is_int8 = any("Int8" in name or "Quantized" in name for name in counts)
    reason = why_module_api(data)
    facts = Facts(
        format="mnn",
        inputs=inputs,
        outputs=[Tensor(name, "unknown", None) for name in net.texts(NET_OUTPUT_NAMES) or ends],
        operators=counts,
        arithmetic="int8" if is_int8 else "hybrid" if sum(opaque) > halves else "fp32",
        stored_weights="fp16" if halves else precision_of_constants(constants),
        parameters=parameters if has_weights and not any(opaque) else None,
        random=is_random(counts),
        selection=selection_of(counts),
        has_weights=has_weights,
        metadata={NEEDS_MODULE_API: reason} if reason else {},
    )
    ultralytics.add_to(facts, ultralytics.parse(net.text(NET_BIZ_CODE)))
    return facts


def input_sizes(data: Any) -> dict[str, Array]:
    """Views of the sizes that the file stores for each input. An open size is -1."""
    return {name: table.array(INPUT_DIMS, "<i4") for name, table in _inputs(FlatTable.root(data))}


def _has_half_weights(convolution: FlatTable) -> bool:
    quantized = convolution.table(CONVOLUTION_QUANTIZED)
    return bool(quantized and quantized.scalar(QUANTIZED_KIND, "int32") == IS_HALF)


def _type_and_size(constant: FlatTable) -> tuple[str, int]:
    types = {1: "float32", HALF_DTYPE: "float16"}
    size = math.prod(constant.array(CONSTANT_DIMS, "<i4").tolist())
    return types.get(constant.scalar(CONSTANT_DTYPE, "int32", default=1), ""), size


def _name(op: FlatTable) -> str:
    name = operator_name(op.scalar(OP_TYPE, "int32"))
    if name == "UnaryOp" and (table := op.table(OP_PARAMETERS)):
        return unary_name(table.scalar(UNARY_OPERATION, "int32"))
    return name


def _inputs(net: FlatTable) -> Iterator[tuple[str, FlatTable]]:
    names = net.texts(NET_TENSOR_NAMES)
    for op in (op for op in net.tables(NET_OPERATORS) if _name(op) == "Input"):
        table = op.table(OP_PARAMETERS)
        if table is None:
            raise DamagedModelError("an input has no description")
        yield names[op.array(OP_OUTPUTS, "<i4")[0]], table


def _input(name: str, table: FlatTable) -> Tensor:
    sizes = table.array(INPUT_DIMS, "<i4").tolist()
    shape = tuple(size if size > 0 else UNNAMED for size in sizes)
    dtype = DTYPES.get(table.scalar(INPUT_DTYPE, "int32", default=1), "unknown")
    # MNN takes an open batch as 1, until it is told otherwise.
    is_batch_open = UNNAMED in shape[:1] and UNNAMED not in shape[1:]
    stored = (1, *sizes[1:]) if is_batch_open else None
    return with_role(Tensor(name, dtype, shape, stored), Graph())
