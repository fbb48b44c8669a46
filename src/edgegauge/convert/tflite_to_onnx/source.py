"""A .tflite file as plain tensors, operators and subgraphs, with its weights unpacked."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from edgegauge.formats.shapes import NUMERIC
from edgegauge.formats.tflite.reader import DTYPES, OPERATOR_NAMES, tensor_names, text_of
from edgegauge.formats.tflite.writer import deserialize
from edgegauge.worker.tensors import Array

# None is a size that only the values decide.
Shape = tuple[int | None, ...]

PACKED_BITS = {"int4": 4, "int2": 2}
# Custom operators whose options are a FlexBuffer map. The others get their bytes.
NAMED_OPTIONS = ("TFLite_Detection_PostProcess",)


class UnsupportedError(Exception):
    """The model holds something that has no translation. The text names it."""


@dataclass(frozen=True)
class Scales:
    """real = (stored - zero_point) * scale, with one pair in all or one for each `axis` entry."""

    scale: Array
    zero_point: Array
    axis: int


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    shape: Shape
    scales: Scales | None = None
    data: Array | None = None
    is_variable: bool = False

    def real_values(self) -> Array:
        """Return a constant's values as float32."""
        assert self.data is not None
        if not self.scales:
            return self.data.astype(np.float32)
        shape = [-1 if axis == self.scales.axis else 1 for axis in range(self.data.ndim)]
        zero_point = self.scales.zero_point.astype(np.float32).reshape(shape)
        return np.asarray(
            (self.data.astype(np.float32) - zero_point) * self.scales.scale.reshape(shape)
        )


@dataclass(eq=False)
class Operator:
    name: str
    # None is an optional input that was left out.
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    # Under the names of LiteRT's schema, e.g. strideW.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def read_subgraphs(content: bytes) -> list[Subgraph]:
    """Return the file's subgraphs, the main one first."""
    model = deserialize(content)
    names = [
        text_of(code.customCode) or _builtin_name(max(code.builtinCode, code.deprecatedBuiltinCode))
        for code in model.operatorCodes or ()
    ]
    buffers = [_bytes_of(buffer, content) for buffer in model.buffers or ()]
    return [_subgraph(graph, names, buffers) for graph in model.subgraphs]


def _builtin_name(code: int) -> str:
    return str(OPERATOR_NAMES.get(code, f"BUILTIN_{code}"))


def _integers(values: Any) -> list[int]:
    return [] if values is None else [int(value) for value in values]


def _bytes_of(buffer: Any, content: bytes) -> Array | None:
    # Models past 2 GiB keep their weights after the FlatBuffer, at an offset.
    if buffer.offset > 1:
        return np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
    return None if buffer.data is None or not len(buffer.data) else np.asarray(buffer.data)


def _subgraph(graph: Any, operator_names: list[str], buffers: list[Array | None]) -> Subgraph:
    names = tensor_names([text_of(tensor.name) for tensor in graph.tensors])
    tensors = [
        _tensor(name, tensor, buffers[tensor.buffer] if buffers else None)
        for name, tensor in zip(names, graph.tensors, strict=True)
    ]
    operators = [
        Operator(
            operator_names[operator.opcodeIndex],
            [tensors[index] if index >= 0 else None for index in _integers(operator.inputs)],
            [tensors[index] for index in _integers(operator.outputs)],
            _options(operator_names[operator.opcodeIndex], operator),
        )
        for operator in graph.operators or ()
    ]
    inputs = [tensors[index] for index in _integers(graph.inputs)]
    # Some converters leave an example's values in a tensor that is fed or computed.
    for tensor in (*inputs, *(each for operator in operators for each in operator.outputs)):
        tensor.data = None
    return Subgraph(inputs, [tensors[index] for index in _integers(graph.outputs)], operators)


def _options(name: str, operator: Any) -> dict[str, Any]:
    if operator.customOptions is not None:
        raw = bytes(operator.customOptions)
        return dict(flexbuffers.Loads(raw)) if name in NAMED_OPTIONS else {"bytes": raw}
    table = operator.builtinOptions or operator.builtinOptions2
    return dict(vars(table)) if table else {}


def _tensor(name: str, table: Any, raw: Array | None) -> Tensor:
    dtype, stored = DTYPES[table.type], _integers(table.shape)
    signature = _integers(table.shapeSignature) or stored
    tensor = Tensor(
        name,
        "int8" if dtype in PACKED_BITS else dtype,
        tuple(None if size < 0 else size for size in signature),
        _scales(name, table, dtype),
        is_variable=bool(table.isVariable),
    )
    if raw is not None:
        values = _unpack(name, raw, dtype)
        if table.sparsity:
            tensor.data = _densify(values, stored, table.sparsity)
        else:
            tensor.data = values[: math.prod(stored)].reshape(stored)
    elif 0 in stored and None not in tensor.shape and dtype in NUMERIC:
        tensor.data = np.zeros(stored, dtype)
    return tensor


def _scales(name: str, table: Any, dtype: str) -> Scales | None:
    found = table.quantization
    if not found or "int" not in dtype:
        return None
    if found.details is not None:
        raise UnsupportedError(f'the blockwise or custom quantisation of "{name}"')
    if found.scale is None or not np.any(found.scale):
        return None
    scale = np.asarray(found.scale, np.float32)
    zero_point = np.broadcast_to(_integers(found.zeroPoint) or [0], scale.shape)
    # Old converters gave biases the channel axis of their weights.
    is_plain = len(_integers(table.shape)) < 2 or scale.size == 1
    return Scales(scale, zero_point, 0 if is_plain else found.quantizedDimension)


def _unpack(name: str, raw: Array, dtype: str) -> Array:
    if bits := PACKED_BITS.get(dtype):
        # The lowest bits come first. Shifting up and back down extends the sign.
        fields = [raw.view(np.int8) << (8 - bits - low) >> (8 - bits) for low in range(0, 8, bits)]
        return np.stack(fields, axis=-1).ravel()
    if dtype not in NUMERIC:
        raise UnsupportedError(f'the {dtype} constant "{name}"')
    return raw.view(dtype)


def _densify(values: Array, shape: list[int], sparsity: Any) -> Array:
    """Expand LiteRT's sparse form, in which each level is either dense or compressed rows."""
    coordinates = np.zeros((1, 0), np.int64)
    for level in sparsity.dimMetadata:
        if level.arraySegments is None:
            counts = np.full(len(coordinates), level.denseSize)
            indices = np.tile(np.arange(level.denseSize), len(coordinates))
        else:
            counts = np.diff(np.asarray(level.arraySegments.values, np.int64))
            indices = np.asarray(level.arrayIndices.values, np.int64)
        coordinates = np.column_stack([np.repeat(coordinates, counts, axis=0), indices])
    order = _integers(sparsity.traversalOrder)
    position = [coordinates[:, order.index(axis)] for axis in range(len(shape))]
    # The levels past the tensor's own axes count within blocks.
    for block, axis in enumerate(_integers(sparsity.blockMap)):
        level = order.index(len(shape) + block)
        position[axis] = position[axis] * sparsity.dimMetadata[level].denseSize
        position[axis] += coordinates[:, level]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(position)] = values[: len(coordinates)]
    return dense
