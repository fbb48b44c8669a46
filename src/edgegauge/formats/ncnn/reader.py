"""Facts of an ncnn .param file: a magic number, two counts, then one layer a line."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from edgegauge.formats.facts import DamagedModelError, Facts, Tensor
from edgegauge.formats.graph import Graph, Node, Operator, selection_of
from edgegauge.formats.roles import with_role

# Keys of a layer's settings. An Input or MemoryData gives its size as w, h, d and c.
SIZE_KEYS = ("2", "11", "1", "0")
SHAPE_HINT, OUTPUT_CHANNELS, INT8_SCALES = "-23330", "0", "8"
# Layer type: the keys of its weight count and of its has-a-bias flag.
WEIGHT_KEYS = {"Convolution": ("6", "5"), "Deconvolution": ("6", "5"), "InnerProduct": ("2", "1"),
               "Embed": ("3", "2")}  # fmt: skip
PER_CHANNEL_PARAMETERS = {"BatchNorm": 4, "PReLU": 1}
PLUMBING = ("Input", "Split", "Noop")


class Layer(NamedTuple):
    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, str]

    def number(self, key: str) -> int:
        return int(self.settings.get(key, "0"))

    @property
    def weight_keys(self) -> tuple[str, str] | None:
        return next((k for name, k in WEIGHT_KEYS.items() if self.type.startswith(name)), None)

    @property
    def weights(self) -> int:
        return self.number(self.weight_keys[0]) if self.weight_keys else 0

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(size for key in SIZE_KEYS if (size := self.number(key)) > 0)


def parse(text: str) -> list[Layer]:
    lines = [(n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(lines) < 3 or len(lines[1][1]) != 2 or not lines[1][1][0].isdecimal():
        raise DamagedModelError("its second line does not give the counts of layers and blobs")
    layers = [_layer(number, words) for number, words in lines[2:]]
    if len(layers) != int(lines[1][1][0]):
        raise DamagedModelError(f"it announces {lines[1][1][0]} layers and holds {len(layers)}")
    return layers


def read(data: Any) -> Facts:
    layers = parse(bytes(data).decode("utf-8-sig"))
    consumed = {name for layer in layers for name in layer.inputs}
    produced = [name for layer in layers for name in layer.outputs]
    if unknown := consumed - set(produced):
        raise DamagedModelError(f'no layer produces "{min(unknown)}"')
    inputs = [_input(layer, layers) for layer in layers if layer.type == "Input" and layer.outputs]
    outputs = [name for name in produced if name not in consumed]
    if not inputs or not outputs:
        raise DamagedModelError("it has no Input layer, or no output")
    operators = dict(Counter(layer.type for layer in layers if layer.type not in PLUMBING))
    weighted = [layer for layer in layers if layer.weight_keys]
    return Facts(
        format="ncnn",
        inputs=inputs,
        outputs=[Tensor(name, "float32", None) for name in outputs],
        operators=operators,
        arithmetic="int8" if any(layer.number(INT8_SCALES) for layer in weighted) else "fp32",
        parameters=sum(map(count_parameters, layers)),
        multiply_accumulates=_multiply_accumulates(weighted),
        selection=selection_of(operators),
    )


def list_operators(data: bytes, shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    return [
        Operator(
            type=layer.type,
            name=layer.name,
            inputs=layer.inputs,
            outputs=layer.outputs,
            weights=layer.weights if layer.type.startswith(("Convolution", "Inner")) else None,
            is_depthwise="DepthWise" in layer.type,
        )
        for layer in parse(data.decode("utf-8-sig"))
    ]


def count_parameters(layer: Layer) -> int:
    if layer.weight_keys:
        has_bias = layer.number(layer.weight_keys[1])
        return layer.weights + (layer.number(OUTPUT_CHANNELS) if has_bias else 0)
    if layer.type == "MemoryData":
        return math.prod(layer.size)
    if layer.type in PER_CHANNEL_PARAMETERS:
        return PER_CHANNEL_PARAMETERS[layer.type] * layer.number(OUTPUT_CHANNELS)
    return 0


def _layer(number: int, words: list[str]) -> Layer:
    if len(words) < 4 or not (words[2].isdecimal() and words[3].isdecimal()):
        raise DamagedModelError(f"line {number} is not a layer")
    split, end = 4 + int(words[2]), 4 + int(words[2]) + int(words[3])
    if len(words) < end or any("=" not in word for word in words[end:]):
        raise DamagedModelError(f"line {number} does not list the blobs that it announces")
    settings = {key: value for key, _, value in (word.partition("=") for word in words[end:])}
    return Layer(words[0], words[1], words[4:split], words[split:end], settings)


def _input(layer: Layer, layers: list[Layer]) -> Tensor:
    name = layer.outputs[0]
    tables = [other for other in layers if other.type == "Embed" and name in other.inputs]
    tensor = Tensor(name, "int32" if tables else "float32", layer.size or None)
    graph = Graph()
    for table in tables:
        graph.nodes.append(Node("embeddinglookup", [name, "table"], table.outputs))
        graph.shapes["table"] = (table.number("1"),)
    return with_role(tensor, graph)


def _multiply_accumulates(weighted: list[Layer]) -> int | None:
    total = 0
    for layer in weighted:
        if layer.type == "InnerProduct":
            total += layer.weights
        elif layer.type.startswith("Convolution") and SHAPE_HINT in layer.settings:
            _, rank, width, height, *_ = map(int, layer.settings[SHAPE_HINT].split(","))
            total += layer.weights * width * (height if rank >= 3 else 1)
        elif layer.type != "Embed":
            return None
    return total
