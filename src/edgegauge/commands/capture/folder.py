"""Makes a capture's folder, and keeps its capture.json."""

import contextlib
import datetime
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import edgegauge
from edgegauge import limits
from edgegauge.data.capture.lines import FORMAT, MANIFEST
from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_size
from edgegauge.recorder.destination import Destination

Ending = Literal["finished", "failed", "interrupted"]


class CaptureFolder:
    """A new capture, from before its program starts until that has ended."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        max_size: int | str | None,
        command: Sequence[str] | None,
    ) -> None:
        """Raises InputError unless the folder is new or empty, and can be written."""
        size = parse_size("--max-size", max_size)
        max_bytes = limits.CAPTURE_BYTES if size is None else size
        self.shown = os.path.expanduser(path)
        if not self.shown:
            raise InputError("the capture's folder has no name. Name a new or empty folder.")
        self.destination = Destination(self.shown, max_bytes)
        self.path = Path(self.destination.folder)
        self._header = {
            "format": FORMAT,
            "edgegauge": edgegauge.__version__,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "command": command and list(command),
            "max_bytes": max_bytes,
            "run_ns": None,
            "ending": None,
            "exit_status": None,
        }
        # Each folder that was made here, the outermost first.
        self._made: list[Path] = []
        try:
            self._create()
        except OSError as error:
            self.discard()
            raise InputError(
                f"{self.shown} cannot be written: {error.strerror}. Name another folder."
            ) from None

    def finish(self, run_ns: int, ending: Ending, exit_status: int | None) -> list[str]:
        """End the recording in every process, and return the notes that they left."""
        try:
            notes = sorted(os.listdir(self.destination.notes))
        except OSError:
            notes = []
        shutil.rmtree(self.destination.notes, ignore_errors=True)
        self._header |= {"run_ns": run_ns, "ending": ending, "exit_status": exit_status}
        # If this fails the first header stays, and the calls can still be read.
        with contextlib.suppress(OSError):
            self._write_header()
        return notes

    def discard(self) -> None:
        """Remove what was made for a program that never started."""
        if Path(self.destination.notes) in self._made:
            (self.path / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self.destination.notes, ignore_errors=True)
        for folder in reversed(self._made):
            with contextlib.suppress(OSError):
                folder.rmdir()

    def _remove_if_blank(self) -> None:
        """Make room for another try where the last one ended without recording anything."""
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            folders = [Path(self.destination.calls), Path(self.destination.models)]
            is_bare = {*self.path.iterdir()} == {self.path / MANIFEST, *folders}
            is_blank = is_bare and not any(any(each.iterdir()) for each in folders)
            if is_blank and json.loads((self.path / MANIFEST).read_bytes())["ending"]:
                for folder in folders:
                    folder.rmdir()
                (self.path / MANIFEST).unlink()

    def _create(self) -> None:
        self._remove_if_blank()
        if os.path.lexists(self.path) and (not self.path.is_dir() or any(self.path.iterdir())):
            state = "is not empty" if self.path.is_dir() else "is not a folder"
            raise InputError(
                f"{self.shown} {state}, and a capture replaces nothing. Name a new or empty folder."
            )
        for folder in (*reversed(self.path.parents), self.path):
            if not folder.exists():
                folder.mkdir(0o700 if folder == self.path else 0o777)
                self._made.append(folder)
        # These are private even in a folder that was already there.
        for name in (self.destination.notes, self.destination.calls, self.destination.models):
            os.mkdir(name, 0o700)
            self._made.append(Path(name))
        self._write_header()
        # Removed with the notes, which leaves room for the last header on a disk that has filled.
        shutil.copyfile(self.path / MANIFEST, Path(self.destination.notes, MANIFEST))

    def _write_header(self) -> None:
        partial = self.path / f".{MANIFEST}"
        try:
            partial.touch(0o600)
            partial.write_text(json.dumps(self._header, indent=1) + "\n")
            partial.replace(self.path / MANIFEST)
        finally:
            partial.unlink(missing_ok=True)
