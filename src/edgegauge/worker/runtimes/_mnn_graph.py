"""Which .mnn files need MNN's Module API.

Its FAQ allows the session API only for a graph without control flow, whose shapes all follow from
the shapes of the inputs. A session refuses some other graphs, and pads the outputs of the rest.
The rules are those of MNN 3.6, in `isBreakOp` and `buildConstantTensors`.
"""

from __future__ import annotations

import struct
from typing import Any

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


class _Table:
    """A FlatBuffers table. Workers cannot count on the `flatbuffers` package."""

    def __init__(self, data: Any, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._read("I", pointer)
        self._fields = self._start - self._read("i", self._start)

    def scalar(self, field: int, code: str) -> int:
        position = self._position(field)
        return self._read(code, position) if position else 0

    def table(self, field: int) -> _Table | None:
        position = self._position(field)
        return _Table(self._data, position) if position else None

    def integers(self, field: int) -> list[int]:
        return [self._read("i", position) for position in self._elements(field)]

    def tables(self, field: int) -> list[_Table]:
        return [_Table(self._data, position) for position in self._elements(field)]

    def _elements(self, field: int) -> range:
        if not (position := self._position(field)):
            return range(0)
        start = position + self._read("I", position)
        return range(start + 4, start + 4 + 4 * self._read("I", start), 4)

    def _position(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = self._read("H", self._fields + slot) if slot < self._read("H", self._fields) else 0
        return offset and self._start + offset

    def _read(self, code: str, position: int) -> int:
        return int(struct.unpack_from("<" + code, self._data, position)[0])


def why_module_api(data: Any) -> str | None:
    """What in the file's main graph the session API cannot run, in words."""
    # The tensors whose values change with the values of the inputs.
    varying: set[int] = set()
    for op in _Table(data, 0).tables(NET_OPERATORS):
        name, inputs = operator_name(op.scalar(OP_TYPE, "i")), op.integers(OP_INPUTS)
        is_loop = name == "While" and op.scalar(OP_PARAMETER_TYPE, "B") == WHILE_PARAMETERS
        if name in CONTROL_FLOW or is_loop:
            return f"control flow ({name})"
        if name in SELECTING or varying.intersection(_shape_inputs(name, op, inputs)):
            return f"a shape that depends on values ({name})"
        if name == "Input" or (name not in SHAPE_READERS and varying.intersection(inputs)):
            varying.update(op.integers(OP_OUTPUTS))
    return None


def _shape_inputs(name: str, op: _Table, inputs: list[int]) -> list[int]:
    if name == "Deconvolution" and (parameters := op.table(OP_PARAMETERS)):
        common = parameters.table(CONVOLUTION_COMMON)
        return inputs[-1:] if common and common.scalar(COMMON_HAS_OUTPUT_SHAPE, "B") else []
    if name == "StridedSlice" and len(inputs) == 5 and (parameters := op.table(OP_PARAMETERS)):
        # TensorFlow's form with five inputs writes into its first, and keeps that shape.
        return inputs[1:] if parameters.scalar(SLICE_FROM_ONNX, "i") else []
    return [inputs[position] for position in SHAPE_INPUTS.get(name, ()) if position < len(inputs)]
