"""The operators of a model on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from edgegauge import limits
from edgegauge.envs.cache import cached, key_of
from edgegauge.errors import EdgegaugeError
from edgegauge.formats.graph import Operator
from edgegauge.sources.model import Model, readers_version
from edgegauge.targets.local import execute_module

FILE = "operators.json"


def operators_of(model: Model, shapes: Mapping[str, Sequence[int]]) -> list[Operator]:
    """With those shapes for its inputs. Empty for a format whose graph is not read."""
    if not model.format.list_operators:
        return []

    def read(folder: Path) -> None:
        arguments = [
            str(model.path),
            model.facts.format,
            msgspec.json.encode(shapes).decode(),
            FILE,
        ]
        finished = execute_module(
            "edgegauge.formats.operators", arguments, limits.READ_SECONDS, folder
        )
        model.require_unchanged()
        if finished.status != 0:
            raise EdgegaugeError(f"reading the graph {finished.ending}: {finished.stderr[-300:]}")

    folder = cached("operators", key_of(model.sha256, shapes, readers_version()), read)
    return msgspec.json.decode((folder / FILE).read_bytes(), type=list[Operator])
