"""MediaPipe's .task files: zip archives of .tflite models, and of further such archives."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from edgegauge import limits
from edgegauge.envs.cache import cached, key_of
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import InputError
from edgegauge.formats.tflite import TFLITE

SUFFIX = ".task"
# MediaPipe puts zeros first, so that the models are aligned in memory.
ZIP_START = re.compile(rb"\0{0,15}PK\x03\x04")
MEMBER = re.compile(r"(.*?\.task)/(.+)", re.IGNORECASE | re.DOTALL)
HEAD_BYTES = 32
MAX_FILES, MAX_NESTING = 64, 3
INDEX = "models.json"


def split_member(text: str) -> tuple[str, str | None]:
    """Split "hands.task/NAME" into the bundle and the name. Other text has no name."""
    match = MEMBER.fullmatch(text)
    return (match[1], match[2]) if match and not os.path.isdir(match[1]) else (text, None)


def is_bundle(path: Path) -> bool:
    if path.suffix.lower() != SUFFIX or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            match = ZIP_START.match(file.read(HEAD_BYTES))
    except OSError:
        return False
    return bool(match)


def models_in(path: Path, shown: str, member: str | None = None) -> dict[str, Path]:
    """Unpack it into the cache. Return each model's file by its name, or only that of `member`."""

    def unpack(folder: Path) -> None:
        try:
            found = dict(_Unpacker(folder, shown).unpack(path))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{shown} starts like a MediaPipe bundle, but is truncated or damaged ({error}). "
                "Download it again."
            ) from None
        except OSError as error:
            raise InputError(f"{shown} cannot be unpacked: {error.strerror or error}.") from None
        (folder / INDEX).write_text(json.dumps(found))

    folder = cached("bundles", key_of(sha256_of(path.absolute())), unpack)
    places: dict[str, str] = json.loads((folder / INDEX).read_text())
    if not places:
        raise InputError(f"{shown} is a MediaPipe bundle without a .tflite model. Name a model.")
    models = {_short_name(place, places): folder / file for place, file in places.items()}
    if member is None:
        return models
    if (name := member.removesuffix(TFLITE.suffix)) not in models:
        raise InputError(f'{shown} holds no model "{member}". Choose from {", ".join(models)}.')
    return {name: models[name]}


def _short_name(place: str, places: dict[str, str]) -> str:
    """Return the last part of its place in the bundle, unless another model ends the same."""
    last = place.rpartition("/")[2]
    return last if sum(other.rpartition("/")[2] == last for other in places) == 1 else place


class _Unpacker:
    """Files get numbers for names, so that no name in an archive decides where one is written."""

    def __init__(self, folder: Path, shown: str) -> None:
        self._folder, self._shown = folder, shown
        self._files = self._bytes = 0

    def unpack(self, path: Path, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
        """Yield each model's place in the bundle, and its file's name."""
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as source:
                    head = source.read(HEAD_BYTES)
                    is_model = TFLITE.recognises(head) or entry.filename.endswith(TFLITE.suffix)
                    if entry.filename.startswith("__MACOSX/") or not (
                        is_model or ZIP_START.match(head)
                    ):
                        continue
                    file = self._new_file(entry.file_size, len(parents))
                    with file.open("wb") as destination:
                        destination.write(head)
                        # zipfile gives no more than the size that the entry states.
                        while block := source.read(limits.MIB):
                            destination.write(block)
                name = "".join(filter(str.isprintable, entry.filename))
                place = (*parents, str(PurePosixPath(name or file.name).with_suffix("")))
                if is_model:
                    yield "/".join(place), file.name
                else:
                    yield from self.unpack(file, place)
                    file.unlink()

    def _new_file(self, size: int, nesting: int) -> Path:
        self._files += 1
        self._bytes += size
        if self._files > MAX_FILES or self._bytes > limits.MODEL_BYTES or nesting > MAX_NESTING:
            raise InputError(
                f"{self._shown} is past the limits for a bundle: {MAX_FILES} models, "
                f"{limits.describe_bytes(limits.MODEL_BYTES)} and {MAX_NESTING} levels of bundles "
                "in it. Unpack it as a zip archive, and name a model."
            )
        return self._folder / f"{self._files}{TFLITE.suffix}"
