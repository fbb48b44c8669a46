"""Changed copies of an .onnx file. Weights in external files stay where they are."""

from pathlib import Path

import onnx


def repair(source: Path, destination: Path) -> None:
    model = onnx.load(source, load_external_data=False)
    weights = {tensor.name for tensor in model.graph.initializer}
    real_inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(real_inputs)
    destination.write_bytes(model.SerializeToString())


def expose(source: Path, destination: Path, names: list[str], cut: bool) -> None:
    model = onnx.load(source, load_external_data=False)
    graph = onnx.shape_inference.infer_shapes(model).graph
    known = {value.name: value for value in (*graph.value_info, *graph.output)}
    wanted = dict.fromkeys(names if cut else [*(value.name for value in graph.output), *names])
    del model.graph.output[:]
    model.graph.output.extend(known.get(name) or onnx.ValueInfoProto(name=name) for name in wanted)
    if cut:
        last = max(n for n, node in enumerate(graph.node) if {*node.output} & {*names})
        del model.graph.node[last + 1 :]
    destination.write_bytes(model.SerializeToString())


def fix_shapes(source: Path, destination: Path, shapes: dict[str, list[int]]) -> None:
    model = onnx.load(source, load_external_data=False)
    for value in (each for each in model.graph.input if each.name in shapes):
        shape = value.type.tensor_type.shape
        del shape.dim[:]
        shape.dim.extend(onnx.TensorShapeProto.Dimension(dim_value=n) for n in shapes[value.name])
    # They name the open dimensions, and a runtime infers them anew.
    del model.graph.value_info[:]
    destination.write_bytes(model.SerializeToString())
