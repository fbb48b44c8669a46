"""The parts of a record that a capture adds. None of them holds a value of the user's data."""

from msgspec import Struct, field

from edgegauge.record.latency import Latency
from edgegauge.record.versus import Versus


class RepeatedPass(Struct, kw_only=True):
    """The same calls once more in the same worker, which has now met all their shapes."""

    # Its turns' `inputs` in the row's generations.
    inputs: list[int] = []
    latency_ms: Latency = field(default_factory=Latency)
    versus: Versus | None = None
    versus_fastest: Versus | None = None


class Replayed(Struct, kw_only=True):
    """Marks a row whose `latency_ms` is that of all its calls together, in a fresh worker."""

    # The first pass's turns in the row's generations. A turn has one time, for all its calls.
    inputs: list[int]
    repeated: RepeatedPass = field(default_factory=RepeatedPass)


class CapturedUse(Struct, kw_only=True):
    """What the program did with one model, or with all those of a job."""

    # The capture's folder, as it was named.
    source: str
    calls: int
    # The different ones among the calls' shapes. Null for a job.
    shapes: int | None = None
    # Fewer than `calls` where the time is an estimate from a sample of them.
    replayed_calls: int
    # The `-r` text of what the program used, and its time in the calls while it was recorded.
    candidate: str
    recorded_ms: float


class Mix(Struct, kw_only=True):
    """The job with each model on the row that suits it best."""

    # The id of a row for each model.
    rows: list[str]
    latency_ms: Latency
    # Against the fastest row of the job, if any candidate runs all the models.
    versus: Versus | None = None


class Job(Struct, kw_only=True):
    """Marks an entry whose rows are the sums over the models of one capture."""

    models: list[str]
    # From the start of the program's first call to the end of its last, and the part of that
    # between the calls. That part is null if calls overlapped. Neither has the recorder's time.
    span_ms: float
    outside_ms: float | None = None
    # The whole program, with its start and the loading of its models.
    run_ms: float | None = None
    # Null where one candidate is the best for every model.
    mix: Mix | None = None
