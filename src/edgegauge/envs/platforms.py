"""The systems and processors that the native worker is built for."""

import platform
import sys
from typing import NamedTuple

MACHINES = ("aarch64", "x86_64")


class Platform(NamedTuple):
    # "android", or "linux" with glibc.
    system: str
    machine: str

    def __str__(self) -> str:
        return f"{self.system}-{self.machine}"


def host_platform() -> Platform | None:
    is_known = sys.platform == "linux" and platform.machine() in MACHINES
    return Platform("linux", platform.machine()) if is_known else None
