"""The user's limits on latency, size, memory and accuracy, and how a row stands to them."""

from typing import Literal

from msgspec import Struct

LimitKind = Literal["latency", "size", "memory", "accuracy"]
LimitVerdict = Literal["met", "missed", "unproven"]


class Limits(Struct, frozen=True, kw_only=True):
    latency_ms: float | None = None
    size_bytes: int | None = None
    memory_bytes: int | None = None
    # In percentage points.
    accuracy_drop: float | None = None


class LimitCheck(Struct, frozen=True, kw_only=True):
    """One row against one limit, in that limit's unit."""

    kind: LimitKind
    limit: float
    # What was measured, and the upper end of its 95% interval where it has one.
    value: float | None
    high: float | None = None
    # "unproven": the value is unknown, or it is within the limit and its interval is not.
    verdict: LimitVerdict
    # Why it is not met, where the figures do not say.
    reason: str | None = None
