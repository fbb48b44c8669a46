"""Finds the adapters, built in or added by other packages, and reads their declarations."""

import difflib
import importlib.util
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Literal

from edgegauge.envs.libraries import Library
from edgegauge.errors import InputError
from edgegauge.plugins import Registry
from edgegauge.programs.program import Program
from edgegauge.programs.registry import PROGRAMS, programs_of
from edgegauge.worker.adapter import Backend, Runtime, load_declaration

# In the order of rows, and of cross-checks.
BUILT_IN = {
    name: f"edgegauge.worker.runtimes.{name.replace('-', '_')}"
    for name in (
        "litert",
        "onnxruntime",
        "openvino",
        "mnn",
        "ncnn",
        "tflite-micro",
        "armnn",
        "paddle-lite",
        "onert",
        "executorch",
        "pytorch",
        "litert-js",
        "onnxruntime-web",
    )
}
NICKNAMES = {
    "tflite": "litert",
    "ort": "onnxruntime",
    "onnx": "onnxruntime",
    "tflm": "tflite-micro",
    "torch": "pytorch",
    "one": "onert",
    "paddle": "paddle-lite",
}


@dataclass(frozen=True)
class KnownRuntime:
    declared: Runtime
    # None where there is only the maker's program.
    adapter_path: Path | None
    # The interpreter for its workers, where that is not the target's usual one.
    python: str | None = None
    # Or the maker's program that runs it, and the user's build of that.
    program: Program | None = None
    executable: str | None = None
    # "python" or "native", where the user chose, and their own libraries for the second.
    worker: str | None = None
    libraries: str | None = None
    # The one that a native worker opens.
    library: Library | None = None

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def family(self) -> str:
        """Its name, or that of the runtime of which it is a build."""
        return (self.declared.web and self.declared.web.build_of) or self.name

    @property
    def kind(self) -> Literal["python", "native", "program", "script"]:
        if self.script:
            return "script"
        return "program" if self.program else "native" if self.library else "python"

    @cached_property
    def script(self) -> Path | None:
        """Its adapter, if it runs in a browser."""
        web = self.declared.web
        return (
            (self.adapter_path.parent / web.script).resolve() if web and self.adapter_path else None
        )

    @property
    def is_resident(self) -> bool:
        """Whether a worker stays loaded between turns, as opposed to being a process for each."""
        return self.program is None

    @property
    def can_profile(self) -> bool:
        return bool(self.program.profile_flag if self.program else self.declared.profiler)

    def through_program(self, executable: str) -> "KnownRuntime":
        if self.name not in PROGRAMS.all:
            raise InputError(
                f"-r: no benchmark program is known for {self.name}. "
                f"There is one for {', '.join(PROGRAMS.all)}."
            )
        file_name = Path(executable).name.lower()
        named = (program for program in programs_of() if program.is_named(file_name))
        program = next(named, PROGRAMS.all[self.name])
        if program.runtime.name != self.name:
            raise InputError(
                f"-r: {executable} is taken for {program.name}, which runs "
                f"{program.runtime.name}. Write {program.runtime.name},program=PATH."
            )
        return KnownRuntime(program.runtime, None, program=program, executable=executable)

    def backend(self, name: str) -> Backend | None:
        if "+" in name and self.declared.lists_backends:
            listed = [backend for part in name.split("+") if (backend := self.backend(part))]
            is_whole = len(listed) == name.count("+") + 1
            return listed[0]._replace(name="+".join(b.name for b in listed)) if is_whole else None
        for backend in self.declared.backends:
            if backend.name.lower() == name.lower():
                return backend
        if self.declared.other_backends and re.fullmatch(self.declared.other_backends, name):
            return Backend(name, "", device="gpu", sets_threads=False)
        return None

    def formats(self, backend: Backend) -> tuple[str, ...]:
        return backend.formats or self.declared.formats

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


def load_adapter(entry: EntryPoint) -> tuple[str, KnownRuntime]:
    """From the module's file, as a worker does on a device that lacks the rest of its package."""
    spec = importlib.util.find_spec(entry.module)
    if not spec or not spec.origin:
        raise ImportError(f"no module named {entry.module}")
    runtime = KnownRuntime(load_declaration(spec.origin), Path(spec.origin))
    return runtime.name, runtime


ADAPTERS = Registry("runtime", BUILT_IN, load_adapter)


def known_runtimes() -> dict[str, KnownRuntime]:
    """Those with an adapter, then those that only their maker's program runs."""
    return {name: each for name, each in ADAPTERS.all.items() if not each.script} | {
        name: KnownRuntime(program.runtime, None)
        for name, program in PROGRAMS.all.items()
        if name not in ADAPTERS.all
    }


def web_runtimes() -> dict[str, KnownRuntime]:
    return {name: each for name, each in ADAPTERS.all.items() if each.script}


def web_build_of(name: str) -> KnownRuntime | None:
    builds = ((each, each.declared.web) for each in web_runtimes().values())
    return next((each for each, web in builds if web and web.build_of == name), None)


def find_runtime(name: str, where: str = "-r") -> KnownRuntime:
    runtimes = known_runtimes() | web_runtimes()
    if found := runtimes.get(name.lower().replace("_", "-")):
        return found
    if failure := ADAPTERS.failures.get(name):
        raise InputError(f"{where}: {failure}")
    close = difflib.get_close_matches(NICKNAMES.get(name.lower(), name.lower()), runtimes, n=1)
    # It may be a backend.
    close[:0] = (
        []
        if name.lower() in NICKNAMES
        else (f"{n}:{name}" for n, each in runtimes.items() if each.backend(name))
    )
    hint = f" Did you mean {close[0]}?" if close else ""
    raise InputError(
        f'{where}: there is no runtime "{name}".{hint} Choose from {", ".join(runtimes)}.'
    )


def owner_of(model_format: str) -> KnownRuntime | None:
    """The runtime whose own format this is, if it can serve as a reference."""
    declaring = (r for r in known_runtimes().values() if r.declared.references)
    return next((r for r in declaring if model_format in r.declared.own_formats), None)
