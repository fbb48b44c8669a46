"""Keeps what OpenVINO compiles: if possible the original file, which other runtimes can read."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..attached import Attached
from ..model_store import NAMELESS, ModelStore, Source, as_source
from ..recording import Outcome

SHARED_SUFFIXES = (".onnx", ".tflite")


class _Origin(NamedTuple):
    """Where a model was read from, and the state of both at that time."""

    source: Source
    file_state: object
    graph_state: object


class Models:
    def __init__(self, openvino: Any, store: ModelStore) -> None:
        self._openvino = openvino
        self._store = store
        self._origins: Attached[_Origin] = Attached()

    def was_read(
        self, outcome: Outcome, core: Any, model: Any, weights: Any = None, config: Any = None
    ) -> None:
        model = model.getvalue() if isinstance(model, io.BytesIO) else model
        if isinstance(model, (str, os.PathLike, bytes)):
            source, graph = as_source(model), outcome.result
            source = source.absolute() if isinstance(source, Path) else source
            # With weights from elsewhere, the file alone is not the model.
            state = _graph_state(graph) if weights is None else None
            self._origins.set(_native(graph), _Origin(source, _file_state(source), state))

    def keep(self, core: Any, model: Any, weights: Any) -> str:
        """Keep the arguments of `compile_model`, and return the copy's path as NAME/FILE."""
        if isinstance(model, (str, os.PathLike, bytes)):
            source = as_source(model)
            kept = self._keep_unchanged(source) if weights is None else None
            return kept or self._save(core.read_model(model, weights), source)
        origin = self._origins.get(_native(model))
        if not origin:
            return self._save(model, None)
        state = (_file_state(origin.source), _graph_state(model))
        is_unchanged = state == (origin.file_state, origin.graph_state)
        kept = self._keep_unchanged(origin.source) if is_unchanged else None
        return kept or self._save(model, origin.source)

    def _keep_unchanged(self, source: Source) -> str | None:
        """None for a format that only OpenVINO's own front ends read."""
        if isinstance(source, bytes):
            # An ONNX model starts with the field of its IR version.
            return self._store.keep_file(source) if source.startswith(b"\x08") else None
        if source.suffix == ".xml":
            return self._store.keep_ir(source, source.stem)
        return self._store.keep_file(source) if source.suffix in SHARED_SUFFIXES else None

    def _save(self, model: Any, source: Source | None) -> str:
        with self._store.scratch_folder() as folder:
            xml = folder / "model.xml"
            self._openvino.save_model(model, str(xml), compress_to_fp16=False)
            return self._store.keep_ir(xml, source.stem if isinstance(source, Path) else NAMELESS)


def _native(model: Any) -> Any:
    return getattr(model, "_Model__model", model)


def _file_state(source: Source) -> object:
    if isinstance(source, bytes) or not source.exists():
        return None
    status = source.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _graph_state(model: Any) -> object:
    """What a reshape, preprocessing or another edit changes. Each new node has a new name."""
    ports = [
        (sorted(port.names), str(port.partial_shape), str(port.element_type))
        for port in (*model.inputs, *model.outputs)
    ]
    return ports, [node.get_name() for node in model.get_ordered_ops()]
