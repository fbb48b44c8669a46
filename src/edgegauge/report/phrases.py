"""A row and its figures in words."""

import re
from collections.abc import Sequence

from edgegauge.record.schema import Row, Versus
from edgegauge.record.tuning import Effect
from edgegauge.report.text import Column, figure, plural
from edgegauge.targets.topology import spell_cores

MAX_LABEL = 44
FOLDERS = re.compile(r"=/[^,]*?/(?=[^/,]+/(?:bin/)?[^/,]+(?:,|$))")
OUTCOMES = (
    "ok",
    "inexact",
    "unchecked",
    "interrupted",
    "fallback",
    "unsupported",
    "failed",
    "wrong",
)
# An interval is shown as ± only if its sides differ by less than one of these.
SYMMETRIC_FRACTION, SYMMETRIC_WITHIN = 0.2, 0.002
LEAST_ERROR = 1e-4
MARKS = "? marks unchecked output, and ! inexact output."


def label_of(row: Row) -> str:
    """A path keeps only its end, which is what tells two builds apart."""
    return FOLDERS.sub("=.../", row.id.removeprefix(f"{row.model}/").removesuffix(f"@{row.target}"))


def short_label(row: Row) -> str:
    """A library's path would crowd out the figures. The remarks give such labels in full."""
    label = label_of(row)
    return label if len(label) <= MAX_LABEL else f"{label[:20]}...{label[-21:]}"


def short_labels(rows: Sequence[Row]) -> list[str]:
    return [short_label(row) for row in rows]


def full_label(row: Row, among: Sequence[Row]) -> str:
    """Return a label with the model's name, and the target's where the rows' targets differ."""
    has_targets = any(each.target != row.target for each in among)
    return f"{row.model} on {short_label(row)}" + (f" at {row.target}" if has_targets else "")


def full_labels(rows: Sequence[Row]) -> list[str]:
    return [full_label(row, rows) for row in rows]


def describe_time(ms: float | None) -> str:
    """Always in one unit, so that the figures of a page can be compared at a glance."""
    return "-" if ms is None else f"{figure(ms)} ms"


def describe_interval(typical: float | None, low: float | None, high: float | None) -> str:
    if not (typical and low and high):
        return "-"
    below, above = 1 - low / typical, high / typical - 1
    if above >= 10:
        return "wide"
    if abs(above - below) <= max(SYMMETRIC_FRACTION * above, SYMMETRIC_WITHIN):
        return f"±{percent(max(below, above))}"
    return f"-{percent(below)} +{percent(above)}"


def interval_column(figures: Sequence[tuple[float | None, float | None, float | None]]) -> Column:
    """Each has a value and its interval. The column sorts by their widths."""
    cells = [describe_interval(*each) for each in figures]
    widths = [(high - low) / value if value and low and high else 0 for value, low, high in figures]
    return Column("95%", cells, numeric=True, styles=["dim"] * len(cells), keys=widths)


def percent(fraction: float) -> str:
    return f"{abs(fraction):.1%}" if abs(fraction) < 0.0995 else f"{abs(fraction):.0%}"


def output_column(rows: Sequence[Row]) -> Column:
    """The check's verdict, or the status of a row that has none. It sorts from best to worst."""
    cells = [describe_check(row) if row.status == "ok" else row.status for row in rows]
    errors = [row.check.error or 0 for row in rows]
    # An error of any size stays within its verdict's place.
    keys = [OUTCOMES.index(r.outcome) + e / (1 + e) for r, e in zip(rows, errors, strict=True)]
    return Column("output", cells, styles=[style_of(row.outcome) for row in rows], keys=keys)


def style_of(outcome: str) -> str:
    return {"ok": "green", "wrong": "red", "failed": "red"}.get(outcome, "yellow")


def describe_check(row: Row) -> str:
    check = row.check
    if check.verdict not in ("ok", "inexact"):
        return check.verdict
    if check.verdict == "ok" and not check.error:
        return "ok, exact"
    return f"{check.verdict}, {describe_error(check.error)} off" if check.error else check.verdict


def describe_error(error: float | None) -> str:
    """In percent of the output's scale."""
    if not error:
        return ""
    return f"{figure(100 * error, 1)}%" if error >= LEAST_ERROR else f"<{100 * LEAST_ERROR:g}%"


def describe_doubt(row: Row) -> str:
    """To follow a row's time in a sentence."""
    agreement = row.check.agreement
    if row.check.verdict == "inexact":
        return ", with its output inexact" + (f" ({agreement.summary})" if agreement else "")
    return "" if row.check.verdict == "ok" else ", with its output unchecked"


def mark_of(row: Row) -> str:
    """To follow a row's time in a table's cell."""
    return {"ok": "", "inexact": " !"}.get(row.check.verdict, " ?")


def agreement_columns(rows: Sequence[Row]) -> list[Column]:
    cells = [row.check.agreement.summary if row.check.agreement else "" for row in rows]
    return [Column("agreement", cells)] if any(cells) else []


def describe_placement(row: Row) -> str:
    applied = row.applied
    if row.status not in ("ok", "interrupted") or not applied.backend:
        return ""
    nodes = f" {applied.delegated_nodes}/{applied.total_nodes}" if applied.total_nodes else ""
    precisions = [str(row.arithmetic)] if row.arithmetic not in (None, "fp32", "fp16") else []
    if applied.precision and (not precisions or applied.precision != "fp32"):
        precisions.append(applied.precision)
    threads = plural(applied.threads, "thread") if applied.threads else "own threads"
    if not applied.threads and isinstance(row.asked.threads, int):
        threads = f"{plural(row.asked.threads, 'thread')} asked"
    if not applied.threads_controlled:
        threads = "1 thread only" if applied.threads == 1 else "threads not set"
    circumstances = [
        f"cores {spell_cores(applied.cores)}" if applied.cores else "",
        "in an app" if row.context == "app" else "",
        "throttled" if row.throttled else "",
    ]
    return ", ".join(
        filter(None, [f"{applied.backend}{nodes}", *precisions, threads, *circumstances])
    )


def describe_versus(row: Row, of_baseline: str) -> str:
    return describe_ratio(row.versus) if row.versus else of_baseline


def describe_ratio(versus: Versus | Effect, *, with_interval: bool = True) -> str:
    """A gain has the same figure whatever its verdict: the slower time over the faster."""
    is_gain = versus.ratio < 1
    words: str = versus.verdict
    if versus.verdict in ("same", "unclear"):
        words = f"as {'fast' if is_gain else 'slow'}, {versus.verdict}"
    text = f"{times(1 / versus.ratio if is_gain else versus.ratio)}x {words}"
    if not (with_interval and versus.low and versus.high) or versus.high > 100 * versus.low:
        return text
    low, high = (1 / versus.high, 1 / versus.low) if is_gain else (versus.low, versus.high)
    return f"{text} [{times(low)}, {times(high)}]"


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else figure(ratio)
