"""What a converter declares, and how its result is cached."""

import importlib.metadata
import json
import re
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgegauge import limits
from edgegauge.envs.cache import cached, code_version, key_of, remove
from edgegauge.errors import InputError
from edgegauge.formats.facts import Facts
from edgegauge.formats.registry import format_named
from edgegauge.formats.shapes import Shape
from edgegauge.sources.model import Model, read_model, readers_version
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_here

# Converters import runtimes, and several report usage unless told not to.
QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}

# A converter may take minutes to refuse a model, so that is cached too. Not for long, since the
# cause may be the machine's in a way that nothing here recognises.
FAILURE, FAILURE_KEPT_SECONDS = "failure.json", 24 * 3600
STOPPED = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGXFSZ, -signal.SIGBUS)
PASSING_FAULT = re.compile(
    "No space left|quota exceeded|File too large|MemoryError|bad_alloc|allocate memory"
    "|ImportError|ModuleNotFoundError|shared librar|Permission denied"
)
Announce = Callable[[str], None]


class ConversionError(Exception):
    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(reason)
        self.log = log


@dataclass(frozen=True)
class Task:
    # A copy that the converter may rewrite, in a folder that it may litter.
    source: Path
    facts: Facts
    # Of the source's inputs, in its order.
    shapes: Mapping[str, Shape]
    destination: Path


@dataclass(frozen=True)
class Converter:
    name: str
    # Names of formats. "nb:arm" is a .nb file that was made for Arm.
    accepts: tuple[str, ...]
    produces: str
    # Writes `destination`. To run a program, it returns what `execute_here` does.
    convert: Callable[[Task], Finished | None]
    # None where it is not installed.
    version: Callable[[], str | None] = lambda: ""
    install: str = ""
    purpose: str = ""
    # Formats at the end of a route that its result is not worth converting into.
    not_for: tuple[str, ...] = ()
    # Why it must not be tried on a model, judged on the file that the route starts from.
    refusal: Callable[[Facts], str | None] = lambda facts: None
    # Whether the result holds only for the input shapes that it was made with.
    bakes_shapes: bool = False
    # Whether it renames tensors but keeps their order.
    keeps_order: bool = False
    # Where it moves the channels of an image.
    channels: Literal["first", "last"] | None = None
    # Adds what the converter knows of its result and the file does not say.
    annotate: Callable[[Model], None] = lambda model: None

    @property
    def label(self) -> str:
        return f"{self.name} {self.version()}".strip()


def run_converter(task: Task, *argv: str | Path, **environment: str) -> Finished:
    """Run a converter's program in the task's folder, with its usage reports switched off."""
    return execute_here(argv, limits.CONVERT_SECONDS, task.source.parent, QUIET | environment)


def package_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def apply(
    step: Converter, model: Model, shapes: Mapping[str, Shape], announce: Announce | None = None
) -> Model:
    """`announce` hears of it only if the result is not in the cache."""
    name = f"model{format_named(step.produces).suffix}"

    def build(folder: Path) -> None:
        import tempfile

        if announce:
            announce(f"converting: {step.name}")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source = model.copy_to(Path(scratch), "source")
            finished = step.convert(Task(source, model.facts, shapes, folder / name))
        log = finished.log if finished else ""
        # Neither sign is enough alone: some converters exit with 0 on failure, some leave a file.
        if (not finished or finished.status == 0) and (folder / name).is_file():
            return
        status = finished.status if finished else 0
        reason = f"{step.name} {finished.ending if finished and status != 0 else 'wrote no model'}"
        if status is None or status in STOPPED or PASSING_FAULT.search(log):
            raise ConversionError(reason, log)
        (folder / name).unlink(missing_ok=True)
        (folder / FAILURE).write_text(json.dumps([reason, log]))

    baked = list(shapes.values()) if step.bakes_shapes else model.facts.open_axes
    code = code_version("convert/**/*.py", "worker/pytorch/*.py"), readers_version()
    key = key_of(model.sha256, model.facts.signature, step.label, baked, code)
    failure = (path := cached("converted", key, build) / name).with_name(FAILURE)
    if failure.exists() and time.time() - failure.stat().st_mtime > FAILURE_KEPT_SECONDS:
        remove(path.parent)
        cached("converted", key, build)
    if failure.exists():
        raise ConversionError(*json.loads(failure.read_text()))
    try:
        result = read_model(path)
    except InputError as error:
        raise ConversionError(f"{step.name} wrote a file that is no model", str(error)) from None
    step.annotate(result)
    return result
