"""Follows a tensor's values through the operators that only move them."""

from collections.abc import Collection, Iterator

from edgegauge.formats.graph import Graph, Node

# They move or retype their first input's values without changing them.
KEEP_VALUES = {
    "broadcastto", "cast", "expand", "expanddims", "flatten", "gather", "gathernd", "identity",
    "pad", "reshape", "slice", "split", "splitv", "squeeze", "stridedslice", "tile", "transpose",
    "unpack", "unsqueeze",
}  # fmt: skip
# Any input's values may come out. Negative indices are often wrapped with a select.
MIX_VALUES = {"concat", "concatenation", "pack", "select", "selectv2", "where", "maximum", "max"}


def uses_of_values(
    graph: Graph, name: str, also: Collection[str] = ()
) -> Iterator[tuple[Node, int, int]]:
    """Each node that receives the values, with the constant added to them on the way.

    The operators in `also` count as passing values on.
    """
    pending, seen = [(name, 0)], {name}
    while pending:
        tensor, offset = pending.pop()
        for node, position in graph.uses.get(tensor, []):
            yield node, position, offset
            added = 0
            if node.op == "add" and len(node.inputs) == 2:
                constant = graph.constants.get(node.inputs[1 - position])
                if constant is None or constant.dtype.kind != "i" or not constant.size:
                    continue
                added = int(constant.max())
            elif node.op not in (*MIX_VALUES, *also) and not (
                node.op in KEEP_VALUES and position == 0
            ):
                continue
            fresh = [output for output in node.outputs if output not in seen]
            seen.update(fresh)
            pending += [(output, offset + added) for output in fresh]
