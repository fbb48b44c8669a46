"""From what the user typed (a path, `zoo:NAME` or `hf://OWNER/REPO/FILE`) to a model."""

import os
from dataclasses import dataclass
from pathlib import Path

from edgegauge.sources import hub, zoo
from edgegauge.sources.model import Model, read_model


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
    return Source(shown, Path(shown).name, read_model(path, signature))


def _graph_file(path: Path) -> Path:
    """An ncnn model is two files, and either may be named."""
    if path.suffix == ".bin" and path.is_file() and path.with_suffix(".param").is_file():
        return path.with_suffix(".param")
    return path
