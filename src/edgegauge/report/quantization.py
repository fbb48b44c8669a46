"""The record of `quantize` on a page."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from edgegauge.exporting.choice import recommended_rows
from edgegauge.record.limits import LimitKind
from edgegauge.record.quantization import Clipping
from edgegauge.record.schema import Quantizing, Row
from edgegauge.report.accuracy import (
    accuracy_columns,
    describe_accuracy,
    describe_samples,
    name_of,
    write_data,
    write_hints,
)
from edgegauge.report.drawing import Chart, scatter
from edgegauge.report.limits import describe_fit, describe_miss, nothing_fits
from edgegauge.report.phrases import (
    describe_placement,
    describe_ratio,
    describe_time,
    describe_versus,
    label_of,
    output_column,
    short_labels,
)
from edgegauge.report.ranking import (
    memory_column,
    real_time_columns,
    time_column,
    write_common_heading,
    write_machines,
    write_remarks,
    write_setup,
)
from edgegauge.report.ranking_answer import describe_share
from edgegauge.report.standing import Standing, count_statuses, is_timed, time_of
from edgegauge.report.text import Column, Page, figure, filled, first_clauses, listed, plural

MB = 1e6
# Worth a mention where nothing is faster.
MUCH_SMALLER = 0.6
CLEARLY_SLOWER = 1.1


def advice_conclusion(record: Quantizing) -> str:
    advice, rows = record.advice, {row.id: row for row in record.rows}
    if not record.is_finished:
        return "The search was stopped before its end, so nothing is recommended. Run it again."
    if not advice.baseline:
        return f"No float row has a time: {count_statuses(record.rows) or 'there is no row'}."
    baseline = rows[advice.baseline]
    if advice.is_emulated:
        sentences = [*_on_emulator(record, rows[advice.winner or advice.nearest or baseline.id])]
    elif advice.winner:
        sentences = [*_for(record, rows[advice.winner], baseline)]
    elif advice.nearest and not rows[advice.nearest].meets_limits:
        sentences = [nothing_fits(rows[advice.nearest])]
    elif advice.nearest:
        sentences = [f"Nothing is recommended: {label_of(baseline)} failed when timed again."]
    elif record.unconfirmed:
        sentences = [_undecided(record.unconfirmed)]
    else:
        sentences = [*_against(record, baseline)]
    if (clipping := advice.clipping) and not advice.winner:
        sentences.append(_describe_clipping(clipping))
    # No setting changes a file's size.
    misses = [
        each.kind for each in rows[advice.nearest or baseline.id].limits if each.verdict == "missed"
    ]
    if advice.nearest and advice.untried and "size" not in misses:
        sentences.append(
            f"Time ran out with settings untried ({first_clauses(advice.untried)}). Allow more "
            "with --time."
        )
    untried = {row.reason for row in record.rows}
    for obstacle in (each for each in advice.obstacles if each not in " ".join(sentences)):
        names = [*dict.fromkeys(r.recipe or "" for r in record.rows if r.reason == obstacle)]
        lead = f"Not tried: {listed(names)}" if obstacle in untried else "Nothing is proven"
        sentences.append(f"{lead}, since {obstacle}.")
    return " ".join(sentences)


def _for(record: Quantizing, winner: Row, baseline: Row) -> Iterator[str]:
    advice = record.advice
    assert advice.ratio and winner.versus
    # In older records the row has the race's ratio, and only the advice has the confirmation's.
    gain = winner.versus
    if gain.ratio != advice.ratio:
        gain = replace(gain, ratio=advice.ratio, low=advice.low, high=advice.high, verdict="faster")
    than = "than" if gain.verdict in ("faster", "slower") else "against"
    yield (
        f"Use {winner.recipe} on {winner.candidate}: on fresh processes it is "
        f"{describe_ratio(gain)} {than} the best float row, {label_of(baseline)}, and takes "
        f"{_size(winner)} in place of {_size(baseline)}."
    )
    yield from _describe_score(record, winner)


def _describe_score(record: Quantizing, winner: Row) -> Iterator[str]:
    advice, accuracy = record.advice, winner.accuracy
    assert accuracy and winner.variant
    score = f"It has {name_of(accuracy)} of {describe_accuracy(accuracy)}"
    score += f" on {describe_samples(accuracy)}"
    if winner.limits:
        yield from (f"{score}.", describe_fit(winner))
    else:
        lost = max(0, winner.variant.confirming_drop or 0)
        yield (
            f"{score}, and loses {lost:.2f} points on the {advice.confirming_samples} that did "
            f"not choose it, where the limit is {advice.max_accuracy_drop:g}."
        )
    is_proven = any(each.kind == "accuracy" and each.high is not None for each in winner.limits)
    low = accuracy.versus.low if accuracy.versus and not is_proven else None
    if low is not None and -100 * low > advice.max_accuracy_drop:
        yield f"So few samples do not rule out a loss of {-100 * low:.1f} points."


def _on_emulator(record: Quantizing, row: Row) -> Iterator[str]:
    """`row` is the winner, or else the nearest."""
    made = [each for each in record.rows if each.variant and each.file_bytes]
    if row.id == record.advice.winner:
        yield f"Use {row.recipe} on {row.candidate}. {describe_share(row, 'that file')}."
        yield from _describe_score(record, row)
    elif row.limits:
        yield nothing_fits(row)
    elif made:
        yield f"No variant runs right on the NPU: {count_statuses(made)}."
    else:
        yield "No variant could be made for the NPU."
    floats = (each for each in record.rows if not each.variant and each.outcome == "ok")
    if not record.advice.winner and any(_is_all_on_npu(each) for each in floats):
        yield "The NPU takes all of the float model, at fp16, and `edgegauge eval` scores that."
    yield "An emulator gives no time."


def _is_all_on_npu(row: Row) -> bool:
    return row.applied.checked_only and row.applied.delegated_nodes == row.applied.total_nodes


def _describe_clipping(found: Clipping) -> str:
    return (
        f"{found.variant} loses {found.drop:.1f} points by clipping: the calibration samples do "
        f"not reach the values of those that score. With {found.added_samples} of those added it "
        f"loses {found.widened_drop:.1f}, so calibrate on inputs like the real ones."
    )


def _undecided(rows: Sequence[Row]) -> str:
    best = min(rows, key=time_of)
    assert best.variant
    lead = f"Nothing is recommended: {label_of(best)} looked faster than float, but the search"
    if best.variant.open_because == "time":
        return f"{lead} ran out of time to confirm that. Allow more with --time."
    return f"{lead} had used its tries on others. Try it alone, with -r and --recipe."


def _against(record: Quantizing, baseline: Row) -> Iterator[str]:
    advice = record.advice
    lead = "Stay with float" if baseline.recipe else "Keep the model as it is"
    yield f"{lead}: {label_of(baseline)}, at {describe_time(time_of(baseline))}."
    yield from filter(None, [describe_fit(baseline)])
    made = [row for row in record.rows if row.variant and is_timed(row)]
    if unproven := [r for r in made if r.variant and r.variant.open_because == "accuracy"]:
        best = min(unproven, key=time_of)
        lead = f"{label_of(best)} is {describe_versus(best, '')}"
        has_score = any(each.kind == "accuracy" and each.value is not None for each in best.limits)
        if has_score:
            yield f"{lead}, and {describe_miss(best.limits[-1])}."
        else:
            yield f"{lead}, with its accuracy unproven."
    elif made:
        merit = "smaller" if advice.objective == "size" else "clearly faster"
        others = " and the other limits" if baseline.limits else ""
        points = f"{advice.max_accuracy_drop:g} point{'' if advice.max_accuracy_drop == 1 else 's'}"
        yield f"No variant is both {merit} and within a loss of {points}{others}."
    small = [
        row
        for row in made
        if row.variant
        and row.variant.drop is not None
        and row.variant.drop <= advice.max_accuracy_drop
        and (row.file_bytes or 0) <= MUCH_SMALLER * (baseline.file_bytes or 0)
    ]
    if small and not (unproven or advice.obstacles or advice.objective == "size"):
        best = min(small, key=lambda row: row.file_bytes or 0)
        yield (
            f"If size matters more, {label_of(best)} takes only {_size(best)}, and against float "
            f"it is {describe_versus(best, 'untimed')}. --objective size searches for that."
        )


def write_advice(page: Page, record: Quantizing) -> None:
    write_common_heading(page, record)
    rows, advice = Standing(record.rows).rows, record.advice
    rows.sort(key=lambda row: row.id != (advice.winner or advice.nearest or advice.baseline))
    if rows:
        page.table(_figures(record, rows))
    if any(r.id == advice.winner and r.versus and r.versus.ratio != advice.ratio for r in rows):
        page.say("The table has the race's ratio, and the answer that of a later confirmation.")
    page.draw(partial(_charts, rows))
    for model in record.models:
        write_hints(page, model)
        write_setup(page, model)
        write_data(page, model)
        if advice.calibration_samples:
            page.say(
                f"{advice.calibration_samples} samples calibrate, and never score", lead="  split  "
            )
        _write_recipes(page, record, rows)
        write_remarks(page, rows, label_of, model.notes)
    if advice.eval_command and record.is_finished:
        page.gap()
        page.say("To score the exported file:")
        page.code(shlex.join(advice.eval_command))
    write_machines(page, record)


def _write_recipes(page: Page, record: Quantizing, rows: Sequence[Row]) -> None:
    advice, variants = record.advice, {label_of(row): row.variant for row in rows if row.variant}
    if tuned := [label_of(row) for row in record.rows if row.id in advice.finalists]:
        page.say(f"threads and options were searched only for {listed(tuned, 6)}", lead="  tuned  ")
    if narrow := [label for label, each in variants.items() if each.seven_bits]:
        text = f"{listed(narrow, 6)}: 7-bit weights, since 8 can overflow on this processor"
        page.say(text, lead="  bits   ")
    if ends := [each.float_end for each in variants.values() if each.float_end]:
        text = "the static recipes keep the model's end, where no one scale suits all the values"
        page.say(f"{text}: {listed(ends[0], 3)}", lead="  float  ")
    by_layers: dict[tuple[str, ...], list[str]] = {}
    for label, each in variants.items():
        by_layers.setdefault(tuple(each.kept_float), []).append(label)
    for kept, labels in by_layers.items():
        if kept:
            verb = "keep" if labels[1:] else "keeps"
            text = f"{listed(labels)} {verb} {plural(len(kept), 'operator')}: {listed(kept, 6)}"
            page.say(text, lead="  float  ")
    if advice.clipping and advice.winner:
        page.say(_describe_clipping(advice.clipping), lead="  clips  ")


def _figures(record: Quantizing, rows: Sequence[Row]) -> list[Column]:
    advice, chosen = record.advice, {row.id for row in recommended_rows(record)}

    def verdict(row: Row) -> str:
        if not record.is_finished:
            return "-"
        said = row.variant.rejected if row.variant else None
        if row.id in chosen:
            return "recommended"
        if row.id == advice.baseline:
            said = "baseline" if advice.is_emulated else "best float"
        elif said == "little or no gain" and row.versus and row.versus.ratio > CLEARLY_SLOWER:
            # Older records said this of any ratio that was not proven.
            said = "seems slower"
        is_nearest = row.id == advice.nearest and (row.limits or not advice.is_emulated)
        return ", ".join(filter(None, ["nearest" if is_nearest else "", said])) or "-"

    variants, marks = [r.variant for r in rows], ["bold" if r.id in chosen else "" for r in rows]
    return filled(
        [
            Column("row", short_labels(rows), styles=marks),
            Column("verdict", list(map(verdict, rows)), styles=marks),
            time_column(rows),
            *real_time_columns(rows),
            Column("against float", [describe_versus(row, "-") for row in rows]),
            Column(
                "points lost",
                [f"{v.drop:.2f}" if v and v.drop is not None else "-" for v in variants],
                numeric=True,
            ),
            Column(
                "size, MB",
                [figure(r.file_bytes / MB) if r.file_bytes else "-" for r in rows],
                numeric=True,
            ),
            *([memory_column(rows)] if _has_limit(rows, "memory") else []),
            output_column(rows),
            *accuracy_columns(rows),
            Column(
                "integer kernels",
                [f"{v.integer_kernels}/{v.kernels}" if v and v.kernels else "-" for v in variants],
            ),
            Column("ran on", list(map(describe_placement, rows))),
        ]
    )


def _charts(rows: Sequence[Row]) -> list[Chart | None]:
    by_time, by_size = [], []
    for row in rows:
        if row.accuracy and is_timed(row):
            label = f"{label_of(row)}, {_size(row)}"
            share, low, high = row.accuracy.headline
            by_time.append((label, time_of(row), share or 0, low, high))
            by_size.append((label, (row.file_bytes or 0) / MB, share or 0, low, high))
    if not by_time:
        return []
    caption = "Up and to the left is better. The bars are 95% intervals."
    return [
        scatter("Accuracy against latency", caption, by_time),
        scatter("Accuracy against size", caption, by_size, "file size", "MB"),
    ]


def _has_limit(rows: Sequence[Row], kind: LimitKind) -> bool:
    return any(each.kind == kind for row in rows for each in row.limits)


def _size(row: Row) -> str:
    return f"{figure((row.file_bytes or 0) / MB)} MB"
