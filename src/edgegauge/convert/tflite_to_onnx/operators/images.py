"""Convolutions, pools and the other operators that ONNX has for NCHW alone."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgegauge.convert.tflite_to_onnx import layout
from edgegauge.convert.tflite_to_onnx.call import Call, Rule
from edgegauge.convert.tflite_to_onnx.graph import Axes, Value
from edgegauge.convert.tflite_to_onnx.source import UnsupportedError

SAME = 0
# MediaPipe's operator stores the C API's code for the padding, not the schema's.
C_API_SAME = 1


def _image(call: Call, index: int = 0) -> Value:
    return layout.as_image(call.graph, call.input(index))


def _window(call: Call, x: Value, kernel: Sequence[int], *, dilates: bool) -> dict[str, Any]:
    sides = "DHW"[-len(kernel) :]
    strides = [call.option(f"stride{side}", 1) for side in sides]
    dilations = [call.option(f"dilation{side}Factor", 1) for side in sides]
    window: dict[str, Any] = {"kernel_shape": list(kernel), "strides": strides}
    if dilates:
        window["dilations"] = dilations
    if call.option("padding") != SAME:
        return window | {"pads": call.option("pads", [0] * 2 * len(kernel))}
    if None in x.shape[1:-1]:
        return window | {"auto_pad": "SAME_UPPER"}
    totals = [
        max(0, (side - 1) * dilation + 1 - ((size or 0) % stride or stride))
        for size, side, stride, dilation in zip(
            x.shape[1:], kernel, strides, dilations, strict=False
        )
    ]
    return window | {"pads": [n // 2 for n in totals] + [n - n // 2 for n in totals]}


def _convolution(call: Call, weights_order: Axes) -> Value:
    """`weights_order` takes LiteRT's weights to output channels, input channels and sides."""
    x = _image(call)
    weights = call.weights(1, weights_order, quantized=bool(x.quantization))
    _, channels, *kernel = (weights.sizes[axis] for axis in weights_order)
    if x.shape[-1] is None:
        raise UnsupportedError("channels whose number depends on the input's values")
    window = _window(call, x, kernel, dilates=True)
    group = x.shape[-1] // channels
    bias = call.bias(2, x)
    return call.finish(call.graph.compute("Conv", x, weights, bias, group=group, **window))


def _transposed_convolution(
    call: Call, x: Value, sides: Sequence[int], strides: Sequence[int], is_same: bool, bias: int
) -> Value:
    weights = call.weights(1, (3, 0, 1, 2), quantized=bool(x.quantization))
    kernel, before, after = weights.sizes[1:3], [], []
    for size, side, width, stride in zip(x.sizes[1:3], sides, kernel, strides, strict=True):
        before.append(max(0, width - (side % stride or stride)) // 2 if is_same else 0)
        after.append((size - 1) * stride + width - before[-1] - side)
    result = call.graph.compute(
        "ConvTranspose",
        x,
        weights,
        call.bias(bias, x),
        kernel_shape=kernel,
        strides=strides,
        pads=before + [max(0, n) for n in after],
        output_padding=[max(0, -n) for n in after],
    )
    return call.finish(result)


def _transpose_conv(call: Call) -> Value:
    strides = [call.option("strideH"), call.option("strideW")]
    sides, is_same = call.integers(0)[1:3], call.option("padding") == SAME
    return _transposed_convolution(call, _image(call, 2), sides, strides, is_same, bias=3)


def _mediapipe_transpose_conv(call: Call) -> Value:
    padding, *strides = struct.unpack_from("<3i", call.option("bytes"))
    x, is_same, strides = _image(call), padding == C_API_SAME, strides[::-1]
    sides = [
        size * stride if is_same else (size - 1) * stride + width
        for size, stride, width in zip(x.sizes[1:3], strides, call.input(1).sizes[1:3], strict=True)
    ]
    return _transposed_convolution(call, x, sides, strides, is_same, bias=2)


def _pool_window(call: Call, x: Value) -> dict[str, Any]:
    kernel = [call.option("filterHeight"), call.option("filterWidth")]
    return _window(call, x, kernel, dilates=False)


def _average(call: Call, x: Value) -> Value:
    window = _pool_window(call, x)
    if window["kernel_shape"] == list(x.shape[1:3]) and not any(window.get("pads", [1])):
        return call.graph.compute("GlobalAveragePool", x)
    return call.graph.compute("AveragePool", x, **window)


def _max_pool(call: Call) -> Value:
    x = _image(call)
    return call.finish(call.graph.compute("MaxPool", x, **_pool_window(call, x)))


def _l2_pool(call: Call) -> Value:
    x, compute = _image(call), call.graph.compute
    return call.finish(compute("Sqrt", _average(call, compute("Mul", x, x))))


def _resize(call: Call, mode: str) -> Value:
    graph, x = call.graph, _image(call)
    coordinates = "half_pixel" if call.option("halfPixelCenters") else "asymmetric"
    if call.option("alignCorners"):
        coordinates = "align_corners"
    factors = sizes = None
    if not call.is_constant(1) or None in x.shape:
        leading = graph.compute("Slice", graph.add("Shape", 1, [x])[0], [0], [2])
        sizes = graph.compute("Concat", leading, graph.cast(call.input(1), "int64"), axis=0)
    elif (ratios := call.array(1).ravel() / x.sizes[1:3]).tolist() == ratios.round().tolist():
        factors = np.array([1, 1, *ratios], np.float32)
        # With whole factors these pick the same pixels, and runtimes have a fast path for one.
        if mode == "nearest" and coordinates == "half_pixel":
            coordinates = "asymmetric"
    else:
        sizes = graph.constant([x.sizes[0], x.sizes[3], *call.integers(1)], "int64")
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    shape = None if call.is_constant(1) else (*x.stored_shape[:2], None, None)
    return graph.compute("Resize", x, None, factors, sizes, result_shape=shape, **attributes)


def _local_response_normalization(call: Call) -> Value:
    size = 2 * call.option("radius") + 1
    # ONNX divides alpha by the window's size.
    alpha, beta, bias = call.option("alpha") * size, call.option("beta"), call.option("bias")
    return call.graph.compute("LRN", _image(call), size=size, alpha=alpha, beta=beta, bias=bias)


def _blocks(kind: str) -> Rule:
    return lambda call: call.graph.compute(kind, _image(call), blocksize=call.option("blockSize"))


RULES: dict[str, Rule] = {
    "AVERAGE_POOL_2D": lambda call: call.finish(_average(call, _image(call))),
    "CONV_2D": lambda call: _convolution(call, (0, 3, 1, 2)),
    "CONV_3D": lambda call: _convolution(call, (4, 3, 0, 1, 2)),
    "Convolution2DTransposeBias": _mediapipe_transpose_conv,
    "DEPTH_TO_SPACE": _blocks("DepthToSpace"),
    "DEPTHWISE_CONV_2D": lambda call: _convolution(call, (3, 0, 1, 2)),
    "L2_POOL_2D": _l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    "MAX_POOL_2D": _max_pool,
    "RESIZE_BILINEAR": lambda call: _resize(call, "linear"),
    "RESIZE_NEAREST_NEIGHBOR": lambda call: _resize(call, "nearest"),
    "SPACE_TO_DEPTH": _blocks("SpaceToDepth"),
    "TRANSPOSE_CONV": _transpose_conv,
}
