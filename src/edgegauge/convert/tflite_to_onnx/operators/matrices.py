"""Matrix products, and the Fourier transform."""

import math
from dataclasses import replace

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Value
from edgegauge.convert.tflite_to_onnx.source import UnsupportedError

DFT_OPSET = 17


def _fully_connected(call: Call) -> Value:
    graph, x, tensor = call.graph, call.input(), call.tensor(1)
    if call.option("weightsFormat"):
        raise UnsupportedError("shuffled weights")
    assert tensor
    units, width = call.input(1).sizes if tensor.data is None else tensor.data.shape
    keeps_axes, quantized = call.option("keepNumDims") and x.rank != 2, bool(x.quantization)
    bias = call.bias(2, x)
    is_hybrid = bool(tensor.scales) and not x.quantization
    if is_hybrid or (keeps_axes and (not quantized or None in x.shape)):
        rows = layout.plain(graph, x if keeps_axes else layout.reshape(graph, x, [-1, width]))
        weights = call.weights(1, (1, 0), quantized=quantized or is_hybrid)
        result = graph.compute("MatMul", rows, weights)
        return call.finish(graph.compute("Add", result, bias) if bias else result)
    rows, weights = _flatten(call, x, call.weights(1, (0, 1), quantized=quantized), width)
    result = call.finish(graph.compute("Gemm", rows, weights, bias, transB=1))
    return layout.reshape(graph, result, [*x.sizes[:-1], units]) if keeps_axes else result


def _flatten(call: Call, x: Value, weights: Value, width: int) -> tuple[Value, Value]:
    """Make rows of the input. After a convolution, reorder the weights and not the input."""
    graph = call.graph
    is_one_row_each = None not in x.shape and x.rank > 2 and math.prod(x.sizes[1:]) == width
    if is_one_row_each and x.order[0] == 0 and weights.data is not None and not x.quantization:
        columns = weights.data.reshape(-1, *x.sizes[1:]).transpose(x.order)
        weights = graph.constant(columns.reshape(-1, width))
        x = replace(x, order=layout.same_order(x.rank))
    return layout.plain(graph, layout.reshape(graph, x, [-1, width])), weights


def _batch_matmul(call: Call) -> Value:
    graph, left, right = call.graph, call.input(), call.tensor(1)
    assert right
    rank = call.input(1).rank if right.data is None else right.data.ndim

    def order_of(rank: int, is_adjoint: bool) -> tuple[int, ...]:
        return (*range(rank - 2), rank - 1, rank - 2) if is_adjoint else layout.same_order(rank)

    rows = layout.arrange(graph, left, order_of(left.rank, call.option("adjX")))
    quantized = bool(left.quantization) or rank == 2
    columns = call.weights(1, order_of(rank, call.option("adjY")), quantized=quantized)
    result = graph.compute("MatMul", rows, columns)
    return replace(result, order=layout.same_order(result.rank))


def _rfft2d(call: Call) -> list[Value]:
    """Return the real and the imaginary part."""
    graph, x = call.graph, layout.plain(call.graph, call.input())
    graph.require_opset(DFT_OPSET)
    leading, lengths = x.sizes[:-2], call.integers(1)
    # Negative padding crops.
    excess = [length - size for length, size in zip(lengths, x.sizes[-2:], strict=True)]
    if any(excess):
        x = graph.compute("Pad", x, [0] * (2 * x.rank - 2) + excess)
    signals = layout.reshape(graph, x, [-1, lengths[1], 1])
    spectrum = graph.compute("DFT", signals, axis=1, onesided=1)
    bins = lengths[1] // 2 + 1
    if lengths[0] > 1:
        columns = layout.reshape(graph, spectrum, [-1, lengths[0], bins, 2])
        spectrum = graph.compute("DFT", columns, axis=1)
    parts = (graph.compute("Gather", spectrum, np.array(part), axis=-1) for part in range(2))
    return [layout.reshape(graph, part, [*leading, lengths[0], bins]) for part in parts]


RULES: dict[str, Rule] = {
    "BATCH_MATMUL": _batch_matmul,
    "FULLY_CONNECTED": _fully_connected,
    "RFFT2D": _rfft2d,
}
