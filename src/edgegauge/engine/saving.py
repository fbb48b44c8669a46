"""Keeps every record in the user's data folder, and finds them again."""

import os
import re
from pathlib import Path

from edgegauge.engine.upgrade import upgrade
from edgegauge.envs.folders import records_folder
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.record.files import from_json, save_new
from edgegauge.record.schema import Record

RecordName = Record | str | os.PathLike[str]


def save_record(record: Record) -> None:
    """A folder that cannot be written raises nothing: the result must still reach the user."""
    try:
        save_new(record, records_folder())
    except OSError as error:
        record.path = None
        record.warnings.append(
            f"the record could not be saved in {records_folder()}: {error.strerror}. "
            "Set EDGEGAUGE_DATA_DIR to a writable folder."
        )


def load_record(path: str | os.PathLike[str]) -> Record:
    """Read a record that a measuring command or `import` saved, in this or an earlier version."""
    note_read(path)
    try:
        return read_record(Path(path).read_text("utf-8-sig"), str(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Pass a file that --json wrote.") from None


def read_record(content: str | bytes, name: str) -> Record:
    """Decode a stored record and bring it up to date. `name` is for error messages."""
    return upgrade(from_json(content, name))


def saved_records() -> list[Path]:
    """The newest first."""
    files = records_folder().glob("*.json")
    return sorted(files, key=lambda path: (path.stat().st_mtime_ns, path.name), reverse=True)


def find_record(name: RecordName) -> Record:
    return name if isinstance(name, Record) else load_record(record_file(name))


def record_file(name: str | os.PathLike[str]) -> str:
    """From a file, the name of a saved record, `latest`, or `latest~1` for the one before it."""
    text = os.fspath(name)
    if not os.path.isfile(text) and (found := re.fullmatch("latest(?:~([0-9]{1,9}))?", text)):
        saved, back = saved_records(), int(found[1] or 0)
        if back >= len(saved):
            raise InputError(
                f"{text}: {records_folder()} holds {len(saved)} records. Run a model first, or "
                "name a file."
            )
        return str(saved[back])
    stored = records_folder() / f"{text}.json"
    return str(stored) if not os.path.exists(text) and os.path.isfile(stored) else text
