"""The options of `-r` that say what runs a candidate: a Python, libraries, or a program."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from edgegauge.envs.libraries import LIBRARY_NAMES, library_files
from edgegauge.errors import InputError
from edgegauge.files.guard import note_read
from edgegauge.programs.registry import PROGRAMS
from edgegauge.runtimes.registry import KnownRuntime

# Before the path of a program that is on the device already.
ON_TARGET = "target:"
WORKERS = ("python", "native")


def worker_options(runtime: KnownRuntime) -> list[str]:
    return [
        *(["python"] if runtime.adapter_path and not runtime.script else []),
        *(["worker", "libraries"] if runtime.declared.native and not runtime.program else []),
        *(["program"] if runtime.name in PROGRAMS.all else []),
    ]


def choose_worker(
    runtime: KnownRuntime, options: dict[str, str], text: str, *, remote: bool
) -> KnownRuntime:
    """Takes its options out of `options`."""
    given = {key: options.pop(key) for key in {*worker_options(runtime), "program"} & {*options}}
    if "libraries" in given and given.get("worker", "").lower() == "native":
        del given["worker"]
    if len(given) > 1:
        keys = " or ".join(f"{key}=" for key in sorted(given))
        raise InputError(f"-r {text}: each of these says what runs it. Give {keys}.")
    if value := given.get("python"):
        # On a device it is the device's path.
        python = value if remote else find_executable("python", value)
        note_read(None if remote else python)
        return replace(runtime, python=python)
    if value := given.get("program"):
        program = find_program(value, remote)
        # The makers' releases keep a program's shared libraries beside it.
        note_read(program, *Path(program).parent.glob(LIBRARY_NAMES))
        return runtime.through_program(program)
    if value := given.get("libraries"):
        path = os.path.abspath(os.path.expanduser(value))
        if not os.path.exists(path):
            raise InputError(f"-r: libraries={value} does not exist. Name a folder or an archive.")
        note_read(*library_files(Path(path)))
        return replace(runtime, worker="native", libraries=path)
    if value := given.get("worker"):
        if value.lower() not in WORKERS:
            raise InputError(f'-r: worker cannot be "{value}". Choose from {", ".join(WORKERS)}.')
        return replace(runtime, worker=value.lower())
    return runtime


def find_program(value: str, remote: bool) -> str:
    path = os.path.expanduser(value)
    if value.startswith(ON_TARGET):
        if not value.startswith(f"{ON_TARGET}/"):
            raise InputError(f"-r: program={value} needs a full path after {ON_TARGET}")
        return value
    # What is pushed arrives executable.
    if (remote or path.lower().endswith(".apk")) and os.path.isfile(path):
        return os.path.abspath(path)
    return find_executable("program", value)


def find_executable(key: str, value: str) -> str:
    # Links are left alone: a virtual environment's Python is one.
    path = os.path.expanduser(value)
    found = shutil.which(os.path.abspath(path)) or shutil.which(path)
    if not found:
        flaw = (
            "is not executable; run chmod +x on it"
            if os.path.isfile(path)
            else "is not a file; give its full path"
        )
        raise InputError(f"-r: {key}={value} {flaw}.")
    return os.path.abspath(found)
