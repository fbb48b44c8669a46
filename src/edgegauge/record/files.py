"""Records as JSON, and files written so that a reader never sees half of one."""

import contextlib
import os
import secrets
from pathlib import Path
from typing import Any

import msgspec

from edgegauge.errors import InputError
from edgegauge.record.schema import (
    FORMAT,
    Comparison,
    Diagnosis,
    Document,
    Evaluation,
    Import,
    Inspection,
    Micro,
    Profiling,
    Quantizing,
    Record,
    Scoring,
    TokenRates,
    Tuning,
    Validation,
)

AnyRecord = (
    Record
    | Import
    | Profiling
    | Micro
    | Tuning
    | Evaluation
    | Quantizing
    | TokenRates
    | Validation
    | Scoring
    | Comparison
)
AnyDocument = AnyRecord | Inspection | Diagnosis


def to_json(document: Document) -> bytes:
    return msgspec.json.encode(document) + b"\n"


def write_atomically(path: Path, content: bytes) -> None:
    if (descriptor := _open_descriptor(path)) is not None:
        # Opened again, a log that the shell appends to would be cut to nothing.
        with contextlib.suppress(BrokenPipeError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        return
    # Renaming over a device or a pipe would replace it rather than write to it.
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _open_descriptor(path: Path) -> int | None:
    """The one that `path` stands for: stdout, stderr or /dev/fd/N."""
    is_numbered = path.parent.name == "fd" and path.name.isdecimal()
    for descriptor in (*([int(path.name)] if is_numbered else []), 1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def new_path(record: Record, folder: Path) -> Path:
    stamp = "".join(c for c in record.created[:19] if c.isalnum())
    return folder / f"{stamp}-{secrets.token_hex(3)}.json"


def save_new(record: Record, folder: Path) -> None:
    """Saves under a name that sorts by time, and notes that name in the record."""
    folder.mkdir(parents=True, exist_ok=True)
    path = Path(record.path or new_path(record, folder))
    record.path = str(path)
    write_atomically(path, to_json(record))


def from_json(content: str | bytes, path: str) -> Record:
    """Decode a record as it was stored. `engine.saving.read_record` also brings it up to date."""
    try:
        number = msgspec.json.decode(content, type=_Versioned).format
        if number > FORMAT:
            raise InputError(
                f"{path} has record format {number}, and this edgegauge reads up to {FORMAT}. "
                "Upgrade edgegauge."
            )
        record: Record = msgspec.json.decode(content, type=AnyRecord)
        return record
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a record of edgegauge: {error}. Pass a file that --json wrote."
        ) from None


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "edgegauge record",
        **msgspec.json.schema(AnyDocument),
    }


class _Versioned(msgspec.Struct):
    format: int
