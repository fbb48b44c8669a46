"""The edits that converters need before or after them. Run in a child with `python -m`."""

import json
import sys
from pathlib import Path

PNNX_INDEX = 7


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


def open_mnn_sizes(source: Path, destination: Path, axes: dict[str, list[int]]) -> None:
    from edgegauge.formats.mnn.reader import input_sizes

    content = bytearray(source.read_bytes())
    for name, sizes in input_sizes(content).items():
        sizes[[axis for axis in axes.get(name, ()) if axis < len(sizes)]] = -1
    destination.write_bytes(content)


def main(edit: str, path: str, request: str = "") -> None:
    if edit == "open":
        open_mnn_sizes(Path(path), Path(path), json.loads(request))
    else:
        prepare_for_pnnx(Path(path), Path(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
