"""One row's time against another's."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["faster", "slower", "same", "unclear"]
Estimator = Literal["paired-rounds", "paired-processes", "separate-runs"]


class Versus(Struct, kw_only=True):
    """This row's time over that of the row whose id is `baseline`."""

    baseline: str
    ratio: float
    low: float | None
    high: float | None
    verdict: Verdict
    # docs/method.md describes each. Null in a record that does not say.
    estimator: Estimator | None = None
