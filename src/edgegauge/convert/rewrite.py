"""The edits that need a whole model in memory. Run in a child with `python -m`."""

import json
import sys
from pathlib import Path

# The TFLite options fields that refer to a subgraph by its position.
SUBGRAPH_FIELD_SUFFIX = "SubgraphIndex"
PNNX_INDEX = 7


def repair_onnx(source: Path, destination: Path) -> None:
    import onnx

    model = onnx.load(source, load_external_data=False)
    weights = {tensor.name for tensor in model.graph.initializer}
    real_inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(real_inputs)
    destination.write_bytes(model.SerializeToString())


def prepare_for_pnnx(source: Path, destination: Path) -> None:
    """It takes external weights for uninitialised memory, and says nothing.

    It also runs the model with one fixed value for every integer, whatever inputs it is given. So
    a shorter table (e.g. BERT's two token types) gets rows of zeros that no valid input reaches.
    """
    import numpy as np
    import onnx

    model = onnx.load(source)
    uses: dict[str, set[bool]] = {}
    constants = {tensor.name for tensor in model.graph.initializer}
    constants |= {node.output[0] for node in model.graph.node if node.op_type == "Constant"}
    for node in model.graph.node:
        is_lookup = node.op_type == "Gather" and node.input[1] not in constants
        is_lookup &= not any(attribute.i for attribute in node.attribute)
        for position, name in enumerate(node.input):
            uses.setdefault(name, set()).add(is_lookup and position == 0)
    for table in model.graph.initializer:
        if uses.get(table.name) == {True} and len(table.dims) == 2 and table.dims[0] <= PNNX_INDEX:
            rows = onnx.numpy_helper.to_array(table)
            padded = np.pad(rows, ((0, PNNX_INDEX + 1 - len(rows)), (0, 0)))
            table.CopyFrom(onnx.numpy_helper.from_array(padded, table.name))
    destination.write_bytes(model.SerializeToString())


def repair_tflite(source: Path, destination: Path) -> None:
    """In place, so that nothing else about the file changes."""
    from ai_edge_litert import schema_py_generated as schema

    from edgegauge.formats.tflite.reader import has_misplaced_axis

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
    from edgegauge.formats.tflite.writer import deserialize, serialize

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


def open_mnn_sizes(source: Path, destination: Path, axes: dict[str, list[int]]) -> None:
    from edgegauge.formats.mnn import input_sizes

    content = bytearray(source.read_bytes())
    for name, sizes in input_sizes(content).items():
        sizes[[axis for axis in axes.get(name, ()) if axis < len(sizes)]] = -1
    destination.write_bytes(content)


def main(model_format: str, source: str, destination: str, edit: str, key: str = "") -> None:
    if edit == "select":
        select_signature(Path(source), Path(destination), key)
    elif edit == "open":
        open_mnn_sizes(Path(source), Path(destination), json.loads(key))
    elif edit == "pnnx":
        prepare_for_pnnx(Path(source), Path(destination))
    else:
        repair = repair_onnx if model_format == "onnx" else repair_tflite
        repair(Path(source), Path(destination))


if __name__ == "__main__":
    main(*sys.argv[1:])
