"""Finds the adapters, built in or added by other packages, and reads their declarations."""

import difflib
import functools
import importlib.metadata
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from edgegauge.envs.cache import PACKAGE
from edgegauge.errors import InputError
from edgegauge.worker.adapter import Backend, Runtime, load_declaration

ENTRY_POINTS = "edgegauge.runtimes"
# The order of rows, and of asking for a second opinion.
BUILT_IN = ("litert", "onnxruntime", "openvino", "mnn", "ncnn", "tflite_micro")
NICKNAMES = {
    "tflite": "litert",
    "ort": "onnxruntime",
    "onnx": "onnxruntime",
    "tflm": "tflite-micro",
}


@dataclass(frozen=True)
class KnownRuntime:
    declared: Runtime
    adapter_path: Path

    @property
    def name(self) -> str:
        return self.declared.name

    def backend(self, name: str) -> Backend | None:
        for backend in self.declared.backends:
            if backend.name.lower() == name.lower():
                return backend
        if self.declared.other_backends and re.fullmatch(self.declared.other_backends, name):
            return Backend(name, "", device="gpu", sets_threads=False)
        return None

    def default_options(self, backend: str) -> dict[str, str]:
        return {
            option.name: option.default
            for option in self.declared.options
            if option.default is not None and option.applies_to(backend)
        }

    def options_help(self, backend: str) -> dict[str, list[str]]:
        return {
            option.name: sorted(option.choices, key=lambda choice: choice != option.default)
            or [option.kind.upper()]
            for option in self.declared.options
            if option.applies_to(backend)
        }


@functools.cache
def known_runtimes() -> dict[str, KnownRuntime]:
    paths = [PACKAGE / "worker" / "runtimes" / f"{name}.py" for name in BUILT_IN]
    runtimes = [KnownRuntime(load_declaration(str(path)), path) for path in paths]
    runtimes += map(_load_plugin, importlib.metadata.entry_points(group=ENTRY_POINTS))
    return {runtime.name: runtime for runtime in runtimes}


def find_runtime(name: str) -> KnownRuntime:
    runtimes = known_runtimes()
    if found := runtimes.get(name.lower().replace("_", "-")):
        return found
    close = difflib.get_close_matches(NICKNAMES.get(name.lower(), name.lower()), runtimes, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise InputError(f'-r: there is no runtime "{name}".{hint} Choose from {", ".join(runtimes)}.')


def packages_by_module() -> dict[str, str]:
    return {r.declared.module: r.declared.package for r in known_runtimes().values()}


def owner_of(model_format: str) -> KnownRuntime:
    """The runtime whose own format this is."""
    return next(
        runtime
        for runtime in known_runtimes().values()
        if runtime.declared.references and runtime.declared.formats[0] == model_format
    )


def _load_plugin(entry: importlib.metadata.EntryPoint) -> KnownRuntime:
    try:
        spec = importlib.util.find_spec(entry.module)
        if not spec or not spec.origin:
            raise ImportError(f"no module named {entry.module}")
        return KnownRuntime(load_declaration(spec.origin), Path(spec.origin))
    # Another package's code can fail in any way.
    except Exception as error:
        raise InputError(
            f'the runtime plug-in "{entry.name}" cannot be loaded: {error}. '
            "Upgrade or uninstall the package that provides it."
        ) from None
