"""Holds rows to the user's limits. A limit is met only if the whole interval meets it."""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from edgegauge.flags.limits import MAX_ACCURACY_DROP, MAX_LATENCY, MAX_MEMORY, MAX_SIZE
from edgegauge.flags.parsing import parse_latency, parse_size
from edgegauge.record.latency import Latency
from edgegauge.record.limits import LimitCheck, LimitKind, Limits, LimitVerdict
from edgegauge.record.schema import Row


def read_limits(
    latency: float | str | None,
    size: int | str | None,
    memory: int | str | None,
    accuracy_drop: float | None = None,
) -> Limits | None:
    """Return the limits that the flags set, if any. Raises InputError."""
    MAX_ACCURACY_DROP.check(accuracy_drop)
    limits = Limits(
        latency_ms=parse_latency(MAX_LATENCY.spelling, latency),
        size_bytes=parse_size(MAX_SIZE.spelling, size, has_decimal_units=True),
        memory_bytes=parse_size(MAX_MEMORY.spelling, memory, has_decimal_units=True),
        accuracy_drop=accuracy_drop,
    )
    return limits if limits != Limits() else None


def check_limit(
    kind: LimitKind, limit: float, value: float | None, high: float | None
) -> LimitCheck:
    """`high` is the upper end of the value's interval. Without one, nothing is proven."""
    verdict: LimitVerdict = "unproven"
    if value is not None and value > limit:
        verdict = "missed"
    elif value is not None and high is not None and high <= limit:
        verdict = "met"
    return LimitCheck(kind=kind, limit=limit, value=value, high=high, verdict=verdict)


def check_bytes(limits: Limits | None, size: int | None, memory: int | None) -> list[LimitCheck]:
    """Check the limits that need no timing."""
    if not limits:
        return []
    found: list[tuple[LimitKind, int | None, int | None]] = [
        ("size", limits.size_bytes, size),
        ("memory", limits.memory_bytes, memory),
    ]
    return [check_limit(kind, most, used, used) for kind, most, used in found if most is not None]


def check_latency(limits: Limits | None, latency: Latency) -> list[LimitCheck]:
    if not limits or limits.latency_ms is None:
        return []
    return [check_limit("latency", limits.latency_ms, latency.typical, latency.high)]


def hold_to_limits(rows: Iterable[Row], limits: Limits | None) -> None:
    """Give each row that ran its checks of latency, size and memory."""
    for row in (row for row in rows if row.status == "ok"):
        timed = check_latency(limits, row.llm.first_token if row.llm else row.latency_ms)
        if timed and row.llm:
            tokens = row.llm.phases[0].tokens
            reason = f"that is to the first token after a prompt of {tokens}"
            timed = [replace(timed[0], reason=reason)]
        row.limits[:0] = [*timed, *check_bytes(limits, row.file_bytes, row.memory_bytes)]


def nearest_row(rows: Sequence[Row]) -> Row | None:
    """Return the row that misses the fewest limits, and of those the one that misses by least."""

    def distance(row: Row) -> tuple[int, int, float]:
        unmet = [each for each in row.limits if each.verdict != "met"]
        missed = sum(each.verdict == "missed" for each in unmet)
        return missed, len(unmet), max(map(_excess, unmet))

    return min((row for row in rows if not row.meets_limits), key=distance, default=None)


def _excess(check: LimitCheck) -> float:
    worst = check.value if check.verdict == "missed" or check.high is None else check.high
    if worst is None:
        return math.inf
    # A limit on accuracy may be 0.
    return (worst - check.limit) / max(check.limit, 1 if check.kind == "accuracy" else 1e-9)
