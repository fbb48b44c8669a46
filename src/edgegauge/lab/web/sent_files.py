"""The files of a form, with its archives opened, each under a plain name."""

import contextlib
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from starlette.datastructures import UploadFile

from edgegauge import limits
from edgegauge.errors import InputError

MAX_FILES = 1000
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# What file managers add to a folder or an archive by themselves.
LITTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"}


class SentFiles(contextlib.AbstractContextManager["SentFiles"]):
    """Their contents lie on this host under numbers, so that no name of theirs becomes a path."""

    def __init__(self, most_bytes: int) -> None:
        self._scratch, self._most_bytes, self._bytes = tempfile.TemporaryDirectory(), most_bytes, 0
        self.paths: dict[str, Path] = {}

    def __exit__(self, *details: object) -> None:
        self._scratch.cleanup()

    def add(self, folder: str, uploads: Iterable[object]) -> list[str]:
        """Keep them in `folder`, and return their names."""
        known = len(self.paths)
        for upload in uploads:
            if isinstance(upload, UploadFile) and upload.filename:
                try:
                    for name, size, content in self._opened(upload.filename, upload):
                        self._keep(folder, name, size, content)
                except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError):
                    raise InputError(
                        f"{upload.filename} is damaged, encrypted or no archive. Make it again."
                    ) from None
        return [*self.paths][known:]

    def _opened(self, name: str, upload: UploadFile) -> Iterator[tuple[str, int, IO[bytes]]]:
        if name.lower().endswith(".zip"):
            with zipfile.ZipFile(upload.file) as archive:
                for each in (each for each in archive.infolist() if not each.is_dir()):
                    yield each.filename, each.file_size, archive.open(each)
        elif name.lower().endswith(TARS):
            with tarfile.open(fileobj=upload.file, mode="r|*") as members:
                for member in (each for each in members if not each.isdir()):
                    if not (member.isfile() and (content := members.extractfile(member))):
                        raise InputError(f"{member.name} is a link. Pack the file itself.")
                    yield member.name, member.size, content
        else:
            yield name, upload.size or 0, upload.file

    def _keep(self, folder: str, name: str, size: int, content: IO[bytes]) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes or len(self.paths) >= MAX_FILES:
            raise InputError(
                f"unpacked, that is over {limits.describe_bytes(self._most_bytes)} or {MAX_FILES} "
                "files. Send less, or use `edgegauge run --lab`."
            )
        parts = PurePosixPath(name.replace("\\", "/")).parts
        if LITTER & {*parts} or not parts or parts[-1].startswith("._"):
            return
        if ".." in parts or "/" in parts:
            raise InputError(f"{name} lies outside its folder. Pack the folder that holds it.")
        if (place := "/".join([folder, *parts])) in self.paths:
            raise InputError(f"two of the files are named {name}. Rename one of them.")
        self.paths[place] = Path(self._scratch.name, str(len(self.paths)))
        with self.paths[place].open("wb") as file:
            shutil.copyfileobj(content, file)
