"""The hidden file in an output folder that says which files edgegauge wrote there."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

MANIFEST = ".edgegauge.json"


class Origin(msgspec.Struct, frozen=True):
    """The model that files were made from."""

    name: str
    # A hash of where its file lies, since the folder may be sent to others.
    place: str
    sha256: str

    def is_same_model(self, other: "Origin") -> bool:
        """A model stays the same one when it is moved, or trained again in its place."""
        return self.place == other.place or self.sha256 == other.sha256

    def as_other_than(self, other: "Origin") -> str:
        """Describe this model to a user who is working on the other."""
        if self.name == other.name:
            return f"another model that is also named {self.name}, but lies elsewhere and differs"
        return f"another model, {self.name}"


class Entry(msgspec.Struct, frozen=True):
    """A file or a folder directly in the output folder."""

    name: str
    flag: str
    origin: Origin
    # Each file's SHA-256, by its path within the entry. A lone file has the path ".".
    files: dict[str, str]


def read_manifest(folder: Path) -> list[Entry]:
    """Return the entries that still exist. A damaged manifest vouches for nothing."""
    try:
        entries = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=list[Entry])
        present = set(os.listdir(folder))
    except (OSError, msgspec.DecodeError):
        return []
    return [entry for entry in entries if entry.name in present]


def written_names(folder: str | Path) -> set[str]:
    """Return what a search for samples must pass over, since edgegauge itself put it there."""
    return {entry.name for entry in read_manifest(Path(folder))}


def files_in(entry: Path) -> Iterator[str]:
    """Yield the paths within a file or a folder. A link counts as a file, and is not followed."""
    if entry.is_dir() and not entry.is_symlink():
        for child in entry.iterdir():
            yield from (os.path.normpath(f"{child.name}/{name}") for name in files_in(child))
    elif os.path.lexists(entry):
        yield "."


def checksum(path: Path) -> str | None:
    """None for what edgegauge never writes, e.g. a link."""
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
