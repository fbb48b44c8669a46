"""From the finished graph to an .onnx file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import edgegauge
from edgegauge.convert.tflite_to_onnx.graph import Body, Graph, Node, Value, element_type

# From this operator set on, every reduction takes its axes as an input.
AXES_AS_INPUT_OPSET = 18
# protobuf holds 2 GiB at most.
MAX_INLINE_BYTES = 1900 << 20


def remove_unused(body: Body) -> set[str]:
    """Drop the nodes that no output needs, and return the names that the rest read."""
    needed = {value.name for value in body.outputs}
    kept = []
    for node in reversed(body.nodes):
        if any(value.name in needed for value in node.outputs):
            kept.append(node)
            needed.update(value.name for value in node.inputs if value)
            for inner in _bodies(node):
                needed |= remove_unused(inner)
    body.nodes = kept[::-1]
    return needed


def write(graph: Graph, output_names: Sequence[str], destination: Path) -> None:
    writer = _Writer(graph.opset)
    main = writer.graph_of(graph.body, output_names)
    opsets = [onnx.helper.make_opsetid("", graph.opset)]
    model = onnx.helper.make_model(
        main,
        opset_imports=opsets,
        ir_version=onnx.helper.find_min_ir_version_for(opsets),
        producer_name="edgegauge",
        producer_version=edgegauge.__version__,
    )
    for name, data in writer.constants.items():
        model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(data, name))
    is_large = sum(data.nbytes for data in writer.constants.values()) > MAX_INLINE_BYTES
    onnx.save(
        model, destination, save_as_external_data=is_large, location=f"{destination.name}.data"
    )


def _bodies(node: Node) -> Iterator[Body]:
    return (each for each in node.attributes.values() if isinstance(each, Body))


def _port(name: str, value: Value) -> Any:
    return onnx.helper.make_tensor_value_info(name, element_type(value.dtype), value.stored_shape)


class _Writer:
    def __init__(self, opset: int) -> None:
        self.constants: dict[str, Any] = {}
        self._opset = opset
        self._new_names: dict[str, str] = {}
        self._bodies = 0

    def graph_of(self, body: Body, output_names: Sequence[str] = ()) -> Any:
        self._bodies += 1
        title = f"graph{self._bodies}"
        names = output_names or [f"{title}/output{n}" for n in range(len(body.outputs))]
        inputs = [_port(value.name, value) for value in body.inputs]
        computed = {value.name for node in body.nodes for value in node.outputs}
        taken, outputs, copies = {value.name for value in body.inputs}, [], []
        for position, (name, value) in enumerate(zip(names, body.outputs, strict=True)):
            name = f"{name}#{position}" if name in taken else name
            taken.add(name)
            outputs.append(_port(name, value))
            if value.name in computed and value.name not in self._new_names:
                self._new_names[value.name] = name
            else:
                copies.append((name, value))
        nodes = [self._node(node) for node in body.nodes]
        nodes += [
            onnx.helper.make_node("Identity", [self._read(value)], [name], name)
            for name, value in copies
        ]
        return onnx.helper.make_graph(nodes, title, inputs, outputs)

    def _read(self, value: Value | None) -> str:
        if not value:
            return ""
        if value.data is not None:
            self.constants[value.name] = value.data
        return self._new_names.get(value.name, value.name)

    def _node(self, node: Node) -> Any:
        name = node.outputs[0].name
        inputs = [self._read(value) for value in node.inputs]
        attributes = {
            key: self.graph_of(each) if isinstance(each, Body) else each
            for key, each in node.attributes.items()
        }
        if self._opset >= AXES_AS_INPUT_OPSET and "axes" in attributes:
            inputs.append(f"{name}/axes")
            self.constants[inputs[-1]] = np.array(attributes.pop("axes"), np.int64)
        if self._opset >= AXES_AS_INPUT_OPSET and node.kind == "DFT":
            inputs += ["", f"{name}/axis"]
            self.constants[inputs[-1]] = np.array(attributes.pop("axis"), np.int64)
        while inputs and not inputs[-1]:
            inputs.pop()
        outputs = [self._new_names.get(value.name, value.name) for value in node.outputs]
        return onnx.helper.make_node(node.kind, inputs, outputs, name, **attributes)
