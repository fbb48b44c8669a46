"""Finds how many tokens a model can take, from the tables that it looks positions up in."""

from collections.abc import Iterator

from edgegauge.formats.graph import Graph, Node
from edgegauge.formats.value_flow import uses_of_values

# Operator: the position of its table of position embeddings.
FUSED_EMBEDDINGS = {"embedlayernormalization": 3, "qembedlayernormalization": 3}
# Operator that counts positions: the number that it gives to the first.
COUNTERS = {"range": 0, "cumsum": 1}
# Their results are as constant as a stored tensor.
CONSTANT_SOURCES = ("constant", "dequantize", "dequantizelinear")


def max_positions(graph: Graph) -> int | None:
    """None where the graph shows no position table."""
    computed = {name for n in graph.nodes if n.op not in CONSTANT_SOURCES for name in n.outputs}
    sizes = (size for node in graph.nodes for size in _table_sizes(graph, node, computed))
    return min((size for size in sizes if size > 1), default=None)


def _table_sizes(graph: Graph, node: Node, computed: set[str]) -> Iterator[int]:
    def stored_shape(reader: Node, position: int) -> tuple[int, ...]:
        name = reader.inputs[position] if position < len(reader.inputs) else ""
        shape = () if name in computed else graph.shapes.get(name, ())
        return () if None in shape else tuple(size or 0 for size in shape)

    if node.op in FUSED_EMBEDDINGS:
        yield from stored_shape(node, FUSED_EMBEDDINGS[node.op])[:1]
    elif node.op in COUNTERS and node.outputs:
        # RoBERTa multiplies its positions by the mask.
        for reader, position, offset in uses_of_values(graph, node.outputs[0], also=("mul",)):
            if reader.op == "gather" and position == 1 and len(stored_shape(reader, 0)) == 2:
                yield stored_shape(reader, 0)[0] - offset - COUNTERS[node.op]
    elif node.op in ("slice", "stridedslice") and computed.intersection(node.inputs[2:3]):
        # A stored table, cut at a length that is known only when the model runs.
        table = stored_shape(node, 0)
        yield from (table[axis] for axis in _cut_axes(graph, node, len(table)))


def _cut_axes(graph: Graph, node: Node, rank: int) -> list[int]:
    result = graph.shapes.get(node.outputs[0], ()) if node.outputs else ()
    axes = [axis for axis in range(rank) if len(result) != rank or result[axis] is None]
    if node.op == "slice" and node.inputs[3:] and node.inputs[3] in graph.constants:
        named = graph.constants[node.inputs[3]].ravel().tolist()
        return [axis for axis in axes if axis in named or axis - rank in named]
    return axes
