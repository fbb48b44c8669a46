"""From what the user typed (a path, `zoo:NAME` or `hf://OWNER/REPO/FILE`) to a model."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgegauge.formats.registry import FORMATS
from edgegauge.sources import hub, packages, repository, zoo
from edgegauge.sources.model import Model, read_model, refuse_program


@dataclass(frozen=True)
class Source:
    text: str
    # Short, for tables.
    name: str
    model: Model
    untrained: bool = False


def resolve(source: str | os.PathLike[str], signature: str | None = None) -> Source:
    text = os.fspath(source)
    # A record is JSON, which cannot hold a file name's undecodable bytes.
    shown = os.fsencode(text).decode("utf-8", "replace")
    if text.startswith(zoo.PREFIX):
        return Source(shown, shown, read_model(zoo.generate(text), signature), untrained=True)
    path = hub.download(text) if text.startswith(hub.PREFIX) else _graph_file(Path(text))
    if os.path.isfile(path / repository.CONFIG) and any(path.glob("*.safetensors")):
        refuse_program(path)
        path = repository.export(shown, repository.files_in(path))
    if path.suffix in packages.YAML_SUFFIXES and path.is_file():
        return Source(shown, Path(shown).name, packages.read_deployment(path))
    return Source(shown, Path(shown).name or shown, read_model(path, signature))


def _graph_file(path: Path) -> Path:
    """Where a model is a graph and its weights, either may be named."""
    if os.path.isfile(path / packages.MANIFEST):
        return packages.model_in_nnpackage(path)
    for model_format in FORMATS.all.values():
        if path.suffix == model_format.weights_suffix and os.path.isfile(path):
            graph = path.with_suffix(model_format.suffix)
            if os.path.isfile(graph):
                return graph
    return path
