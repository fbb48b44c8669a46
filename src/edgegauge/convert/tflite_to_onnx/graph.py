"""The ONNX graph under construction. It infers shapes, folds constants and inserts Q and DQ."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import onnx

from edgegauge.convert.tflite_to_onnx.source import Shape, UnsupportedError
from edgegauge.worker.tensors import Array

Axes = tuple[int, ...]

# The oldest with a scale for each channel. The converters that come after this one prefer old ones.
BASE_OPSET = 13
# Nodes are written for the operator sets from the base up to this one, which agree on them.
WRITTEN_OPSET = 17
INT16_OPSET = 21
# Equal constants up to this size are stored once.
SMALL_ELEMENTS = 64
# Folding these could make the file much larger.
GROWING, MAX_GROWN_ELEMENTS = ("Expand", "Tile"), 1 << 20


class Quantization(NamedTuple):
    scale: float
    zero_point: int
    dtype: str


@dataclass(frozen=True, eq=False)
class Value:
    """An ONNX tensor that stands for a LiteRT one, whose axes it may hold in another order."""

    name: str
    dtype: str
    stored_shape: Shape
    # Stored axis i is LiteRT's axis order[i]. For NCHW in place of NHWC it is (0, 3, 1, 2).
    order: Axes
    data: Array | None = None
    quantization: Quantization | None = None

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def shape(self) -> Shape:
        """The shape as LiteRT sees it."""
        return tuple(self.stored_shape[self.axis(axis)] for axis in range(self.rank))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for an operator that must know all of it."""
        if None in self.shape:
            raise UnsupportedError("a tensor whose size depends on the input's values")
        return tuple(size for size in self.shape if size is not None)

    @property
    def elements(self) -> int:
        return math.prod(2 if size is None else size for size in self.stored_shape)

    @property
    def real_dtype(self) -> str:
        return "float32" if self.quantization else self.dtype

    def axis(self, axis: int) -> int:
        """Return where one of LiteRT's axes is stored."""
        return self.order.index(axis % self.rank)


# Plain numbers become constants: floats in the first tensor's type, and integers as int64.
Operand = Value | Array | float | Sequence[int] | None


@dataclass
class Node:
    kind: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any]


@dataclass
class Body:
    """The main graph, or a branch or loop within it."""

    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)


def element_type(dtype: str) -> int:
    if dtype == "string":
        return int(onnx.TensorProto.STRING)
    try:
        return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    except TypeError:
        raise UnsupportedError(f"tensors of type {dtype}") from None


class Graph:
    def __init__(self, reserved_names: Sequence[str]) -> None:
        self.body = Body()
        self.opset = BASE_OPSET
        # New nodes are named after this LiteRT tensor, so that a profile can be traced back.
        self.label = ""
        # The result of each Reshape, with the tensor that holds the same bytes.
        self.reshaped_from: dict[str, Value] = {}
        # The result of each Transpose, with its input and its permutation.
        self.transposed_from: dict[str, tuple[Value, list[int]]] = {}
        self._name_counts = dict.fromkeys(reserved_names, 1)
        self._results: dict[object, list[Value]] = {}
        self._small_constants: dict[object, Value] = {}

    def require_opset(self, opset: int) -> None:
        self.opset = max(self.opset, opset)

    def variable(self, kind: str, dtype: str, shape: Shape) -> Value:
        """Return a tensor with a new name, which no node computes yet."""
        name = wanted = f"{self.label}/{kind}"
        while name in self._name_counts:
            self._name_counts[wanted] += 1
            name = f"{wanted}_{self._name_counts[wanted]}"
        self._name_counts[name] = 1
        return Value(name, dtype, shape, tuple(range(len(shape))))

    def constant(self, values: Any, dtype: str | None = None, *, shared: bool = True) -> Value:
        data = np.asarray(values, dtype)
        shared = shared and data.size <= SMALL_ELEMENTS
        key = (data.dtype, data.shape, data.tobytes()) if shared else None
        if key in self._small_constants:
            return self._small_constants[key]
        value = replace(self.variable("constant", data.dtype.name, data.shape), data=data)
        if key:
            self._small_constants[key] = value
        return value

    @contextlib.contextmanager
    def nested(self) -> Iterator[Body]:
        """Send new nodes to a body of their own."""
        outer, results = self.body, self._results
        self.body, self._results = Body(), dict(results)
        try:
            yield self.body
        finally:
            self.body, self._results = outer, results

    def compute(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node that computes on real numbers. Quantised operands are dequantised for it."""
        return self.compute_many(kind, 1, *operands, **attributes)[0]

    def compute_many(
        self, kind: str, count: int, *operands: Operand, **attributes: Any
    ) -> list[Value]:
        values = self._as_values(operands)
        # Beside a quantised tensor a constant keeps its DQ, so that an integer kernel can be used.
        fuses = any(v and v.data is None and v.quantization for v in values)
        real = [value and self.dequantize(value, fold=not fuses) for value in values]
        return self.add(kind, count, real, **attributes)

    def move(self, kind: str, value: Value, *operands: Operand, **attributes: Any) -> Value:
        """Add a node that only copies or selects its first operand's values, quantised or not."""
        return self.move_many(kind, 1, value, *operands, **attributes)[0]

    def move_many(
        self, kind: str, count: int, value: Value, *operands: Operand, **attributes: Any
    ) -> list[Value]:
        results = self.add(kind, count, self._as_values([value, *operands]), **attributes)
        return [replace(result, quantization=value.quantization) for result in results]

    def cast(self, value: Value, dtype: str) -> Value:
        if value.dtype == dtype and not value.quantization:
            return value
        return self.compute("Cast", value, to=element_type(dtype))

    def dequantize(self, value: Value, *, fold: bool = True) -> Value:
        """With `fold`, a quantised constant becomes a float one and costs nothing in a call."""
        if not (found := value.quantization):
            return value
        if value.data is not None and fold:
            real = (value.data.astype(np.float32) - found.zero_point) * np.float32(found.scale)
            return replace(self.constant(real), order=value.order)
        return self.add("DequantizeLinear", 1, [value, *self._parameters(found)])[0]

    def quantize(self, value: Value, wanted: Quantization) -> Value:
        if value.quantization == wanted:
            return value
        real = self.cast(self.dequantize(value), "float32")
        (result,) = self.add("QuantizeLinear", 1, [real, *self._parameters(wanted)])
        return replace(result, quantization=wanted)

    def add(
        self,
        kind: str,
        count: int,
        inputs: Sequence[Value | None],
        result_shape: Shape | None = None,
        **attributes: Any,
    ) -> list[Value]:
        """Add a node as it is given, unless an equal one exists or its results are constant.

        A result keeps the first input's order of axes if it has that rank. `result_shape` is for
        where ONNX cannot infer even the rank.
        """
        key = kind, count, tuple(value and value.name for value in inputs), repr(attributes)
        if key not in self._results:
            self._results[key] = self._new_results(kind, count, inputs, result_shape, attributes)
        first = inputs[0]
        return [
            replace(result, order=first.order) if first and first.rank == result.rank else result
            for result in self._results[key]
        ]

    def _as_values(self, operands: Sequence[Operand]) -> list[Value | None]:
        dtype = next((o.real_dtype for o in operands if isinstance(o, Value)), "float32")

        def as_value(operand: Operand) -> Value | None:
            if operand is None or isinstance(operand, Value):
                return operand
            if isinstance(operand, np.ndarray):
                return self.constant(operand)
            return self.constant(operand, dtype if isinstance(operand, float) else "int64")

        return [as_value(operand) for operand in operands]

    def _parameters(self, quantization: Quantization) -> list[Value]:
        if quantization.dtype == "int16":
            self.require_opset(INT16_OPSET)
        return [
            self.constant(quantization.scale, "float32"),
            self.constant(quantization.zero_point, quantization.dtype),
        ]

    def _new_results(
        self,
        kind: str,
        count: int,
        inputs: Sequence[Value | None],
        result_shape: Shape | None,
        attributes: dict[str, Any],
    ) -> list[Value]:
        given = {value.name: value for value in inputs if value}
        names = [value.name if value else "" for value in inputs]
        node = onnx.helper.make_node(kind, names, [f"#{n}" for n in range(count)], **attributes)
        opset = INT16_OPSET if kind.endswith("uantizeLinear") else WRITTEN_OPSET
        results = [
            self.variable(kind, dtype, _known(shape, result_shape))
            for dtype, shape in _infer(node, given, opset)
        ]
        is_constant = all(value.data is not None for value in given.values())
        is_large = kind in GROWING and results[0].elements > MAX_GROWN_ELEMENTS
        if is_constant and not is_large and kind != "DequantizeLinear":
            arrays = _evaluate(node, given, opset)
            return [self.constant(a, r.dtype) for a, r in zip(arrays, results, strict=True)]
        self.body.nodes.append(Node(kind, list(inputs), results, attributes))
        return results


def is_8_bit(value: Value) -> bool:
    return bool(value.quantization) and value.dtype in ("int8", "uint8")


def _known(inferred: Shape | None, given: Shape | None) -> Shape:
    shape = inferred if given is None else given
    if shape is None:
        raise UnsupportedError("a tensor whose rank depends on the input's values")
    return shape


def _infer(node: Any, inputs: dict[str, Value], opset: int) -> list[tuple[str, Shape | None]]:
    types = {
        name: onnx.helper.make_tensor_type_proto(element_type(value.dtype), value.stored_shape)
        for name, value in inputs.items()
    }
    small = {
        name: onnx.numpy_helper.from_array(value.data, name)
        for name, value in inputs.items()
        # Sizes and axes are int64, and the only weights that matter to a shape are short.
        if value.data is not None
        and (value.data.size <= SMALL_ELEMENTS or (value.dtype, value.rank) == ("int64", 1))
    }
    schema = onnx.defs.get_schema(node.op_type, opset)
    imports = [onnx.helper.make_opsetid("", opset)]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, small, imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise UnsupportedError(f"operands that ONNX refuses ({error})") from None
    return [_described(found[name].tensor_type) for name in node.output]


def _described(tensor: Any) -> tuple[str, Shape | None]:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    shape = tuple(
        size.dim_value if size.HasField("dim_value") else None for size in tensor.shape.dim
    )
    return "string" if dtype == "object" else dtype, shape if tensor.HasField("shape") else None


def _evaluate(node: Any, inputs: dict[str, Value], opset: int) -> list[Array]:
    # Slow to import, and most models fold nothing.
    from onnx.reference import ReferenceEvaluator

    arrays = {name: value.data for name, value in inputs.items()}
    return list(ReferenceEvaluator(node, opsets={"": opset}).run(None, arrays))
