"""A FlatBuffers table, read by field number. Workers cannot count on the `flatbuffers` package."""

from __future__ import annotations

import struct
from typing import Any


class Table:
    def __init__(self, data: Any, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._read("I", pointer)
        self._fields = self._start - self._read("i", self._start)

    def scalar(self, field: int, code: str, default: float = 0) -> Any:
        """`code` is that of `struct`."""
        position = self._position(field)
        return struct.unpack_from("<" + code, self._data, position)[0] if position else default

    def table(self, field: int) -> Table | None:
        position = self._position(field)
        return Table(self._data, position) if position else None

    def integers(self, field: int) -> list[int]:
        return [self._read("i", position) for position in self.elements(field)]

    def tables(self, field: int) -> list[Table]:
        return [Table(self._data, position) for position in self.elements(field)]

    def raw(self, field: int) -> bytes:
        span = self.elements(field, 1)
        return bytes(self._data[span.start : span.stop])

    def text(self, field: int) -> str:
        return self.raw(field).decode("utf-8", "replace")

    def elements(self, field: int, width: int = 4) -> range:
        """Where those of a vector lie in the file."""
        if not (position := self._position(field)):
            return range(0)
        start = position + self._read("I", position)
        return range(start + 4, start + 4 + width * self._read("I", start), width)

    def _position(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = self._read("H", self._fields + slot) if slot < self._read("H", self._fields) else 0
        return offset and self._start + offset

    def _read(self, code: str, position: int) -> int:
        return int(struct.unpack_from("<" + code, self._data, position)[0])
