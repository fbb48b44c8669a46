"""TFLite Micro's wheel has no profiler, so each operator gets an interpreter of its own."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from time import perf_counter_ns
from typing import Any, NamedTuple

from edgegauge.worker.adapter import Sample, UnsupportedError
from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.tflite_micro import (
    MAX_CALLS_A_RESULT,
    NOT_ENOUGH_DATA,
    TfliteMicro,
    interpreter_for,
)
from edgegauge.worker.tensors import Array

METHOD = (
    "Each operator runs alone on its real inputs, less the time of the same graph without it. The "
    "total is that of the whole model, run separately."
)
# Each operator's interpreter has a copy of the file.
MAX_BYTES = 4 << 30
# Where a subgraph's table has them.
INPUTS, OUTPUTS, OPERATORS = 6, 8, 10
# They make and fill the resource variables that the others use.
SETTING_UP = ("CALL_ONCE", "VAR_HANDLE")


class Alone(NamedTuple):
    kind: str
    feed: Callable[[], None]
    run: Callable[[], int]
    run_without: Callable[[], int]


class TfliteMicroProfiler(TfliteMicro, Profiler):
    _operators: Sequence[Alone] = ()

    def last_events(self) -> list[Event]:
        if not self._operators:
            self._operators = self._isolate(self.job.inputs)
            self._until_a_result()
        spent = self._until_a_result()
        return [Event(op.kind, max(0, spent[n]), node=n) for n, op in enumerate(self._operators)]

    def _until_a_result(self) -> list[int]:
        """As in the whole model, an operator that lacks data ends the call."""
        spent = [0] * len(self._operators)
        for _ in range(MAX_CALLS_A_RESULT):
            for position, operator in enumerate(self._operators):
                operator.feed()
                operator.run_without()
                start = perf_counter_ns()
                operator.run_without()
                middle = perf_counter_ns()
                status = operator.run()
                spent[position] += (perf_counter_ns() - middle) - (middle - start)
                if status in NOT_ENOUGH_DATA:
                    break
            else:
                break
        return spent

    def _isolate(self, sample: Sample) -> list[Alone]:
        from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

        model = schema.Model.GetRootAs(self._model, 0)
        graph = model.Subgraphs(0)
        if len(self._model) * graph.OperatorsLength() > MAX_BYTES:
            raise UnsupportedError("the model is too large to copy for each of its operators")
        names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
        operators = [graph.Operators(n) for n in range(graph.OperatorsLength())]
        codes = [model.OperatorCodes(operator.OpcodeIndex()) for operator in operators]
        kinds = [
            (code.CustomCode() or b"").decode("utf-8", "replace")
            or names[max(code.BuiltinCode(), code.DeprecatedBuiltinCode())]
            for code in codes
        ]
        whole = interpreter_for(self._model, self._arena, self._variables, keep_tensors=True)
        for _ in range(MAX_CALLS_A_RESULT):
            _feed(whole, sample.values())
            if whole.Invoke() not in NOT_ENOUGH_DATA:
                break

        def is_fed(index: int) -> bool:
            tensor = graph.Tensors(index)
            is_stored = model.Buffers(tensor.Buffer()).DataLength() or tensor.IsVariable()
            return not is_stored and tensor.Type() != schema.TensorType.RESOURCE

        def build(kept: list[int], inputs: list[int], outputs: list[int]) -> Any:
            content = _cut(self._model, graph, kept, inputs, outputs)
            return interpreter_for(content, self._arena, self._variables)

        setting_up = [n for n, kind in enumerate(kinds) if kind in SETTING_UP]
        alone, nothing = [], build([], [], [])
        for position, operator in enumerate(operators):
            read = (operator.Inputs(n) for n in range(operator.InputsLength()))
            inputs = [index for index in dict.fromkeys(read) if index >= 0 and is_fed(index)]
            outputs = [operator.Outputs(n) for n in range(operator.OutputsLength())]
            values = [whole.GetTensor(index, 0)["tensor_data"].copy() for index in inputs]
            others = [n for n in setting_up if n != position] if "VAR" in kinds[position] else []
            ours = build(sorted([*others, position]), inputs, outputs)
            without = build(others, [], []) if others else nothing
            feed = partial(_feed, ours, values)
            alone.append(Alone(kinds[position], feed, ours.Invoke, without.Invoke))
        return alone


def _feed(interpreter: Any, values: Iterable[Array]) -> None:
    for index, value in enumerate(values):
        interpreter.SetInputTensor(value, index)


def _cut(model: bytes, graph: Any, kept: list[int], inputs: list[int], outputs: list[int]) -> bytes:
    """The file with only those operators in its main graph. Repacking it would take seconds."""
    content, table = bytearray(model), graph._tab
    slots = table.Vector(table.Offset(OPERATORS))
    tables = [table.Indirect(slots + 4 * position) for position in kept]
    offsets = [start - (slots + 4 * slot) for slot, start in enumerate(tables)]
    struct.pack_into(f"<I{len(kept)}I", content, slots - 4, len(kept), *offsets)
    # Offsets point forward only, so longer lists go after the end.
    for field, indices in ((INPUTS, inputs), (OUTPUTS, outputs)):
        content += bytes(-len(content) % 4)
        place = table.Pos + table.Offset(field)
        struct.pack_into("<I", content, place, len(content) - place)
        content += struct.pack(f"<I{len(indices)}i", len(indices), *indices)
    return bytes(content)


PROFILER = TfliteMicroProfiler
