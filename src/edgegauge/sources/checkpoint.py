"""A language model's checkpoint as the libraries get it, and the proof that its tensors load."""

import json
from collections.abc import Iterable
from pathlib import Path

from edgegauge import limits
from edgegauge.envs import tools
from edgegauge.envs.cache import cached, code_version, key_of, remove
from edgegauge.errors import InputError
from edgegauge.formats.llm.facts import read_json
from edgegauge.sources.model import Model
from edgegauge.sources.repository import OFFLINE
from edgegauge.targets.local import BOOT, execute_here
from edgegauge.worker.pytorch.weights import UNLOADED


def stage(files: Iterable[Path], folder: Path) -> None:
    """Link the files into a new folder, with nothing else in reach and no code named to run."""
    folder.mkdir()
    for path in files:
        if path.name.endswith("config.json"):
            settings = read_json(path)
            settings.pop("auto_map", None)
            (folder / path.name).write_text(json.dumps(settings))
        else:
            (folder / path.name).symlink_to(path)


def require_weights(name: str, checkpoint: Model) -> None:
    """Raise InputError unless every tensor of the model loads from the checkpoint.

    The reference and each converter would otherwise fill in random values of their own.
    """

    def check(folder: Path) -> None:
        stage((path for path, _ in checkpoint.digests), view := folder / "files")
        argv: list[str | Path] = [tools.LLM.python, "-I", BOOT, "check_checkpoint", view]
        with checkpoint.unchanged():
            finished = execute_here(argv, limits.CONVERT_SECONDS, folder, OFFLINE)
        remove(view)
        if finished.status != 0:
            _, marked, said = finished.stderr.rpartition(UNLOADED)
            cause = said.partition("\n")[0] if marked else f"loading it {finished.ending}"
            raise InputError(f"{name}: {cause.rstrip('.')}.")

    versions = tools.LLM.version("transformers"), code_version("worker/pytorch/weights.py")
    cached("facts", key_of(checkpoint.sha256, "weights load", versions), check)
