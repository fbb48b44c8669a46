"""What checking one candidate found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgegauge.check.output_check import OutputCheck
from edgegauge.convert.routes import Route
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.pool import KeptWorker
from edgegauge.runners.worker import Loaded, Worker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.setup import Setup
from edgegauge.timing.measurement import Measurement
from edgegauge.worker.tensors import Sample


@dataclass(eq=False)
class CheckedCandidate:
    """With neither an output check nor an error, the session was stopped before its turn."""

    candidate: Candidate
    model_name: str = ""
    repaired: bool = False
    # The labels of all that was done to the file, and the conversions among that.
    route: tuple[str, ...] = ()
    steps: Route = ()
    setup: Setup | None = None
    version: str | None = None
    loaded: Loaded | None = None
    output_check: OutputCheck | None = None
    memory_bytes: int | None = None
    resident_bytes: int = 0
    error: CandidateError | None = None
    # Earlier tries on other routes or backends, which failed.
    passed_over: Sequence["CheckedCandidate"] = ()
    # What to type for a route that could not be tried.
    install_command: str | None = None
    # The inputs to time it on, and the best estimate of a call so far.
    samples: Sequence[Sample] = ()
    call_seconds: float = 0.0
    # Gets each timed worker and its last sample's index, after its outputs were checked again.
    after_turns: Callable[[Worker, int], None] = lambda worker, sample: None
    # How its file was quantised, if `quantize` made it.
    recipe: str | None = None
    kept: KeptWorker | None = None

    @property
    def label(self) -> str:
        return " ".join(
            filter(None, [self.candidate.text, "repaired" * self.repaired, self.recipe])
        )

    @property
    def passed(self) -> bool:
        return bool(self.output_check) and not self.error

    def new_measurement(self) -> Measurement:
        setup, output_check = self.setup, self.output_check
        assert setup and output_check

        def recheck(worker: Worker, sample: int) -> None:
            output_check.recheck(worker, sample)
            self.after_turns(worker, sample)

        samples = [setup.artifact.translate(sample) for sample in self.samples]
        return Measurement(setup, samples, recheck, self.call_seconds, kept=self.kept)
