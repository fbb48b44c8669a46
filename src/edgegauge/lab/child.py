"""The process in which a job's files are parsed and run. Its folder is the job's."""

import json
import os
import platform
import re
import resource
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import edgegauge
from edgegauge.errors import EdgegaugeError, InputError

TASK = "task.json"
RECORD = "record.json"
FAILURE = "failure.json"
PROGRESS = "progress"
FILES = "files"
UPLOAD_FOLDERS = (
    r"(?:model|inputs|expect)\d*|reference|data|labels|rules|baseline|contract|tokenizer"
)
# The lab chose these, and not the job's sender.
OWN_FLAGS = ("--target", "--images")
# The function of the Python API for each kind of job.
JOBS = {"run": "run", "tune": "tune", "eval": "evaluate", "score": "score", "validate": "validate"}
PATHS = ("reference", "data", "images", "labels", "rules", "baseline", "contract", "tokenizer")


def main() -> None:
    home = Path.cwd()
    task = json.loads((home / TASK).read_text())
    limit_sizes(task["memory_bytes"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.nice(task["niceness"])
    threading.Thread(target=end_with_parent, daemon=True).start()
    from edgegauge.data.labelled.files import CONFINED_TO
    from edgegauge.sources.model import REFUSES_PROGRAMS

    CONFINED_TO.set(home / FILES)
    REFUSES_PROGRAMS.set(True)
    inside = f"{home / FILES}/"

    def progress(text: str, done: float | None) -> None:
        (home / PROGRESS).write_text(_without_folders(text, inside))

    try:
        model, arguments = _unpack(task["arguments"], inside)
        if task["kind"] == "vet":
            from edgegauge.lab.vetting import vet

            record = vet(model, inside, **arguments)
        else:
            job = _job_for(task["kind"])
            record = job(model, **arguments, target=task["target"], progress=progress)
        (home / RECORD).write_bytes(edgegauge.to_json(_as_sent(record, inside)))
    except EdgegaugeError as error:
        failure = {
            "is_own_fault": isinstance(error, InputError),
            "text": _without_folders(str(error), inside),
        }
        (home / FAILURE).write_text(json.dumps(failure))


def limit_sizes(most_bytes: int) -> None:
    kinds = [resource.RLIMIT_FSIZE]
    # macOS refuses a limit below the address space that a process starts with, hundreds of GiB.
    if platform.system() != "Darwin":
        kinds.append(resource.RLIMIT_DATA)
    for kind in kinds:
        _, hard = resource.getrlimit(kind)
        limit = most_bytes if hard == resource.RLIM_INFINITY else min(most_bytes, hard)
        resource.setrlimit(kind, (limit, limit))


def end_with_parent() -> None:
    """Exit when the parent exits. However that happens, it closes this process's stdin."""
    while os.read(0, 1024):
        pass
    os._exit(1)


def _without_folders(text: str, inside: str) -> str:
    """Files under the names that their sender knows, and not their places on this host."""
    from edgegauge.envs.folders import cache_folder

    uploaded = rf"{re.escape(inside)}(?:entry/)?(?:(?:{UPLOAD_FOLDERS})/)?"
    cached = rf"{re.escape(str(cache_folder()))}/(?:[\w.-]+/)*"
    return re.sub(f"{uploaded}|{cached}", "", text)


def _as_sent(record: "edgegauge.Record", inside: str) -> "edgegauge.Record":
    from edgegauge.record.files import from_json
    from edgegauge.report.sharing import for_sending

    record.path = None
    # These name files on this host, and may hold the class names of a challenge's data.
    for model in record.models:
        model.usage = model.commit = None
    for row in record.rows:
        row.file = None
    if record.repeat and (at := [n for n, word in enumerate(record.repeat) if word in OWN_FLAGS]):
        dropped = {*at, *(n + 1 for n in at)}
        record.repeat = [word for n, word in enumerate(record.repeat) if n not in dropped]
    cleaned = from_json(_without_folders(edgegauge.to_json(record).decode(), inside), RECORD)
    # A client finds its own name for each model by this one.
    for ours, theirs in zip(cleaned.models, record.models, strict=True):
        ours.source = theirs.source.removeprefix(inside)
    return for_sending([cleaned])[0]


def _job_for(kind: str) -> Callable[..., "edgegauge.Record"]:
    if kind not in JOBS:
        raise InputError(f'this agent knows no job of the kind "{kind}". Upgrade its edgegauge.')
    job: Callable[..., edgegauge.Record] = getattr(edgegauge, JOBS[kind])
    return job


def _unpack(arguments: dict[str, Any], inside: str) -> tuple[Any, dict[str, Any]]:
    from edgegauge.sources import zoo

    def place(name: str) -> str:
        return name if zoo.NAME.fullmatch(name) else inside + name

    models = [place(name) for name in arguments.pop("models")]
    for key in arguments.keys() & {*PATHS}:
        arguments[key] = place(arguments[key]) if key == "reference" else inside + arguments[key]
    for key in arguments.keys() & {"inputs", "expect"}:
        arguments[key] = [
            f"{tensor}={inside}{name}" if tensor else inside + name
            for tensor, name in arguments[key]
        ]
    return models if models[1:] else models[0], arguments


if __name__ == "__main__":
    main()
