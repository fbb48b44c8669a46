"""LiteRT's Interpreter, which tflite_runtime and TensorFlow also have, and its signatures."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..attached import Attached
from ..calls import Call, Session, UnrecordableError
from ..model_store import as_source, flatbuffer_suffix
from ..recording import Outcome, Recording

RESOLVERS = {"BUILTIN_REF": "reference", "BUILTIN_WITHOUT_DEFAULT_DELEGATES": "builtin"}
COMPILED_MODEL_CALLS = ("run_by_index", "run_by_name", "run_by_index_async", "run_by_name_async")


@dataclasses.dataclass
class _Opened:
    """This must not hold the native interpreter, which refuses to run while anything else does."""

    session: Session
    # Each input's name and index.
    inputs: list[tuple[str, int]]
    is_allocated: bool
    copying_ns: int = 0
    # Each signature's session, and the names of its inputs in the model's order.
    signatures: dict[str, tuple[Session, list[str]]] = dataclasses.field(default_factory=dict)


def wrap(module: Any, recording: Recording) -> None:
    if not hasattr(module, "Interpreter"):
        unknown = Session(problem="the program uses LiteRT's CompiledModel, not its Interpreter")
        for name in COMPILED_MODEL_CALLS:
            recording.record(module.CompiledModel, name, lambda *args, **kwargs: Call(unknown))
        return
    wrapper, interpreter = _Wrapper(module, recording), module.Interpreter
    recording.watch(interpreter, "__init__", wrapper.created)
    recording.watch(interpreter, "allocate_tensors", wrapper.allocated)
    for name in ("resize_tensor_input", "set_tensor", "get_tensor"):
        recording.watch(interpreter, name, wrapper.copied)
    recording.record(interpreter, "invoke", wrapper.invoke)
    recording.record(getattr(module, "SignatureRunner", None), "__call__", wrapper.run_signature)


class _Wrapper:
    def __init__(self, module: Any, recording: Recording) -> None:
        self._package = module.__name__.partition(".")[0]
        self._recording = recording
        self._constructor = inspect.signature(module.Interpreter.__init__)
        self._get_tensor = module.Interpreter.get_tensor
        self._opened: Attached[_Opened] = Attached()

    def created(self, outcome: Outcome, interpreter: Any, /, *args: Any, **kwargs: Any) -> None:
        given = self._constructor.bind(interpreter, *args, **kwargs).arguments
        session = self._recording.open_session(lambda: self._describe(given, outcome.ns))
        self._opened.set(interpreter, _Opened(session, _inputs(interpreter), is_allocated=False))

    def allocated(self, outcome: Outcome, interpreter: Any) -> None:
        opened = self._find(interpreter)
        if opened.is_allocated:
            opened.copying_ns += outcome.ns
        else:
            # The first time, the delegate packs the weights, which is part of loading.
            opened.session.load_ns = (opened.session.load_ns or 0) + outcome.ns
            opened.is_allocated = True

    def copied(self, outcome: Outcome, interpreter: Any, /, *args: Any, **kwargs: Any) -> None:
        # Reading an output counts towards the next call, since the last one is already written.
        self._find(interpreter).copying_ns += outcome.ns

    def invoke(self, interpreter: Any) -> Call:
        opened = self._find(interpreter)
        copying_ns, opened.copying_ns = opened.copying_ns, 0
        inputs = ((name, self._read(interpreter, index)) for name, index in opened.inputs)
        return Call(opened.session, inputs, copying_ns)

    def run_signature(self, runner: Any, /, **inputs: Any) -> Call:
        opened, key = self._find(runner._interpreter), runner._signature_key
        if key not in opened.signatures:
            names = sorted(runner._inputs, key=runner._inputs.get)
            opened.signatures[key] = (dataclasses.replace(opened.session, signature=key), names)
        session, names = opened.signatures[key]
        return Call(session, ((name, np.asarray(inputs[name])) for name in names))

    def _read(self, interpreter: Any, index: int) -> Any:
        try:
            return np.asarray(self._get_tensor(interpreter, index))
        except ValueError:
            # A tensor without elements has no memory to read.
            details = next(d for d in interpreter.get_input_details() if d["index"] == index)
            if details["shape"].all():
                raise
            return np.zeros(details["shape"], details["dtype"])

    def _find(self, interpreter: Any) -> _Opened:
        if opened := self._opened.get(interpreter):
            return opened
        session = self._recording.open_session(lambda: self._describe_earlier(interpreter))
        opened = _Opened(session, _inputs(interpreter), is_allocated=True)
        return self._opened.set(interpreter, opened)

    def _describe(self, given: dict[str, Any], load_ns: int) -> Session:
        model = as_source(given.get("model_path") or given["model_content"])
        resolver = getattr(given.get("experimental_op_resolver_type"), "name", "AUTO")
        backend = RESOLVERS.get(resolver, "xnnpack")
        return Session(
            model=self._recording.models.keep_file(model),
            version=self._version(),
            backend="external" if given.get("experimental_delegates") else backend,
            threads=given.get("num_threads"),
            load_ns=load_ns,
        )

    def _describe_earlier(self, interpreter: Any) -> Session:
        """An interpreter from before the recording has forgotten its backend and threads."""
        model = getattr(interpreter, "_model_content", None) or _mapped_file(interpreter)
        if not model:
            raise UnrecordableError(
                "the interpreter was made before the capture began; make it inside the capture"
            )
        kept = self._recording.models.keep_file(as_source(model))
        return Session(model=kept, version=self._version())

    def _version(self) -> str | None:
        return getattr(sys.modules.get(self._package), "__version__", None)


def _inputs(interpreter: Any) -> list[tuple[str, int]]:
    return [(each["name"], int(each["index"])) for each in interpreter.get_input_details()]


def _mapped_file(interpreter: Any) -> Path | None:
    """The interpreter keeps no path, but on Linux its weights lie in a mapping of the file."""
    mappings = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines():
            addresses, *_, name = line.split(maxsplit=5)
            if name.startswith("/"):
                start, end = (int(address, 16) for address in addresses.split("-"))
                mappings.append((range(start, end), Path(name)))
    for details in interpreter.get_tensor_details():
        try:
            address = interpreter.tensor(details["index"])().ctypes.data
        except ValueError:
            continue
        for span, path in mappings:
            if address in span and path.is_file() and flatbuffer_suffix(path) == ".tflite":
                return path
    return None
