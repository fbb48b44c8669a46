"""The files inside a PyTorch archive."""

from typing import Any

from edgegauge import limits
from edgegauge.formats.facts import DamagedModelError
from edgegauge.formats.mapped_zip import open_zip

MAX_PART_BYTES = 512 * limits.MIB


class Archive:
    def __init__(self, data: Any) -> None:
        self._zip = open_zip(data)
        # Without the folder that all of them are in.
        self.files = {each.filename.partition("/")[2]: each for each in self._zip.infolist()}

    def read(self, name: str) -> bytes:
        if self.files[name].file_size > MAX_PART_BYTES:
            raise DamagedModelError(f"its {name} is larger than any graph")
        return self._zip.read(self.files[name])
