"""Captures a whole program, or a block inside this one."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from edgegauge.commands.capture.folder import CaptureFolder, Ending
from edgegauge.commands.capture.process import run_program
from edgegauge.commands.capture.summary import print_summary
from edgegauge.errors import InputError
from edgegauge.recorder.recorder import Recorder

# The wrappers and the environment belong to the whole process.
_CAPTURING = threading.Lock()


def capture_program(command: Sequence[str], output: str, max_size: int | str | None = None) -> int:
    """Record a program, and return its exit code, or minus the signal that ended it."""
    folder = CaptureFolder(output, max_size, command)
    try:
        ended = run_program(command, {**os.environ, **folder.destination.variables(os.environ)})
    except OSError as error:
        folder.discard()
        raise InputError(
            f"{command[0]} cannot be started: {error.strerror}. Give the command as you would "
            "type it, e.g. edgegauge capture --output DIR -- python app.py"
        ) from None
    ending: Ending = "failed" if ended.status else "finished"
    ending = "interrupted" if ended.was_interrupted else ending
    notes = folder.finish(ended.run_ns, ending, ended.status)
    print_summary(folder, notes, ending, command, ended.status)
    return ended.status


@contextlib.contextmanager
def capture(output: str | os.PathLike[str], *, max_size: int | str | None = None) -> Iterator[Path]:
    """Record the calls to ONNX Runtime, LiteRT and OpenVINO in a `with` block, for `run`.

    `output` is a new or empty folder, which gets the models and the inputs of every call. Past
    `max_size` (bytes, or e.g. "500M") only shapes and times are kept. All threads are recorded,
    and so are child processes that start in the block. A summary goes to stderr at its end.
    """
    if not _CAPTURING.acquire(blocking=False):
        raise InputError("a capture is already being recorded. End its block first.")
    try:
        folder = CaptureFolder(output, max_size, None)
        with _recording(folder), _environment_with(folder.destination.variables(os.environ)):
            yield folder.path
    finally:
        _CAPTURING.release()


@contextlib.contextmanager
def _recording(folder: CaptureFolder) -> Iterator[None]:
    recorder, owner = Recorder(folder.destination), os.getpid()
    recorder.start()
    ending: Ending = "finished"
    began = time.monotonic_ns()
    try:
        yield
    except KeyboardInterrupt:
        ending = "interrupted"
        raise
    except BaseException as error:
        is_success = isinstance(error, SystemExit) and not error.code
        ending = "finished" if is_success else "failed"
        raise
    finally:
        run_ns = time.monotonic_ns() - began
        recorder.stop()
        # A forked child leaves the block too, while its parent goes on.
        if os.getpid() == owner:
            print_summary(folder, folder.finish(run_ns, ending, None), ending)


@contextlib.contextmanager
def _environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
