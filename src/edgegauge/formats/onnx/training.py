"""Finds training mode in an ONNX model."""

from collections.abc import Sequence
from typing import Any

from edgegauge.formats.training import BATCH_STATISTICS, DROPOUT


def training_effects(graphs: Sequence[Any]) -> list[str]:
    """Return what the graphs do only in training mode. A mode that is an input is not counted."""
    nodes = [node for graph in graphs for node in graph.node]
    constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in nodes
        if node.op_type == "Constant" and node.output and node.attribute
    }

    def is_nonzero(name: str) -> bool:
        if (tensor := constants.get(name)) is None:
            return False
        return any((*tensor.raw_data, *tensor.int32_data, *tensor.float_data, *tensor.double_data))

    effects = set()
    for node in nodes:
        if node.op_type == "BatchNormalization":
            # Before opset 14, its further outputs set the mode.
            is_set = any(each.name == "training_mode" and each.i for each in node.attribute)
            if is_set or any(node.output[1:]):
                effects.add(BATCH_STATISTICS)
        elif node.op_type == "Dropout" and len(node.input) == 3:
            _, ratio, mode = node.input
            if is_nonzero(mode) and (not ratio or is_nonzero(ratio)):
                effects.add(DROPOUT)
    return sorted(effects)
