"""The figures of one series of times."""

from msgspec import Struct


class Latency(Struct, kw_only=True):
    """Steady calls. `low` and `high` are the 95% interval of `typical`."""

    # What rows are ranked by: the typical call for each input, averaged over the inputs. The
    # quotient of two rows' times is their ratio.
    time: float | None = None
    median: float | None = None
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    p90: float | None = None
    p99: float | None = None
    count: int | None = None
    # The median for each input, where the cost depends on the input. Null for one not timed.
    by_input: list[float | None] = []

    @property
    def typical(self) -> float | None:
        """`time`; where there is none, the median; and where a program prints none, the mean."""
        return self.time or self.median or self.mean
