"""Facts of a graph that MACE's converter wrote. Field numbers are those of mace.proto."""

import math
from collections import Counter
from typing import Any

from edgegauge.formats.facts import DamagedModelError, Facts, Tensor
from edgegauge.formats.graph import Graph, selection_of
from edgegauge.formats.proto_fields import ProtoFields
from edgegauge.formats.roles import with_role

OPERATORS, ARGUMENTS, CONSTANTS, INPUTS, OUTPUTS = 1, 2, 3, 100, 101
# Since 1.0 a file holds several nets, under this field.
NETS = 3
UINT8, HALF, INT32, FLOAT16, BFLOAT16 = 2, 3, 4, 5, 6
RUNTIMES = {0: "cpu", 2: "gpu", 3: "dsp", 4: "hta", 5: "apu", 6: "htp"}
DATA_FORMATS = {0: "NONE", 1: "NHWC", 2: "NCHW"}


def read(data: Any) -> Facts:
    whole = ProtoFields(bytes(data))
    nets = [whole] if data[0] >> 3 == OPERATORS else whole.messages(NETS)
    inputs, outputs = (_ports(whole, nets, side) for side in (INPUTS, OUTPUTS))
    if not inputs or not outputs:
        raise DamagedModelError("it does not list its inputs and outputs")
    operators = dict(Counter(op.text(4) for net in nets for op in net.messages(OPERATORS)))
    constants = [tensor for net in nets for tensor in net.messages(CONSTANTS)]
    types = {tensor.integer(2, default=1) for tensor in constants}
    runtimes = [
        a.integer(3) for net in nets for a in net.messages(ARGUMENTS) if a.text(1) == "runtime_type"
    ]
    return Facts(
        format="mace",
        inputs=[with_role(tensor, Graph()) for tensor in inputs],
        outputs=outputs,
        operators=operators,
        arithmetic="int8"
        if UINT8 in types
        else "fp16"
        if types & {HALF, FLOAT16, BFLOAT16}
        else "fp32",
        parameters=sum(math.prod(tensor.integers(1)) for tensor in constants),
        selection=selection_of(operators),
        made_for=RUNTIMES.get(max(runtimes)) if runtimes else None,
    )


def _ports(whole: ProtoFields, nets: list[ProtoFields], side: int) -> list[Tensor]:
    ports = {
        info.text(1): Tensor(
            name=info.text(1),
            dtype="int32" if info.integer(5) == INT32 else "float32",
            shape=tuple(info.integers(3)) or None,
            data_format=DATA_FORMATS.get(info.integer(6, default=1), "NONE"),
        )
        for net in nets
        for info in net.messages(side)
    }
    # With several nets, those that pass between them are not the model's.
    outer = whole.texts(side) if whole not in nets else []
    return [ports[name] for name in outer or ports]
