"""From a search, finished or stopped, to its rows and its advice."""

from collections.abc import Mapping

from edgegauge.commands.quantize.search import MIN_GAIN, VariantSearch
from edgegauge.commands.quantize.variants import Quantized
from edgegauge.engine.comparison import compare_pairs
from edgegauge.engine.limits import nearest_row
from edgegauge.engine.summary import latency_of
from edgegauge.engine.tensors.workload import TensorResult
from edgegauge.record.quantization import Advice
from edgegauge.record.schema import Row
from edgegauge.search.trials import Tried

OVER = {"latency": "too slow", "size": "too large", "memory": "too much memory"}


def summarize_search(search: VariantSearch, advice: Advice) -> TensorResult:
    """Return the rows, and fill in the advice."""
    variants, limit, baseline = search.screener.variants, search.limit, search.baseline
    result = search.trials.result([*search.floats, *variants], search.seconds)
    is_float = search.workload.model.facts.arithmetic in ("fp32", "fp16")
    rows = {each: result.rows[each.checked] for each in (*search.floats, *variants)}
    for each, row in rows.items():
        row.recipe = each.checked.variant or ("float" if is_float else None)
    if baseline and rows[baseline].generations:
        advice.baseline = result.run.baseline = rows[baseline].id
        _compare(search, baseline, rows)
    for each, row in rows.items():
        search.trials.hold_to_limits(each, row, is_scored=isinstance(each, Quantized))
    for each in variants:
        _describe(search, each, rows[each])
    if search.winner and (gain := rows[search.winner].versus):
        advice.winner = rows[search.winner].id
        advice.ratio, advice.low, advice.high = gain.ratio, gain.low, gain.high
    if advice.baseline and not search.recommended:
        # The fastest that was timed again says best how far off a limit on latency is.
        again = [rows[each] for each in search.challengers if search.goal.objective != "size"]
        nearest = nearest_row(again) or nearest_row([*rows.values()])
        advice.nearest = nearest.id if nearest else advice.baseline
    advice.choosing_samples = len(limit.choosing)
    advice.confirming_samples = len(limit.confirming)
    tuned = (new or old for old, new in search.finalists.items())
    advice.finalists = [rows[each].id for each in tuned if each in rows]
    advice.untried = search.untried
    advice.clipping = search.screener.clipping
    advice.obstacles = [*search.screener.obstacles, *filter(None, [limit.obstacle])]
    if baseline and not variants:
        advice.obstacles = ["no recipe suits these runtimes and this file"]
    return result


def _compare(search: VariantSearch, baseline: Tried, rows: Mapping[Tried, Row]) -> None:
    """Give each row its ratio. The answer keeps its own time, which the limit was held to."""
    anchor = search.recommended or next(reversed(search.challengers), baseline)
    timed = [each for each, row in rows.items() if row.generations and each is not baseline]
    if anchor is baseline and search.confirming_generations:
        rows[baseline].latency_ms = latency_of(search.confirming_generations)
    # A confirmation is one comparison, which was fixed before it was measured.
    for each in sorted(
        (each for each in timed if each.is_confirmed), key=lambda e: e is not anchor
    ):
        compare_pairs([(rows[each], rows[baseline])], keeps_own_time=each is anchor)
    compare_pairs([(rows[each], rows[baseline]) for each in timed if not each.is_confirmed])


def _describe(search: VariantSearch, made: Quantized, row: Row) -> None:
    limit, checked, variant, versus = search.limit, made.checked, made.variant, row.versus
    row.variant = variant
    made.note_drops(limit)
    if row.status != "ok" or not versus or made is search.winner:
        return
    missed = [each.kind for each in row.limits if each.verdict == "missed" and each.kind in OVER]
    by_size = search.goal.objective == "size"
    if excess := limit.excess(checked):
        variant.rejected = excess
    elif search.finalists.get(made):
        variant.rejected = "better with other settings"
    elif missed:
        variant.rejected = ", ".join(OVER[kind] for kind in missed)
    elif made not in search.contenders and by_size:
        variant.rejected = "not the smallest"
    elif made not in search.contenders:
        unproven = "seems slower" if versus.ratio > MIN_GAIN else "little or no gain"
        variant.rejected = "slower" if versus.verdict == "slower" else unproven
    elif (accuracy := limit.check(checked).verdict) == "missed":
        variant.rejected = f"loses {variant.drop:.1f} points"
    elif accuracy != "met":
        variant.rejected, variant.open_because = "accuracy unproven", "accuracy"
    elif made in search.challengers and not row.meets_limits:
        variant.rejected = "latency unproven"
    elif search.winner or (search.challengers and made not in search.challengers):
        variant.rejected = "not the fastest"
    elif made not in search.challengers:
        variant.rejected, variant.open_because = "not confirmed", "tries"
    elif versus.verdict == "unclear" and versus.ratio <= 1 / MIN_GAIN:
        variant.rejected, variant.open_because = "too few timings to confirm", "time"
    else:
        variant.rejected = "its gain did not repeat"
