"""What a .pte file holds. Only the file says what was delegated: the runtime does not.

Field numbers are those of ExecuTorch's program.fbs, and of its XNNPACK backend's schema.fbs.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from edgegauge.worker.flat_table import Table

PROGRAM_PLANS, PROGRAM_INLINE_DATA, PROGRAM_SEGMENTS = 1, 3, 4
PLAN_NAME, PLAN_VALUES, PLAN_INPUTS, PLAN_OUTPUTS, PLAN_CHAINS = 0, 2, 3, 4, 5
PLAN_OPERATORS, PLAN_DELEGATES, CHAIN_INSTRUCTIONS = 6, 7, 2
TENSOR_TYPE, TENSOR_SIZES, TENSOR_ORDER, TENSOR_DYNAMISM, TENSOR_EXTRA = 0, 2, 3, 8, 9
EXTRA_LOCATION, XNN_NODES, XNN_VALUES, QUANTIZED_VALUE = 2, 1, 2, 2
KERNEL_CALL, DELEGATE_CALL, TENSOR = 1, 2, 5
# Kinds of value that an export bakes in, and that must be passed again: `struct` code, default.
CONSTANTS = {2: ("q", 0), 3: ("?", False), 4: ("d", 0.0)}
DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
          7: "float64", 11: "bool", 15: "bfloat16", 27: "uint16"}  # fmt: skip
XNN_OPERATORS = (
    "? Add FullyConnected Softmax Sigmoid Transpose Clamp Conv2d Div ResizeBilinear2D Pad "
    "AvgPooling2d Minimum DepthwiseConv2d MaxPooling2d Multiply Subtract Floor Convert "
    "GlobalAvgPooling2d Reshape ArgMaxPooling2d SquareRoot Ceiling Hardswish LeakyReLU Maximum "
    "Negate Square ELU Abs PReLU Concatenate Concatenate Concatenate Slice Attention "
    "BatchMatrixMultiply Concatenate ConvTranspose2d ReciprocalSquareRoot Log Gelu Tanh Exp Sin "
    "Copy Cos ApproxGelu"
)
# By XNNPACK's type of a value, the one that decides first.
XNN_ARITHMETIC = {3: "int8", 4: "int8", 6: "hybrid", 8: "hybrid", 10: "hybrid", 2: "fp16"}
PORTABLE, XNNPACK = "portable", "xnnpack"


class Value(NamedTuple):
    dtype: str
    # Upper bounds, if it is dynamic.
    sizes: list[int]
    # Its axes as they lie in memory.
    order: bytes
    is_dynamic: bool
    # Its data is in a .ptd file.
    is_external: bool


class Call(NamedTuple):
    # An operator's name, or a delegate's backend.
    name: str
    # Positions in `Method.values`, the results last.
    arguments: list[int]
    is_delegate: bool
    # Inside an XNNPACK delegate.
    operators: list[str]
    instruction: int

    @property
    def operator(self) -> str:
        """aten::relu.out is relu."""
        return self.name.rpartition("::")[2].partition(".")[0]


class Method:
    """The one called forward, or else the file's first."""

    def __init__(self, data: Any) -> None:
        self._data, self._program = data, Table(data, 0)
        plans = {plan.text(PLAN_NAME): plan for plan in self._program.tables(PROGRAM_PLANS)}
        self.names = list(plans)
        # The others only return a constant, such as a context length.
        self.runnable = [name for name, plan in plans.items() if plan.integers(PLAN_INPUTS)]
        self.name = "forward" if "forward" in plans else (self.runnable or self.names)[0]
        plan = plans[self.name]
        # Segments follow the program, where its header says.
        has_header = data[8:10] == b"eh"
        base = struct.unpack_from("<Q", data, 24)[0] if has_header else 0
        segments = [
            (base + segment.scalar(0, "Q"), segment.scalar(1, "Q"))
            for segment in self._program.tables(PROGRAM_SEGMENTS)
        ]
        self._starts = [start for start, _ in segments]
        self.least_bytes = max((start + size for start, size in segments if size), default=0)
        self.values = [_value(table) for table in plan.tables(PLAN_VALUES)]
        self.inputs, self.outputs = plan.integers(PLAN_INPUTS), plan.integers(PLAN_OUTPUTS)
        self._xnn_types: set[int] = set()
        self.calls = self._read_calls(plan)

    @property
    def backend(self) -> str:
        """An accelerator's delegate is given its share before XNNPACK."""
        delegates = [call.name for call in self.calls if call.is_delegate]
        return min(delegates, key=XNNPACK.__eq__, default=PORTABLE)

    @property
    def arithmetic(self) -> str:
        if any(call.name.startswith("quantized_decomposed::quantize") for call in self.calls):
            return "int8"
        is_half = any(isinstance(v, Value) and v.dtype == "float16" for v in self.values)
        found = (name for kind, name in XNN_ARITHMETIC.items() if kind in self._xnn_types)
        return next(found, "fp16" if is_half else "fp32")

    def _read_calls(self, plan: Table) -> list[Call]:
        operators = [f"{op.text(0)}.{op.text(1)}".rstrip(".") for op in plan.tables(PLAN_OPERATORS)]
        delegates, calls = plan.tables(PLAN_DELEGATES), []
        for chain in plan.tables(PLAN_CHAINS):
            for number, instruction in enumerate(chain.tables(CHAIN_INSTRUCTIONS)):
                kind, call = instruction.scalar(0, "B"), instruction.table(1)
                if call and kind == KERNEL_CALL:
                    name = operators[call.scalar(0, "i")]
                    calls.append(Call(name, call.integers(1), False, [], number))
                elif call and kind == DELEGATE_CALL:
                    delegate = delegates[call.scalar(0, "i")]
                    name = delegate.text(0).lower().removesuffix("backend")
                    inner = self._xnn_operators(delegate) if name == XNNPACK else []
                    calls.append(Call(name, call.integers(1), True, inner, number))
        return calls

    def _xnn_operators(self, delegate: Table) -> list[str]:
        place = delegate.table(1)
        assert place
        index = place.scalar(1, "I")
        if place.scalar(0, "b"):
            start = self._starts[index]
        else:
            start = self._program.tables(PROGRAM_INLINE_DATA)[index].elements(0, 1).start
        if self._data[start + 4 : start + 6] == b"XH":
            start += struct.unpack_from("<I", self._data, start + 10)[0]
        graph = Table(self._data, start)
        for value in graph.tables(XNN_VALUES):
            tensor = value.table(1)
            if tensor and value.scalar(0, "B") == QUANTIZED_VALUE:
                tensor = tensor.table(0)
            self._xnn_types.add(tensor.scalar(0, "h") if tensor else 0)
        names = dict(enumerate(XNN_OPERATORS.split()))
        return [names.get(node.scalar(0, "B"), "?") for node in graph.tables(XNN_NODES)]


def _value(table: Table) -> Value | float | None:
    kind, value = table.scalar(0, "B"), table.table(1)
    if value and kind in CONSTANTS:
        code, default = CONSTANTS[kind]
        constant: float = value.scalar(0, code, default)
        return constant
    if not value or kind != TENSOR:
        return None
    extra = value.table(TENSOR_EXTRA)
    return Value(
        DTYPES.get(value.scalar(TENSOR_TYPE, "b"), "unknown"),
        value.integers(TENSOR_SIZES),
        value.raw(TENSOR_ORDER),
        bool(value.scalar(TENSOR_DYNAMISM, "b")),
        bool(extra and extra.scalar(EXTRA_LOCATION, "b")),
    )
