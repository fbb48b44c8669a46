"""The sample files under a folder."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from edgegauge import limits
from edgegauge.data.labelled.dataset import Dataset
from edgegauge.data.tensor_files import SUFFIXES
from edgegauge.errors import InputError
from edgegauge.files.manifest import written_names

SAMPLE_SUFFIXES = (
    *" ".join(SUFFIXES[kind] for kind in ("image", "audio", "raw")).split(),
    ".npy",
    ".pb",
)
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
SPLIT = re.compile(f"({'|'.join(sorted(SPLITS))})[0-9]*")
PARTS_OF_A_SET = {"images", "imgs", "jpegimages", "labels", "masks", "annotations", *SPLITS}
# In Speech Commands, it holds noise for training, and is no class.
NOISE_FOLDER = "_background_noise_"
# What archivers and file managers leave behind.
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir")
# Where the list is someone else's, it may name no file outside this folder.
CONFINED_TO: ContextVar[Path | None] = ContextVar("confined_to", default=None)


def is_sample_name(text: str) -> bool:
    return text.lower().endswith(SAMPLE_SUFFIXES)


def is_image_name(text: str) -> bool:
    return text.lower().endswith(tuple(SUFFIXES["image"].split()))


def is_audio_name(text: str) -> bool:
    return text.lower().endswith(tuple(SUFFIXES["audio"].split()))


def subfolders(folder: Path) -> dict[str, Path]:
    """By their names in lower case."""
    return {path.name.lower(): path for path in visible(folder) if path.is_dir()}


def held_out(folder: Path) -> Path:
    """Its validation or test split, if it has splits."""
    inside = subfolders(folder)
    splits = (
        path
        for start in ("val", "test")
        for n, path in inside.items()
        if n.startswith(start) and SPLIT.fullmatch(n)
    )
    return next(splits, folder)


def visible(folder: Path) -> list[Path]:
    return [folder / name for name in _visible_names(folder, os.listdir(folder))]


def walk(folder: Path) -> Iterator[str]:
    """Paths relative to it, in order. Links to folders are followed, each once."""
    seen, count = set(), 0
    for root, folders, names in os.walk(folder, followlinks=True):
        real, count = os.path.realpath(root), count + len(names)
        if count > limits.DATA_SAMPLES:
            raise InputError(
                f"{folder} holds over {limits.DATA_SAMPLES} files. Name a smaller folder."
            )
        folders[:] = [] if real in seen else _visible_names(root, folders)
        if real not in seen:
            seen.add(real)
            place = os.path.relpath(root, folder)
            yield from (os.path.normpath(f"{place}/{n}") for n in _visible_names(root, names))


def folder_per_class(folder: Path) -> Dataset | None:
    """Classes take turns, so that `--limit` meets them all."""
    classes = {path.name: list(walk(path)) for path in visible(folder) if path.is_dir()}
    classes = {
        name: files
        for name, files in classes.items()
        if name != NOISE_FOLDER and (not name.startswith("_") or any(map(is_sample_name, files)))
    }
    if len(classes) > 1 and {name.lower() for name in classes} <= SPLITS:
        raise InputError(
            f"{folder} holds the splits {', '.join(classes)}. Name one of them with --data."
        )
    if len(classes) > 1 and {name.lower() for name in classes} <= PARTS_OF_A_SET:
        raise InputError(
            f"{folder} holds {', '.join(classes)}, which are parts of a detection or segmentation "
            "set, and no classes. Name a folder of class folders, a label list or a COCO file."
        )
    if not any(is_sample_name(name) for files in classes.values() for name in files):
        return None
    turns = zip_longest(*([(label, name) for name in files] for label, files in classes.items()))
    pairs = [pair for turn in turns for pair in turn if pair]
    names = [f"{label}/{name}" for label, name in pairs]
    paths: list[str | None] = [os.path.join(folder, name) for name in names]
    return Dataset(str(folder), len(names), {"folder": [label for label, _ in pairs]}, names, paths)


class Finder:
    """A list's names may come from Windows or another machine, or lack a folder or a suffix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find(self, name: str) -> str | None:
        name = name.replace("\\", "/")
        if os.path.isfile(path := os.path.join(self._folder, name)) and is_allowed(path):
            return path
        parts = plain(name).split("/")
        rivals = [(path, plain(path).split("/")[:-1]) for path in self._by_name.get(parts[-1], ())]
        # The folders that both name must agree.
        matches = [
            path
            for path, folders in rivals
            if all(
                a == b
                for a, b in zip(folders[::-1], parts[-2::-1], strict=False)
                if b not in (".", "..")
            )
        ]
        if len(matches) > 1:
            raise InputError(
                f'"{name}" may be {matches[0]} or {matches[1]}. Name its folder with --images.'
            )
        return os.path.join(self._folder, matches[0]) if matches else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in filter(is_sample_name, walk(self._folder) if is_allowed(self._folder) else ()):
            name = plain(os.path.basename(path))
            for key in (name, name.rpartition(".")[0]):
                index.setdefault(key, []).append(path)
        return index


def is_allowed(path: str | Path) -> bool:
    home = CONFINED_TO.get()
    return home is None or Path(path).resolve().is_relative_to(home)


def plain(name: str) -> str:
    """Return the name without what file systems ignore: letter case, and how accents are coded."""
    return unicodedata.normalize("NFKC", name).casefold()


def _visible_names(folder: str | Path, names: list[str]) -> list[str]:
    passed_over = {*LITTER, *written_names(folder)}
    return sorted(name for name in names if not name.startswith(".") and name not in passed_over)
