"""The file that marks an environment as complete, and says which list it was made from."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import msgspec

from edgegauge.envs.cache import key_of
from edgegauge.envs.versions import VersionList
from edgegauge.errors import VersionsWarning

COMPLETE = "complete"


class Marker(msgspec.Struct, frozen=True):
    # Of the requirements and the list. Empty if the file is, which matches no list.
    key: str = ""
    # The list could not be met. Its key is still kept, since a renewal would change nothing.
    from_ranges: bool = False
    # For a board's wheels: the Python that they were chosen for.
    python: str = ""

    @classmethod
    def of(
        cls, requirements: Sequence[str], tested: VersionList | None = None, *, was_met: bool = True
    ) -> "Marker":
        """There is no list where the requirements name exact releases themselves."""
        return cls(_key(requirements, tested), from_ranges=not was_met)

    def is_of(self, requirements: Sequence[str], tested: VersionList | None = None) -> bool:
        return self.key == _key(requirements, tested)

    def write(self, folder: Path) -> None:
        (folder / COMPLETE).write_bytes(msgspec.json.encode(self))


def parse_marker(text: str) -> Marker:
    try:
        return msgspec.json.decode(text, type=Marker)
    except msgspec.DecodeError:
        return Marker()


def read_marker(folder: Path) -> Marker:
    try:
        return parse_marker((folder / COMPLETE).read_text(errors="replace"))
    except OSError:
        return Marker()


def offer_renewal(name: str, command: str) -> None:
    warnings.warn(
        f"{name} was installed before its tested versions changed, and is used as it is. "
        f"Run `{command}` to renew it.",
        VersionsWarning,
        stacklevel=1,
    )


def _key(requirements: Sequence[str], tested: VersionList | None) -> str:
    return key_of(sorted(requirements), sorted(tested.read().items()) if tested else [])
