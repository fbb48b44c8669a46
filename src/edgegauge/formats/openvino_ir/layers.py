"""From the XML of an IR to layers whose ports are connected."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edgegauge.errors import InputError
from edgegauge.formats.facts import DamagedModelError

# OpenVINO 2020 wrote the first IR that present releases read.
OLDEST_VERSION = 10
# A layer's inner graph, and the element that connects it to the layer's ports.
BODIES = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}


class Port(NamedTuple):
    # Unique in the file, which names are not.
    key: str
    names: list[str]
    precision: str
    # None for a dynamic dimension.
    shape: tuple[int | None, ...]


@dataclass
class Layer:
    type: str
    name: str
    # Its operator set, or "extension".
    version: str
    settings: dict[str, str]
    # The output ports of other layers that feed it.
    inputs: list[Port]
    outputs: list[Port]
    # Of a Result: the names that the model's output goes by.
    output_names: list[str]
    bodies: list[list["Layer"]]
    # Each port outside its bodies, with the port inside that it feeds.
    passed_in: list[tuple[Port, Port]]


def parse_xml(data: bytes) -> Element:
    def refuse_entity(*_: object) -> None:
        raise DamagedModelError("it declares an XML entity, which OpenVINO never writes")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    # A few nested entities can expand to gigabytes, or name another file.
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise DamagedModelError(f"its XML is broken at line {error.lineno}") from None
    net = builder.close()
    version = net.get("version", "")
    if not version.isdecimal():
        raise DamagedModelError("it does not give the version of its IR")
    if int(version) < OLDEST_VERSION:
        raise InputError(
            f"it is version {version} of OpenVINO's IR, and OpenVINO reads only {OLDEST_VERSION} "
            "and later. Convert the source model again."
        )
    return net


def read_layers(graph: Element, scope: str = "") -> dict[str, Layer]:
    """By id, in the file's order. `scope` keeps the keys of a body apart from all others."""
    elements = {each.attrib["id"]: each for each in graph.iterfind("layers/layer")}
    ports = {
        (number, port.attrib["id"]): _port(port, f"{scope}{number}:{port.attrib['id']}")
        for number, element in elements.items()
        for port in element.iterfind("output/port")
    }
    sources = {
        (edge.get("to-layer"), edge.get("to-port")): ports.get(
            (edge.attrib["from-layer"], edge.attrib["from-port"])
        )
        for edge in graph.iterfind("edges/edge")
    }
    layers = {}
    for number, element in elements.items():
        name, inputs = element.get("name", number), {}
        for port in element.iterfind("input/port"):
            if not (source := sources.get((number, port.get("id")))):
                raise DamagedModelError(f'nothing feeds an input of the layer "{name}"')
            inputs[port.attrib["id"]] = source
        data = element.find("data")
        layer = layers[number] = Layer(
            type=element.attrib["type"],
            name=name,
            version=element.get("version", ""),
            settings={} if data is None else data.attrib,
            inputs=list(inputs.values()),
            outputs=[ports[number, port.attrib["id"]] for port in element.iterfind("output/port")],
            output_names=_names(element.get("output_names", "")),
            bodies=[],
            passed_in=[],
        )
        _add_bodies(layer, element, inputs, f"{scope}{number}/")
    return layers


def with_bodies(layers: list[Layer]) -> Iterator[Layer]:
    for layer in layers:
        yield layer
        for body in layer.bodies:
            yield from with_bodies(body)


def _add_bodies(layer: Layer, element: Element, inputs: dict[str, Port], scope: str) -> None:
    for tag, port_map in BODIES.items():
        if (body := element.find(tag)) is None:
            continue
        inner = read_layers(body, f"{scope}{tag}/")
        layer.bodies.append(list(inner.values()))
        for link in element.iterfind(f"{port_map}/input"):
            # A loop's counter comes from no port.
            if outer := inputs.get(link.attrib["external_port_id"]):
                layer.passed_in.append((outer, inner[link.attrib["internal_layer_id"]].outputs[0]))


def _port(element: Element, key: str) -> Port:
    sizes = ((each.text or "").strip() for each in element.iterfind("dim"))
    shape = tuple(int(size) if size.isdecimal() else None for size in sizes)
    return Port(key, _names(element.get("names", "")), element.get("precision", ""), shape)


def _names(text: str) -> list[str]:
    """Commas separate them, and one that belongs to a name has a backslash before it."""
    return [name.replace("\0", ",") for name in text.replace("\\,", "\0").split(",") if name]
