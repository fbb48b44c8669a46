"""The operators that stay in float from the start: a model's mixed ends, and the user's own."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase

from edgegauge.formats.graph import Operator, plain_name
from edgegauge.profiling.operator_times import is_weighted

NOT_COMPUTING = ("constant", "const", "shape", "shapeof", "parameter", "result", "dequantize")
JOINS = ("concat", "concatenation", "pack")
# YOLOv8 takes the mean of its box distribution with a convolution of 16 fixed weights.
MAX_DECODING_WEIGHTS = 64


def computing(graph: Sequence[Operator]) -> list[Operator]:
    return [op for op in graph if plain_name(op.type) not in NOT_COMPUTING]


def mixed_end(graph: Sequence[Operator], *, decodes: bool) -> list[str]:
    """Return the operators after the last layers, if one scale cannot serve their values.

    That is so where they decode boxes or points, and where they join the results of several
    layers: beside a coordinate of 640, one step of 8 bits is larger than any probability.
    """
    feeding: set[str] = set()
    later: list[Operator] = []
    for op in reversed(graph):
        if _is_layer(op) or feeding.intersection(op.outputs):
            feeding.update(op.inputs)
        else:
            later.insert(0, op)
    computed = {name for op in graph if _is_layer(op) for name in op.outputs}
    for op in graph:
        if computed.intersection(op.inputs) and plain_name(op.type) not in ("shape", "shapeof"):
            computed.update(op.outputs)
    joins = (op for op in later if plain_name(op.type) in JOINS)
    is_mixed = decodes or any(len(computed.intersection(op.inputs)) > 1 for op in joins)
    return [op.name for op in computing(later) if is_mixed and computed.intersection(op.inputs)]


def matching(graph: Sequence[Operator], pattern: str) -> list[str]:
    """Return the operators whose name, output or module matches a shell pattern as a whole."""

    def names(op: Operator) -> list[str]:
        modules = [".".join(op.scopes[: n + 1]) for n in range(len(op.scopes))]
        return [op.name, *op.outputs, *modules]

    # A name may itself hold brackets.
    return [
        op.name
        for op in computing(graph)
        if any(name == pattern or fnmatchcase(name, pattern) for name in names(op))
    ]


def _is_layer(op: Operator) -> bool:
    if not is_weighted(op.type):
        return False
    sizes = [math.prod(shape) for shape in op.input_shapes[1:2] if shape]
    return not sizes or sizes[0] > MAX_DECODING_WEIGHTS
