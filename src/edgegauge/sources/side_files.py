"""The metadata.yaml that Ultralytics writes beside an exported model."""

import os
from pathlib import Path

from edgegauge import limits
from edgegauge.data.labelled.files import is_allowed
from edgegauge.files.guard import note_read
from edgegauge.formats import ultralytics
from edgegauge.formats.facts import Facts

METADATA = "metadata.yaml"
# A Paddle export has its graph in this folder, and its metadata one level up.
PADDLE_FOLDER = "inference_model"


def add_side_files(model: Path, facts: Facts) -> list[str]:
    """Add what they state to the facts. Return a warning for each file that cannot be used."""
    import yaml

    folder = model.absolute().parent
    places = [folder, folder.parent] if folder.name == PADDLE_FOLDER else [folder]
    path = next((each / METADATA for each in places if os.path.isfile(each / METADATA)), None)
    # What a model says of itself cannot have been mixed up with another's.
    if path is None or facts.declared.task.name or not is_allowed(str(path)):
        return []
    note_read(path)
    try:
        with path.open("rb") as file:
            described = yaml.safe_load(file.read(limits.MIB))
    except (OSError, yaml.YAMLError, ValueError, RecursionError):
        return [_unused(model, "it cannot be read as YAML")]
    if not isinstance(described, dict) or not ultralytics.is_description(described):
        return []
    if _has_nested_values(described):
        return [_unused(model, "its names or its task are not plain text")]
    if mismatch := ultralytics.find_mismatch(facts, described):
        return [_unused(model, mismatch)]
    ultralytics.add_to(facts, described, METADATA)
    facts.side_files.append(str(path))
    return []


def _has_nested_values(described: dict[str, object]) -> bool:
    """YAML's aliases can nest a few lines into gigabytes of text."""
    names = described["names"]
    texts = [described.get("task"), described.get("description")]
    if isinstance(names, dict | list):
        texts += names.values() if isinstance(names, dict) else names
    return any(isinstance(each, dict | list | set) for each in texts)


def _unused(model: Path, cause: str) -> str:
    return (
        f"The {METADATA} beside {model.name} was not used: {cause}. Export the model again into "
        "a folder of its own, or describe it with --contract."
    )
