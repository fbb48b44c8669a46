"""The operators of a model on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from edgegauge.envs.cache import cached, key_of
from edgegauge.formats.graph import Operator
from edgegauge.sources.model import Model, readers_version
from edgegauge.targets.local import run_module

FILE = "operators.json"


def operators_of(model: Model, shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    """With those shapes for its inputs. Empty for a format whose graph is not read."""
    if not model.format.list_operators:
        return []

    def read(folder: Path) -> None:
        arguments = model.path, model.facts.format, msgspec.json.encode(shapes).decode(), FILE
        with model.unchanged():
            run_module("reading the graph", "edgegauge.formats.operators", arguments, folder)

    folder = cached("operators", key_of(model.sha256, shapes, readers_version()), read)
    return msgspec.json.decode((folder / FILE).read_bytes(), type=list[Operator])
