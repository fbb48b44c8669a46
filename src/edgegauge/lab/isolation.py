"""Runs a task in a child process, with limits on time and memory."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from edgegauge import limits
from edgegauge.engine.saving import load_record
from edgegauge.envs.folders import cache_folder, environments_folder
from edgegauge.errors import EdgegaugeError
from edgegauge.lab import child
from edgegauge.lab.database import Database, retry_until_connected
from edgegauge.lab.files import lay_out
from edgegauge.record.schema import Record

SECRETS = re.compile("^PG|^DBOS|^EDGEGAUGE_LAB|DATABASE|TOKEN|SECRET|PASSWORD|CREDENTIAL|API_KEY")
GLANCE_SECONDS, LOWEST_PRIORITY = 0.25, 19


class Task(NamedTuple):
    kind: str
    arguments: dict[str, Any]
    files: Mapping[str, str]


class Outcome(NamedTuple):
    record: Record | None = None
    # Whose fault it is that there is no whole record, and what happened.
    fault: Literal["job", "device"] | None = None
    text: str = ""


# Gets what the child last said that it is doing. False stops it.
Watcher = Callable[[str], bool]


@dataclass(frozen=True)
class Isolation:
    target: str
    seconds: float
    memory_bytes: int
    # It is not timed, so it neither waits for this machine's device lock nor competes for a core.
    is_aside: bool = False

    def perform(
        self, database: Database, task: Task, watch: Watcher = lambda text: True
    ) -> Outcome:
        try:
            jobs = cache_folder() / "jobs"
            jobs.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=jobs, ignore_cleanup_errors=True) as name:
                folder = Path(name).resolve()
                retry_until_connected(lay_out, database, task.files, folder / child.FILES)
                return self._run(folder, task, watch)
        except (OSError, EdgegaugeError) as error:
            return Outcome(fault="device", text=f"its host could not run it: {error}")

    def _run(self, folder: Path, task: Task, watch: Watcher) -> Outcome:
        terms = {
            "kind": task.kind,
            "arguments": task.arguments,
            "target": self.target,
            "memory_bytes": self.memory_bytes,
            "niceness": LOWEST_PRIORITY * self.is_aside,
        }
        (folder / child.TASK).write_text(json.dumps(terms))
        command = [sys.executable, "-P", "-m", child.__name__]
        deadline = time.monotonic() + self.seconds
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=self._environment(folder),
                start_new_session=True,
            ) as process,
        ):
            try:
                while not _ends(process):
                    if time.monotonic() > deadline:
                        return Outcome(
                            fault="job",
                            text=f"it ran past the limit of {self.seconds:g} s. Ask for less.",
                        )
                    if not watch(_read(folder / child.PROGRESS)):
                        return Outcome(fault="job", text="it was stopped.")
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            last_line = "".join(_read(folder / "log").strip().splitlines()[-1:])
            last = last_line[:200] or f"status {process.returncode}"
            most = limits.describe_bytes(self.memory_bytes)
            return Outcome(fault="job", text=f"it crashed ({last}). A process may use {most}.")
        if failure := json.loads(_read(folder / child.FAILURE) or "{}"):
            return Outcome(
                fault="job" if failure["is_own_fault"] else "device", text=failure["text"]
            )
        record = load_record(folder / child.RECORD)
        return Outcome(fault="device", text=record.errors[0]) if record.errors else Outcome(record)

    def _environment(self, folder: Path) -> dict[str, str]:
        kept = {key: value for key, value in os.environ.items() if not SECRETS.search(key)}
        if self.is_aside:
            kept["EDGEGAUGE_LOCK_DIR"] = str(folder)
        return kept | {
            "OPENBLAS_NUM_THREADS": "1",
            "EDGEGAUGE_DATA_DIR": str(folder),
            "EDGEGAUGE_ENVS_DIR": str(environments_folder()),
            "EDGEGAUGE_CACHE_DIR": str(folder / "cache" if self.is_aside else cache_folder()),
        }


def _ends(process: subprocess.Popen[bytes]) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GLANCE_SECONDS)
    return process.returncode is not None


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
