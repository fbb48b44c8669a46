"""Follows an output back through the operators that only move values, to those that made them."""

import itertools

from edgegauge.formats.facts import Origin, Piece
from edgegauge.formats.graph import Graph, Node

MOVE_VALUES = {
    "cast", "dequantize", "dequantizelinear", "expanddims", "flatten", "gather", "identity",
    "quantize", "quantizelinear", "reshape", "slice", "squeeze", "stridedslice", "transpose",
    "unsqueeze",
}  # fmt: skip
JOIN_VALUES = ("concat", "concatenation")
# Heads nest their concatenations by level, anchor and field. The bound stops a cyclic file.
MAX_DEPTH, MAX_MOVES = 3, 64
MAX_JOINED = 64


def origin_of(graph: Graph, name: str, depth: int = 0) -> Origin | None:
    step, is_cast = None, False
    for _ in range(MAX_MOVES):
        node = graph.producers.get(name)
        if node is None:
            return Origin("", step=step) if step else None
        if node.op not in MOVE_VALUES or not node.inputs:
            break
        if node.op.startswith("dequantize"):
            step = step or _step(graph, node)
        name, is_cast = node.inputs[0], is_cast or node.op == "cast"
    assert node
    if node.op not in JOIN_VALUES or depth == MAX_DEPTH or len(node.inputs) > MAX_JOINED:
        return Origin(node.op, step=step, is_cast=is_cast)
    axis, pieces = _pieces(graph, node, depth)
    operators = {piece.operator for piece in pieces}
    if len(operators) == 1:
        return Origin(operators.pop(), step=step, is_cast=is_cast)
    return Origin(node.op, pieces if all(p.size for p in pieces) else (), axis, step, is_cast)


def _step(graph: Graph, dequantize: Node) -> float | None:
    if (stored := graph.steps.get(dequantize.inputs[0])) or len(dequantize.inputs) < 2:
        return stored
    scale = graph.constants.get(dequantize.inputs[1])
    return float(scale.item()) if scale is not None and scale.size == 1 else None


def _pieces(graph: Graph, join: Node, depth: int) -> tuple[int | None, tuple[Piece, ...]]:
    """With the axis that they lie along, counted from the end. An unknown size is 0."""
    origins = [origin_of(graph, name, depth + 1) or Origin("") for name in join.inputs]
    shapes = [graph.shapes.get(name, ()) for name in join.inputs]
    rank = max(map(len, shapes), default=0)
    axis = join.axis - rank if join.axis >= 0 else join.axis
    sizes = [shape[axis] or 0 if -len(shape) <= axis < 0 else 0 for shape in shapes]
    # Several levels of one head, each with the same fields along another axis.
    fields = origins[0].pieces if len({origin.pieces for origin in origins}) == 1 else ()
    if fields and sum(piece.size for piece in fields) != sizes[0]:
        return None, fields
    nested = (
        origin.pieces
        if origin.pieces and sum(piece.size for piece in origin.pieces) == size
        else (Piece(size, origin.operator),)
        for origin, size in zip(origins, sizes, strict=True)
    )
    return axis, tuple(itertools.chain.from_iterable(nested))
