"""A candidate that passed the check, and what has been measured of it so far."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from edgegauge.data.capture.script import TURNS, Stretch
from edgegauge.record.schema import DeviceState, Generation, Window
from edgegauge.runners.call_file import CallFile
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import KeptWorker, WorkerPool
from edgegauge.runners.resident_worker import PacedCalls, ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.setup import Setup
from edgegauge.stats.paired import Samples
from edgegauge.timing.series import Series, samples_of
from edgegauge.worker.tensors import Sample

# Short, so that paired turns see the same machine. But a pool of threads needs time to wake up,
# and a GPU's clocks to rise.
TURN_SECONDS = {"core": 0.001, "cpu": 0.008, "page": 0.008, "gpu": 0.1, "npu": 0.1}
# After another process has run, caches and branch predictors take up to ten calls to recover. A
# call that is long beside that recovery needs no lead-in at all. Refilling a large cache takes
# up to a millisecond, and longer for one runtime than for another.
LEAD_IN_SECONDS, MAX_LEAD_IN = 0.003, 12
NO_LEAD_IN_FROM_SECONDS = {"core": 0.04, "cpu": 0.04, "page": 0.08, "gpu": 0.3, "npu": 0.3}
# Bounds the record for models that take a microsecond.
MAX_CALLS_A_TURN = 128


@dataclass(frozen=True)
class Replay:
    """An application's calls, which each worker makes in order and with no warm-up."""

    # By the number of their turn in the first pass.
    stretches: Mapping[int, Stretch]
    file: CallFile


@dataclass(frozen=True)
class Calls:
    """What a candidate is timed on."""

    # In the names, types and layouts of the file that runs.
    samples: Sequence[Sample]
    # A first estimate of one call.
    seconds: float
    # Gets a worker that was timed, and its last sample's index. Raises CandidateError if the
    # outputs have gone wrong, and may return the worker's peak memory.
    recheck: Callable[[Worker, int], int | None] = lambda worker, sample: None
    series: Sequence[Series] = (Series(),)
    # Where samples run different code: those that reach what loading has left cold.
    warm_up_samples: Sequence[int] = ()
    # What `--sustain` repeats, if not the samples, and the units of work in one call of it.
    sustained: Sequence[Sample] = ()
    sustained_units: int = 1
    # Timed in place of the samples, of which the first then only gives the shapes to load with.
    replay: Replay | None = None

    def stretch(self, turn: int) -> Stretch | None:
        return self.replay.stretches.get(turn % TURNS) if self.replay else None


@dataclass(eq=False)
class Measurement:
    setup: Setup
    calls: Calls
    # The best estimate of one call so far.
    call_seconds: float = field(init=False)
    memory_bytes: int | None = None
    generations: list[Generation] = field(default_factory=list)
    paced: list[PacedCalls] = field(default_factory=list)
    paced_throttling: str | None = None
    windows: list[Window] = field(default_factory=list)
    sustained_from: DeviceState | None = None
    failure: CandidateError | None = None
    # From a program: what its output gave cause to note, and its last command line.
    notes: list[str] = field(default_factory=list)
    command: str | None = None
    # What a fresh worker needs after its first call, once one has shown it.
    warmup_calls: int | None = None
    turns_by_input: Counter[int] = field(default_factory=Counter, init=False)
    # It has clearly lost, and gets no more generations.
    is_dropped: bool = False
    max_generations: int | None = None
    # Until its first generation takes it.
    kept: KeptWorker | None = None

    def __post_init__(self) -> None:
        self.call_seconds = self.calls.seconds

    @property
    def steady_calls(self) -> int:
        calls = round(TURN_SECONDS[self._processor] / max(self.call_seconds, 1e-9))
        return max(1, min(calls, MAX_CALLS_A_TURN))

    @property
    def lead_in_calls(self) -> int:
        if self.call_seconds >= NO_LEAD_IN_FROM_SECONDS[self._processor]:
            return 0
        return max(1, min(round(LEAD_IN_SECONDS / max(self.call_seconds, 1e-9)), MAX_LEAD_IN))

    @property
    def _processor(self) -> str:
        # A Worker cannot be pinned, so each of its turns may also start on a core that was idle.
        if self.setup.runtime.script and self.setup.backend.device == "cpu":
            return "page"
        return "core" if self.setup.uses_one_core else self.setup.backend.device

    def recheck(self, worker: Worker, sample: int) -> None:
        if peak := self.calls.recheck(worker, sample):
            self.memory_bytes = max(peak, self.memory_bytes or 0)

    def timings(self, series: int = 0, *, whole: bool = False) -> Samples:
        generations = self.calls.series[series].select(self.generations, whole=whole)
        return samples_of(generations, self.setup.runtime.is_resident)


def run_alone(
    pool: WorkerPool,
    measurement: Measurement,
    samples: Sequence[Sample],
    work: Callable[[ResidentWorker], None],
) -> None:
    """Give `work` a fresh worker that has the device to itself, and keep any failure.

    It is not pinned unless the user asked: an app's threads go where the system puts them.
    """
    worker = pool.acquire(measurement.setup.runtime)
    try:
        worker.set_samples(samples)
        worker.load(measurement.setup, measurement.setup.cores)
        worker.time_calls(0, max(1, measurement.lead_in_calls), measurement.call_seconds)
        work(worker)
    except CandidateError as error:
        measurement.failure = error
    pool.stop([worker])
