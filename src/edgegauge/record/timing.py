"""The options of timing, as the API, suites, the engine and the record all use them."""

from msgspec import Struct

from edgegauge import limits


class Timing(Struct, frozen=True, kw_only=True):
    """Each field is the flag of that name. Durations are in seconds, and `until` is a fraction."""

    time: float | None = None
    until: float | None = None
    runs: int | None = None
    max_runs: int | None = None
    warmup: int | None = None
    one_at_a_time: bool = False
    timeout: float = limits.CALL_SECONDS
    rate: float | None = None
    sustain: float | None = None
    cool_to: float | None = None
    cool_wait: float | None = limits.COOLING_SECONDS
    lock_clocks: float | None = None
