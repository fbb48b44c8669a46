"""From what the user typed (a path, `zoo:NAME` or `hf://OWNER/REPO/FILE`) to a model."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgegauge.contract.exported import add_exported
from edgegauge.data.capture.lines import MODELS, is_capture
from edgegauge.errors import InputError
from edgegauge.formats.registry import FORMATS, model_suffixes
from edgegauge.sources import bundles, hub, packages, repository, zoo
from edgegauge.sources.hub_side_files import read_side_files
from edgegauge.sources.model import Model, name_with_part, read_model, refuse_program
from edgegauge.sources.side_files import METADATA


@dataclass(frozen=True)
class Source:
    text: str
    # The last piece of `text`.
    short_text: str
    model: Model
    untrained: bool = False
    # A program that edgegauge exported itself, from a repository's weights.
    is_own_export: bool = False
    # What the download left in doubt.
    warnings: tuple[str, ...] = ()
    # The .task file that holds it.
    bundle: Path | None = None

    @property
    def name(self) -> str:
        """The short name for tables."""
        return self.with_part(self.short_text)

    def with_part(self, name: str) -> str:
        """Add the part of the model that runs to any name for it, unless the whole model does."""
        return name_with_part(name, self.model.facts.part)


def resolve(source: str | os.PathLike[str], signature: str | None = None) -> Source:
    """Return the one model that it names. Raises InputError for a bundle of several."""
    first, *others = resolve_all(source, signature)
    if others:
        raise InputError(
            f"{os.fspath(source)} is a MediaPipe bundle of {1 + len(others)} models, and this "
            f"takes one. Name one of {', '.join(each.text for each in (first, *others))}."
        )
    return first


def resolve_all(source: str | os.PathLike[str], signature: str | None = None) -> list[Source]:
    """Return the model that it names, or each model of a bundle."""
    text, member = bundles.split_member(os.fspath(source))
    # A record is JSON, which cannot hold a file name's undecodable bytes.
    shown = os.fsencode(text).decode("utf-8", "replace")
    short = Path(shown).name or shown
    if text.startswith(zoo.PREFIX):
        return [Source(shown, shown, read_model(zoo.generate(text), signature), untrained=True)]
    warnings: list[str] = []
    if text.startswith(hub.PREFIX):
        is_own_export = not hub.parse_address(text)[2]
        with hub.collecting(warnings):
            path = hub.download(text)
    elif is_capture(text):
        raise InputError(
            f"{shown} is a capture, which `run`, `tune` and `quantize` take on this machine. Here, "
            f"name a model's file in {Path(shown, MODELS)}, with --input {shown} for its calls."
        )
    else:
        path = _graph_file(Path(text))
        is_own_export = os.path.isfile(path / repository.CONFIG) and any(path.glob("*.safetensors"))
        if is_own_export:
            refuse_program(path)
            path = repository.export(shown, repository.finder_in(path))
    if bundles.is_bundle(path):
        return [
            Source(
                f"{shown}/{name}",
                short,
                _read_member(file, shown, name, signature),
                warnings=tuple(warnings),
                bundle=path,
            )
            for name, file in bundles.models_in(path, shown, member).items()
        ]
    if member and os.path.exists(path):
        raise InputError(f"{shown} is not a MediaPipe bundle. Leave out /{member}.")
    if path.suffix in packages.YAML_SUFFIXES and path.is_file():
        return [Source(shown, short, packages.read_deployment(path))]
    model = read_model(path, signature)
    if model.format.is_program and not is_own_export and os.path.isdir(text):
        raise InputError(
            f"{shown} points to {path.name}, a PyTorch file. Loading one can run any code, so it "
            "was not loaded. If you trust its author, name that file itself."
        )
    warnings += model.warnings
    add_exported(model.facts, path)
    with hub.collecting(warnings):
        warnings += read_side_files(shown, path, model.facts, is_own_export=is_own_export)
    return [Source(shown, short, model, is_own_export=is_own_export, warnings=tuple(warnings))]


def _read_member(file: Path, bundle: str, name: str, signature: str | None) -> Model:
    try:
        model = read_model(file, signature)
    except InputError as error:
        raise InputError(str(error).replace(str(file), f"{bundle}/{name}")) from None
    model.facts.part = ", ".join(filter(None, [name, model.facts.part]))
    return model


def _graph_file(path: Path) -> Path:
    """Where a model is a graph and its weights, either may be named."""
    if os.path.isfile(path / packages.MANIFEST):
        return packages.model_in_nnpackage(path)
    if path.is_dir() and path.parent.name == MODELS and is_capture(path.parent.parent):
        return next((p for p in sorted(path.iterdir()) if p.suffix in model_suffixes()), path)
    if os.path.isfile(path / METADATA):
        return packages.model_in_export(path)
    for model_format in FORMATS.all.values():
        if path.suffix == model_format.weights_suffix and os.path.isfile(path):
            graph = path.with_suffix(model_format.suffix)
            if os.path.isfile(graph):
                return graph
    return path
