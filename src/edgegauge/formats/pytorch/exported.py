"""Facts of a .pt2 file, from the JSON of its graph."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from edgegauge.errors import InputError
from edgegauge.formats.aten import neutral_node
from edgegauge.formats.contract import Basis, Contract, InputMeaning
from edgegauge.formats.facts import UNNAMED, Arithmetic, Cropping, Dimension, Facts, Tensor
from edgegauge.formats.graph import Graph, Node, is_random, selection_of
from edgegauge.formats.origins import origin_of
from edgegauge.formats.pytorch.archive import Archive
from edgegauge.formats.pytorch.training import training_effect
from edgegauge.formats.pytorch.trees import names_from_keys, places_of_tensors
from edgegauge.formats.roles import with_roles
from edgegauge.formats.training import RANDOM_EFFECTS
from edgegauge.worker.pytorch.notes import NOTES

DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32",
          8: "float64", 12: "bool", 13: "bfloat16", 28: "uint16"}  # fmt: skip
SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")
RANDOM = ("rand", "randn", "rand_like", "randn_like", "randint", "randperm", "normal")


class Notes(msgspec.Struct):
    """What the export from a repository keeps of its configuration."""

    outputs: list[str] = []
    # For each input, the name and the default size of each open axis.
    axes: dict[str, dict[int, tuple[str, int]]] = {}
    labels: list[str] = []
    # What the real processor showed, and the file that its settings are in.
    image: InputMeaning | None = None
    image_source: str = ""
    # Earlier versions wrote these three instead.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    cropping: Cropping | None = None
    part: str | None = None


def read(data: Any) -> Facts:
    archive = Archive(data)
    if "models/model.json" not in archive.files:
        raise InputError(
            "it holds no exported graph, as a package from AOTInductor does not. Save the model "
            "with torch.export.save."
        )
    program = json.loads(archive.read("models/model.json"))
    stored = archive.read(f"extra/{NOTES}") if f"extra/{NOTES}" in archive.files else b"{}"
    notes = msgspec.json.decode(stored, type=Notes)
    body, signature = program["graph_module"]["graph"], program["graph_module"]["signature"]
    values, nodes = body["tensor_values"], body["nodes"]
    graph = Graph([*map(_node, nodes)], {name: _known_sizes(v) for name, v in values.items()})
    inputs = _ports(signature["input_specs"], "user_input")
    outputs = _ports(signature["output_specs"], "user_output")
    weights = _ports(signature["input_specs"], "parameter")
    counts = dict(Counter(map(_operator, nodes)))
    input_names = names_from_keys(inputs, places_of_tensors(program, "input"), values)
    ports = [_port(name, values[name], notes) for name in inputs]
    tensors = with_roles([*map(_with_key, ports, input_names)], graph, inputs)
    effects = sorted({*filter(None, map(_training_effect, _with_nested(nodes)))})
    # One tensor may be returned twice.
    names = notes.outputs or [
        n if outputs.count(n) == 1 else f"{n}_{i}" for i, n in enumerate(outputs)
    ]
    keys = names_from_keys(names, places_of_tensors(program, "output"), {*values, *input_names})
    results = [
        replace(_port(key, values[key], notes), name=name, origin=origin_of(graph, key))
        for name, key in zip(names, outputs, strict=True)
    ]
    image = replace(notes.image or InputMeaning(), kind="image")
    mean, std = image.mean or notes.mean, image.std or notes.std
    stated = {t.name: image for t in tensors if t.layout and notes.image}
    return Facts(
        format="pt2",
        inputs=[replace(t, mean=mean, std=std) if t.layout else t for t in tensors],
        outputs=[*map(_with_key, results, keys)],
        operators=counts,
        arithmetic=_arithmetic(counts, {DTYPES.get(values[name]["dtype"]) for name in weights}),
        parameters=sum(math.prod(filter(None, graph.shapes[name])) for name in weights),
        stateful=_changes_buffers(signature, graph, nodes),
        random=is_random(counts) or bool({*RANDOM} & {*counts} or RANDOM_EFFECTS & {*effects}),
        part=notes.part,
        training_effects=effects,
        selection=selection_of(counts),
        metadata={"producer": f"torch {program.get('torch_version', '')}".strip()},
        labels=notes.labels,
        cropping=notes.cropping,
        declared=Contract(inputs=stated).stated_by(Basis("metadata", notes.image_source)),
    )


def _with_key(tensor: Tensor, key: str) -> Tensor:
    if key == tensor.name:
        return tensor
    return replace(tensor, name=key, alias=tensor.name, has_key=True)


def _operator(node: Any) -> str:
    """torch.ops.aten.relu.default is relu."""
    parts = str(node["target"]).split(".")
    return parts[3] if parts[:2] == ["torch", "ops"] and parts[3:] else parts[-1]


def _tensor_names(argument: Any) -> list[str]:
    listed = argument.get("as_tensors") or [argument.get("as_tensor", argument)]
    return [each["name"] for each in listed if "name" in each]


def _ports(specs: list[Any], kind: str) -> list[str]:
    return [name for spec in specs if kind in spec for name in _tensor_names(spec[kind]["arg"])]


def _arguments(node: Any) -> dict[str, Any]:
    return {each["name"]: each["arg"] for each in node["inputs"]}


def _node(node: Any) -> Node:
    return neutral_node(
        _operator(node),
        [name for each in node["inputs"] for name in _tensor_names(each["arg"])],
        [name for each in node["outputs"] for name in _tensor_names(each)],
        _arguments(node).get("dim", {}).get("as_int", 0),
    )


def _known_sizes(value: Any) -> tuple[int | None, ...]:
    return tuple(size.get("as_int") for size in value["sizes"])


def _port(name: str, value: Any, notes: Notes) -> Tensor:
    """An open axis defaults to its size in the example that it was exported with."""
    shape: list[Dimension] = []
    stored = []
    for axis, size in enumerate(value["sizes"]):
        if "as_int" in size:
            declared = default = size["as_int"]
        else:
            symbol = SYMBOL.fullmatch(size["as_expr"]["expr_str"])
            example = (size["as_expr"].get("hint") or {}).get("as_int", 1)
            known = notes.axes.get(name, {}).get(axis)
            declared, default = known or (symbol[1] if symbol else UNNAMED, example)
        shape.append(declared)
        stored.append(default)
    dtype = DTYPES.get(value["dtype"], "unknown")
    return Tensor(name, dtype, tuple(shape), None if shape == stored else tuple(stored))


def _arithmetic(operators: dict[str, int], weights: set[str | None]) -> Arithmetic:
    if any(name.startswith("quantize_per") for name in operators):
        return "hybrid" if any(name.startswith("choose_qparams") for name in operators) else "int8"
    return "fp16" if weights & {"float16", "bfloat16"} else "fp32"


def _changes_buffers(signature: Any, graph: Graph, nodes: list[Any]) -> bool:
    if any("buffer_mutation" in spec for spec in signature["output_specs"]):
        return True
    views = set(_ports(signature["input_specs"], "buffer"))
    for node, plain in zip(nodes, graph.nodes, strict=True):
        if views.intersection(plain.inputs[:1]):
            if re.fullmatch(r"[a-z]\w*[^_]_", _operator(node)) and plain.op != "identity":
                return True
            views.update(plain.outputs if plain.op in ("slice", "reshape", "transpose") else ())
    return False


def _with_nested(nodes: list[Any]) -> Iterator[Any]:
    """Yield the nodes, and those inside branches and blocks such as `torch.no_grad()`."""
    for node in nodes:
        yield node
        for argument in (each["arg"] for each in node["inputs"]):
            if "as_graph" in argument:
                yield from _with_nested(argument["as_graph"]["graph"]["nodes"])


def _training_effect(node: Any) -> str | None:
    given = {
        name: None if "as_none" in value else value.get("as_bool", value.get("as_float", "other"))
        for name, value in _arguments(node).items()
    }
    return training_effect(_operator(node), given)
