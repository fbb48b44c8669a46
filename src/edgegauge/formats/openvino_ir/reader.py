"""Facts of an OpenVINO IR, from its XML alone."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from edgegauge.formats.facts import (
    UNNAMED,
    Arithmetic,
    Companion,
    DamagedModelError,
    Facts,
    SpecialOperator,
    Tensor,
)
from edgegauge.formats.graph import SMALL_CONSTANT_ELEMENTS, Operator, is_random, selection_of
from edgegauge.formats.openvino_ir.layers import Layer, Port, parse_xml, read_layers, with_bodies
from edgegauge.formats.openvino_ir.neutral import PLUMBING, constant_keys, neutral_graph
from edgegauge.formats.origins import origin_of
from edgegauge.formats.roles import with_roles
from edgegauge.formats.weight_precision import precision_of_constants

TYPES = {
    "FP16": "float16", "FP32": "float32", "FP64": "float64", "BF16": "bfloat16", "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
}  # fmt: skip
# Constants of these types hold shapes and indices.
NOT_WEIGHTS = ("I32", "I64")
COMPRESSED_WEIGHTS = ("I8", "U8", "I4", "U4", "U2", "NF4")
INT8_LEVELS = 256
CONVOLUTIONS = ("Convolution", "GroupConvolution")
# Parts of the names of the layers that multiply matrices.
MULTIPLYING = ("Convolution", "MatMul", "Attention", "Einsum", "LSTM", "GRU", "RNN")
# Layer type: the position of its weights, which its recurrent weights follow.
RECURRENT = {"LSTMSequence": 4, "GRUSequence": 3, "RNNSequence": 3}


def read(data: Any) -> Facts:
    net = parse_xml(bytes(data))
    main = list(read_layers(net).values())
    layers = list(with_bodies(main))
    parameters = [layer for layer in main if layer.type == "Parameter"]
    results = [layer for layer in main if layer.type == "Result"]
    if not results:
        raise DamagedModelError("it has no Result layer")
    graph, computing = neutral_graph(layers), _computing(layers)
    operators = dict(Counter(layer.type for layer in computing))
    stored = [layer for layer in layers if layer.type == "Const"]
    end = max((int(c.settings["offset"]) + int(c.settings["size"]) for c in stored), default=0)
    counts = list(map(_multiply_accumulates, computing))
    custom = {layer.type for layer in layers if layer.version == "extension"}
    keys = [layer.outputs[0].key for layer in parameters]
    return Facts(
        format="openvino",
        inputs=with_roles(list(map(_input, parameters)), graph, keys),
        outputs=[
            replace(_tensor(name, layer.inputs[0]), origin=origin_of(graph, layer.inputs[0].key))
            for name, layer in zip(_output_names(results, main), results, strict=True)
        ],
        operators=operators,
        arithmetic=_arithmetic(layers, computing),
        stored_weights=precision_of_constants(
            (_weight_type(c.outputs[0]), _size(c.outputs[0]) or 0) for c in stored
        ),
        parameters=sum(
            _size(c.outputs[0]) or 0 for c in stored if c.outputs[0].precision not in NOT_WEIGHTS
        ),
        # A partial count would be a wrong one.
        multiply_accumulates=None if None in counts else sum(filter(None, counts)),
        stateful="ReadValue" in operators or "Assign" in operators,
        random=is_random(operators),
        selection=selection_of(Counter(node.op for node in graph.nodes)),
        special_operators=[SpecialOperator(name, "custom") for name in sorted(custom)],
        # The XML does not name its .bin, but says how long it is.
        companions=[Companion("", end)] if end else [],
        metadata=_metadata(net),
    )


def list_operators(data: bytes, input_shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    """Only OpenVINO can work out the shapes that follow from a dynamic input."""

    def names(ports: list[Port]) -> list[str]:
        return [_best_name(port.names) or port.key for port in ports]

    def shapes(ports: list[Port]) -> list[list[int]]:
        found = [port.shape for port in ports]
        return [] if any(None in shape for shape in found) else [[n or 0 for n in s] for s in found]

    return [
        Operator(
            type=layer.type,
            name=layer.name,
            inputs=names(layer.inputs),
            outputs=names(layer.outputs),
            input_shapes=shapes(layer.inputs),
            output_shapes=shapes(layer.outputs),
            multiply_accumulates=(count := _multiply_accumulates(layer)),
            weights=_size(layer.inputs[1]) if layer.type in CONVOLUTIONS and not count else None,
            is_depthwise=layer.type == "GroupConvolution" and layer.inputs[1].shape[2:3] == (1,),
        )
        for layer in _computing(list(read_layers(parse_xml(data)).values()))
    ]


def _computing(layers: list[Layer]) -> list[Layer]:
    constants = constant_keys(layers)
    return [
        layer
        for layer in layers
        if layer.type not in PLUMBING and not any(port.key in constants for port in layer.outputs)
    ]


def _best_name(names: list[str], preferred: str = "") -> str:
    """A tensor keeps the names of all that were merged into it, and PyTorch's are numbers."""
    return min(names, key=lambda name: (name != preferred, name.isdecimal(), name), default="")


def _tensor(name: str, port: Port) -> Tensor:
    shape = tuple(UNNAMED if size is None else size for size in port.shape)
    return Tensor(name, TYPES.get(port.precision) or port.precision.lower(), shape)


def _input(layer: Layer) -> Tensor:
    port = layer.outputs[0]
    tensor = _tensor(_best_name(port.names, layer.name) or layer.name, port)
    return replace(tensor, shape=None) if layer.settings.get("shape") == "..." else tensor


def _output_names(results: list[Layer], layers: list[Layer]) -> list[str]:
    producers = {port.key: layer for layer in layers for port in layer.outputs}
    found: list[str] = []
    for result in results:
        port = result.inputs[0]
        free = [name for name in result.output_names or port.names if name not in found]
        name = _best_name(free, result.name.partition("/sink_port")[0])
        # Before tensors had names, an output went by that of its layer.
        name = name or producers[port.key].name
        found.append(f"{name}:{len(found)}" if name in found else name)
    return found


def _size(port: Port, part: slice = slice(None)) -> int | None:
    sizes = port.shape[part]
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def _arithmetic(layers: list[Layer], computing: list[Layer]) -> Arithmetic:
    if levels := [
        int(each.settings["levels"]) for each in computing if each.type == "FakeQuantize"
    ]:
        return "int8" if min(levels) <= INT8_LEVELS else "int16"
    stored = (layer.outputs[0] for layer in layers if layer.type == "Const")
    packed = (port for port in stored if port.precision in COMPRESSED_WEIGHTS)
    if any((_size(port) or 0) > SMALL_CONSTANT_ELEMENTS for port in packed):
        return "hybrid"
    # Weights that are only stored in fp16 are converted before they reach these.
    products = (layer for layer in computing if layer.type in (*CONVOLUTIONS, "MatMul"))
    return "fp16" if any(layer.outputs[0].precision == "FP16" for layer in products) else "fp32"


def _weight_type(port: Port) -> str:
    is_narrow = port.precision in COMPRESSED_WEIGHTS or port.precision.startswith(("F8", "F4"))
    return "int8" if is_narrow else TYPES.get(port.precision, "")


def _multiplies(layer: Layer) -> bool:
    return bool(layer.bodies) or any(part in layer.type for part in MULTIPLYING)


def _multiply_accumulates(layer: Layer) -> int | None:
    """None where a shape is unknown."""
    kind, inputs = layer.type, layer.inputs
    # A port of unknown rank has no dimensions, and would pass for a scalar.
    if not all(port.shape for port in (*inputs[:1], *layer.outputs[:1])):
        return None if _multiplies(layer) else 0
    if kind in CONVOLUTIONS:
        positions = _size(layer.outputs[0], slice(1)), _size(layer.outputs[0], slice(2, None))
        factors = [*positions, _size(inputs[1])]
    elif kind.endswith("ConvolutionBackpropData"):
        factors = [_size(inputs[0], slice(1)), _size(inputs[0], slice(2, None)), _size(inputs[1])]
    elif kind == "MatMul":
        is_transposed = layer.settings.get("transpose_a") == "true" and len(inputs[0].shape) > 1
        factors = [_size(layer.outputs[0]), inputs[0].shape[-2 if is_transposed else -1]]
    elif kind in RECURRENT:
        weights, recurrent = map(_size, inputs[RECURRENT[kind] :][:2])
        factors = [_size(inputs[0], slice(2)), weights and recurrent and weights + recurrent]
    else:
        return None if _multiplies(layer) else 0
    return None if None in factors else math.prod(factor or 0 for factor in factors)


def _metadata(net: Element) -> dict[str, str]:
    described = {"ir_version": net.attrib["version"]}
    for entry in (*net.iterfind("rt_info/*"), *net.iterfind("rt_info/framework/*")):
        if value := entry.get("value"):
            described[entry.get("name", entry.tag)] = value
    return described
