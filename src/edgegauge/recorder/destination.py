"""The folder that is being recorded into, and how each process learns of it."""

from __future__ import annotations

import os
from collections.abc import Mapping

FOLDER_VARIABLE = "EDGEGAUGE_CAPTURE_DIR"
LIMIT_VARIABLE = "EDGEGAUGE_CAPTURE_BYTES"
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
# The names of notes. The last two are followed by a runtime, and by a cause.
STARTED, IMPORTED, FAULT = "started", "imported-", "fault-"


class Destination:
    """A capture's folder, and the limit on its values.

    Processes tell each other and edgegauge what happened with notes, which are empty files and so
    fit on a full disk. Their folder exists only until the capture ends.
    """

    def __init__(self, folder: str, max_bytes: int) -> None:
        self.folder = os.path.abspath(folder)
        self.max_bytes = max_bytes
        self.calls = os.path.join(self.folder, "calls")
        self.models = os.path.join(self.folder, "models")
        self.notes = os.path.join(self.folder, ".recording")

    @classmethod
    def from_environment(cls) -> Destination | None:
        try:
            return cls(os.environ[FOLDER_VARIABLE], int(os.environ[LIMIT_VARIABLE]))
        except (KeyError, ValueError):
            return None

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to set in this environment, so that each Python that starts in it is recorded."""
        path = filter(None, [STARTUP_FOLDER, environment.get("PYTHONPATH")])
        return {
            "PYTHONPATH": os.pathsep.join(path),
            FOLDER_VARIABLE: self.folder,
            LIMIT_VARIABLE: str(self.max_bytes),
        }

    def is_open(self) -> bool:
        """False once the capture has ended, which a child process may outlive."""
        return os.access(self.notes, os.F_OK)

    def note(self, name: str) -> bool:
        """Leave a note, and return whether this was the first to leave it."""
        try:
            os.close(os.open(os.path.join(self.notes, name), os.O_CREAT | os.O_EXCL, 0o600))
        except OSError:
            return False
        return True

    def note_fault(self, error: Exception) -> None:
        self.note(FAULT + describe_fault(error))


def describe_fault(error: Exception) -> str:
    """The cause without the error's own text, which may quote the user's values."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower().replace("/", " or ")
    return type(error).__name__
