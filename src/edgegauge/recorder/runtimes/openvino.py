"""OpenVINO's compiled models and their requests."""

from __future__ import annotations

import dataclasses
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..attached import Attached
from ..calls import Call, Session, UnrecordableError
from ..recording import CopiedCall, Outcome, Recording
from ._openvino_models import Models

PRECISIONS = {"f16": "fp16", "bf16": "bf16"}
NUMBER_TYPES = {"boolean", "f16", "f32", "f64", *(f"{s}{n}" for s in "iu" for n in (8, 16, 32, 64))}


class _Port(NamedTuple):
    name: str
    all_names: frozenset[str]
    type: str


class _Compiled(NamedTuple):
    session: Session
    ports: tuple[_Port, ...] = ()


class _Started(NamedTuple):
    """An asynchronous call that is not known to have ended."""

    call: CopiedCall
    start_ns: int
    # Writes it as skipped, if the program never comes back to the request.
    abandon: Any


@dataclasses.dataclass
class _Request:
    compiled: _Compiled
    copying_ns: int = 0
    started: _Started | None = None


UNKNOWN = _Compiled(
    Session(
        problem="the model was compiled before the capture began; compile it inside the capture"
    )
)
IMPORTED = _Compiled(
    Session(problem="the model was imported in compiled form; compile it from its file instead")
)
IN_QUEUE = "calls in an AsyncInferQueue overlap, so they have no time of their own; use infer"
NOT_AWAITED = "the program did not wait for start_async, so the call's time is unknown"


def wrap(module: Any, recording: Recording) -> None:
    # Until 2025 the classes were in `openvino.runtime`, and the package only named them.
    api = sys.modules[module.InferRequest.__module__]
    wrapper = _Wrapper(module, recording)
    recording.watch(api.Core, "read_model", wrapper.model_read)
    recording.watch(api.Core, "compile_model", wrapper.compiled)
    recording.watch(api.Core, "import_model", wrapper.imported)
    recording.watch(api.CompiledModel, "create_infer_request", wrapper.request_created)
    recording.watch(api.InferRequest, "get_compiled_model", wrapper.model_returned)
    # Every way to call a model passes through these, once its inputs have become tensors.
    request = api.InferRequest.__base__
    recording.watch(api, "_data_dispatch", wrapper.dispatched)
    recording.record(request, "infer", wrapper.infer)
    recording.watch(request, "start_async", wrapper.started, wrapper.starting)
    recording.watch(request, "wait", wrapper.waited, wrapper.take_started)
    recording.watch(request, "wait_for", wrapper.waited, wrapper.take_started)
    recording.watch(request, "cancel", wrapper.cancelled, wrapper.take_started)
    recording.watch(api.AsyncInferQueue, "__init__", wrapper.queue_created)
    recording.watch(api.AsyncInferQueue, "__getitem__", wrapper.request_created)
    recording.replace(api.AsyncInferQueue, "__iter__", wrapper.requests_in_queue)
    recording.record(api.AsyncInferQueue, "start_async", wrapper.start_in_queue)


class _Wrapper:
    def __init__(self, module: Any, recording: Recording) -> None:
        self._version = str(module.__version__).split("-")[0]
        self._recording = recording
        self._models = Models(module, recording.models)
        # Of each compiled model, and each queue.
        self._compiled: Attached[_Compiled] = Attached()
        self._requests: Attached[_Request] = Attached()

    def model_read(self, /, *args: Any, **kwargs: Any) -> None:
        began = time.monotonic_ns()
        self._models.was_read(*args, **kwargs)
        self._recording.count_overhead(began)

    def compiled(self, outcome: Outcome, core: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        compiled = outcome.result

        def describe() -> Session:
            return Session(
                model=self._models.keep(core, model, kwargs.get("weights")),
                version=self._version,
                backend=_backend(compiled),
                threads=_read(compiled, "INFERENCE_NUM_THREADS") or None,
                options=_options(compiled),
                open_shapes=any(port.partial_shape.is_dynamic for port in compiled.inputs),
                load_ns=outcome.ns,
            )

        ports = tuple(map(_describe_port, compiled.inputs))
        self._compiled.set(compiled, _Compiled(self._recording.open_session(describe), ports))

    def imported(self, outcome: Outcome, /, *args: Any, **kwargs: Any) -> None:
        self._compiled.set(outcome.result, IMPORTED)

    def request_created(self, outcome: Outcome, owner: Any, /, *args: Any) -> None:
        self._requests.set(outcome.result, _Request(self._compiled.get(owner) or UNKNOWN))

    def model_returned(self, outcome: Outcome, request: Any) -> None:
        self._compiled.set(outcome.result, self._find(request).compiled)

    def dispatched(self, outcome: Outcome, request: Any, /, *args: Any, **kwargs: Any) -> None:
        self._find(request).copying_ns = outcome.ns

    def infer(self, request: Any, inputs: Any, /, *args: Any, **kwargs: Any) -> Call:
        known = self._find(request)
        # A program that uses a callback shows only by its next call that the last one has ended.
        self._finish(self.take_started(request), request)
        arrays = _arrays(request, known.compiled.ports, inputs)
        return Call(known.compiled.session, arrays, known.copying_ns)

    def starting(self, request: Any, inputs: Any, /, *args: Any) -> CopiedCall:
        return self._recording.copy(self.infer, request, inputs)

    def started(self, outcome: Outcome, request: Any, /, *args: Any) -> None:
        skipped = outcome.before._replace(values=[], problem=NOT_AWAITED)
        write = self._recording.write
        abandon = weakref.finalize(request, write, skipped, outcome.start_ns, outcome.ns)
        self._find(request).started = _Started(outcome.before, outcome.start_ns, abandon)

    def take_started(self, request: Any, /, *args: Any, **kwargs: Any) -> _Started | None:
        known = self._find(request)
        started, known.started = known.started, None
        return started

    def waited(self, outcome: Outcome, request: Any, /, *args: Any, **kwargs: Any) -> None:
        if outcome.result is False:
            self._find(request).started = outcome.before
        else:
            self._finish(outcome.before, request)

    def cancelled(self, outcome: Outcome, request: Any) -> None:
        if outcome.before:
            outcome.before.abandon.detach()

    def queue_created(
        self, outcome: Outcome, queue: Any, model: Any, *args: Any, **kw: Any
    ) -> None:
        self._compiled.set(queue, self._compiled.get(model) or UNKNOWN)

    def requests_in_queue(self, original: Any, queue: Any) -> Iterator[Any]:
        for request in original(queue):
            self._requests.set(request, _Request(self._compiled.get(queue) or UNKNOWN))
            yield request

    def start_in_queue(self, queue: Any, /, *args: Any, **kwargs: Any) -> Call:
        model = (self._compiled.get(queue) or UNKNOWN).session.model
        return Call(Session(model, problem=IN_QUEUE))

    def _finish(self, started: _Started | None, request: Any) -> None:
        # The request times itself, which leaves out whatever the program did before it waited.
        if started and (ns := round(request.latency * 1e6)) > 0:
            started.abandon.detach()
            self._recording.write(started.call, started.start_ns, ns)

    def _find(self, request: Any) -> _Request:
        return self._requests.get(request) or self._requests.set(request, _Request(UNKNOWN))


def _read(compiled: Any, name: str) -> Any:
    """None if the device has no such property."""
    try:
        return compiled.get_property(name)
    except RuntimeError:
        return None


def _backend(compiled: Any) -> str | None:
    devices = _read(compiled, "EXECUTION_DEVICES") or []
    devices = [devices] if isinstance(devices, str) else devices
    # AUTO puts the CPU in brackets while it stands in for another device.
    return devices[0].strip("()").lower().removesuffix(".0") if len(devices) == 1 else None


def _options(compiled: Any) -> dict[str, str]:
    hint = _read(compiled, "INFERENCE_PRECISION_HINT")
    precision = None if hint is None else PRECISIONS.get(hint.get_type_name())
    return {"precision": precision} if precision else {}


def _describe_port(port: Any) -> _Port:
    names = frozenset(port.names)
    # Of several names, the node has the one from the model's file. PyTorch's others are numbers.
    own = port.get_node().get_friendly_name()
    name = min(names, key=lambda name: (name != own, name.isdecimal(), name), default="")
    return _Port(name, names, port.element_type.get_type_name())


def _arrays(request: Any, ports: tuple[_Port, ...], given: Any) -> Iterator[tuple[str, Any]]:
    """`given` holds the tensors that the call is about to set. The request has the others."""
    given = given if isinstance(given, dict) else {0: given}
    tensors = {_index(request, ports, key): tensor for key, tensor in given.items()}
    for index, (name, _, kind) in enumerate(ports):
        tensor = tensors[index] if index in tensors else request.get_input_tensor(index)
        if kind == "string":
            yield name, tensor.bytes_data
        elif kind in NUMBER_TYPES:
            yield name, tensor.data
        else:
            raise UnrecordableError(f'input "{name}" is {kind}, which a capture cannot hold')


def _index(request: Any, ports: tuple[_Port, ...], key: Any) -> int:
    if isinstance(key, int):
        return key
    names = {key} if isinstance(key, str) else key.names
    for index, port in enumerate(ports):
        if not port.all_names.isdisjoint(names):
            return index
    return int(request.model_inputs.index(key))
