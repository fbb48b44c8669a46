"""A capture's files, read one line at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from edgegauge.errors import InputError

FORMAT = 1
MANIFEST, MODELS, CALLS = "capture.json", "models", "calls"
REMEDY = "Copy the whole folder again, or make a new capture."

Count = Annotated[int, Meta(ge=0)]
Shape = tuple[Count, ...]


class Manifest(Struct):
    format: int
    max_bytes: int | None = None
    # None where the recording never ended.
    run_ns: Count | None = None
    ending: Literal["finished", "failed", "interrupted"] | None = None
    exit_status: int | None = None


class StoredTensor(NamedTuple):
    name: str
    dtype: str
    shape: Shape
    # In the process's file of values. None past the limit of size.
    offset: Count | None
    size: Count


class SessionLine(Struct, tag="session", tag_field="kind", frozen=True):
    """A model as the program opened it."""

    id: int
    model: str
    runtime: str
    version: str | None = None
    backend: str | None = None
    threads: int | None = None
    options: dict[str, str] = {}
    signature: str | None = None
    open_shapes: bool = False


class CallLine(Struct, tag="call", tag_field="kind"):
    session: int
    start_ns: int
    ns: Count
    inputs: list[StoredTensor]
    overhead_ns: Count = 0

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(each.shape for each in self.inputs)

    @property
    def has_values(self) -> bool:
        return all(each.offset is not None for each in self.inputs)


class SkippedLine(Struct, tag="skipped", tag_field="kind"):
    """A call that could not be recorded."""

    reason: str
    start_ns: int
    ns: Count
    model: str | None = None


Line = SessionLine | CallLine | SkippedLine
DECODER = msgspec.json.Decoder(Line)


def is_capture(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(path) / MANIFEST)


def read_manifest(folder: Path) -> Manifest:
    try:
        content = (folder / MANIFEST).read_bytes()
        version = msgspec.json.decode(content, type=dict).get("format")
        if isinstance(version, int) and version > FORMAT:
            raise InputError(
                f"{folder} is a capture of format {version}, and this edgegauge reads format "
                f"{FORMAT}. Upgrade edgegauge."
            )
        return msgspec.json.decode(content, type=Manifest)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}. {REMEDY}") from None


def read_lines(path: Path) -> Iterator[Line]:
    """Yield one process's lines. A crash may have cut the last one short, which is left out."""
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    if text.strip():
                        yield DECODER.decode(text)
                except (msgspec.MsgspecError, UnicodeDecodeError) as error:
                    if text.endswith(b"\n"):
                        raise InputError(
                            f"line {number} of {path} is damaged: {error}. {REMEDY}"
                        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def values_file(lines: Path) -> Path:
    return lines.with_suffix(".bin")
