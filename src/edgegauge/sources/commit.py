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
    command = ["git", "-C", folder, "rev-list", "--max-count=1", "--timestamp", "HEAD", "--"]
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True, timeout=SECONDS
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    seconds, name = done.stdout.split()
    return Commit(name, f"{datetime.fromtimestamp(int(seconds), UTC):%Y-%m-%dT%H:%M:%S+00:00}")
