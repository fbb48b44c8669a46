"""The files inside a PyTorch archive."""

import io
import zipfile
from typing import Any

from edgegauge import limits
from edgegauge.formats.facts import DamagedModelError

MAX_PART_BYTES = 512 * limits.MIB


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


class Archive:
    def __init__(self, data: Any) -> None:
        self._zip = zipfile.ZipFile(_Seekable(data))
        # Without the folder that all of them are in.
        self.files = {each.filename.partition("/")[2]: each for each in self._zip.infolist()}

    def read(self, name: str) -> bytes:
        if self.files[name].file_size > MAX_PART_BYTES:
            raise DamagedModelError(f"its {name} is larger than any graph")
        return self._zip.read(self.files[name])
