"""Makes inner tensors outputs of a copy of a model. Run in a child with `python -m`."""

import json
import sys
from pathlib import Path


def expose_tflite(source: Path, destination: Path, names: list[str], cut: bool) -> None:
    from edgegauge.formats.tflite.reader import tensor_names
    from edgegauge.formats.tflite.writer import deserialize, serialize

    model = deserialize(source.read_bytes())
    if any(buffer.offset > 1 for buffer in model.buffers):
        sys.exit("error: its weights are stored outside the FlatBuffer")
    graph = model.subgraphs[0]
    spelt = tensor_names([(t.name or b"").decode("utf-8", "replace") for t in graph.tensors])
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


def expose_onnx(source: Path, destination: Path, names: list[str], cut: bool) -> None:
    import onnx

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


def main(model_format: str, source: str, destination: str, request: str) -> None:
    expose = expose_onnx if model_format == "onnx" else expose_tflite
    expose(Path(source), Path(destination), *json.loads(Path(request).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
