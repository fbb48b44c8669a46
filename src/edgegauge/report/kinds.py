"""Any record on a page, and its answer."""

from collections.abc import Iterator, Sequence

from edgegauge.record.schema import (
    Comparison,
    Evaluation,
    Import,
    Micro,
    Profiling,
    Quantizing,
    Record,
    TokenRates,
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
from edgegauge.report.limits import limits_conclusion, write_limits
from edgegauge.report.llm import rates_conclusion, write_rates
from edgegauge.report.matrix import matrix_of
from edgegauge.report.operators import write_profiles
from edgegauge.report.phrases import label_of
from edgegauge.report.quantization import advice_conclusion, write_advice
from edgegauge.report.ranking import without_language_models, write_machines, write_record
from edgegauge.report.ranking_answer import across_models, describe_untried, ranking_conclusion
from edgegauge.report.replay import job_conclusion, jobs_in
from edgegauge.report.standing import count_statuses
from edgegauge.report.sweep import sweep_conclusion
from edgegauge.report.text import Page, first_clauses, listed, plural
from edgegauge.report.tuning import tuning_conclusion, write_tuning

MAX_NAMED = 3


def write_any(page: Page, record: Record) -> None:
    if _has_gate_on_limits(record):
        write_limits(page, record)
    match record:
        case Import():
            write_import(page, record)
        case Profiling():
            write_record(page, record, write_profiles)
        case Micro():
            write_record(page, record, write_fits)
        case Tuning():
            write_tuning(page, record)
        case TokenRates():
            write_rates(page, record)
            if not record.is_gated:
                write_limits(page, record)
            write_machines(page, record)
        case Quantizing():
            write_advice(page, record)
        case Evaluation():
            write_evaluation(page, record)
        case Validation():
            write_validation(page, record)
        case Comparison():
            write_comparison(page, record)
        case _ if record.is_gated:
            write_gated(page, record)
        case _:
            write_rates(page, record)
            write_record(page, record)


def conclusion_of(records: Sequence[Record]) -> str:
    """The answer, with which every format opens."""
    if records[1:]:
        return _across_records(records)
    (record,) = records
    errors = [f"Error: {text}" for text in record.errors[:1]]
    stopped = ["It was interrupted, so the result is incomplete."] if record.interrupted else []
    limits = [limits_conclusion(record)] if _has_gate_on_limits(record) else []
    # What failed comes first.
    parts = [*limits, _answer(record)] if record.over_limits else [_answer(record), *limits]
    return " ".join(filter(None, [*parts, *describe_untried(record), *stopped, *errors]))


def _has_gate_on_limits(record: Record) -> bool:
    return record.kind in ("run", "eval") or (record.kind == "llm" and record.is_gated)


def _answer(record: Record) -> str:
    match record:
        case Tuning():
            return tuning_conclusion(record)
        case TokenRates():
            return rates_conclusion(record)
        case Quantizing():
            return advice_conclusion(record)
        case Evaluation():
            return accuracy_conclusion(record)
        case Validation():
            return rules_conclusion(record)
        case Import():
            failed = [row for row in record.rows if row.status != "ok"]
            results = plural(len(record.rows) - len(failed), "result")
            rest = (
                f" They also hold runs without a time: {count_statuses(failed)}." if failed else ""
            )
            return f"The logs hold {results}, unchecked.{rest}"
        case _ if record.is_gated or isinstance(record, Comparison):
            return gate_conclusion(record)
    if any(row.llm for row in record.rows):
        others = without_language_models(record)
        return " ".join([rates_conclusion(record), *([_answer(others)] if others.rows else [])])
    if jobs_in(record):
        return job_conclusion(record)
    if sentence := sweep_conclusion(record):
        return sentence
    if record.models[1:]:
        is_one_target = len({model.name for model in record.models}) == len(record.models)
        what = "models" if is_one_target else "pairs of model and target"
        return " ".join(
            [across_models([rows for _, rows in record.by_model()], what), *_inside(record)]
        )
    return " ".join([ranking_conclusion(record.rows), *_inside(record)])


def _inside(record: Record) -> Iterator[str]:
    """What `profile` and `micro` found."""
    for row in record.rows:
        if row.divergence and (first := row.divergence.first):
            operator = f"#{first.position}, {first.type}"
            yield f"On {label_of(row)}, the first wrong operator is {operator}."
    for row in record.rows if isinstance(record, Profiling) else ():
        if row.profile and not row.profile.operators:
            yield f"{label_of(row)} has no profile."
    for row in record.rows:
        if row.fit:
            if size := row.fit.smallest_arena_bytes:
                yield f"It needs an arena of {size:,} bytes."
            if broken := [f"--{each.memory}" for each in row.fit.budgets if not each.fits]:
                yield f"It fails {listed(broken)}."
            return
        if row.profile and row.profile.types and not record.models[1:]:
            top = max(row.profile.types, key=lambda each: each.share)
            yield f"On {label_of(row)}, {top.type} takes {top.share:.0%} of the time."
            return


def _across_records(records: Sequence[Record]) -> str:
    groups, count = matrix_of(records).groups(), f"{len(records)} records"
    languages = [each for each in records if any(row.llm for row in each.rows)]
    sentences = [f"{count}{'' if languages else ', with no times to compare'}."]
    if len(groups) > 1:
        has_machines = len({machine for _, machine in groups}) > 1
        what = "pairs of model and machine" if has_machines else "models and sizes"
        sentences.append(across_models(list(groups.values()), what))
    elif groups:
        sentences.append(ranking_conclusion(next(iter(groups.values()))))
    if groups:
        sentences[:2] = [f"Over {count}: {sentences[1]}"]
    sentences += [f"{_name_of(each)}: {rates_conclusion(each)}" for each in languages[:MAX_NAMED]]
    if more := languages[MAX_NAMED:]:
        sentences.append(f"{len(more)} more on language models are below.")
    if failed := [
        f"{_name_of(each)} ({_why_failed(each)})" for each in records if not each.succeeded
    ]:
        sentences.append(f"What did not succeed: {first_clauses(failed)}.")
    return " ".join(sentences)


def _name_of(record: Record) -> str:
    models = listed([*dict.fromkeys(model.name for model in record.models)], 2)
    return f"{record.kind} of {models} at {record.created[:16].replace('T', ' ')}"


def _why_failed(record: Record) -> str:
    if record.errors:
        return record.errors[0].partition(". ")[0].rstrip(".")
    if not record.passes_gates:
        return "its gate failed"
    if record.over_limits:
        return "it is not within the limits"
    broken = [row for row in record.rows if row.status != "ok"]
    if named := [f"{label_of(row)} is {row.status}" for row in broken if row.named]:
        return listed(named)
    return "no row is ok" if len(broken) == len(record.rows) else "see its answer below"
