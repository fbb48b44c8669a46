"""Length-prefixed frames on stdio. docs/architecture.md is the specification.

A frame is a fixed prefix, a header of `key=value` lines and a raw body, so that a few lines of C
can parse it.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable

VERSION = 1
GREETING = b"edgegauge-protocol "
HANDSHAKE = b"\n" + GREETING + b"%d\n" % VERSION

MAGIC = b"EGF1"
PREFIX = struct.Struct("<4sIQ")
MAX_HEADER_BYTES = 64 << 20
MAX_BODY_BYTES = 8 << 30
MAX_BANNER_BYTES = 1 << 20
READ_BYTES = 1 << 20


class ProtocolError(Exception):
    """The stream holds something other than the frames of this version."""


class Frame:
    """One request or reply. Every value travels as text."""

    def __init__(self, body: bytes = b"", /, **fields: object) -> None:
        self.body = body
        self.fields = {key: _text(value) for key, value in fields.items() if value is not None}

    def __getitem__(self, key: str) -> str:
        return self.fields[key]

    def __setitem__(self, key: str, value: object) -> None:
        self.fields[key] = _text(value)

    def get(self, key: str) -> str | None:
        return self.fields.get(key)

    def integer(self, key: str) -> int | None:
        return int(self.fields[key]) if key in self.fields else None

    def flag(self, key: str) -> bool:
        return self.fields.get(key) == "1"

    def put_list(self, key: str, values: Iterable[object]) -> Frame:
        return self.put_group(key, {str(index): value for index, value in enumerate(values)})

    def get_list(self, key: str) -> list[str]:
        return list(self.get_group(key).values())

    def put_group(self, key: str, values: dict[str, str] | dict[str, object]) -> Frame:
        for name, value in values.items():
            self[f"{key}.{name}"] = value
        return self

    def get_group(self, key: str) -> dict[str, str]:
        start = key + "."
        return {k[len(start) :]: v for k, v in self.fields.items() if k.startswith(start)}

    def encode(self) -> bytes:
        return self.encode_head() + self.body

    def encode_head(self) -> bytes:
        """All but the body, for a sender that would rather not copy a large one."""
        lines = "".join(f"{key}={_escape(value)}\n" for key, value in self.fields.items())
        header = lines.encode("utf-8", "surrogateescape")
        return PREFIX.pack(MAGIC, len(header), len(self.body)) + header


class FrameReader:
    """Turns a byte stream into frames, skipping whatever precedes the handshake."""

    def __init__(self, *, expect_handshake: bool) -> None:
        self._buffer = bytearray()
        self.has_handshake = not expect_handshake

    def feed(self, data: bytes) -> None:
        self._buffer += data

    @property
    def is_midway(self) -> bool:
        return bool(self._buffer)

    def take(self) -> Frame | None:
        """The next frame, or None while it is incomplete."""
        if not self.has_handshake and not self._skip_banner():
            return None
        if len(self._buffer) < PREFIX.size:
            return None
        magic, header_size, body_size = PREFIX.unpack_from(self._buffer)
        if magic != MAGIC or header_size > MAX_HEADER_BYTES or body_size > MAX_BODY_BYTES:
            raise ProtocolError(f"expected a frame, found {bytes(self._buffer[:40])!r}")
        body_start = PREFIX.size + header_size
        end = body_start + body_size
        if len(self._buffer) < end:
            return None
        with memoryview(self._buffer) as view:
            header = str(view[PREFIX.size : body_start], "utf-8", "surrogateescape")
            frame = Frame(bytes(view[body_start:end]))
        del self._buffer[:end]
        for line in header.split("\n")[:-1]:
            key, _, value = line.partition("=")
            frame.fields[key] = _unescape(value)
        return frame

    def _skip_banner(self) -> bool:
        start = self._buffer.find(GREETING)
        end = self._buffer.find(b"\n", start) if start >= 0 else -1
        if end < 0:
            if len(self._buffer) > MAX_BANNER_BYTES:
                raise ProtocolError("no handshake in the first MiB of output")
            return False
        version = self._buffer[start + len(GREETING) : end].decode("ascii", "replace")
        if version != str(VERSION):
            raise ProtocolError(f"the other side speaks protocol {version}, this side {VERSION}")
        del self._buffer[: end + 1]
        self.has_handshake = True
        return True


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _escape(value: str) -> str:
    return value.replace("%", "%25").replace("\n", "%0A").replace("\0", "%00")


def _unescape(value: str) -> str:
    return value.replace("%00", "\0").replace("%0A", "\n").replace("%25", "%")
