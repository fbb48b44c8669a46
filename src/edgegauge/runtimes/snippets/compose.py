"""A snippet defines `run(inputs)`, from a dictionary of arrays to a list of outputs.

Names and paths go in as Python's own literals, so no text of the user's becomes code.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import EntryPoint

from edgegauge.plugins import Registry
from edgegauge.runtimes.setup import Setup

# Gets the winning setup and the model's path, and gives lines of Python.
Snippet = Callable[[Setup, str], Iterable[str]]

BUILT_IN = {
    name: f"{__package__}.{name.replace('-', '_')}:write"
    for name in (
        "litert",
        "onnxruntime",
        "openvino",
        "mnn",
        "ncnn",
        "armnn",
        "paddle-lite",
        "onert",
        "executorch",
    )
}


class NoSnippetError(Exception):
    """Python's API cannot apply these settings."""


def _load(entry: EntryPoint) -> tuple[str, Snippet]:
    if not callable(write := entry.load()):
        raise TypeError(f"{entry.value} is not a function")
    return entry.name, write


SNIPPETS = Registry("snippet", BUILT_IN, _load)


def snippet_for(setup: Setup, path: str) -> str | None:
    if not (write := SNIPPETS.all.get(setup.runtime.name)):
        return None
    try:
        lines = list(write(setup, path))
    except NoSnippetError:
        return None
    return "\n".join([*_preamble(setup), *lines]) + "\n"


def takes_any_shape(setup: Setup) -> bool:
    """Whether its `run` follows the inputs' shapes, once the artifact is called at any shape.

    A snippet's module says so with a function `resizes(setup)`.
    """
    module = inspect.getmodule(SNIPPETS.all.get(setup.runtime.name))
    return bool(module and hasattr(module, "resizes") and module.resizes(setup))


def has_any_shape(setup: Setup) -> bool:
    return setup.artifact.call_style == "any shape"


def outputs_of(setup: Setup) -> list[str]:
    return [tensor.name for tensor in setup.artifact.model.facts.outputs]


def settings_of(setup: Setup) -> dict[str, str]:
    pairs = (pair.partition(":") for pair in setup.options.get("settings", "").split("+") if pair)
    return {key: value for key, _, value in pairs}


def _preamble(setup: Setup) -> Iterator[str]:
    for binding in setup.artifact.bindings:
        layout = f" {binding.layout}" if binding.layout else ""
        yield f"# inputs[{binding.target.name!r}]: {binding.target.dtype}{[*binding.shape]}{layout}"
    environment = dict(setup.runtime.declared.environment)
    if environment or setup.cores:
        yield "import os"
    yield from (f"os.environ[{key!r}] = {value!r}" for key, value in environment.items())
    if setup.cores:
        yield f"os.sched_setaffinity(0, {[*setup.cores]})"
