"""The user's limits on a page: which rows meet them, and by how much the others miss."""

from collections.abc import Iterator, Sequence

from edgegauge.record.limits import LimitCheck, LimitKind
from edgegauge.record.schema import Record, Row
from edgegauge.report.phrases import describe_time, full_label, label_of
from edgegauge.report.text import Column, Page, figure, first_clauses, listed

FLAGS: dict[LimitKind, str] = {
    "latency": "--max-latency",
    "size": "--max-size",
    "memory": "--max-memory",
    "accuracy": "--max-accuracy-drop",
}
VERBS: dict[LimitKind, str] = {
    "latency": "takes {}",
    "size": "has a file of {}",
    "memory": "uses {} of memory",
    "accuracy": "loses {}",
}
STYLES = {"met": "green", "missed": "red", "unproven": "yellow"}
USUAL_DIGITS, MAX_DIGITS = 3, 12


def describe_bytes(count: float, digits: int = USUAL_DIGITS) -> str:
    """In powers of 1000, as `--max-size 70MB` counts."""
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{figure(count / size, digits)} {unit}"
    return f"{count:.0f} bytes"


def describe_miss(check: LimitCheck) -> str:
    """Return a clause that follows the row's name."""
    limit = f"{FLAGS[check.kind]} {_amount(check, check.limit)}"
    cause = f": {check.reason}" if check.reason else ""
    if check.value is None:
        return f"cannot be held to {limit}{cause or f': its {check.kind} is unknown'}"
    found = _finding(check, check.value)
    if check.verdict == "missed":
        return f"{found}, over {limit}{cause}"
    if check.high is None:
        return f"{found}, but is not proven to be within {limit}{cause}"
    return f"{found}, but its interval reaches {_amount(check, check.high)}, over {limit}{cause}"


def describe_misses(row: Row) -> str:
    """Beside a limit that is missed, it does not matter that another is unproven."""
    missed = [each for each in row.limits if each.verdict == "missed"]
    unmet = missed or [each for each in row.limits if each.verdict != "met"]
    return ", and ".join(map(describe_miss, unmet))


def describe_fit(row: Row) -> str:
    """Return a sentence on a row that meets every limit, or nothing if it was held to none."""
    parts = []
    for each in row.limits:
        assert each.value is not None
        text = _finding(each, each.value)
        if each.high is not None and each.high != each.value:
            text += f" (at worst {_amount(each, each.high)})"
        parts.append(f"{text} against {_amount(each, each.limit)}")
    return f"It is within the limits: it {listed(parts)}." if parts else ""


def nothing_fits(nearest: Row, label: str = "") -> str:
    """For a search without a winner."""
    is_open = all(each.verdict != "missed" for each in nearest.limits)
    lead = "Nothing is proven to fit" if is_open else "Nothing fits"
    label = label or label_of(nearest)
    text = f"{lead} the limits. The nearest, {label}, {describe_misses(nearest)}."
    return " ".join([text, *_remedies([nearest])])


def limits_conclusion(record: Record) -> str:
    """For `run` and `eval`, whose limits are a gate."""
    held = [row for row in record.rows if row.limits]
    if not held or record.interrupted:
        return ""
    labels = {row.id: full_label(row, record.rows) for row in held}
    if failed := record.over_limits:
        is_open = all(each.verdict != "missed" for row in failed for each in row.limits)
        lead = "Not proven to be within the limits" if is_open else "Over the limits"
        misses = first_clauses([f"{labels[row.id]} {describe_misses(row)}" for row in failed])
        return " ".join([f"{lead}: {misses}.", *_remedies(failed)])
    within = [labels[row.id] for row in held if row.meets_limits]
    return f"Within the limits: {listed(within, 4)}."


def write_limits(page: Page, record: Record) -> None:
    rows = {full_label(row, record.rows): row for row in record.rows if row.limits}
    kinds = {each.kind: each for row in rows.values() for each in row.limits}
    columns = [Column("against the limits", [*rows])]
    for kind, first in kinds.items():
        checks = [next((c for c in row.limits if c.kind == kind), None) for row in rows.values()]
        heading = f"{FLAGS[kind]} {_amount(first, first.limit)}"
        styles = [STYLES[each.verdict] if each else "" for each in checks]
        columns.append(Column(heading, [*map(_cell, checks)], styles=styles))
    if rows:
        page.table(columns)


def _finding(check: LimitCheck, value: float) -> str:
    return "loses nothing" if value < 0 else VERBS[check.kind].format(_amount(check, value))


def _cell(check: LimitCheck | None) -> str:
    if not check or check.value is None:
        return check.verdict if check else "-"
    text = f"{check.verdict}: {_amount(check, check.value)}"
    if check.high is None or check.high == check.value:
        return text
    return f"{text}, at most {_amount(check, check.high)}"


def _remedies(rows: Sequence[Row]) -> Iterator[str]:
    rows = [row for row in rows if not row.applied.checked_only]
    undecided = (row for row in rows if all(each.verdict != "missed" for each in row.limits))
    open_kinds = {each.kind for r in undecided for each in r.limits if each.verdict == "unproven"}
    if "latency" in open_kinds:
        yield "More --time narrows the interval of a latency."


def _amount(check: LimitCheck, amount: float) -> str:
    """Write a figure with enough digits to tell it from the limit."""

    def written(value: float, digits: int) -> str:
        if check.kind == "accuracy":
            return f"{value:.{digits - 1}f} points"
        if check.kind == "latency":
            return describe_time(value) if digits == USUAL_DIGITS else f"{figure(value, digits)} ms"
        return describe_bytes(value, digits)

    others = {check.value, check.high} if amount == check.limit else {amount}
    others -= {None, check.limit}
    for digits in range(USUAL_DIGITS, MAX_DIGITS):
        if all(written(each or 0, digits) != written(check.limit, digits) for each in others):
            break
    return written(amount, digits)
