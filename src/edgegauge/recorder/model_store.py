"""Copies each distinct model into the capture once, whichever processes open it."""

from __future__ import annotations

import contextlib
import fcntl
import io
import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, Union

from .calls import UnrecordableError
from .destination import Destination
from .onnx_weights import external_files

# A model's file, or its content.
Source = Union[Path, bytes]

NAMELESS = "model"
LONGEST_NAME = 100
COMPARED_BYTES = 1024 * 1024
# What a FlatBuffer has in its bytes 4 to 8.
IDENTIFIERS = {b"ORTM": ".ort", b"TFL3": ".tflite"}
# In a companion's name, the stem of the model's own file. No real name has a NUL.
STEM = "\0"


def as_source(model: str | os.PathLike[str] | bytes) -> Source:
    return Path(model) if isinstance(model, (str, os.PathLike)) else bytes(model)


def flatbuffer_suffix(source: Source) -> str | None:
    with _open(source) as file:
        return IDENTIFIERS.get(file.read(8)[4:])


class ModelStore:
    """Each method returns the copy's path, as NAME/FILE.

    A model is copied when it is loaded, since the program may then delete or replace the file.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._folder = Path(destination.models)

    def keep_file(self, source: Source, weights_folder: Path | None = None) -> str:
        """Keep a .tflite or .ort model, or an .onnx one with its external weights."""
        stem = source.stem if isinstance(source, Path) else NAMELESS
        if suffix := flatbuffer_suffix(source):
            return self._keep(stem, suffix, source, {})
        folders = [source.parent, source.resolve().parent] if isinstance(source, Path) else [Path()]
        folders = [weights_folder, *folders] if weights_folder else folders
        weights = {name: _find_weights(name, folders) for name in external_files(source)}
        return self._keep(stem, ".onnx", source, weights)

    def keep_ir(self, xml: Path, stem: str) -> str:
        """Keep an OpenVINO model, whose weights are found by the name of its .xml file."""
        weights = xml.with_suffix(".bin")
        return self._keep(stem, ".xml", xml, {f"{STEM}.bin": weights if weights.exists() else b""})

    @contextlib.contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        """A folder on the capture's disk, which is as private as the capture."""
        folder = tempfile.mkdtemp(dir=self._destination.notes)
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _keep(self, stem: str, suffix: str, main: Source, companions: Mapping[str, Source]) -> str:
        files = {STEM + suffix: main, **companions}
        with self.scratch_folder() as scratch, _locked(self._folder):
            for kept in sorted(self._folder.glob(f"*/*{suffix}")):
                paths = {name: kept.parent / name.replace(STEM, kept.stem) for name in files}
                if all(_is_same(source, paths[name]) for name, source in files.items()):
                    return f"{kept.parent.name}/{kept.name}"
            stem = re.sub(r"[^\w.-]", "_", stem, flags=re.ASCII).strip(".-")[:LONGEST_NAME]
            stem = stem or NAMELESS
            for name, source in files.items():
                _copy(source, scratch / name.replace(STEM, stem))
            names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            name = next(name for name in names if not (self._folder / name).exists())
            # So that a crash leaves no half of a model.
            scratch.rename(self._folder / name)
            return f"{name}/{stem}{suffix}"


def _find_weights(name: str, folders: list[Path]) -> Path:
    if os.path.isabs(name) or ".." in Path(name).parts:
        raise UnrecordableError("the model's external weights lie outside its folder")
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise UnrecordableError("the model's external weights are not in a file beside it")


def _open(source: Source) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    # Reading a pipe a second time would wait for ever.
    if not source.is_file():
        raise UnrecordableError(
            "the model's file is gone; keep it, or load the model inside the capture"
        )
    return source.open("rb")


def _copy(source: Source, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, bytes):
        copy.write_bytes(source)
    else:
        shutil.copyfile(source, copy)


def _is_same(source: Source, kept: Path) -> bool:
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    if not kept.is_file() or kept.stat().st_size != size:
        return False
    with _open(source) as one, _open(kept) as other:
        while piece := one.read(COMPARED_BYTES):
            if piece != other.read(COMPARED_BYTES):
                return False
    return True


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no locks. At worst a model is then kept twice.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # Closing would not release it if another thread has forked meanwhile.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
