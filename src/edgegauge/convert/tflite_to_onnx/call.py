"""One LiteRT operator, as its rule in the table sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgegauge.convert.tflite_to_onnx.graph import Axes, Graph, Quantization, Value, is_8_bit
from edgegauge.convert.tflite_to_onnx.layout import arrange
from edgegauge.convert.tflite_to_onnx.source import Operator, Subgraph, Tensor, UnsupportedError
from edgegauge.worker.tensors import Array

# LiteRT's codes for fused activations, and the ranges of those that clamp.
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
RANGES = {RELU: (0.0, np.inf), RELU_N1_TO_1: (-1.0, 1.0), RELU6: (0.0, 6.0)}
SIGNED_TO_UNSIGNED = 128


def file_quantization(tensor: Tensor) -> Quantization | None:
    """Return the one scale and zero point of an activation, as the file has them."""
    scales = tensor.scales
    if not scales or tensor.dtype not in ("int8", "uint8", "int16"):
        return None
    if scales.scale.size > 1:
        raise UnsupportedError(f'a scale for each channel of the activation "{tensor.name}"')
    return Quantization(float(scales.scale[0]), int(scales.zero_point[0]), tensor.dtype)


def inner_quantization(tensor: Tensor) -> Quantization | None:
    """Return the same grid in uint8, the type for which ONNX Runtime has kernels everywhere."""
    found = file_quantization(tensor)
    if found and found.dtype == "int8":
        return Quantization(found.scale, found.zero_point + SIGNED_TO_UNSIGNED, "uint8")
    return found


def stored_integers(graph: Graph, value: Value, tensor: Tensor) -> Value:
    """Return what LiteRT holds in `tensor`, with no scale attached."""
    if quantization := file_quantization(tensor):
        return replace(graph.quantize(value, quantization), quantization=None)
    return value


def conform(graph: Graph, value: Value, tensor: Tensor) -> Value:
    """Round or cast a result to the type of the LiteRT tensor that receives it."""
    wanted = inner_quantization(tensor)
    if not wanted:
        return graph.cast(graph.dequantize(value), tensor.dtype)
    if not value.quantization and value.dtype == tensor.dtype:
        value = replace(value, quantization=file_quantization(tensor))
    return graph.quantize(value, wanted)


def constant_of(graph: Graph, tensor: Tensor) -> Value:
    if tensor.data is None:
        raise UnsupportedError(f'the tensor "{tensor.name}", which nothing computes')
    if tensor.scales and tensor.scales.scale.size > 1:
        return graph.constant(tensor.real_values())
    if not (quantization := inner_quantization(tensor)):
        return graph.constant(tensor.data)
    data = tensor.data
    if tensor.dtype == "int8":
        data = data.view(np.uint8) ^ np.uint8(SIGNED_TO_UNSIGNED)
    return replace(graph.constant(data), quantization=quantization)


@dataclass(frozen=True)
class Call:
    graph: Graph
    operator: Operator
    values: dict[Tensor, Value]
    subgraphs: Sequence[Subgraph]
    # Translates another subgraph in place, for those inputs.
    inline: Callable[[Subgraph, Sequence[Value]], list[Value]]

    @property
    def result(self) -> Tensor:
        return self.operator.outputs[0]

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def tensor(self, index: int) -> Tensor | None:
        inputs = self.operator.inputs
        return inputs[index] if index < len(inputs) else None

    def input(self, index: int = 0) -> Value:
        if not (tensor := self.tensor(index)):
            raise UnsupportedError(f"no input {index}")
        if tensor not in self.values:
            self.values[tensor] = constant_of(self.graph, tensor)
        return self.values[tensor]

    def inputs(self) -> list[Value]:
        return [self.input(index) for index in range(len(self.operator.inputs))]

    def is_constant(self, *indices: int) -> bool:
        return all(self.input(index).data is not None for index in indices)

    def array(self, index: int) -> Array:
        """Return an input that must be known before the model runs."""
        value = self.graph.dequantize(self.input(index))
        if value.data is None:
            raise UnsupportedError(f"an input {index} that depends on the model's inputs")
        return value.data.transpose(np.argsort(value.order))

    def integers(self, index: int) -> list[int]:
        return [int(each) for each in self.array(index).ravel()]

    def weights(self, index: int, order: Axes, *, quantized: bool) -> Value:
        """Return weights stored in `order`. With `quantized`, integer ones stay behind a DQ.

        They must where the input is quantised, or ONNX Runtime rounds them again in its own way.
        """
        graph, tensor = self.graph, self.tensor(index)
        if not tensor or tensor.data is None or not tensor.scales:
            return arrange(graph, self.input(index), order)
        if not quantized or tensor.dtype not in ("int8", "uint8"):
            return arrange(graph, graph.constant(tensor.real_values()), order)
        scales = tensor.scales
        axis = order.index(scales.axis)
        stored = _behind_dq(
            graph, tensor.data.transpose(order), scales.scale, scales.zero_point, axis
        )
        return replace(stored, order=order)

    def bias(self, index: int, source: Value) -> Value | None:
        """Return a layer's bias. An integer one has the scale of input times weights."""
        tensor, weights = self.tensor(index), self.tensor(1)
        if not tensor:
            return None
        if tensor.data is None or not (source.quantization and weights and weights.scales):
            return self.input(index)
        scale = np.float32(source.quantization.scale) * weights.scales.scale
        if "float" in tensor.dtype:
            return self.graph.constant(tensor.data.ravel())
        if tensor.dtype == "int32":
            return _behind_dq(self.graph, tensor.data.ravel(), scale, np.zeros(scale.shape), 0)
        return self.graph.constant(tensor.data.ravel() * scale, "float32")

    def finish(self, value: Value) -> Value:
        """Apply the fused activation, and round to the result's type."""
        graph, code = self.graph, self.option("fusedActivationFunction")
        if code == TANH:
            value = graph.compute("Tanh", value)
        elif code in RANGES:
            value = self.clamp(value, *RANGES[code])
        elif code != NONE:
            raise UnsupportedError(f"the fused activation {code}")
        return conform(graph, value, self.result)

    def clamp(self, value: Value, low: float, high: float) -> Value:
        graph = self.graph
        if found := inner_quantization(self.result):
            # Rounding first gives the same values, and keeps the Q next to its node.
            value, limits = conform(graph, value, self.result), np.iinfo(found.dtype)
            steps = np.round(np.array([low, high]) / found.scale) + found.zero_point
            least, most = steps.clip(limits.min, limits.max).astype(found.dtype)
            if (least, most) == (limits.min, limits.max):
                return value
            if is_8_bit(value):
                return graph.move("Clip", value, np.array(least), np.array(most))
        if (low, high) != (0, np.inf):
            return graph.compute("Clip", value, low, high)
        if "float" in value.real_dtype:
            return graph.compute("Relu", value)
        return graph.compute("Max", value, 0.0)


def _behind_dq(graph: Graph, data: Array, scale: Array, zero_point: Array, axis: int) -> Value:
    shape = () if scale.size == 1 else (-1,)
    operands = [data, scale.reshape(shape), zero_point.astype(data.dtype).reshape(shape)]
    attributes: dict[str, Any] = {"axis": axis} if shape else {}
    # ONNX Runtime's exact int8 mode rewrites each layer's zero point, and fails on a shared one.
    constants = [graph.constant(each, shared=False) for each in operands]
    return graph.add("DequantizeLinear", 1, constants, **attributes)[0]


Rule = Callable[[Call], Value | Sequence[Value]]
