"""Keeps a command from overwriting a file that it reads.

A command runs inside `guarding`, which learns its destinations from the declared flags. Whatever
finds an input calls `note_read`. Every command finds its inputs before it starts to work, so a
conflict costs no measurement. Files are compared by identity, so links do not hide one.
"""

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
from edgegauge.flags.flag import Flag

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
SNIFFED_BYTES = 512


class _ConflictError(BaseException):
    """No Exception, since readers catch those to carry on without one file."""


@dataclass
class _Guard:
    # The existing files that would be replaced, each with its flag and its path as typed.
    at_risk: dict[Identity, tuple[str, str]]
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
    at_risk = {}
    for spelling, path in files.items():
        if path != STDOUT:
            _require_writable(spelling, path)
            if identity := _identity(path):
                at_risk[identity] = (spelling, path)
    token = _GUARDS.set((*_GUARDS.get(), _Guard(at_risk, bool(folders))))
    try:
        for flag, value in used:
            if flag.names_a_file and not flag.writes:
                _note_argument(flag, value)
        yield
    except _ConflictError as conflict:
        raise InputError(str(conflict)) from None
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


def is_report(path: Path) -> bool:
    """Whether a file among a model's, or a JSON file among data, is a report and no input."""
    if path.suffix.lower() in REPORT_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return bool(REPORT_START.match(file.read(SNIFFED_BYTES)))
    except OSError:
        return False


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
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise InputError(f"{flag}: {text} is not writable. Name another file.")
