"""What the reference found for a model, kept between runs.

An entry is one file: a checksum, then a frame with the findings and their tensors. One that is
missing, damaged or cannot be written only costs the time to compute it again.
"""

import contextlib
import hashlib
import importlib.util
import os
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from edgegauge import limits
from edgegauge.engine.session import TargetSession
from edgegauge.envs.cache import code_version, key_of
from edgegauge.envs.folders import cache_folder
from edgegauge.runtimes.setup import Setup
from edgegauge.worker.protocol import Frame, FrameReader, ProtocolError
from edgegauge.worker.tensors import Sample, pack_samples, unpack_samples

Value = TypeVar("Value")

FOLDER = "references"
CHECKSUM_BYTES = 4
# Bounds the time that it takes to find the least recently used ones.
MAX_ENTRIES = 2000
# The code that decides what an entry holds.
SOURCES = (
    "check/*.py",
    "convert/binding.py",
    "data/*.py",
    "engine/tensors/reference/*.py",
    "limits.py",
    "runners/*.py",
    "worker/*.py",
)


def host_key(session: TargetSession, setups: Sequence[Setup]) -> str:
    """Changes with whatever, besides a model and its inputs, may change these setups' outputs."""
    machine = session.device.machine
    processor = machine.architecture, machine.cpu, machine.features
    runtimes = [_describe(session, setup) for setup in setups]
    return key_of(processor, runtimes, np.__version__, code_version(*SOURCES))


def digest(samples: Sequence[Sample]) -> str:
    hashed = hashlib.sha256()
    for sample in samples:
        hashed.update(pack_samples(Frame(), [sample]).encode())
    return hashed.hexdigest()


def read(key: str, kind: type[Value]) -> tuple[Value, list[Sample]] | None:
    path, reader = cache_folder() / FOLDER / key, FrameReader(expect_handshake=False)
    try:
        with path.open("rb") as file:
            checksum, content = file.read(CHECKSUM_BYTES), file.read()
        if checksum != _checksum(content):
            return None
        reader.feed(content)
        del content
        if (frame := reader.take()) is None:
            return None
        value = msgspec.json.decode(frame["value"], type=kind)
    except (OSError, ProtocolError, msgspec.DecodeError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return value, unpack_samples(frame)


def write(key: str, value: object, samples: Sequence[Sample] = ()) -> None:
    content = pack_samples(Frame(value=msgspec.json.encode(value).decode()), samples).encode()
    folder = cache_folder() / FOLDER
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder, suffix=".draft")
        try:
            with open(descriptor, "wb") as file:
                file.writelines((_checksum(content), content))
            os.replace(draft, folder / key)
        finally:
            Path(draft).unlink(missing_ok=True)
        _evict(folder)


def _evict(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir()]
    entries.sort(key=lambda entry: entry[0].st_mtime_ns, reverse=True)
    total = 0
    for position, (status, path) in enumerate(entries):
        total += status.st_size
        if total > limits.REFERENCE_CACHE_BYTES or position >= MAX_ENTRIES:
            path.unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")


def _describe(session: TargetSession, setup: Setup) -> object:
    runtime = setup.runtime
    files = [runtime.adapter_path, _module_file(runtime.declared.module)]
    options = runtime.declared.options
    files += (
        Path(setup.options[o.name]) for o in options if o.kind == "file" and o.name in setup.options
    )
    settings = setup.backend.name, sorted(setup.options.items())
    return runtime.name, session.version(runtime), settings, [*map(_file_state, files)]


def _module_file(module: str) -> Path | None:
    """It changes with every installation, also of a build whose version stays or is not known."""
    # Finding a top-level module imports nothing.
    spec = importlib.util.find_spec(module.partition(".")[0]) if module else None
    return Path(spec.origin) if spec and spec.origin else None


def _file_state(path: Path | None) -> object:
    with contextlib.suppress(OSError):
        if path:
            status = path.stat()
            return str(path.absolute()), status.st_size, status.st_mtime_ns
    return None
