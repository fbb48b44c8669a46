"""Writes into a folder of the user's: whole or not at all, and over nothing but our own files.

New entries are made in a hidden draft and then renamed into place. An earlier entry is replaced
only if the manifest lists it, its files are as they were written, and the command does not read
them. Files that the user has added to it stay.
"""

import contextlib
import fcntl
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from edgegauge.errors import InputError
from edgegauge.files.guard import read_among, reports_in
from edgegauge.files.manifest import MANIFEST, Entry, Origin, checksum, files_in, read_manifest
from edgegauge.files.swapping import swap

DRAFT_PREFIX = ".edgegauge-draft-"
# Puts files or folders into the empty folder that it is given.
Fill = Callable[[Path], None]


@dataclass
class Written:
    # Where each entry is, by the name that `fill` gave it.
    paths: dict[str, Path] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    # The one that names it, e.g. "--export". Several flags may share a folder.
    flag: str

    def require_room(self, *patterns: str) -> None:
        """Raise InputError unless `replace_all` can write entries with such names."""
        try:
            entries = read_manifest(self.path)
            ours = {entry.name for entry in entries if entry.flag == self.flag}
            for report, flag in reports_in(self.path).items():
                if any(fnmatchcase(str(report), each) for each in patterns):
                    raise InputError(
                        f"{self.flag} and {flag} both write {self.path / report}. Give the "
                        "report another name."
                    )
            for name in sorted(os.listdir(self.path)):
                is_needed = name in ours or any(fnmatchcase(name, each) for each in patterns)
                if is_needed and (obstacle := self._obstacle(name, entries)):
                    raise InputError(
                        f"{self.flag}: {obstacle}, and would be lost. Name another folder."
                    )
        except OSError as error:
            raise InputError(
                f"{self.flag}: {error.filename} cannot be read: {error.strerror}. Name another "
                "folder."
            ) from None

    def add(self, fill: Fill, origin: Origin, keep: Collection[str] = ()) -> Written:
        """Write entries that stand alone. Other models' entries stay, as do those in `keep`."""
        with self._draft(fill) as draft:
            entries, written = read_manifest(self.path), Written()

            def obstacle(name: str) -> str | None:
                others = [
                    e.origin
                    for e in entries
                    if e.name == name and not e.origin.is_same_model(origin)
                ]
                if others:
                    return f"{self.path / name} was made from {others[0].as_other_than(origin)}"
                return self._obstacle(name, entries)

            new = self._choose_names(draft, origin, obstacle, keep, written)
            for entry in new:
                earlier = [each for each in entries if each.name == entry.name]
                if earlier and entry.files not in [each.files for each in earlier]:
                    written.warnings.append(
                        f"{self.flag}: {self.path / entry.name} held other files made from "
                        f"{earlier[0].origin.name}, which were replaced."
                    )
            self._commit(draft, entries, new, set())
        return written

    def replace_all(self, fill: Fill, origin: Origin) -> Written:
        """Write entries that belong together, in place of all that this flag wrote before."""
        with self._draft(fill) as draft:
            entries, written = read_manifest(self.path), Written()
            new = self._choose_names(
                draft, origin, lambda name: self._obstacle(name, entries), (), written
            )
            earlier = [
                e for e in entries if e.flag == self.flag and not self._obstacle(e.name, entries)
            ]
            outdated = {entry.name for entry in earlier}
            if others := [e.origin for e in earlier if not e.origin.is_same_model(origin)]:
                written.warnings.append(
                    f"{self.flag}: {self.path} held the files of "
                    f"{others[0].as_other_than(origin)}, which were replaced."
                )
            elif gone := outdated - {entry.name for entry in new}:
                written.warnings.append(
                    f"{self.flag}: {', '.join(sorted(gone))} in {self.path} came from an earlier "
                    "run, and was removed."
                )
            self._commit(draft, entries, new, outdated)
        return written

    @contextlib.contextmanager
    def _draft(self, fill: Fill) -> Iterator[Path]:
        """A draft never holds the only copy of a user's file, so it can always be removed."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            descriptor = os.open(self.path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            # Some network file systems have no locks. A draft there may be another job's.
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                for abandoned in self.path.glob(f"{DRAFT_PREFIX}*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
            draft = Path(tempfile.mkdtemp(prefix=DRAFT_PREFIX, dir=self.path))
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            for part in ("filled", "new", "rest"):
                (draft / part).mkdir()
            fill(draft / "filled")
            for name in files_in(draft / "filled"):
                _flush(draft / "filled" / name)
            yield draft

    def _choose_names(
        self,
        draft: Path,
        origin: Origin,
        obstacle: Callable[[str], str | None],
        keep: Collection[str],
        written: Written,
    ) -> list[Entry]:
        """Give each new entry its own name, or a numbered one if something is in the way."""
        new: list[Entry] = []
        for made in sorted((draft / "filled").iterdir()):
            files = {name: checksum(made / name) or "" for name in files_in(made)}
            taken, reasons = {*keep, *(entry.name for entry in new)}, []
            for name in (name for name in _numbered(made) if name not in taken):
                if not (reason := obstacle(name) or self._collision(name, files)):
                    break
                reasons.append(reason)
            if reasons:
                written.warnings.append(
                    f"{self.flag}: {reasons[0]}, so the new files are in {self.path / name}."
                )
            made.rename(draft / "new" / name)
            written.paths[made.name] = self.path / name
            new.append(Entry(name, self.flag, origin, files))
        return new

    def _obstacle(self, name: str, entries: Sequence[Entry]) -> str | None:
        """Say why the entry of this name must not be replaced, if it must not."""
        path, versions = self.path / name, [each for each in entries if each.name == name]
        present = list(files_in(path))
        if read := read_among(path / file for file in present):
            return f"{read} is also an input"
        is_ours = versions and all(each.flag == self.flag for each in versions)
        if present and (not is_ours or path.is_symlink()):
            return f"{path} was not written by {self.flag}"
        for file in present:
            digests = [each.files[file] for each in versions if file in each.files]
            if digests and checksum(path / file) not in digests:
                return f"{path / file} has been changed since it was written"
        return None

    def _collision(self, name: str, files: Collection[str]) -> str | None:
        """Say which report, or which file that the user added, has the name of a new file."""
        for report, flag in reports_in(self.path / name).items():
            if str(report) in (".", *files):
                return f"{flag} writes {self.path / name / report}"
        for file in self._added_files(name, read_manifest(self.path)):
            if file in files or "." in files or file == ".":
                return f"{self.path / name / file} was not written by {self.flag}"
        return None

    def _added_files(self, name: str, entries: Sequence[Entry]) -> list[str]:
        ours = {file for entry in entries if entry.name == name for file in entry.files}
        return [file for file in files_in(self.path / name) if file not in ours]

    def _commit(
        self, draft: Path, entries: Sequence[Entry], new: Sequence[Entry], outdated: set[str]
    ) -> None:
        """All outdated entries leave before a new one comes, so the two are never seen together."""
        names = [entry.name for entry in new]
        moves = [(self.path / name, draft / "rest" / name) for name in sorted(outdated)]
        moves += ((self.path / name, draft / "new" / name) for name in names)
        for shown, hidden in moves:
            for file in self._added_files(shown.name, entries):
                _link(shown / file, hidden / file)
        # Wherever this process is killed, the manifest lists what is there.
        self._write_manifest(draft, [*entries, *new])
        with contextlib.ExitStack() as undo:
            for shown, hidden in moves:
                swap(shown, hidden)
                undo.callback(swap, shown, hidden)
            undo.pop_all()
        kept = [entry for entry in entries if entry.name not in {*outdated, *names}]
        with contextlib.suppress(OSError):
            self._write_manifest(draft, [*kept, *new])

    def _write_manifest(self, draft: Path, entries: Sequence[Entry]) -> None:
        (draft / MANIFEST).write_bytes(msgspec.json.encode(entries))
        _flush(draft / MANIFEST)
        (draft / MANIFEST).replace(self.path / MANIFEST)


def _numbered(path: Path) -> Iterator[str]:
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    yield path.name
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))


def _flush(path: Path) -> None:
    """A full disk may show only now, and a power cut must not leave an empty file in place."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _link(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, destination, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, destination, follow_symlinks=False)
