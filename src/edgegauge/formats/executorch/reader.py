"""Facts of a .pte file. It names no tensor, so they are numbered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec.structs import replace

from edgegauge.errors import InputError
from edgegauge.formats.aten import neutral_node
from edgegauge.formats.facts import UNNAMED, Arithmetic, DamagedModelError, Facts, Tensor
from edgegauge.formats.graph import Graph, Node, Operator, is_random, plain_name, selection_of
from edgegauge.formats.origins import origin_of
from edgegauge.formats.roles import with_roles
from edgegauge.worker.runtimes._executorch_file import Call, Method, Value

# The keys in the metadata.
METHOD, METHODS = "method", "methods"


def read(data: Any) -> Facts:
    method = Method(data)
    if method.least_bytes > len(data):
        raise DamagedModelError(f"it has {len(data)} of its {method.least_bytes} bytes")
    tensors = _tensors(method)
    if any(tensor.is_external for tensor in tensors.values()):
        raise InputError("its weights are in a .ptd file. Export it with the weights inside.")
    graph = Graph(
        [_node(call, tensors) for call in method.calls],
        {str(index): tuple(tensor.sizes) for index, tensor in tensors.items()},
    )
    inputs, outputs = ([n for n in s if n in tensors] for s in (method.inputs, method.outputs))
    counts = dict(
        Counter(name for call in method.calls for name in call.operators or [call.operator])
    )
    return Facts(
        format="pte",
        inputs=with_roles(
            [_port(f"input_{n}", tensors[index]) for n, index in enumerate(inputs)],
            graph,
            [str(index) for index in inputs],
        ),
        outputs=[
            replace(_port(f"output_{n}", tensors[index]), origin=origin_of(graph, str(index)))
            for n, index in enumerate(outputs)
        ],
        operators=counts,
        arithmetic=cast(Arithmetic, method.arithmetic),
        # Lowering ends a method with one such copy for each buffer that it changes.
        stateful="copy_" in counts,
        random=is_random(counts) or bool({"rand", "randn"} & counts.keys()),
        selection=selection_of(counts),
        metadata={METHOD: method.name, METHODS: ", ".join(method.names)},
        part=f"method {method.name}" if len(method.runnable) > 1 else None,
        made_for=method.backend,
    )


def list_operators(data: Any, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    method = Method(data)
    tensors = _tensors(method)

    def shapes(indices: list[int]) -> list[list[int]]:
        found = [tensors[index] for index in dict.fromkeys(indices) if index in tensors]
        return [] if any(each.is_dynamic for each in found) else [each.sizes for each in found]

    return [
        Operator(
            type=call.operator,
            name=f"{call.operator}_{call.instruction}",
            inputs=[str(index) for index in call.arguments[:-1] if index != call.arguments[-1]],
            outputs=[str(index) for index in call.arguments[-1:]],
            input_shapes=shapes([n for n in call.arguments if n != call.arguments[-1]]),
            output_shapes=shapes(call.arguments[-1:]),
        )
        for call in method.calls
    ]


def _tensors(method: Method) -> dict[int, Value]:
    return {index: value for index, value in enumerate(method.values) if isinstance(value, Value)}


def _port(name: str, value: Value) -> Tensor:
    """Of a dynamic tensor the file gives the largest sizes, and not which of them may vary."""
    if value.is_dynamic:
        return Tensor(name, value.dtype, (UNNAMED,) * len(value.sizes), tuple(value.sizes))
    return Tensor(name, value.dtype, tuple(value.sizes))


def _node(call: Call, tensors: Mapping[int, Value]) -> Node:
    names = [str(index) for index in call.arguments if index in tensors]
    inputs = [name for name in names if name != names[-1]]
    if call.is_delegate:
        return Node(plain_name("".join(call.operators[-1:])), [], names[-1:])
    return neutral_node(call.operator, inputs, names[-1:])
