"""The commit of the Git repository that holds a model."""

import os
import subprocess
from datetime import UTC, datetime

from edgegauge.record.commit import Commit

SECONDS = 10


def commit_of(source: str) -> Commit | None:
    """None if `source` is no file in a repository, or there is no Git."""
    if not os.path.exists(source):
        return None
    folder = source if os.path.isdir(source) else os.path.dirname(os.path.abspath(source))
    # A hook's variables would name the hook's own repository.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}

    def listed(*options: str) -> list[str]:
        command = ["git", "-C", folder, "rev-list", *options, "HEAD", "--"]
        return subprocess.check_output(
            command, env=environment, stderr=subprocess.DEVNULL, text=True, timeout=SECONDS
        ).split()

    try:
        (seconds, name), (depth,) = listed("--max-count=1", "--timestamp"), listed("--count")
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return Commit(name, datetime.fromtimestamp(int(seconds), UTC).isoformat(), int(depth))
