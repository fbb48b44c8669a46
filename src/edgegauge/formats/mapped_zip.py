"""A zip archive in a model file that is mapped into memory."""

import io
import zipfile
from typing import Any


def open_zip(data: Any) -> zipfile.ZipFile:
    return zipfile.ZipFile(_Seekable(data))


class _Seekable(io.RawIOBase):
    """zipfile cannot read a memory map before Python 3.13, and a copy would double the memory."""

    def __init__(self, data: Any) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, len(self._data))[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        content = bytes(self._data[self._position : self._position + size if size >= 0 else None])
        self._position += len(content)
        return content
