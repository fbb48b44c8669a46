"""Copies an input into the bytes that a capture stores."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from .calls import UnrecordableError


class Value(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    size: int
    # None where the capture has no room for it.
    content: bytes | None


def copy_value(name: str, array: Any, with_content: bool) -> Value:
    """Take a copy, since the program or the runtime may write to the array afterwards."""
    kind = array.dtype.kind
    if kind in "OSUT":
        texts = [text if isinstance(text, bytes) else str(text).encode() for text in array.flat]
        content = b"".join(len(text).to_bytes(4, "little") + text for text in texts)
        return Value(name, "string", array.shape, len(content), content if with_content else None)
    if kind not in "biufc":
        raise UnrecordableError(f'input "{name}" has a type that a capture cannot hold')
    type_name, little_endian = _stored_type(array.dtype)
    stored = array.astype(little_endian, copy=False).tobytes() if with_content else None
    return Value(name, type_name, array.shape, array.nbytes, stored)


@functools.cache
def _stored_type(dtype: Any) -> tuple[str, Any]:
    # Cached, because NumPy takes microseconds to name a type.
    return dtype.name, dtype.newbyteorder("<")
