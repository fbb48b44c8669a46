"""Keeps a command from overwriting a file that it reads, a model, or an export.

A command runs inside `guarding`, which learns its destinations from the declared flags. Whatever
finds an input calls `note_read`. Every command finds its inputs before it starts to work, so a
conflict costs no measurement. Files are compared by identity, so links do not hide one.
"""

import codecs
import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgegauge.errors import InputError
from edgegauge.files.manifest import MANIFEST, read_manifest
from edgegauge.flags.flag import Flag
from edgegauge.formats.registry import FORMATS

PathText = str | os.PathLike[str]
# A device and an inode.
Identity = tuple[int, int]

STDOUT = "-"
# No runtime reads these from a model's folder.
REPORT_SUFFIXES = (".html", ".htm", ".md", ".csv")
# How a record, a trace and a JUnit report start. Models have JSON and XML files too.
REPORT_START = re.compile(
    rb'\{"kind":"\w+","format":\d+,"edgegauge":|\{"traceEvents":'
    rb'|<\?xml[^>]*>\s*<testsuites>\s*<testsuite [^>]*name="edgegauge '
)
SNIFFED_BYTES = 4096
# Every report is text, and has none of these.
BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")


class _ConflictError(BaseException):
    """No Exception, since readers catch those to carry on without one file."""


@dataclass
class _Guard:
    # The existing files that would be replaced, each with its flag and its path as typed.
    at_risk: dict[Identity, tuple[str, str]]
    # The flag of each file that it will write, by the file's real path.
    files: dict[Path, str]
    writes_folders: bool
    # Kept only for a command that writes folders, whose files have no names yet.
    read: list[PathText] = field(default_factory=list)


_GUARDS: ContextVar[tuple[_Guard, ...]] = ContextVar("guards", default=())


@contextlib.contextmanager
def guarding(flags: Sequence[Flag], given: Mapping[str, Any]) -> Iterator[None]:
    """Run a command whose arguments are `given`, by the flags' keywords.

    Raises InputError for a destination that cannot be written, or that turns out to be an input.
    """
    used = [(flag, given[flag.keyword]) for flag in flags if given.get(flag.keyword) is not None]
    files = {flag.spelling: os.fspath(value) for flag, value in used if flag.writes == "file"}
    folders = {flag.spelling: os.fspath(value) for flag, value in used if flag.writes == "folder"}
    _require_distinct(files, folders)
    guard = _Guard({}, {}, bool(folders))
    for spelling, path in files.items():
        if path != STDOUT:
            _require_writable(spelling, path)
            guard.files[Path(os.path.realpath(path))] = spelling
            if identity := _identity(path):
                guard.at_risk[identity] = (spelling, path)
    token = _GUARDS.set((*_GUARDS.get(), guard))
    try:
        for flag, value in used:
            if flag.names_a_file and not flag.writes:
                _note_argument(flag, value)
        for spelling, path in guard.at_risk.values():
            _require_replaceable(spelling, path)
        with _removing_unused(folders.values()):
            yield
    except _ConflictError as conflict:
        raise InputError(str(conflict)) from None
    finally:
        _GUARDS.reset(token)


@contextlib.contextmanager
def noting_reads() -> Iterator[list[PathText]]:
    """Yield the list of the files that are declared as inputs meanwhile."""
    guard = _Guard({}, {}, writes_folders=True)
    token = _GUARDS.set((*_GUARDS.get(), guard))
    try:
        yield guard.read
    finally:
        _GUARDS.reset(token)


def note_read(*paths: PathText | None) -> None:
    """Declare inputs of the running command. This ends it if it would overwrite one of them."""
    for guard in _GUARDS.get():
        if guard.writes_folders:
            guard.read += filter(None, paths)
        for path in filter(None, paths) if guard.at_risk else ():
            if (identity := _identity(path)) and identity in guard.at_risk:
                spelling, destination = guard.at_risk[identity]
                is_same = os.path.abspath(path) == os.path.abspath(destination)
                alias = "" if is_same else f" (as {os.fspath(path)})"
                raise _ConflictError(
                    f"{spelling}: {destination} is also an input{alias}, and would be lost. "
                    "Name another file."
                )


def note_model_folder(folder: PathText) -> None:
    """Declare a folder from which a runtime picks files itself: all in it but earlier reports."""
    inside = []
    with contextlib.suppress(OSError):
        inside = list(Path(folder).iterdir())
    for guard in _GUARDS.get():
        destinations = (Path(path).resolve() for _, path in guard.at_risk.values())
        inside += (path for path in destinations if path.is_relative_to(Path(folder).resolve()))
        note_read(*(path for path in inside if path.is_file() and not is_report(path)))


def read_among(paths: Iterable[Path]) -> Path | None:
    """Return one of these files that the running command reads, if there is one."""
    wanted = {identity: path for path in paths if (identity := _identity(path))}
    for guard in _GUARDS.get() if wanted else ():
        for identity in filter(None, map(_identity, guard.read)):
            if identity in wanted:
                return wanted[identity]
    return None


def reports_in(folder: Path) -> dict[Path, str]:
    """Return the flag of each report that the running command will write below this folder, by
    the report's path from there."""
    real = Path(os.path.realpath(folder))
    return {
        path.relative_to(real): flag
        for guard in _GUARDS.get()
        for path, flag in guard.files.items()
        if path.is_relative_to(real)
    }


def is_report(path: Path) -> bool:
    """Whether a file among a model's, or a JSON file among data, is a report and no input."""
    if path.suffix.lower() in REPORT_SUFFIXES:
        return True
    return bool(REPORT_START.match(_head(path)))


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(SNIFFED_BYTES)
    except OSError:
        return b""


def _note_argument(flag: Flag, value: object) -> None:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            _note_argument(flag, each)
    elif isinstance(value, str | os.PathLike):
        path = os.path.expanduser(value)
        note_read(path)
        if flag.names_a_model and os.path.isdir(path):
            note_model_folder(path)


def _identity(path: PathText) -> Identity | None:
    """None unless it is a regular file: writing to a terminal or a pipe loses nothing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _require_distinct(files: Mapping[str, str], folders: Mapping[str, str]) -> None:
    """Two flags may share a folder, but not a file."""
    taken = {os.path.realpath(os.path.expanduser(path)): flag for flag, path in folders.items()}
    for flag, path in files.items():
        if (other := taken.setdefault(os.path.realpath(path), flag)) != flag:
            raise InputError(f"{other} and {flag} name the same destination. Give each its own.")


def _require_writable(flag: str, text: str) -> None:
    path = Path(text)
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise InputError(f"{flag}: {text} cannot be written. Name a file in a folder that exists.")
    if path.name == MANIFEST:
        raise InputError(f"{flag}: {text} is an output folder's list of files. Name another file.")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"{flag}: {text} is not writable. Name another file.")


def _require_replaceable(flag: str, text: str) -> None:
    """Raise InputError for an existing file that a report's name can only hit by mistake."""
    path = Path(os.path.realpath(text))
    head = _head(path).removeprefix(codecs.BOM_UTF8)
    if BINARY.search(head) or any(f.is_text and f.recognises(head) for f in FORMATS.all.values()):
        raise InputError(
            f"{flag}: {text} holds a model or other data, and would be lost. Name another file."
        )
    for folder in path.parents:
        for entry in read_manifest(folder):
            if any(folder / entry.name / file == path for file in entry.files):
                raise InputError(
                    f"{flag}: {text} was written by {entry.flag}, and would be lost. Name "
                    "another file."
                )


@contextlib.contextmanager
def _removing_unused(folders: Iterable[str]) -> Iterator[None]:
    """If the command is stopped or fails, remove the folders that it made and left empty."""
    paths = [Path(os.path.abspath(os.path.expanduser(folder))) for folder in folders]
    new = {each for path in paths for each in (path, *path.parents) if not os.path.lexists(each)}
    try:
        yield
    except BaseException:
        for folder in sorted(new, reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise
