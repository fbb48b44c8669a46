"""From what the user typed (a path, `zoo:NAME` or `hf://OWNER/REPO/FILE`) to a model."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgegauge.errors import InputError
from edgegauge.formats.registry import FORMATS
from edgegauge.sources import hub, packages, repository, zoo
from edgegauge.sources.model import Model, name_with_part, read_model, refuse_program
from edgegauge.sources.side_files import read_side_files


@dataclass(frozen=True)
class Source:
    text: str
    # The last piece of `text`.
    short_text: str
    model: Model
    untrained: bool = False
    # A program that edgegauge exported itself, from a repository's weights.
    is_own_export: bool = False
    # What the download and the side files left in doubt.
    warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The short name for tables."""
        return self.with_part(self.short_text)

    def with_part(self, name: str) -> str:
        """Add the part of the model that runs to any name for it, unless the whole model does."""
        return name_with_part(name, self.model.facts.part)


def resolve(source: str | os.PathLike[str], signature: str | None = None) -> Source:
    text = os.fspath(source)
    # A record is JSON, which cannot hold a file name's undecodable bytes.
    shown = os.fsencode(text).decode("utf-8", "replace")
    short = Path(shown).name or shown
    if text.startswith(zoo.PREFIX):
        return Source(shown, shown, read_model(zoo.generate(text), signature), untrained=True)
    warnings: list[str] = []
    if text.startswith(hub.PREFIX):
        is_own_export = not hub.parse_address(text)[2]
        with hub.collecting(warnings):
            path = hub.download(text)
    else:
        path = _graph_file(Path(text))
        is_own_export = os.path.isfile(path / repository.CONFIG) and any(path.glob("*.safetensors"))
        if is_own_export:
            refuse_program(path)
            path = repository.export(shown, repository.finder_in(path))
    if path.suffix in packages.YAML_SUFFIXES and path.is_file():
        return Source(shown, short, packages.read_deployment(path))
    model = read_model(path, signature)
    if model.format.is_program and not is_own_export and os.path.isdir(text):
        raise InputError(
            f"{shown} points to {path.name}, a PyTorch file. Loading one can run any code, so it "
            "was not loaded. If you trust its author, name that file itself."
        )
    with hub.collecting(warnings):
        warnings += read_side_files(shown, path, model.facts, is_own_export=is_own_export)
    return Source(shown, short, model, is_own_export=is_own_export, warnings=tuple(warnings))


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
