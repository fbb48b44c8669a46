"""Which .mnn files need MNN's Module API.

Its FAQ allows the session API only for a graph without control flow, whose shapes all follow from
the shapes of the inputs. A session refuses some other graphs, and pads the outputs of the rest.
The rules are those of MNN 3.6, in `isBreakOp` and `buildConstantTensors`.
"""

from __future__ import annotations

from typing import Any

from edgegauge.worker.flat_table import Table
from edgegauge.worker.runtimes._mnn_operators import operator_name

NET_OPERATORS = 3
OP_INPUTS, OP_PARAMETER_TYPE, OP_PARAMETERS, OP_OUTPUTS, OP_TYPE = 0, 1, 2, 4, 5
# A While with other parameters is a fused loop of plain operators, which a session runs.
WHILE_PARAMETERS = 85
SLICE_FROM_ONNX = 7
CONVOLUTION_COMMON, COMMON_HAS_OUTPUT_SHAPE = 0, 16

CONTROL_FLOW = ("If", "MoE")
# The number of their results depends on the data.
SELECTING = ("NonMaxSuppressionV2", "Where", "Unique", "Segment")
# Operator: the positions of the inputs whose values decide the shape of its result.
SHAPE_INPUTS = {
    name: positions
    for positions, names in {
        (0,): "Fill RandomNormal RandomUniform TensorArray",
        (1,): "BroadcastTo Col2Im CumSum ExpandDims Interp Interp3D OneHot Padding "
        "QuantizedReshape Reduction Reshape Reverse ReverseSequence Slice Squeeze Stft "
        "TensorArrayErase TensorArrayGather TensorArrayInsert TensorArrayRead TensorArrayScatter "
        "TensorArrayWrite Tile Transpose Unsqueeze",
        (2,): "CosineSimilarity GatherV2 GridSample LinSpace ScatterNd TensorArraySplit",
        (3,): "CropAndResize",
        (0, 1): "SetDiff1D",
        (1, 2): "BatchToSpaceND SliceTf SpaceToBatchND TopKV2",
        (0, 1, 2): "Range",
        (1, 2, 3, 4): "StridedSlice",
    }.items()
    for name in names.split()
}
# They read only the shapes of their inputs.
SHAPE_READERS = ("PriorBox", "Rank", "Shape", "Size", "ZeroGrad", "ZerosLike")


def why_module_api(data: Any) -> str | None:
    """What in the file's main graph the session API cannot run, in words."""
    # The tensors whose values change with the values of the inputs.
    varying: set[int] = set()
    for op in Table(data, 0).tables(NET_OPERATORS):
        name, inputs = operator_name(op.scalar(OP_TYPE, "i")), op.integers(OP_INPUTS)
        is_loop = name == "While" and op.scalar(OP_PARAMETER_TYPE, "B") == WHILE_PARAMETERS
        if name in CONTROL_FLOW or is_loop:
            return f"control flow ({name})"
        if name in SELECTING or varying.intersection(_shape_inputs(name, op, inputs)):
            return f"a shape that depends on values ({name})"
        if name == "Input" or (name not in SHAPE_READERS and varying.intersection(inputs)):
            varying.update(op.integers(OP_OUTPUTS))
    return None


def _shape_inputs(name: str, op: Table, inputs: list[int]) -> list[int]:
    if name == "Deconvolution" and (parameters := op.table(OP_PARAMETERS)):
        common = parameters.table(CONVOLUTION_COMMON)
        return inputs[-1:] if common and common.scalar(COMMON_HAS_OUTPUT_SHAPE, "B") else []
    if name == "StridedSlice" and len(inputs) == 5 and (parameters := op.table(OP_PARAMETERS)):
        # TensorFlow's form with five inputs writes into its first, and keeps that shape.
        return inputs[1:] if parameters.scalar(SLICE_FROM_ONNX, "i") else []
    return [inputs[position] for position in SHAPE_INPUTS.get(name, ()) if position < len(inputs)]
