"""Files on a target. On this machine they stay where they are; elsewhere each is pushed once."""

import contextlib
import errno
import hashlib
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from edgegauge import limits
from edgegauge.envs.cache import CHECKSUMS, cached, key_of, write_checksums
from edgegauge.envs.hashing import sha256_of
from edgegauge.errors import DeviceFullError, InputError, TargetError
from edgegauge.worker.protocol import Frame

CHUNK_BYTES = 4 * limits.MIB
FULL = (errno.ENOSPC, errno.EDQUOT)


class Store:
    pushed_bytes = 0

    def __init__(self) -> None:
        self._scratch: dict[str, Path] = {}

    def push(self, path: Path, companions: Sequence[str] = ()) -> str:
        """Makes a file, and those named relative to it, readable there. Returns its path there."""
        return str(path.absolute())

    def keep(self, content: bytes) -> str | None:
        """A file there with that content; None where sending it each time is as good."""
        return None

    def pull(self, path: str) -> bytes | None:
        """Takes a file's content from the target and removes it there. None if there is none."""
        try:
            content = Path(path).read_bytes()
        except FileNotFoundError:
            return None
        os.remove(path)
        return content

    def fetch(self, path: str) -> Path | None:
        """Return a file of the target's as one on the host. None if it cannot be read."""
        return Path(path)

    def scratch_folder(self, key: str) -> str:
        """A folder on the target that is kept for the next worker with the same key."""
        if key not in self._scratch:
            self._scratch[key] = folder = cached("scratch", key, lambda folder: None)
            # Runtimes change it from here on. If this process is killed, it will start empty.
            folder.with_suffix(CHECKSUMS).unlink(missing_ok=True)
        return str(self._scratch[key])

    def close(self) -> None:
        for folder in self._scratch.values():
            with contextlib.suppress(OSError):
                write_checksums(folder)


class RemoteStore(Store):
    def __init__(self, request: Callable[[Frame], Frame], target: str, folder: str) -> None:
        super().__init__()
        self._request, self._target, self._folder = request, target, folder
        self._present: set[str] = set()

    def push(self, path: Path, companions: Sequence[str] = ()) -> str:
        files = {name: path.parent / name for name in (path.name, *companions)}
        digests = {name: sha256_of(file) for name, file in files.items()}
        key = key_of(list(digests.items()))
        for name, file in files.items():
            with file.open("rb") as content:
                place, size = f"{self._folder}/files/{key}/{name}", file.stat().st_size
                self._provide(place, content, size, digests[name])
        return f"{self._folder}/files/{key}/{path.name}"

    def keep(self, content: bytes) -> str | None:
        path = f"{self._folder}/inputs/{hashlib.sha256(content).hexdigest()[:24]}"
        try:
            self._provide(path, io.BytesIO(content), len(content))
        except DeviceFullError:
            return None
        return path

    def pull(self, path: str) -> bytes | None:
        reply = self._request(Frame(command="get", path=path))
        return None if reply.get("error") else reply.body

    def fetch(self, path: str) -> Path | None:
        if (content := self.pull(path)) is None:
            return None
        # Pulling removes it, and the next worker would make it again.
        self._present.discard(path)
        self._provide(path, io.BytesIO(content), len(content))
        name, key = os.path.basename(path), key_of(hashlib.sha256(content).digest())
        return cached("fetched", key, lambda folder: (folder / name).write_bytes(content)) / name

    def scratch_folder(self, key: str) -> str:
        folder = f"{self._folder}/scratch/{key}"
        self._provide(f"{folder}/.kept", io.BytesIO(), 0)
        return folder

    def _provide(self, path: str, content: IO[bytes], size: int, digest: str = "") -> None:
        if path in self._present:
            return
        # A power cut can leave a file short even after its rename.
        if self._request(Frame(command="size", path=path)).integer("size") != size:
            sent = hashlib.sha256()
            for offset in range(0, max(size, 1), CHUNK_BYTES):
                chunk, last = content.read(CHUNK_BYTES), offset + CHUNK_BYTES >= size
                sent.update(chunk)
                if last and digest not in ("", sent.hexdigest()):
                    raise InputError(
                        f"{os.path.basename(path)} changed while it was sent to {self._target}. "
                        "Run again when nothing writes to it."
                    )
                reply = self._request(
                    Frame(chunk, command="put", path=path, offset=offset, last=last)
                )
                if reply.get("error"):
                    raise self._refusal(reply, path, size)
                self.pushed_bytes += len(chunk)
        self._present.add(path)

    def _refusal(self, reply: Frame, path: str, size: int) -> TargetError:
        if reply.integer("errno") not in FULL:
            return TargetError(f"{path} cannot be written on {self._target}: {reply['reason']}.")
        return DeviceFullError(
            f"{self._target} has no space left for {os.path.basename(path)} "
            f"({limits.describe_bytes(size)}). Free some, or run "
            f"`edgegauge clean --target {self._target}`"
        )
