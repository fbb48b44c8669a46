"""What the controller can ask of any kind of worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgegauge import limits
from edgegauge.envs.cache import key_of
from edgegauge.record.schema import Applied, ProgramUse
from edgegauge.runtimes.setup import Setup
from edgegauge.targets.connection import Connection
from edgegauge.targets.store import Store
from edgegauge.worker.profiler import Event
from edgegauge.worker.tensors import Array, Sample

# Loading compiles, so it gets several timeouts, and no less than this.
TIMEOUTS_IN_LOAD, MIN_LOAD_SECONDS = 5, 10.0
SLOW_ADVICE = "; if it is only slow, raise --timeout"

# Successive calls: their times in nanoseconds where known, and each output as a stack.
Stretch = tuple[Array | None, Sample]


@dataclass(frozen=True)
class Loaded:
    # None where a program does not print it.
    load_ns: int | None
    prepare_ns: int | None
    first_ns: int | None
    # A first idea of how long a call takes.
    call_ns: int
    applied: Applied
    # Those that it may run on, as read back.
    cores: Sequence[int] = ()
    notes: Sequence[str] = ()
    program: ProgramUse | None = None
    # The path, on the target, of the model as it was compiled for the device.
    compiled: str | None = None


class ProfiledCall(NamedTuple):
    # None where a log does not say.
    ns: int | None
    events: Sequence[Event]


class Profiled(NamedTuple):
    method: str
    calls: list[ProfiledCall]


class Worker(ABC):
    """Every method raises CandidateError if the worker refuses, fails or is lost."""

    version: str | None = None
    # Those that its build has. Empty where only trying tells.
    backends: Sequence[str] = ()
    # The peak through load and the first call, over the idle worker's; and the whole of it.
    memory_bytes: int | None = None
    resident_bytes: int = 0
    # After `load`: why its outputs cannot be checked, if they cannot.
    why_no_outputs: str | None = None
    # The least processor time of a call so far, where it is reported. A busy machine changes it
    # far less than it changes the wall time.
    min_cpu_ns: int | None = None
    # Larger outputs are not fetched.
    max_output_bytes = limits.OUTPUT_BYTES

    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection, self._timeout = connection, timeout
        self._load_seconds = max(TIMEOUTS_IN_LOAD * timeout, MIN_LOAD_SECONDS)

    @abstractmethod
    def set_samples(self, samples: Sequence[Sample]) -> None:
        """In the loaded file's own names, types and layouts."""

    @abstractmethod
    def load(self, setup: Setup, cores: Sequence[int] = ()) -> Loaded:
        """Also makes the first call, on the first sample. With no `cores` it may use them all."""

    @abstractmethod
    def infer(self, sample: int, steps: int = 1, *, reset: bool = False) -> Sample: ...

    def infer_stacks(self, stacks: Sample, seconds: float, *, reset: bool) -> Iterator[Stretch]:
        """One call for each sample along the first axis. `seconds` is how long that should take."""
        for index in range(len(next(iter(stacks.values())))):
            self.set_samples([{name: stack[index, ...] for name, stack in stacks.items()}])
            yield None, {name: values[None] for name, values in self.infer(0, reset=reset).items()}

    @abstractmethod
    def last_outputs(self) -> Sample | None:
        """Of the last timed call, where those can be had."""

    @abstractmethod
    def profile(self, sample: int, calls: int) -> Profiled:
        """Once, as the last use of a worker whose setup is a profiling one."""

    def deadline(self, expected_seconds: float) -> float:
        """For several calls at once: room for one of them to take the whole timeout."""
        return self._timeout + 5 * expected_seconds


def pushed_options(setup: Setup, store: Store) -> dict[str, str]:
    """With each file's path on the target in place of that on the host."""
    files = {option.name for option in setup.runtime.declared.options if option.kind == "file"}
    return {k: store.push(Path(v)) if k in files else v for k, v in setup.options.items()}


def cache_folder(setup: Setup, store: Store, version: str | None) -> str:
    """Shared by all the workers of one candidate, for compiled kernels and tuning files."""
    shapes = [binding.shape for binding in setup.artifact.bindings]
    who = (
        setup.runtime.name,
        setup.runtime.library,
        version,
        setup.backend.name,
        setup.threads,
        sorted(setup.options.items()),
    )
    return store.scratch_folder(key_of(who, setup.artifact.model.sha256, shapes))
