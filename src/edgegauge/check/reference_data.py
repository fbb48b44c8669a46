"""What every candidate of one model is held to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.reference_runners import ReferenceRunner
from edgegauge.check.spool import Spool
from edgegauge.check.streams import ReferenceStream
from edgegauge.check.tasks.task import Task
from edgegauge.data.branches import Branch
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Facts, Tensor
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.setup import Setup
from edgegauge.worker.tensors import Sample


@dataclass(frozen=True)
class RoughNoise:
    """The noise was measured with few calls. This is what it takes to measure it fully."""

    setup: Setup
    tensors: Sequence[Tensor]
    cache_key: str


@dataclass(frozen=True)
class ReferenceData:
    samples: list[Sample]
    # Calls for each sample after a reset; None for a model without state.
    steps: int | None = None
    generated: bool = True
    expectation: ExpectedOutputs | None = None
    # The model's, with what the expected outputs showed of its task.
    contract: Contract | None = None
    task: Task | None = None
    # The model that the expected outputs are named after, and their names in the user's model.
    facts: Facts | None = None
    names: dict[str, str] = field(default_factory=dict)
    # Where the expected outputs came from. No runner: the user supplied them.
    label: str | None = None
    runner: ReferenceRunner | None = None
    # Whether they are another file's, and so may lie in another layout.
    foreign: bool = False
    # Whether a setup with other kernels has agreed with the runner.
    confirmed: bool = False
    # Why there is no expectation.
    unchecked_reason: str | None = None
    # Whether the samples are those of the model that this one is compared with, in their order.
    shares_inputs: bool = False
    # For the record: where the check was cut down, and why.
    notes: list[str] = field(default_factory=list)
    # For each input, where its values came from.
    values: list[str] = field(default_factory=list)
    # Of one call on the host's quickest runtime, where one ran the model.
    call_seconds: float | None = None
    rough_noise: RoughNoise | None = None
    # Holds the outputs of the reference and of every candidate.
    spool: Spool = field(default_factory=Spool)
    # The last samples take these, and are only checked.
    branches: Sequence[Branch] = ()
    # Where the samples are some of the frames of a stream.
    stream: ReferenceStream | None = None
    # Why no candidate can run the model at all.
    error: CandidateError | None = None
    # Where `samples` switch a model's noise off: the normal ones, and a note for each row.
    with_noise: "ReferenceData | None" = None
    how_checked: str | None = None

    @property
    def timed_samples(self) -> list[Sample]:
        if self.with_noise:
            return self.with_noise.timed_samples
        return self.samples[: len(self.samples) - len(self.branches)]
