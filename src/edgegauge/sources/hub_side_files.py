"""Finds the Hugging Face side files of a model: on disk, on the Hub, or from our own export."""

import json
import os
from functools import partial
from pathlib import Path, PurePosixPath

from edgegauge.contract.hub.reading import add_side_files
from edgegauge.contract.hub.side_files import SideFiles, UnusableError
from edgegauge.data.labelled.files import is_allowed
from edgegauge.errors import InputError
from edgegauge.formats.facts import Facts
from edgegauge.sources import hub
from edgegauge.worker.pytorch.side_files import PROBLEMS

# A repository keeps its conversions in these, and their settings one level up.
SUBFOLDERS = ("onnx", "openvino")


def read_side_files(text: str, path: Path, facts: Facts, *, is_own_export: bool) -> list[str]:
    """Add what they declare to `facts`, and return warnings. `text` is what the user typed."""
    # Another description, e.g. that of an export, has been read already.
    if facts.side_files and not is_own_export:
        return []
    problems = []
    if is_own_export:
        files = SideFiles(partial(_existing, path.parent), is_own_export=True)
        if listed := _existing(path.parent, PROBLEMS):
            problems = json.loads(listed.read_bytes())
    elif text.startswith(hub.PREFIX):
        files = SideFiles(partial(_on_hub, text))
    else:
        files = SideFiles(partial(_on_disk, Path(os.path.abspath(path)).parent))
    problems += add_side_files(facts, files)
    if not is_own_export:
        facts.side_files += (str(each.absolute()) for each in files.found)
    return [
        f"{Path(text).name}: {problem}. What that would say of the model stays unknown. Get the "
        "model's own files again, or state the facts with --contract."
        for problem in problems
    ]


def _existing(folder: Path, name: str) -> Path | None:
    return folder / name if os.path.isfile(folder / name) else None


def _on_disk(folder: Path, name: str) -> Path | None:
    for each in [folder, folder.parent] if folder.name in SUBFOLDERS else [folder]:
        if (found := _existing(each, name)) and is_allowed(found):
            return found
    return None


def _on_hub(address: str, name: str) -> Path | None:
    repository, revision, file = hub.parse_address(address)
    folder = PurePosixPath(file or "").parent
    for each in [folder, folder.parent] if folder.name in SUBFOLDERS else [folder]:
        try:
            if found := hub.fetch_if_present(repository, revision, str(each / name)):
                return found
        except InputError:
            # The model runs without it, e.g. from the cache with no network.
            raise UnusableError(f"{name} could not be downloaded") from None
    return None
