"""From what `--tokenizer` names to a file on this machine."""

import os
from pathlib import Path

from edgegauge.contract.hub.side_files import TOKENIZER
from edgegauge.errors import InputError
from edgegauge.sources import hub


def tokenizer_file(given: str | os.PathLike[str]) -> Path:
    """`given` is the file, its folder, or an address on the Hub."""
    if os.fspath(given).startswith(hub.PREFIX):
        repository, revision, name = hub.parse_address(os.fspath(given))
        name = name if name and name.endswith(".json") else str(Path(name or "", TOKENIZER))
        return hub.fetch(repository, revision, name)
    path = Path(os.path.expanduser(given))
    path = path / TOKENIZER if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"--tokenizer: {path} does not exist. Name a {TOKENIZER}, which transformers' "
            "save_pretrained() writes."
        )
    return path
