"""Changed copies of a .tflite file."""

import sys
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema

from edgegauge.formats.tflite.reader import has_misplaced_axis, tensor_names, text_of
from edgegauge.formats.tflite.writer import deserialize, serialize

# The TFLite options fields that refer to a subgraph by its position.
SUBGRAPH_FIELD_SUFFIX = "SubgraphIndex"


def repair(source: Path, destination: Path) -> None:
    """In place, so that nothing else about the file changes."""
    quantized_dimension_slot = 16
    content = bytearray(source.read_bytes())
    model = schema.Model.GetRootAs(content, 0)
    for graph in map(model.Subgraphs, range(model.SubgraphsLength())):
        for tensor in filter(has_misplaced_axis, map(graph.Tensors, range(graph.TensorsLength()))):
            table = tensor.Quantization()._tab
            position = table.Pos + table.Offset(quantized_dimension_slot)
            content[position : position + 4] = bytes(4)
    destination.write_bytes(content)


def select_signature(source: Path, destination: Path, key: str) -> None:
    """Makes a signature's graph the main one, the only one that most tools see."""
    model = deserialize(source.read_bytes())
    if any(buffer.offset > 1 for buffer in model.buffers):
        sys.exit("error: --signature cannot be used with weights stored outside the FlatBuffer")
    (signature,) = (s for s in model.signatureDefs if s.signatureKey == key.encode())
    chosen, graphs = signature.subgraphIndex, model.subgraphs
    graphs[0], graphs[chosen] = graphs[chosen], graphs[0]
    for operator in (op for graph in graphs for op in graph.operators or ()):
        for options in filter(None, (operator.builtinOptions, operator.builtinOptions2)):
            for field, index in vars(options).items():
                if field.endswith(SUBGRAPH_FIELD_SUFFIX):
                    setattr(options, field, {0: chosen, chosen: 0}.get(index, index))
    signature.subgraphIndex = 0
    model.signatureDefs = [signature]
    destination.write_bytes(serialize(model))


def expose(source: Path, destination: Path, names: list[str], cut: bool) -> None:
    model = deserialize(source.read_bytes())
    if any(buffer.offset > 1 for buffer in model.buffers):
        sys.exit("error: its weights are stored outside the FlatBuffer")
    graph = model.subgraphs[0]
    spelt = tensor_names([text_of(tensor.name) for tensor in graph.tensors])
    positions = {name: index for index, name in enumerate(spelt)}
    outputs = [positions[name] for name in names]
    for index in outputs:
        graph.tensors[index].name = spelt[index]
    if cut:
        last = max(n for n, op in enumerate(graph.operators) if {*op.outputs} & {*outputs})
        graph.operators = graph.operators[: last + 1]
    graph.outputs = outputs if cut else list(dict.fromkeys([*graph.outputs, *outputs]))
    # Both describe the outputs as they were.
    model.signatureDefs = model.metadata = None
    destination.write_bytes(serialize(model))
