"""The interface that every place to run things implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path


class Target(ABC):
    name: str

    @abstractmethod
    def supervisor_command(self, silence_seconds: float) -> list[str]:
        """A command on the host whose stdin and stdout reach a supervisor on the target."""

    @abstractmethod
    def python_command(self, role: str, *arguments: str, python: str | None = None) -> list[str]:
        """A command on the target that starts `worker/boot.py` in a role."""

    @abstractmethod
    def push(self, path: Path, companions: Sequence[str] = ()) -> str:
        """Makes a file, and those named relative to it, readable there. Returns its path there."""

    @abstractmethod
    def pull(self, path: str) -> bytes | None:
        """Takes a file's content from the target and removes it there. None if there is none."""

    @abstractmethod
    def scratch_folder(self, key: str) -> str:
        """A folder on the target that is kept for the next worker with the same key."""
