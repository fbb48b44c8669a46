"""ONNX Runtime's InferenceSession, with each of its ways to run."""

from __future__ import annotations

import ctypes
import dataclasses
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..attached import Attached
from ..calls import Call, Session, UnrecordableError
from ..model_store import as_source
from ..recording import Outcome, Recording

LEVELS = {"ORT_DISABLE_ALL": "off", "ORT_ENABLE_BASIC": "basic", "ORT_ENABLE_EXTENDED": "extended"}
WEIGHTS_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
SAME_IN_NUMPY = ("bool", "float16", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
NUMPY_TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    "tensor(string)": "object",
    **{f"tensor({name})": name for name in SAME_IN_NUMPY},
}
OTHER_KINDS = {"seq": "a sequence", "map": "a map", "sparse_tensor": "sparse"}


class _Opened(NamedTuple):
    session: Session
    # Each input's type, in the model's order.
    inputs: dict[str, str]
    # The same of the weights that a feed may override.
    overridable: dict[str, str]
    # One item for each asynchronous call that has not ended.
    running: list[None]


class _Pointer(NamedTuple):
    """An input that is bound by its address."""

    device: str
    shape: tuple[int, ...]
    address: int


def wrap(module: Any, recording: Recording) -> None:
    wrapper = _Wrapper(module, recording)
    session, binding = module.InferenceSession, module.IOBinding
    recording.watch(session, "__init__", wrapper.created)
    recording.watch(session, "set_providers", wrapper.providers_changed)
    recording.record(session, "run", wrapper.run)
    recording.record(session, "run_with_ort_values", wrapper.run_with_ort_values)
    recording.record(session, "run_with_ortvaluevector", wrapper.run_with_ortvaluevector)
    recording.record(session, "run_with_iobinding", wrapper.run_with_iobinding)
    recording.replace(session, "run_async", wrapper.run_async)
    recording.watch(binding, "bind_cpu_input", wrapper.bound_array)
    recording.watch(binding, "bind_ortvalue_input", wrapper.bound_value)
    recording.watch(binding, "bind_input", wrapper.bound_pointer)
    recording.watch(binding, "clear_binding_inputs", wrapper.cleared)


class _Wrapper:
    """The methods' parameters are named as ONNX Runtime's, since programs pass them by name."""

    def __init__(self, module: Any, recording: Recording) -> None:
        self._module = module
        self._recording = recording
        self._opened: Attached[_Opened] = Attached()
        self._bound: Attached[dict[str, Any]] = Attached()

    def created(self, outcome: Outcome, session: Any, /, *args: Any, **kwargs: Any) -> None:
        self._open(session, outcome.ns)

    def providers_changed(self, outcome: Outcome, session: Any, /, *args: Any, **kw: Any) -> None:
        if opened := self._opened.get(session):
            backend = _backend(session)
            changed = dataclasses.replace(opened.session, backend=backend, load_ns=outcome.ns)
            self._opened.set(session, opened._replace(session=changed))

    def run(
        self, session: Any, output_names: Any, input_feed: Any, run_options: Any = None
    ) -> Call:
        opened = self._opened.get(session) or self._open(session)
        return Call(opened.session, _arrays(opened, input_feed))

    def run_with_ort_values(
        self, session: Any, output_names: Any, input_dict_ort_values: Any, run_options: Any = None
    ) -> Call:
        return self.run(session, output_names, input_dict_ort_values)

    def run_with_ortvaluevector(
        self, session: Any, run_options: Any, feed_names: Any, feeds: Any, *args: Any, **kw: Any
    ) -> Call:
        return self.run(session, None, {name: feeds[i] for i, name in enumerate(feed_names)})

    def run_with_iobinding(self, session: Any, iobinding: Any, run_options: Any = None) -> Call:
        return self.run(session, None, self._feed_of(iobinding))

    def run_async(
        self,
        original: Any,
        session: Any,
        output_names: Any,
        input_feed: Any,
        callback: Any,
        user_data: Any,
        run_options: Any = None,
    ) -> Any:
        call = self._recording.copy(self.run, session, output_names, input_feed)
        opened = self._opened.get(session)
        running = opened.running if opened else []
        if running:
            call = call._replace(problem="run_async was called before its last call had ended")

        def finished(outputs: Any, data: Any, error: str) -> Any:
            ns = time.monotonic_ns() - start_ns
            running.pop()
            if not error:
                self._recording.write(call, start_ns, ns)
            return callback(outputs, data, error)

        running.append(None)
        start_ns = time.monotonic_ns()
        try:
            return original(session, output_names, input_feed, finished, user_data, run_options)
        except Exception:
            running.pop()
            raise

    def bound_array(self, outcome: Outcome, binding: Any, name: str, arr_on_cpu: Any) -> None:
        # Like ONNX Runtime, this shares a contiguous array and copies any other.
        self._feed_of(binding)[name] = np.asarray(arr_on_cpu, order="C")

    def bound_value(self, outcome: Outcome, binding: Any, name: str, ortvalue: Any) -> None:
        self._feed_of(binding)[name] = ortvalue

    def bound_pointer(
        self,
        outcome: Outcome,
        binding: Any,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Any,
        buffer_ptr: int,
    ) -> None:
        self._feed_of(binding)[name] = _Pointer(device_type, tuple(map(int, shape)), buffer_ptr)

    def cleared(self, outcome: Outcome, binding: Any) -> None:
        self._bound.set(binding, {})

    def _feed_of(self, binding: Any) -> dict[str, Any]:
        feed = self._bound.get(binding)
        if feed is None:
            # What was bound before the recording began, as far as this release remembers it.
            values = getattr(binding, "_bound_inputs", {})
            feed = self._bound.set(binding, dict(getattr(binding, "_numpy_obj_references", {})))
            feed.update((name, value) for name, value in values.items() if value is not None)
        return feed

    def _open(self, session: Any, load_ns: int | None = None) -> _Opened:
        # Through the class, since a subclass may present other inputs than the model has.
        base = self._module.InferenceSession
        opened = _Opened(
            self._recording.open_session(lambda: self._describe(session, load_ns)),
            {port.name: port.type for port in base.get_inputs(session)},
            {port.name: port.type for port in base.get_overridable_initializers(session)},
            [],
        )
        return self._opened.set(session, opened)

    def _describe(self, session: Any, load_ns: int | None) -> Session:
        model = session._model_path or session._model_bytes
        if not model:
            raise UnrecordableError("the session was made from neither a model's file nor bytes")
        settings, options = session.get_session_options(), {}
        if level := LEVELS.get(settings.graph_optimization_level.name):
            options["optimize"] = level
        if not settings.enable_cpu_mem_arena:
            options["arena"] = "off"
        return Session(
            model=self._recording.models.keep_file(as_source(model), _weights_folder(settings)),
            version=str(self._module.__version__),
            backend=_backend(session),
            threads=settings.intra_op_num_threads or None,
            options=options,
            load_ns=load_ns,
        )


def _backend(session: Any) -> str:
    names = [name.removesuffix("ExecutionProvider").lower() for name in session.get_providers()]
    # Azure's provider is in the default list, and takes only its own remote operators.
    return next((name for name in names if name != "azure"), "cpu")


def _weights_folder(settings: Any) -> Path | None:
    try:
        return Path(settings.get_session_config_entry(WEIGHTS_FOLDER_ENTRY))
    except RuntimeError:
        return None


def _arrays(opened: _Opened, feed: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, kind in opened.inputs.items():
        value = feed.get(name)
        if kind.startswith("optional("):
            if value is None:
                raise UnrecordableError(f'optional input "{name}" was left out')
            kind = kind.removeprefix("optional(").removesuffix(")")
        elif value is None:
            raise UnrecordableError(
                f'input "{name}" was bound before the capture began; bind it inside the capture'
            )
        yield name, _as_array(name, kind, value, opened.session)
    if len(feed) > len(opened.inputs):
        for name, kind in opened.overridable.items():
            if name in feed:
                yield name, _as_array(name, kind, feed[name], opened.session)


def _as_array(name: str, kind: str, value: Any, session: Session) -> Any:
    dtype = NUMPY_TYPES.get(kind)
    if not dtype:
        if other := OTHER_KINDS.get(kind.partition("(")[0]):
            raise UnrecordableError(f'input "{name}" is {other}, not a tensor')
        raise UnrecordableError(f'input "{name}" is a {kind}, which a capture cannot hold')
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, _Pointer):
        # A device gets its copy at the binding, after which the program may free the memory.
        if value.device != "cpu" or session.backend != "cpu":
            raise UnrecordableError(
                f'input "{name}" is bound to a device by its address; bind an OrtValue instead'
            )
        size = math.prod(value.shape) * np.dtype(dtype).itemsize
        content = ctypes.string_at(value.address, size)
        return np.frombuffer(content, dtype).reshape(value.shape)
    return value.numpy() if hasattr(value, "is_tensor") else np.asarray(value, dtype)
