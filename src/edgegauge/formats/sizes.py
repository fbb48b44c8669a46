"""Finds the tensors whose values decide how large a result is, or how much work is done."""

from collections.abc import Callable

from edgegauge.formats.graph import Graph
from edgegauge.formats.value_flow import KEEP_VALUES, MIX_VALUES

# Operator: the positions of the inputs that decide its size or its number of steps.
SIZE_ARGUMENTS = {
    "broadcastto": (1,), "constantofshape": (0,), "expand": (1,), "fill": (0,), "loop": (0,),
    "range": (0, 1, 2), "reshape": (1,), "resize": (2, 3), "resizebilinear": (1,),
    "resizenearestneighbor": (1,), "tile": (1,), "topk": (1,), "topkv2": (1,), "upsample": (1,),
}  # fmt: skip
# Every input of these has a say in how many results there are.
SELECTING = ("nonmaxsuppression", "nonzero", "unique", "compress", "while")
SHAPE_READERS = ("shape", "size", "rank")
ARITHMETIC = {
    *KEEP_VALUES, *MIX_VALUES, "abs", "add", "ceil", "clip", "cumsum", "div", "floor", "floordiv",
    "min", "minimum", "mul", "reciprocal", "reducemax", "reducesum", "round", "sub", "sum",
}  # fmt: skip


def size_settings(graph: Graph) -> set[str]:
    """Those that become a size by plain arithmetic, as a speed or a count does."""
    arguments = {
        name
        for node in graph.nodes
        for position, name in enumerate(node.inputs)
        if position in SIZE_ARGUMENTS.get(node.op, ())
    }
    return _sources(graph, arguments, ARITHMETIC.__contains__)


def size_influences(graph: Graph) -> set[str]:
    """Also those that decide one through any layers, as an image decides a count of detections."""
    arguments = {
        name for node in graph.nodes if node.op.startswith(SELECTING) for name in node.inputs
    }
    return _sources(graph, arguments | size_settings(graph), lambda op: op not in SHAPE_READERS)


def _sources(graph: Graph, names: set[str], passes: Callable[[str], bool]) -> set[str]:
    found, pending = set(names), list(names)
    while pending:
        node = graph.producers.get(pending.pop())
        fresh = set(node.inputs) - found if node and passes(node.op) else set()
        found |= fresh
        pending += fresh
    return found
