"""Changes to a LiteRT subgraph that let its operators translate one for one."""

from dataclasses import replace

import numpy as np

from edgegauge.convert.tflite_to_onnx.source import Operator, Subgraph, Tensor, UnsupportedError

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
VALID = 1
# These only move their first input's values, so they apply to each half of a complex number.
MOVES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER")

Makers = dict[Tensor | None, Operator]


def rewrite(graph: Subgraph) -> None:
    graph.operators = [operator for operator in graph.operators if not _fold_weights(operator)]
    _split_complex(graph)
    makers: Makers = {}
    for operator in graph.operators:
        maker = makers.get(operator.inputs[0]) if operator.inputs else None
        if maker and operator.name == "BATCH_TO_SPACE_ND":
            _merge_dilation(operator, maker, makers.get(maker.inputs[0]))
        elif maker and operator.name in CONVOLUTIONS:
            _merge_padding(operator, maker)
        elif maker and operator.name == "FULLY_CONNECTED":
            _merge_flattening(operator, maker)
        makers |= dict.fromkeys(operator.outputs, operator)


def _fold_weights(operator: Operator) -> bool:
    """Turn the result of unpacking stored weights into a constant, as LiteRT does on loading."""
    stored = operator.inputs[0] if operator.name in ("DEQUANTIZE", "DENSIFY") else None
    if not stored or stored.data is None:
        return False
    (result,) = operator.outputs
    if operator.name == "DENSIFY":
        result.data, result.scales = stored.data, stored.scales
    else:
        result.data = stored.real_values().astype(result.dtype, copy=False)
    return True


def _split_complex(graph: Subgraph) -> None:
    """Replace each complex tensor by its real and imaginary parts, since ONNX computes on none."""
    parts: dict[Tensor | None, list[Tensor]] = {}
    operators = []
    for operator in graph.operators:
        halves = parts.get(operator.inputs[0]) if operator.inputs else None
        results = [each for each in operator.outputs if each.dtype == "complex64"]
        for result in results:
            parts[result] = [replace(result, dtype="float32") for _ in range(2)]
        if operator.name == "RFFT2D":
            operators.append(replace(operator, outputs=parts[results[0]]))
        elif halves and operator.name in MOVES:
            operators += [
                replace(operator, inputs=[half, *operator.inputs[1:]], outputs=[result])
                for half, result in zip(halves, parts[results[0]], strict=True)
            ]
        elif halves and operator.name in ("COMPLEX_ABS", "REAL", "IMAG"):
            operators.append(replace(operator, inputs=[*halves]))
        elif any(t and "complex" in t.dtype for t in (*operator.inputs, *operator.outputs)):
            raise UnsupportedError(f"{operator.name} on complex numbers")
        else:
            operators.append(operator)
    graph.operators = operators


def _constants(operator: Operator) -> list[np.ndarray] | None:
    """Return the values of all inputs but the first, if all are constants."""
    found = [each.data for each in operator.inputs[1:] if each and each.data is not None]
    return found if len(found) == len(operator.inputs) - 1 else None


def _is_unpadded(convolution: Operator) -> bool:
    return convolution.options.get("padding") == VALID and "pads" not in convolution.options


def _merge_padding(convolution: Operator, pad: Operator) -> None:
    constants = _constants(pad) if pad.name == "PAD" and _is_unpadded(convolution) else None
    if constants and not constants[0][[0, 3]].any():
        convolution.inputs[0] = pad.inputs[0]
        convolution.options["pads"] = constants[0][1:3].T.ravel().tolist()


def _merge_dilation(gather: Operator, convolution: Operator, spread: Operator | None) -> None:
    """Rewrite SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND as one dilated convolution."""
    if convolution.name not in CONVOLUTIONS or not _is_unpadded(convolution):
        return
    steps = ("strideH", "strideW", "dilationHFactor", "dilationWFactor")
    if any(convolution.options[step] != 1 for step in steps):
        return
    before = _constants(spread) if spread and spread.name == "SPACE_TO_BATCH_ND" else None
    after = _constants(gather)
    if not spread or not before or not after or not np.array_equal(before[0], after[0]):
        return
    pads = before[1] - after[1]
    if pads.shape != (2, 2) or pads.min() < 0:
        return
    gather.name = convolution.name
    gather.inputs = [spread.inputs[0], *convolution.inputs[1:]]
    gather.options = convolution.options | {
        "dilationHFactor": int(before[0][0]),
        "dilationWFactor": int(before[0][1]),
        "pads": pads.T.ravel().tolist(),
    }


def _merge_flattening(dense: Operator, reshape: Operator) -> None:
    """Let a dense layer flatten its own input, since it can then reorder its weights instead."""
    if reshape.name == "RESHAPE" and len(dense.outputs[0].shape) == 2:
        dense.inputs[0] = reshape.inputs[0]
        dense.options["keepNumDims"] = False
