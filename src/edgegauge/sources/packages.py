"""Files and folders that describe a model and point to it: MACE's .yml, and ONE's nnpackage."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.formats.facts import Tensor
from edgegauge.formats.graph import Graph
from edgegauge.formats.roles import with_role
from edgegauge.sources.model import Model, read_model

MANIFEST = "metadata/MANIFEST"
YAML_SUFFIXES = (".yml", ".yaml")


def model_in_nnpackage(folder: Path) -> Path:
    note_read(folder / MANIFEST)
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8-sig"))
        paths: list[Path] = [folder / name for name in manifest["models"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder / MANIFEST} does not list the package's models ({error})."
        ) from None
    if len(paths) != 1:
        raise InputError(f"{folder} is a package of {len(paths)} models. Name one of their files.")
    if not paths[0].resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{folder / MANIFEST} names a model outside the package. Name that file itself."
        )
    return paths[0]


def read_deployment(path: Path) -> Model:
    """The converted graph beside a MACE deployment file, with that file's names and shapes."""
    import yaml

    note_read(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            # Every scalar stays text, or a shape such as 1000 would become a number.
            models = yaml.load(file.read(limits.MIB), yaml.BaseLoader)["models"]
        graphs = {path.parent / f"{Path(name).name}.pb": model for name, model in models.items()}
        present = [graph for graph in graphs if graph.is_file()]
        if len(present) != 1:
            raise InputError(
                f"{path} needs exactly one of its converted graphs beside it, and there are "
                f"{len(present)} of {', '.join(graph.name for graph in graphs)}. Convert it with "
                "MACE's tools, or name the .pb."
            )
        (subgraph,) = _as_list(graphs[present[0]]["subgraphs"])
        model = read_model(present[0])
        facts = model.facts
        facts.inputs = [with_role(t, Graph()) for t in _ports(subgraph, "input", facts.inputs)]
        facts.outputs = _ports(subgraph, "output", facts.outputs)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a MACE deployment file with one subgraph and a shape for each tensor "
            f"({' '.join(str(error).split())[:200]}). Name the converted .pb, which holds them too."
        ) from None
    return model


def _ports(subgraph: dict[str, Any], side: str, stored: list[Tensor]) -> list[Tensor]:
    names, shapes = _as_list(subgraph[f"{side}_tensors"]), _as_list(subgraph[f"{side}_shapes"])
    formats = _as_list(subgraph.get(f"{side}_data_formats", []))
    known = {tensor.name: tensor for tensor in stored}
    ports = []
    for index, (name, shape) in enumerate(zip(names, shapes, strict=True)):
        tensor = known.get(name) or Tensor(name, "float32", None, data_format="NHWC")
        data_format = formats[index % len(formats)] if formats else tensor.data_format
        sizes = tuple(map(int, shape.split(",")))
        ports.append(replace(tensor, shape=sizes, data_format=data_format, layout=None))
    return ports


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
