"""PyTorch's operators in the words of `graph.Node`."""

from edgegauge.formats.graph import Node, plain_name

SAME_AS = {
    name: ours
    for ours, names in {
        "cast": "to tocopy todimorder typeas",
        "concat": "cat",
        "gather": "embedding indexselect",
        "identity": "alias clone clonedimorder contiguous detach dropout",
        "reshape": "view unsafeview unflatten",
        "slice": "select narrow",
        "transpose": "permute t",
    }.items()
    for name in names.split()
}


def neutral_node(operator: str, inputs: list[str], outputs: list[str], axis: int = 0) -> Node:
    name = plain_name(operator if operator == "_to_copy" else operator.removesuffix("_copy"))
    return Node(SAME_AS.get(name, name), inputs, outputs, axis)
