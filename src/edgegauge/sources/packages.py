"""Files and folders that point to a model: MACE's .yml, ONE's nnpackage, Ultralytics' exports."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgegauge import limits
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.formats.facts import Tensor
from edgegauge.formats.graph import Graph
from edgegauge.formats.registry import model_suffixes
from edgegauge.formats.roles import with_role
from edgegauge.sources.model import Model, read_model
from edgegauge.sources.side_files import PADDLE_FOLDER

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


def model_in_export(folder: Path) -> Path:
    """Return the one model in a folder with a metadata.yaml, or the folder if it has none."""
    # A .pb there is a SavedModel, from which the .tflite files beside it were made.
    suffixes = {*model_suffixes()} - {".pb"}
    inside = sorted([*folder.glob("*"), *folder.glob(f"{PADDLE_FOLDER}/*")])
    models = [path for path in inside if path.suffix in suffixes and not path.name.startswith(".")]
    if models[1:]:
        names = ", ".join(str(path.relative_to(folder)) for path in models[:8])
        raise InputError(f"{folder} holds {len(models)} models. Name one of them: {names}.")
    return models[0] if models else folder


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
