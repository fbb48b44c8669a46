"""Takes a model's operators through the table, and chooses the layout of its inputs and outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, conform, constant_of, stored_integers
from edgegauge.convert.tflite_to_onnx.graph import Graph, Value
from edgegauge.convert.tflite_to_onnx.operators import RULES
from edgegauge.convert.tflite_to_onnx.rewrites import CONVOLUTIONS, rewrite
from edgegauge.convert.tflite_to_onnx.source import Operator, Subgraph, Tensor, UnsupportedError
from edgegauge.convert.tflite_to_onnx.writing import remove_unused

IMAGE_RANK = 4
# Each input that may be moved costs one more translation.
MAX_MOVED_INPUTS = 8


class Input(NamedTuple):
    shape: tuple[int, ...]
    # The layout that edgegauge takes it to have, if it is an image.
    layout: str | None = None


def translate(subgraphs: Sequence[Subgraph], inputs: Sequence[Input]) -> Graph:
    """Return the main subgraph for those inputs. Each is NCHW where that saves a transpose."""
    for subgraph in (used := _reachable(subgraphs)):
        rewrite(subgraph)
    _refuse_unknown([operator for subgraph in used for operator in subgraph.operators])
    moved: set[int] = set()
    best = _Translation(subgraphs, inputs, moved)
    # ONNX Runtime's integer convolutions are NHWC. It cancels a transpose from that layout against
    # its own, and would itself transpose an NCHW input.
    if any(map(_is_integer_convolution, subgraphs[0].operators)):
        return best.graph
    movable = [index for index, each in enumerate(inputs) if _may_move(each)]
    for index in movable[:MAX_MOVED_INPUTS]:
        other = _Translation(subgraphs, inputs, moved | {index})
        if other.cost < best.cost:
            best, moved = other, moved | {index}
    return best.graph


def _is_integer_convolution(operator: Operator) -> bool:
    return operator.name in CONVOLUTIONS and operator.outputs[0].dtype in ("int8", "uint8")


def _may_move(given: Input) -> bool:
    """Whether the NCHW input could be told from the original, by its kind or by its shape."""
    if len(given.shape) != IMAGE_RANK:
        return False
    return given.layout == "NHWC" if given.layout else len(set(given.shape[1:])) > 1


def _refuse_unknown(operators: Sequence[Operator]) -> None:
    stateful = {
        operator.name
        for operator in operators
        if any(t and (t.is_variable or t.dtype == "resource") for t in operator.inputs)
    }
    if stateful:
        names = ", ".join(sorted(stateful))
        raise UnsupportedError(f"{names}: ONNX keeps no state from one call to the next")
    if unknown := sorted({operator.name for operator in operators} - RULES.keys()):
        raise UnsupportedError(
            f"the operator{'s' if len(unknown) > 1 else ''} {', '.join(unknown)}"
        )


def _reachable(subgraphs: Sequence[Subgraph]) -> list[Subgraph]:
    """Return the main subgraph and those that it calls. The others are other signatures."""
    indices = [0]
    for index in indices:
        for operator in subgraphs[index].operators:
            called = (n for key, n in operator.options.items() if key.endswith("SubgraphIndex"))
            indices += [n for n in called if n not in indices]
    return [subgraphs[index] for index in indices]


class _Translation:
    def __init__(
        self, subgraphs: Sequence[Subgraph], inputs: Sequence[Input], moved: set[int]
    ) -> None:
        main, self._subgraphs = subgraphs[0], subgraphs
        self.graph = graph = Graph([tensor.name for tensor in (*main.inputs, *main.outputs)])
        for index, (tensor, given) in enumerate(zip(main.inputs, inputs, strict=True)):
            rank = len(given.shape)
            order = layout.channels_first(rank) if index in moved else layout.same_order(rank)
            shape = tuple(given.shape[axis] for axis in order)
            graph.body.inputs.append(Value(tensor.name, tensor.dtype, shape, order))
        results = self._inline(main, graph.body.inputs)
        graph.body.outputs = [*map(self._output, results, main.outputs)]
        remove_unused(graph.body)

    @property
    def cost(self) -> tuple[int, int]:
        """The elements that are transposed, and then the number of nodes."""
        nodes = self.graph.body.nodes
        moved = sum(node.outputs[0].elements for node in nodes if node.kind == "Transpose")
        return moved, len(nodes)

    def _output(self, value: Value, tensor: Tensor) -> Value:
        self.graph.label = _label(tensor)
        if value.order != layout.channels_first(IMAGE_RANK) or value.quantization:
            value = layout.plain(self.graph, value)
        return stored_integers(self.graph, value, tensor)

    def _inline(self, subgraph: Subgraph, arguments: Sequence[Value]) -> list[Value]:
        graph, values = self.graph, dict[Tensor, Value]()
        for tensor, argument in zip(subgraph.inputs, arguments, strict=True):
            graph.label = _label(tensor)
            values[tensor] = conform(graph, argument, tensor)
        for operator in subgraph.operators:
            graph.label = _label(operator.outputs[0])
            call = Call(graph, operator, values, self._subgraphs, self._inline)
            try:
                made = RULES[operator.name](call)
                results = [made] if isinstance(made, Value) else made
                for tensor, value in zip(operator.outputs, results, strict=True):
                    values[tensor] = _with_declared_sizes(conform(graph, value, tensor), tensor)
            except UnsupportedError as error:
                raise UnsupportedError(f"{operator.name} with {error}") from None
        return [values.get(tensor) or constant_of(graph, tensor) for tensor in subgraph.outputs]


def _label(tensor: Tensor) -> str:
    # TensorFlow joins the names of all fused operators with semicolons.
    return tensor.name.partition(";")[0]


def _with_declared_sizes(value: Value, tensor: Tensor) -> Value:
    """Fill in sizes that ONNX cannot infer and that the file gives as fixed."""
    if None not in value.stored_shape or len(tensor.shape) != value.rank:
        return value
    pairs = zip(value.stored_shape, value.order, strict=True)
    shape = tuple(tensor.shape[axis] if size is None else size for size, axis in pairs)
    return replace(value, stored_shape=shape)
