"""`cache`: what the cache holds, and removing what is no longer used."""

import contextlib
import re
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from edgegauge.envs.cache import remove
from edgegauge.envs.cache_lock import owning_cache
from edgegauge.envs.folders import cache_folder, environments_folder
from edgegauge.envs.host_lock import heavy_work
from edgegauge.errors import InputError

# The cache's folder may be shared with other things, so only these are ever removed.
KINDS = {
    "converted": "converted and repaired models",
    "hub": "models from the Hugging Face Hub",
    "zoo": "built-in models",
    "probe-models": "models that test for a backend",
    "staged": "models under the names that runtimes expect",
    "bundles": "models unpacked from .task files",
    "alone": "models for programs that take a folder",
    "facts": "what was read from models",
    "operators": "models' graphs",
    "references": "inputs and expected outputs",
    "logits": "language models' predictions and scores",
    "inputs": "inputs for makers' programs",
    "calls": "inputs of replays that were killed",
    "scratch": "runtimes' compiled kernels and tuning files",
    "backends": "which backends exist",
    "libraries": "runtimes' libraries for devices",
    "native": "the native worker",
    "zig": "the C compiler's own cache",
    "lab": "files of lab jobs",
}
KEY = re.compile("[0-9a-f]{24,64}")


class Usage(NamedTuple):
    name: str
    purpose: str
    entries: int
    bytes: int


class Entry(NamedTuple):
    paths: list[Path]
    bytes: int
    last_used: float


def cache_usage() -> list[Usage]:
    found = [
        Usage(kind, purpose, len(entries), sum(entry.bytes for entry in entries))
        for kind, purpose in KINDS.items()
        if (entries := _entries(kind))
    ]
    tools = [_entry([path]) for path in environments_folder().glob("*/")]
    if tools:
        purpose = f"from `edgegauge install`, in {environments_folder()}; never pruned"
        found.append(Usage("tools", purpose, len(tools), sum(tool.bytes for tool in tools)))
    return sorted(found, key=lambda usage: -usage.bytes)


def prune_cache(unused_seconds: float = 0) -> int:
    """Return the bytes removed. This waits until no command uses the cache or measures here."""
    removed = 0
    with owning_cache(), heavy_work():
        limit = time.time() - unused_seconds
        for entry in (entry for kind in KINDS for entry in _entries(kind)):
            if entry.last_used <= limit:
                try:
                    for path in entry.paths:
                        remove(path)
                except OSError as error:
                    raise InputError(
                        f"{error.filename} cannot be removed: {error.strerror}. Remove it by hand."
                    ) from None
                removed += entry.bytes
    return removed


def _entries(kind: str) -> list[Entry]:
    folder = cache_folder() / kind
    if kind == "zig":
        return [_entry([folder])] if (folder / "h").is_dir() else []
    by_key = defaultdict(list)
    for path in folder.glob("*"):
        if KEY.fullmatch(path.stem):
            by_key[path.stem].append(path)
    return [_entry(paths) for paths in by_key.values()]


def _entry(paths: list[Path]) -> Entry:
    size, last_used = 0, 0.0
    for path in (each for top in paths for each in (top, *top.rglob("*"))):
        # Another job may be replacing it.
        with contextlib.suppress(OSError):
            status = path.lstat()
            size += 0 if path.is_dir() else status.st_size
            last_used = max(last_used, status.st_mtime)
    return Entry(paths, size, last_used)
