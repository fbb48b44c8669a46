"""Reads protobuf messages by field number, for the schemas that no package ships."""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

# As a pattern: the length of a field.
LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"


class ProtoFields:
    def __init__(self, data: bytes) -> None:
        self._values: dict[int, list[Any]] = defaultdict(list)
        for field in UnknownFieldSet(Empty.FromString(data)):
            self._values[field.field_number].append(field.data)

    def messages(self, field: int) -> list["ProtoFields"]:
        return [ProtoFields(data) for data in self._values[field]]

    def message(self, *path: int) -> "ProtoFields":
        """Empty where it is absent, as protobuf has it."""
        inner = ProtoFields(b"".join(self._values[path[0]]))
        return inner.message(*path[1:]) if path[1:] else inner

    def texts(self, field: int) -> list[str]:
        return [data.decode("utf-8", "replace") for data in self._values[field]]

    def text(self, field: int) -> str:
        return "".join(self.texts(field)[-1:])

    def integers(self, field: int) -> list[int]:
        """Of an unpacked field. Negative ones travel as 64-bit two's complement."""
        return [value - 2**64 if value >= 2**63 else value for value in self._values[field]]

    def integer(self, field: int, default: int = 0) -> int:
        return (self.integers(field) or [default])[-1]
