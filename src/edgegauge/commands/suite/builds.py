"""Programs that the user builds from a runtime's source."""

import os
import subprocess
import sys
from typing import NamedTuple

from edgegauge.commands.suite.plan import SuitePlan
from edgegauge.record.schema import Row

GIT_SECONDS = 60


class Build(NamedTuple):
    program: str
    version: str
    # Whether the program is older than the checkout of that commit.
    is_stale: bool

    def stamp(self, row: Row) -> None:
        if row.asked.options.get("program") == self.program:
            row.version = self.version
            if self.is_stale:
                row.notes.append(
                    "its program is older than that commit's checkout, so it may be built from "
                    "another; use --rebuild"
                )


def rebuild_programs(plan: SuitePlan) -> None:
    for name, program in plan.suite.programs.items():
        if not program.build:
            continue
        folder = plan.resolve(program.source or ".")
        try:
            status = subprocess.call(
                program.build,
                shell=isinstance(program.build, str),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
            )
        except OSError as error:
            raise plan.file.error(
                ("programs", name, "build"), f"{error.filename}: {error.strerror}. Correct it."
            ) from None
        if status:
            raise plan.file.error(
                ("programs", name, "build"),
                f"the build of {name} ended with status {status}. Its output is above.",
            )


def find_builds(plan: SuitePlan) -> list[Build]:
    builds = []
    for name, program in plan.suite.programs.items():
        if not program.source:
            continue
        path, source = plan.resolve(program.path), plan.resolve(program.source)
        try:
            commit = _git(source, "rev-parse", "--short=12", "HEAD")
            is_dirty = bool(_git(source, "status", "--porcelain", "--untracked-files=no"))
            moves = os.path.join(source, _git(source, "rev-parse", "--git-path", "logs/HEAD"))
        except (OSError, subprocess.SubprocessError):
            raise plan.file.error(
                ("programs", name, "source"),
                f"git finds no commit in {source}. Name a clone, or leave source out.",
            ) from None
        both_exist = os.path.exists(path) and os.path.exists(moves)
        is_stale = both_exist and os.path.getmtime(path) < os.path.getmtime(moves)
        builds.append(Build(path, commit + ("-dirty" if is_dirty else ""), is_stale))
    return builds


def _git(folder: str, *arguments: str) -> str:
    # A clone's own settings could name a program to run.
    command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "-C", folder, *arguments]
    return subprocess.check_output(
        command, text=True, errors="replace", stderr=subprocess.DEVNULL, timeout=GIT_SECONDS
    ).strip()
