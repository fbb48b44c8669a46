"""The parts of a record that `quantize` adds. Drops are in percentage points."""

from typing import Literal

from msgspec import Struct


class Variant(Struct, kw_only=True):
    """Of a quantised row."""

    # Of the convolutions and matrix products that ran: those that computed in integers, and all.
    integer_kernels: int | None = None
    kernels: int | None = None
    # The operators that were left in float: the most sensitive first, then those of --keep-float.
    kept_float: list[str] = []
    # And those at the model's end, whose values have no common scale.
    float_end: list[str] = []
    # Whether the weights use only 7 bits, as the makers advise for this processor.
    seven_bits: bool = False
    # Against the float row: on all scoring samples, on the half that chooses, and on the other.
    drop: float | None = None
    choosing_drop: float | None = None
    confirming_drop: float | None = None
    # Why it is not the recommendation.
    rejected: str | None = None
    # What was lacking to tell whether it would have won: a proof of its accuracy, or time or
    # tries to confirm it.
    open_because: Literal["accuracy", "time", "tries"] | None = None


class Clipping(Struct, kw_only=True):
    """A variant whose loss went away once some scoring samples widened its ranges."""

    variant: str
    drop: float
    widened_drop: float
    added_samples: int


class Advice(Struct, kw_only=True):
    max_accuracy_drop: float
    objective: Literal["median", "size"] = "median"
    # The NPU was emulated, so accuracy and placement chose, and nothing was timed.
    is_emulated: bool = False
    # False if Ctrl-C or a failure of the target stopped the search.
    finished: bool | None = None
    # The ids of the recommended row and of the fastest float row. No winner means "stay with
    # float" only if the search was finished and left no variant unconfirmed.
    winner: str | None = None
    baseline: str | None = None
    # Where nothing is within the limits, not even float: the row that comes nearest.
    nearest: str | None = None
    # The rows whose threads and options were searched, and what there was no time for.
    finalists: list[str] = []
    untried: list[str] = []
    clipping: Clipping | None = None
    # The winner's time over the baseline's, from fresh processes, with its 95% interval.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    calibration_samples: int = 0
    choosing_samples: int = 0
    confirming_samples: int = 0
    # Why some recipes were not tried, or why none could be judged.
    obstacles: list[str] = []
    # Measures the exported file on the same data.
    eval_command: list[str] | None = None
