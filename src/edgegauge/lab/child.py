"""The process in which a job's files are parsed and run. Its folder is the job's."""

import json
import os
import resource
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import edgegauge
from edgegauge.errors import EdgegaugeError, InputError

TASK, RECORD, FAILURE, PROGRESS, FILES = (
    "task.json",
    "record.json",
    "failure.json",
    "progress",
    "files",
)
PATHS = ("reference", "data", "images", "labels", "rules", "baseline")


def main() -> None:
    home = Path.cwd()
    task = json.loads((home / TASK).read_text())
    for kind in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
        resource.setrlimit(kind, (task["memory_bytes"],) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.nice(task["niceness"])
    threading.Thread(target=end_with_parent, daemon=True).start()
    from edgegauge.data.labelled.files import CONFINED_TO

    CONFINED_TO.set(home / FILES)
    inside = f"{home / FILES}/"
    try:
        job = _job_for(task["kind"])
        model, arguments = _unpack(task["arguments"], inside)
        record = job(
            model,
            **arguments,
            target=task["target"],
            progress=lambda text, done: (home / PROGRESS).write_text(text),
        )
        record.path = None
        (home / RECORD).write_bytes(edgegauge.to_json(record).replace(inside.encode(), b""))
    except EdgegaugeError as error:
        failure = {
            "is_own_fault": isinstance(error, InputError),
            "text": str(error).replace(inside, ""),
        }
        (home / FAILURE).write_text(json.dumps(failure))


def end_with_parent() -> None:
    """Whose end, however it comes, closes this process's stdin."""
    while os.read(0, 1024):
        pass
    os._exit(1)


def _job_for(kind: str) -> Callable[..., "edgegauge.Record"]:
    match kind:
        case "run":
            return edgegauge.run
        case "tune":
            return edgegauge.tune
        case "eval":
            return edgegauge.evaluate
        case "score":
            return edgegauge.score
        case "validate":
            return edgegauge.validate
    raise InputError(f'this agent knows no job of the kind "{kind}". Upgrade its edgegauge.')


def _unpack(arguments: dict[str, Any], inside: str) -> tuple[object, dict[str, Any]]:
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
