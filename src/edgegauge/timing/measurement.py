"""A candidate that passed the check, and what has been measured of it so far."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from edgegauge.record.schema import DeviceState, Generation, Window
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import KeptWorker, WorkerPool
from edgegauge.runners.resident_worker import PacedCalls, ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.setup import Setup
from edgegauge.stats.paired import Samples
from edgegauge.worker.tensors import Sample

# Short, so that paired turns see the same machine. But a pool of threads needs time to wake up,
# and a GPU's clocks to rise.
TURN_SECONDS = {"core": 0.001, "cpu": 0.008, "gpu": 0.1, "npu": 0.1}
# After another process has run, caches and branch predictors take up to ten calls to recover. A
# call that is long beside that recovery needs no lead-in at all.
LEAD_IN_SECONDS, MAX_LEAD_IN = 0.003, 12
NO_LEAD_IN_FROM_SECONDS = {"core": 0.002, "cpu": 0.025, "gpu": 0.3, "npu": 0.3}
# Bounds the record for models that take a microsecond.
MAX_CALLS_A_TURN = 128


@dataclass(eq=False)
class Measurement:
    setup: Setup
    samples: Sequence[Sample]
    # Raises CandidateError if the worker's outputs have gone wrong. Gets the last sample's index.
    recheck: Callable[[Worker, int], None]
    call_seconds: float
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
    # The name of each sample's phase, where each builds on the one before. A turn is then one call,
    # and everyone plays whole passes over the samples.
    phases: Sequence[str] = ()
    # Until its first generation takes it.
    kept: KeptWorker | None = None

    @property
    def steady_calls(self) -> int:
        calls = round(TURN_SECONDS[self._processor] / max(self.call_seconds, 1e-9))
        return 1 if self.phases else max(1, min(calls, MAX_CALLS_A_TURN))

    @property
    def lead_in_calls(self) -> int:
        if self.phases or self.call_seconds >= NO_LEAD_IN_FROM_SECONDS[self._processor]:
            return 0
        return max(1, min(round(LEAD_IN_SECONDS / max(self.call_seconds, 1e-9)), MAX_LEAD_IN))

    @property
    def _processor(self) -> str:
        return "core" if self.setup.uses_one_core else self.setup.backend.device

    def timings(self) -> Samples:
        return samples_of(self.generations, self.setup.runtime.is_resident)


def samples_of(generations: Sequence[Generation], took_turns: bool) -> Samples:
    return Samples(
        {g.index: [[g.summary.centre_ns]] if g.summary else g.turns_ns for g in generations},
        rounds={g.index: g.rounds for g in generations},
        inputs={g.index: g.inputs for g in generations},
        took_turns=took_turns,
        means_only=any(generation.summary for generation in generations),
    )


def run_alone(
    pool: WorkerPool, measurement: Measurement, work: Callable[[ResidentWorker], None]
) -> None:
    """With a fresh worker that has the device to itself. A failure is kept in the measurement.

    It is not pinned unless the user asked: an app's threads go where the system puts them.
    """
    worker = pool.acquire(measurement.setup.runtime)
    try:
        worker.set_samples(measurement.samples)
        worker.load(measurement.setup, measurement.setup.cores)
        worker.time_calls(0, max(1, measurement.lead_in_calls), measurement.call_seconds)
        work(worker)
    except CandidateError as error:
        measurement.failure = error
    pool.stop([worker])
