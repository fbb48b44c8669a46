"""Any record on a page."""

from collections import Counter
from collections.abc import Sequence

from edgegauge.record.schema import (
    Comparison,
    Evaluation,
    Import,
    Micro,
    Profiling,
    Record,
    Row,
    Tuning,
    Validation,
)
from edgegauge.report.accuracy import (
    accuracy_conclusion,
    rules_conclusion,
    write_evaluation,
    write_validation,
)
from edgegauge.report.fit import write_fits
from edgegauge.report.gates import gate_conclusion, write_comparison, write_gated
from edgegauge.report.imported import write_import
from edgegauge.report.operators import write_profiles
from edgegauge.report.phrases import label_of
from edgegauge.report.ranking import ranking_conclusion, write_record
from edgegauge.report.sweep import sweep_conclusion
from edgegauge.report.text import Page, plural
from edgegauge.report.tuning import tuning_conclusion, write_tuning


def write_any(page: Page, record: Record) -> None:
    match record:
        case Import():
            write_import(page, record)
        case Profiling():
            write_record(page, record, write_profiles)
        case Micro():
            write_record(page, record, write_fits)
        case Tuning():
            write_tuning(page, record)
        case Evaluation():
            write_evaluation(page, record)
        case Validation():
            write_validation(page, record)
        case Comparison():
            write_comparison(page, record)
        case _ if record.is_gated:
            write_gated(page, record)
        case _:
            write_record(page, record)


def conclusion_of(records: Sequence[Record]) -> str:
    """The answer, in a sentence."""
    if records[1:]:
        newest = max(reversed(records), key=lambda record: record.created)
        return f"The newest of {len(records)} records: {conclusion_of([newest])}"
    match record := records[0]:
        case Tuning():
            return tuning_conclusion(record)
        case Evaluation():
            return accuracy_conclusion(record)
        case Validation():
            return rules_conclusion(record)
        case Import():
            return (
                "The logs hold "
                f"{plural(sum(row.status == 'ok' for row in record.rows), 'result')}, unchecked."
            )
        case _ if record.is_gated or isinstance(record, Comparison):
            return gate_conclusion(record)
    if sentence := sweep_conclusion(record):
        return sentence
    groups = [rows for _, rows in record.by_model()]
    return (
        _across_models(groups) if groups[1:] else ranking_conclusion(record.rows) + _inside(record)
    )


def _inside(record: Record) -> str:
    for row in record.rows:
        if row.fit and row.fit.smallest_arena_bytes:
            broken = [f"--{each.memory}" for each in row.fit.budgets if not each.fits]
            return (
                f" It needs an arena of {row.fit.smallest_arena_bytes:,} bytes"
                + (f", and fails {' and '.join(broken)}" if broken else "")
                + "."
            )
        if row.profile and row.profile.types:
            top = max(row.profile.types, key=lambda each: each.share)
            return f" On {label_of(row)}, {top.type} takes {top.share:.0%} of the time."
    return ""


def _across_models(groups: Sequence[Sequence[Row]]) -> str:
    timed = ([row for row in rows if row.generations] for rows in groups)
    leaders = Counter(
        label_of(min(rows, key=lambda r: r.versus.ratio if r.versus else 1))
        for rows in timed
        if rows
    )
    if not leaders:
        return "No candidate could run any of the models."
    ((label, count),) = leaders.most_common(1)
    what = (
        "models"
        if len({rows[0].model for rows in groups if rows}) == len(groups)
        else "pairs of model and target"
    )
    return f"{label} has the lowest time on {count} of {len(groups)} {what}."
