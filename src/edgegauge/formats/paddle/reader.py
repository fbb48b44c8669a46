"""Facts of Paddle's .pdmodel (protobuf) and Paddle-Lite's .nb (the same as a FlatBuffer)."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

from edgegauge.errors import InputError
from edgegauge.formats.facts import UNNAMED, DamagedModelError, Facts, Tensor
from edgegauge.formats.flat_table import FlatTable
from edgegauge.formats.graph import Graph, Node, is_random, selection_of
from edgegauge.formats.proto_fields import ProtoFields
from edgegauge.formats.roles import with_roles

DTYPES = {0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
          20: "uint8", 21: "int8"}  # fmt: skip
# A .nb opens with its format's number, the converter's version, and the size of the graph.
NB_FORMAT, VERSION_END, GRAPH_START = 2, 18, 26
# A kernel is named "operator/alias/target/precision/layout".
KERNEL = re.compile(r"[^/]+/[^/]+/(\d+)/(\d+)/\d+")
HOST, INT8 = 1, 2
# Those that offload come first: their files hold CPU kernels as well.
TARGETS = {5: "opencl", 3: "cuda", 17: "metal", 18: "nnadapter", 4: "arm", 2: "x86"}


class _Variable(NamedTuple):
    dtype: int
    dims: list[int]
    is_weight: bool


class _Operator(NamedTuple):
    type: str
    # Parameter: the variables given for it.
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    # Of a feed or fetch, the position of its tensor.
    column: int
    kernel: str = ""


def read_program(data: Any) -> Facts:
    """Field numbers are those of Paddle's framework.proto."""
    (block, *_) = ProtoFields(bytes(data)).messages(1)
    variables = {}
    for variable in block.messages(3):
        tensor = variable.message(2, 3, 1)
        variables[variable.text(1)] = _Variable(
            tensor.integer(1), tensor.integers(2), bool(variable.integer(3))
        )
    operators = []
    for op in block.messages(4):
        inputs, outputs = ({v.text(1): v.texts(2) for v in op.messages(side)} for side in (1, 2))
        column = next((a.integer(3) for a in op.messages(4) if a.text(1) == "col"), 0)
        operators.append(_Operator(op.text(3), inputs, outputs, column))
    return _facts("pdmodel", variables, operators)


def read_optimized(data: Any) -> Facts:
    """Field numbers are those of Paddle-Lite's framework.fbs."""
    if data[0] != NB_FORMAT:
        raise InputError(
            "it was made by a Paddle-Lite older than 2.7. Convert it again with a newer one."
        )
    end = GRAPH_START + int.from_bytes(data[VERSION_END:GRAPH_START], "little")
    (block, *_) = FlatTable.root(data[GRAPH_START:end]).tables(0)
    variables = {}
    for variable in block.tables(2):
        kind = variable.table(1)
        tensor = kind and (dense := kind.table(2)) and dense.table(0)
        dtype, dims = (
            (tensor.scalar(0, "int32"), tensor.array(1, "<i8").tolist()) if tensor else (0, [])
        )
        variables[variable.text(0)] = _Variable(dtype, dims, bool(variable.scalar(2, "int8")))
    operators = []
    for op in block.tables(3):
        inputs, outputs = ({v.text(0): v.texts(1) for v in op.tables(side)} for side in (1, 2))
        attributes = {attribute.text(0): attribute for attribute in op.tables(3)}
        column = attributes["col"].scalar(2, "int32") if "col" in attributes else 0
        kernel = "".join(a.text(4) for name, a in attributes.items() if "kernel_type" in name)
        operators.append(_Operator(op.text(0), inputs, outputs, column, kernel))
    facts = _facts("nb", variables, operators)
    if len(data) - end < (facts.parameters or 0):
        raise DamagedModelError("its weights end early")
    kernels = [match for op in operators if (match := KERNEL.fullmatch(op.kernel))]
    if targets := {int(kernel[1]) for kernel in kernels} - {HOST}:
        facts.made_for = next((TARGETS[n] for n in TARGETS if n in targets), "another target")
    if any(int(kernel[2]) == INT8 for kernel in kernels):
        facts.arithmetic = "int8"
    facts.metadata = {
        "converter": bytes(data[2:VERSION_END]).partition(b"\0")[0].decode("ascii", "replace")
    }
    return facts


def _facts(model_format: str, variables: dict[str, _Variable], operators: list[_Operator]) -> Facts:
    def port(name: str) -> Tensor:
        variable = variables[name]
        shape = tuple(size if size > 0 else UNNAMED for size in variable.dims)
        return Tensor(name, DTYPES.get(variable.dtype, "unknown"), shape or None)

    ordered = sorted(operators, key=lambda op: op.column)
    inputs = [port(op.outputs["Out"][0]) for op in ordered if op.type == "feed"]
    outputs = [port(op.inputs["X"][0]) for op in ordered if op.type == "fetch"]
    if not inputs or not outputs:
        raise DamagedModelError("it has no feed or no fetch operator, so it is not for inference")
    graph = Graph(shapes={name: tuple(variable.dims) for name, variable in variables.items()})
    for op in (op for op in operators if op.type.startswith("lookup_table")):
        graph.nodes.append(Node("embeddinglookup", op.inputs["Ids"] + op.inputs["W"], []))
    counts = dict(Counter(op.type for op in operators if op.type not in ("feed", "fetch")))
    return Facts(
        format=model_format,
        inputs=with_roles(inputs, graph),
        outputs=outputs,
        operators=counts,
        parameters=sum(math.prod(v.dims) for v in variables.values() if v.is_weight and v.dims),
        random=is_random(counts),
        selection="ranking" if any("nms" in name for name in counts) else selection_of(counts),
    )
