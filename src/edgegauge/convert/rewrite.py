"""The edits that converters need before or after them. Run in a child with `python -m`."""

import json
import sys
from pathlib import Path
from typing import Any

PNNX_INDEX = 7
PNNX_END = 2**31 - 1


def prepare_for_pnnx(path: Path) -> None:
    """It takes external weights for uninitialised memory, and says nothing.

    It also runs the model with one fixed value for every integer, whatever inputs it is given. So
    a shorter table (e.g. BERT's two token types) gets rows of zeros that no valid input reaches.
    """
    import numpy as np
    import onnx

    model = onnx.load(path)
    if any(node.op_type == "DepthToSpace" for node in model.graph.node):
        model = onnx.shape_inference.infer_shapes(model)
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
    _respell_upsampling(model.graph)
    path.write_bytes(model.SerializeToString())


def _respell_upsampling(graph: Any) -> None:
    """Rewrite TensorFlow's forms of two operators in PyTorch's, the only ones that pnnx knows."""
    import numpy as np
    from onnx import helper, numpy_helper

    def constant(name: str, values: list[int]) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    described = (*graph.value_info, *graph.output)
    shapes = {v.name: [n.dim_value for n in v.type.tensor_type.shape.dim] for v in described}
    sizes = {name: shape for name, shape in shapes.items() if shape and all(shape)}
    nodes = []
    for node in graph.node:
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        name, pads = node.output[0], given.get("pads", [])
        if node.op_type == "ConvTranspose" and len(pads) == 4 and pads[:2] != pads[2:]:
            given["pads"] = [0] * 4
            ends = [-pad or PNNX_END for pad in pads[2:]]
            bounds = {"starts": pads[:2], "ends": ends, "axes": [2, 3]}
            crop = [constant(f"{name}/{key}", values) for key, values in bounds.items()]
            nodes.append(helper.make_node(node.op_type, node.input, [f"{name}/whole"], **given))
            nodes.append(helper.make_node("Slice", [f"{name}/whole", *crop], [name]))
        elif node.op_type == "DepthToSpace" and given.get("mode") != b"CRD" and name in sizes:
            batch, channels, height, width = sizes[name]
            block = given["blocksize"]
            sides = [height // block, width // block]
            split = constant(f"{name}/split", [batch, block * block, channels, *sides])
            joined = constant(f"{name}/joined", [batch, block * block * channels, *sides])
            steps = [f"{name}/{step}" for step in range(3)]
            nodes += [
                helper.make_node("Reshape", [node.input[0], split], [steps[0]]),
                helper.make_node("Transpose", [steps[0]], [steps[1]], perm=[0, 2, 1, 3, 4]),
                helper.make_node("Reshape", [steps[1], joined], [steps[2]]),
                helper.make_node("DepthToSpace", [steps[2]], [name], blocksize=block, mode="CRD"),
            ]
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def open_mnn_sizes(path: Path, axes: dict[str, list[int]]) -> None:
    from edgegauge.formats.mnn.reader import input_sizes

    content = bytearray(path.read_bytes())
    for name, sizes in input_sizes(content).items():
        sizes[[axis for axis in axes.get(name, ()) if axis < len(sizes)]] = -1
    path.write_bytes(content)


def main(edit: str, path: str, request: str = "") -> None:
    if edit == "open":
        open_mnn_sizes(Path(path), json.loads(request))
    else:
        prepare_for_pnnx(Path(path))


if __name__ == "__main__":
    main(*sys.argv[1:])
