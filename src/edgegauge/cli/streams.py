"""stdout and stderr that are closed, full or no longer read must not end the work."""

import io
import os
import sys
from typing import Any


class _Forgiving(io.FileIO):
    error: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            self.error = error
            return len(content)


def protect_streams() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if (old := getattr(sys, name)) is None:
            # Or the next file to be opened would get the number. Writes to this one fail.
            os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
        raw = _Forgiving(descriptor, "w", closefd=False)
        stream = io.TextIOWrapper(
            io.BufferedWriter(raw), old and old.encoding, "backslashreplace", line_buffering=True
        )
        setattr(sys, name, stream)


def stdout_failure() -> str | None:
    """A reader that has had enough, as `head`, is none."""
    sys.stdout.flush()
    error = getattr(getattr(sys.stdout.buffer, "raw", None), "error", None)
    return error.strerror if error and not isinstance(error, BrokenPipeError) else None
