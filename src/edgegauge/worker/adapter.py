"""What a runtime's adapter declares, and what it implements.

An adapter is one file with a `RUNTIME` declaration. It imports its runtime only inside methods, so
the controller can read the declaration without loading the runtime. It holds no clock.
"""

from __future__ import annotations

import importlib.machinery
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from edgegauge.worker.tensors import Sample

__all__ = [
    "SWITCH",
    "Adapter",
    "Approximation",
    "Backend",
    "DeclinedError",
    "FallbackError",
    "Job",
    "Option",
    "Placement",
    "Reference",
    "Runtime",
    "Sample",
    "UnsupportedError",
]

SWITCH = ("on", "off")


class UnsupportedError(Exception):
    """This runtime cannot take this model or these settings."""


class FallbackError(Exception):
    """None of the model would run on the backend that was asked for."""


class DeclinedError(FallbackError):
    """The backend exists, and takes none of this model's operators."""


class Option(NamedTuple):
    name: str
    help: str
    choices: tuple[str, ...] = ()
    default: str | None = None
    # Empty: every backend.
    backends: tuple[str, ...] = ()
    # Where there are no choices: "file" (exists on the host), "count" or "text".
    kind: str = "text"
    # The model may not load without it, so the reference gets it too.
    completes_model: bool = False
    # A build may lack some of its choices, so `doctor` tries each.
    probed: bool = False
    # It changes how long loading takes, and nothing after that.
    start_only: bool = False
    # It changes nothing in a float model.
    integers_only: bool = False
    # False for one that only exists to run a model as an application did.
    searched: bool = True
    # What the runtime's C API calls each of the choices, for the native worker.
    numbers: tuple[int, ...] = ()

    def applies_to(self, backend: str) -> bool:
        return not self.backends or backend.partition("+")[0] in self.backends


class Backend(NamedTuple):
    name: str
    help: str
    # "cpu", "gpu" or "npu". Turns are longer off the CPU, to let clocks rise.
    device: str = "cpu"
    sets_threads: bool = True
    # Where threads cannot be set: whether that is because it never has more than one.
    one_thread: bool = False
    # The device admits one process at a time.
    exclusive: bool = False
    # Shown by `doctor` when the backend does not work.
    remedy: str = ""
    # Shown with every result.
    caveat: str = ""
    # Where they differ from the runtime's. "nb:arm" is a .nb file that was made for Arm.
    formats: tuple[str, ...] = ()
    # As `uname -m` prints them. Empty: any.
    architectures: tuple[str, ...] = ()
    # Made for checking and not for speed, so `tune` turns to it last.
    slow: bool = False
    # An option that it cannot run without.
    needs: str = ""
    # It leaves the layers that it lacks to the CPU without a word.
    shares_with_cpu: bool = False
    # What `edgegauge install` sets up for it, where that is not the runtime's own.
    tool: str = ""
    # It leaves every node with an open dimension to the CPU.
    needs_fixed_shapes: bool = False
    # The architectures on which it is only an emulator of the device.
    emulated_on: tuple[str, ...] = ()


class Reference(NamedTuple):
    """One way to get the expected outputs of a model in this runtime's own format."""

    backend: str
    options: tuple[tuple[str, str], ...] = ()
    # Whether the options select other kernels than the backend's usual ones. If they do not,
    # agreement with a candidate on the same backend proves nothing.
    other_kernels: bool = False
    # Past this many multiply-accumulates it would take minutes, and the next one serves.
    most_operations: float = float("inf")


class Approximation(NamedTuple):
    """A function that the runtime computes with less than float32's accuracy, even at fp32."""

    function: str
    # Those that stand for it in a model, in lower case and without underscores.
    operators: tuple[str, ...]


class NativeApi(NamedTuple):
    """A C API that the native worker drives, in native/runtimes/ADAPTER.c."""

    adapter: str
    # A function that its library exports, and one that the library for its GPU backend does.
    symbol: str
    gpu_symbol: str | None = None
    # Backends for which another API of the runtime is tried first.
    lacks: tuple[str, ...] = ()


class Native(NamedTuple):
    # The preferred one first.
    apis: tuple[NativeApi, ...]
    # What a user who brings the libraries has to bring.
    wanted: str
    # The makers' pinned releases: archives for Android, and a wheel with Linux libraries.
    android_archives: tuple[str, ...]
    wheel: str | None = None
    # Patterns for the libraries that it opens while it runs, which no ELF header names.
    opened_later: tuple[str, ...] = ()


class Web(NamedTuple):
    """A runtime that runs in a browser, as web/types.d.ts describes its script."""

    # Relative to the file with the declaration.
    script: str
    # The runtime of which it is a build, and whose name stands for it in a browser.
    build_of: str = ""
    # For an export: a backend, and a pattern for installed files that it may load.
    files: tuple[tuple[str, str], ...] = ()


class Job(NamedTuple):
    model: str
    backend: str
    # None leaves the choice to the runtime.
    threads: int | None
    options: dict[str, str]
    # A first sample, in the file's order. It fixes the shapes.
    inputs: Sample
    # The file's outputs, in its order.
    outputs: list[str]
    # Kept between workers of one candidate, for compile and weight caches.
    cache_folder: str
    # Tensor name: its batch axis, for a runtime that keeps the batch apart from the shape.
    batch_axes: dict[str, int]
    # Set if later calls have other shapes than `inputs`. For each input: its open axes.
    open_axes: dict[str, list[int]] | None = None


class Placement(NamedTuple):
    """What really applied. None where the runtime cannot tell."""

    backend: str
    precision: str | None = None
    threads: int | None = None
    delegated: int | None = None
    total: int | None = None
    device: str | None = None
    options: tuple[tuple[str, str], ...] = ()
    # What runs on another backend, in words.
    elsewhere: str | None = None
    # The separate parts of the graph that the backend runs.
    pieces: int | None = None
    # It ran on an emulator that gives a chip's outputs, and nothing like its time.
    checked_only: bool = False
    # A file on the target, with the model as it was compiled for this device.
    compiled: str | None = None


class Adapter(ABC):
    # Whether a call may overwrite its inputs. They are then set again before each call, untimed.
    overwrites_inputs = False
    # Runs once, from inputs in the host's memory to outputs there, so on a GPU it also uploads and
    # downloads. `prepare` sets it to the runtime's cheapest call, if possible with no Python frame.
    invoke: Callable[[], object]

    def __init__(self, job: Job) -> None:
        self.job = job

    @staticmethod
    @abstractmethod
    def import_runtime() -> str:
        """Imports the runtime, so that no load time includes it, and returns its version."""

    @abstractmethod
    def load(self) -> None:
        """Reads the model."""

    @abstractmethod
    def prepare(self) -> None:
        """Fixes the shapes, compiles, allocates, and sets `invoke`."""

    @abstractmethod
    def set_inputs(self, sample: Sample) -> None: ...

    @abstractmethod
    def read_outputs(self) -> Sample:
        """Copies of the last call's outputs, under the names in `job.outputs`."""

    @abstractmethod
    def placement(self) -> Placement:
        """Reads back where and how the model runs, or raises FallbackError."""

    def resize(self, sample: Sample) -> None:
        """Takes on a sample's shapes. Loading again is the one way that every runtime allows."""
        self.job = self.job._replace(inputs=sample)
        self.load()
        self.prepare()

    def call(self, sample: Sample) -> Sample:
        """Computes a sample of any shapes, in the way that an application would."""
        known = self.job.inputs
        if any(values.shape != known[name].shape for name, values in sample.items()):
            self.resize(sample)
        self.set_inputs(sample)
        self.invoke()
        return self.read_outputs()

    def reset(self) -> None:
        """Forgets all state. Loading again is the one way that every runtime gets right."""
        self.load()
        self.prepare()


class Runtime(NamedTuple):
    name: str
    title: str
    # The top-level module, and the distribution that provides it.
    module: str
    package: str
    # How to get it, as a command or a sentence.
    install: str
    # The formats it reads, the preferred one first.
    formats: tuple[str, ...]
    backends: tuple[Backend, ...]
    # Tried in order when the user names no backend.
    default_backends: tuple[str, ...]
    # None for a maker's program.
    adapter: Callable[[Job], Adapter] | None = None
    import_runtime: Callable[[], str] = str
    # Whether it takes several backends in order of preference, as A+B.
    lists_backends: bool = False
    options: tuple[Option, ...] = ()
    # Plainest first. Only for the runtime that owns `formats[0]`.
    references: tuple[Reference, ...] = ()
    # Set before the import. This is where telemetry is switched off.
    environment: tuple[tuple[str, str], ...] = ()
    # Backend names matching this pattern are passed on as accelerators, though not listed.
    other_backends: str | None = None
    # Finds the device's name in what the runtime logs while loading, as its last group.
    device_in_log: str | None = None
    # Unless the user names the runtime, larger models get no row for it.
    suits_up_to_bytes: int | None = None
    suits_any_size_on: tuple[str, ...] = ()
    # An interpreter that has it if edgegauge's has not, and a path that exists when it does.
    system_python: tuple[str, str] | None = None
    native: Native | None = None
    web: Web | None = None
    # Set if its int8 kernels can overflow on x86 without VNNI: what to do then.
    overflow_advice: str | None = None
    # The module of its profiler, as profiler.py describes it.
    profiler: str | None = None
    # After the import: the backends that this build has, if it can tell without trying them.
    built_backends: Callable[[], list[str]] = list
    approximates: tuple[Approximation, ...] = ()
    # For a board's Python that its present releases have dropped: the version, and a requirement.
    last_releases: tuple[tuple[str, str], ...] = ()
    # Nothing converts the common formats for it, so it gets a row only where there is a route.
    own_family_only: bool = False

    @property
    def own_formats(self) -> tuple[str, ...]:
        return self.formats if self.own_family_only else self.formats[:1]


def load_declaration(path: str) -> Runtime:
    name = "edgegauge_adapter_" + "".join(c if c.isalnum() else "_" for c in path)
    if name not in sys.modules:
        module = sys.modules[name] = type(sys)(name)
        module.__file__ = path
        importlib.machinery.SourceFileLoader(name, path).exec_module(module)
    runtime: Runtime = sys.modules[name].RUNTIME
    return runtime
