"""Writes small .tflite graphs through LiteRT's schema."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgegauge.worker.tensors import Array

SCHEMA_VERSION = 3
# Codes above this one fit only the newer of an operator's two code fields.
LAST_SHORT_CODE = 127


class TfliteWriter:
    def __init__(self, description: str) -> None:
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.model = schema.ModelT(version=SCHEMA_VERSION, description=description)
        self.model.subgraphs, self.model.operatorCodes = [self.graph], []
        self.model.buffers = [schema.BufferT()]

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        scale: Sequence[float] | Array = (),
        zero_point: int = 0,
        axis: int = 0,
    ) -> int:
        tensor = schema.TensorT(name=name, shape=list(shape))
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if len(scale):
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = [float(value) for value in scale]
            tensor.quantization.zeroPoint = [zero_point] * len(scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(
        self, name: str, values: Array, scale: Sequence[float] | Array = (), axis: int = 0
    ) -> int:
        index = self.tensor(name, values.shape, values.dtype.name, scale, axis=axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def operator(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[int],
        options: str | None = None,
        **fields: Any,
    ) -> None:
        """A name that is not a builtin's makes a custom operator."""
        operator = schema.OperatorT(inputs=list(inputs), outputs=list(outputs))
        operator.opcodeIndex = self._code_index(name)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, options + "T")()
            vars(operator.builtinOptions).update(fields)
        self.graph.operators.append(operator)

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        self.graph.inputs, self.graph.outputs = list(inputs), list(outputs)
        return serialize(self.model)

    def _code_index(self, name: str) -> int:
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if number == schema.BuiltinOperator.CUSTOM else None
        for index, code in enumerate(self.model.operatorCodes):
            if (code.builtinCode, code.customCode) == (number, custom):
                return index
        code = schema.OperatorCodeT(builtinCode=number, customCode=custom)
        code.deprecatedBuiltinCode = min(number, LAST_SHORT_CODE)
        self.model.operatorCodes.append(code)
        return len(self.model.operatorCodes) - 1


def deserialize(content: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(content, 0)


def serialize(model: Any) -> bytes:
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
