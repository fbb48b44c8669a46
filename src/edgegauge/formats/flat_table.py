"""Reads FlatBuffers tables by field number, for the schemas that no package ships."""

from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from edgegauge.formats.facts import DamagedModelError
from edgegauge.worker.tensors import Array

SCALARS = {
    "int8": number_types.Int8Flags,
    "int32": number_types.Int32Flags,
    "int64": number_types.Int64Flags,
}


class FlatTable:
    def __init__(self, buffer: Any, position: int) -> None:
        self._table = Table(buffer, position)

    @classmethod
    def root(cls, buffer: Any) -> "FlatTable":
        return cls(buffer, int.from_bytes(buffer[:4], "little"))

    def has(self, field: int) -> bool:
        return bool(self._offset(field))

    def scalar(self, field: int, dtype: str, default: int = 0) -> int:
        return int(self._table.GetSlot(4 + 2 * field, default, SCALARS[dtype]))

    def real(self, field: int) -> float:
        return float(self._table.GetSlot(4 + 2 * field, 0.0, number_types.Float32Flags))

    def text(self, field: int) -> str:
        return self._string(self._table.Pos + self._offset(field)) if self.has(field) else ""

    def table(self, field: int) -> "FlatTable | None":
        return self._follow(self._table.Pos + self._offset(field)) if self.has(field) else None

    def array(self, field: int, dtype: str) -> Array:
        """A view of the file. NumPy refuses a vector that runs past its end."""
        if not (offset := self._offset(field)):
            return np.zeros(0, dtype)
        table = self._table
        return np.frombuffer(table.Bytes, dtype, table.VectorLen(offset), table.Vector(offset))

    def tables(self, field: int) -> list["FlatTable"]:
        return [self._follow(position) for position in self._element_positions(field)]

    def texts(self, field: int) -> list[str]:
        return [self._string(position) for position in self._element_positions(field)]

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _element_positions(self, field: int) -> range:
        count = len(self.array(field, "<u4"))
        start = self._table.Vector(self._offset(field)) if count else 0
        return range(start, start + 4 * count, 4)

    def _follow(self, position: int) -> "FlatTable":
        return FlatTable(self._table.Bytes, self._table.Indirect(position))

    def _string(self, position: int) -> str:
        start = self._table.Indirect(position)
        length = self._table.Get(number_types.Uint32Flags, start)
        if start + 4 + length > len(self._table.Bytes):
            raise DamagedModelError("a name runs past the end of the file")
        return bytes(self._table.Bytes[start + 4 : start + 4 + length]).decode("utf-8", "replace")
