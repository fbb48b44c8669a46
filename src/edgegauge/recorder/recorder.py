"""Starts and stops the recording in one process."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .destination import IMPORTED, STARTED, Destination
from .importing import ImportWatcher

if TYPE_CHECKING:
    from .recording import Recording

# For each module that a program may import, the file in `runtimes` that wraps it.
RUNTIMES = {
    "onnxruntime": "onnxruntime",
    "ai_edge_litert.interpreter": "litert",
    "ai_edge_litert.compiled_model": "litert",
    "tflite_runtime.interpreter": "litert",
    "tensorflow.lite.python.interpreter": "litert",
    "openvino": "openvino",
}


class Recorder:
    """Wraps each runtime that the program has imported, or imports later."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._watcher = ImportWatcher(RUNTIMES, self._wrap)
        self._recordings: dict[str, Recording] = {}

    def start(self) -> None:
        self._destination.note(STARTED)
        self._watcher.start()

    def stop(self) -> None:
        self._watcher.stop()
        while self._recordings:
            self._recordings.popitem()[1].stop()

    def _wrap(self, module: Any) -> None:
        name = module.__name__
        # A module that is imported again may keep its classes, which must not be wrapped twice.
        if earlier := self._recordings.pop(name, None):
            earlier.stop()
        try:
            # Not at the top: these import NumPy, which a program without a runtime may lack.
            from .recording import Recording

            runtime = importlib.import_module(f".runtimes.{RUNTIMES[name]}", __package__)
            self._recordings[name] = Recording(self._destination, RUNTIMES[name])
            runtime.wrap(module, self._recordings[name])
            self._destination.note(IMPORTED + RUNTIMES[name])
        except Exception as error:
            self._destination.note_fault(error)


def start_from_environment() -> None:
    """Record this process until it ends, if it was started inside a capture."""
    destination = Destination.from_environment()
    if destination and destination.is_open():
        Recorder(destination).start()
