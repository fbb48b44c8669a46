"""The saved records in a list, without reading their samples."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from edgegauge.report.text import Column, Page, first_few

MAX_MODELS_NAMED = 2


class _Named(msgspec.Struct):
    name: str


class _Placed(msgspec.Struct):
    target: str


class _Outline(msgspec.Struct):
    kind: str = "unreadable"
    created: str = ""
    models: list[_Named] = []
    rows: list[_Placed] = []


def write_listing(page: Page, paths: Sequence[Path]) -> None:
    if not paths:
        page.say("No record has been saved yet. Try `edgegauge run zoo:mobilenet_v2`.")
        return
    found = list(map(_outline, paths))
    page.table(
        [
            Column("record", [path.stem for path in paths]),
            Column("kind", [each.kind for each in found]),
            Column("made, UTC", [each.created[:16].replace("T", " ") for each in found]),
            Column("rows", [str(len(each.rows)) for each in found], numeric=True),
            Column("targets", [_some([row.target for row in each.rows]) for each in found]),
            Column("models", [_some([model.name for model in each.models]) for each in found]),
        ]
    )
    page.gap()
    page.say(f"They are in {paths[0].parent}, and `latest` names the first.", "dim")


def _outline(path: Path) -> _Outline:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Outline)
    except (OSError, msgspec.DecodeError):
        return _Outline()


def _some(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), MAX_MODELS_NAMED)
