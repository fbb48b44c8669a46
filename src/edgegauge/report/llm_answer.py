"""The answer of `llm`: one sentence on what to use, what it gains and what it costs."""

from collections.abc import Sequence

from msgspec.structs import replace

from edgegauge.engine.limits import nearest_row
from edgegauge.exporting.choice import best_language_row, by_reply_time
from edgegauge.record.llm import LanguageResult
from edgegauge.record.schema import Latency, Row
from edgegauge.report.limits import describe_bytes, nothing_fits
from edgegauge.report.phrases import describe_time, short_labels, times
from edgegauge.report.standing import Standing, count_statuses
from edgegauge.report.text import figure, listed

# A logarithmic axis needs a floor, and below this nothing differs.
LEAST_KL = 1e-5
PREFILL, DECODE = 0, 1


def language_answer(rows: Sequence[Row]) -> str:
    labels = language_labels(rows)
    if best := best_language_row(rows):
        answer = _recommend(best, rows, labels)
    elif nearest := nearest_row([row for row in rows if has_rates(row)]):
        answer = nothing_fits(nearest, labels[nearest.id])
    else:
        return f"No row has a rate: {count_statuses(rows) or 'there is no row'}."
    # These decide the exit code.
    failed = [f"{labels[r.id]} ({r.status})" for r in rows if r.named and not has_rates(r)]
    return f"{answer} There is no rate for {listed(failed)}." if failed else answer


def language_labels(rows: Sequence[Row]) -> dict[str, str]:
    has_models = len({row.model for row in rows}) > 1
    return {
        row.id: f"{row.model} on {label}" if has_models else label
        for row, label in zip(rows, short_labels(rows), strict=True)
    }


def result_of(row: Row) -> LanguageResult:
    return row.llm or LanguageResult()


def has_rates(row: Row) -> bool:
    return bool(result_of(row).prefill_tokens_per_s)


def describe_kl(value: float | None) -> str:
    return f"<{LEAST_KL:.5f}" if value is not None and value < LEAST_KL else figure(value, 2)


def _recommend(best: Row, rows: Sequence[Row], labels: dict[str, str]) -> str:
    result = result_of(best)
    alike = (row for row in by_reply_time(rows) if result_of(row).group == result.group)
    rival = next((row for row in alike if row is not best and row.meets_limits), None)
    quality = "its output is unchecked, and it"
    if best.check.verdict == "ok" and result.top1_agreement is not None:
        quality = (
            f"it picks the same next token as the reference {result.top1_agreement:.1%} of the "
            f"time (KL divergence {describe_kl(result.kl)}, where 0 is no difference in any "
            "token's odds),"
        )
    gains = [""] * 2
    if rival:
        gains[DECODE] = f" ({_against(best, rival, DECODE)} {labels[rival.id]}, the next best)"
        gains[PREFILL] = f" ({_against(best, rival, PREFILL)} that)"
    parts = [
        f"decodes {figure(result.decode_tokens_per_s)} tokens/s{gains[DECODE]}",
        f"reads a prompt of {result.phases[PREFILL].tokens} tokens in "
        f"{describe_time(result.first_token_ms)}{gains[PREFILL]}",
        *([f"takes {describe_bytes(best.file_bytes)}"] if best.file_bytes else []),
    ]
    lead = "Within the limits, use" if best.limits else "Use"
    return f"{lead} {labels[best.id]}: {quality} {listed(parts)}."


def _against(ours: Row, theirs: Row, place: int) -> str:
    standing = Standing([_timed(ours, place), _timed(theirs, place)])
    (behind,) = standing.rivals
    if behind.verdict != "slower":
        return "as fast as" if behind.verdict == "same" else "no proven difference from"
    return f"{times(behind.ratio)}x as {'fast' if behind.row.id == theirs.id else 'slow'} as"


def _timed(row: Row, place: int) -> Row:
    phase = result_of(row).phases[place]
    latency = Latency(time=phase.tokens_per_s and 1000 * phase.tokens / phase.tokens_per_s)
    return replace(
        row, latency_ms=latency, versus=phase.versus, versus_fastest=phase.versus_fastest
    )
