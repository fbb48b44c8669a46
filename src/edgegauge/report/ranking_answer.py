"""A ranking in a few sentences. They claim only what a verdict supports."""

from collections import Counter
from collections.abc import Iterator, Sequence

from edgegauge.record.schema import Record, Row
from edgegauge.report.phrases import describe_doubt, describe_time, percent, short_label, times
from edgegauge.report.standing import Rival, Standing, count_statuses, is_timed, time_of
from edgegauge.report.text import listed, plural


def ranking_conclusion(rows: Sequence[Row]) -> str:
    """Of one model's rows."""
    if not rows:
        return "Nothing was measured."
    # A repaired copy, if there is one, is the better answer.
    emulated = sorted(filter(_is_emulated, rows), key=lambda row: not row.repaired)
    checks = [_describe_chip(row) for row in emulated if "chip" in row.applied.options]
    checks += _describe_software_gpu([r for r in emulated if "chip" not in r.applied.options])
    checks += ["An emulator gives no time."] if checks else []
    rows = [row for row in rows if not _is_emulated(row)]
    standing = Standing(rows)
    if not standing.best and checks:
        return " ".join([*checks[:-1], *map(_describe_failed, rows), checks[-1]])
    if not standing.best:
        return _nothing_timed(rows)
    # Where the first row has no time, ratios are against another, which the user did not choose.
    sentences = _winner(standing.best, standing.rivals, baseline=rows[0])
    return " ".join([*sentences, *describe_untimed(rows), *checks])


def _is_emulated(row: Row) -> bool:
    return row.applied.checked_only and row.status in ("ok", "wrong")


def _describe_failed(row: Row) -> str:
    return f"The row {short_label(row)} is {row.status}."


def _output_of(row: Row) -> str:
    return "right" if row.outcome == "ok" else row.outcome


def _describe_chip(row: Row) -> str:
    model = f"a repaired copy of {row.model}" if row.repaired else row.model
    return f"{describe_share(row, model)}, and on its emulator the output is {_output_of(row)}."


def _describe_software_gpu(rows: Sequence[Row]) -> Iterator[str]:
    for output in dict.fromkeys(map(_output_of, rows)):
        labels = listed([short_label(row) for row in rows if _output_of(row) == output])
        yield f"On an emulated device, the output of {rows[0].model} is {output} with {labels}."


def describe_share(row: Row, model: str) -> str:
    """Say how much of a model a Snapdragon's NPU takes."""
    applied = row.applied
    is_minor = 2 * (applied.delegated_nodes or 0) < (applied.total_nodes or 0)
    return (
        f"The NPU of {applied.options['chip']} takes {'only ' if is_minor else ''}"
        f"{applied.delegated_nodes} of the {applied.total_nodes} nodes of {model}, in "
        f"{plural(applied.pieces or 1, 'piece')}"
    )


def describe_untried(record: Record) -> Iterator[str]:
    for machine in record.machines:
        own = (model for model in record.models if model.target == machine.target)
        if untried := [*dict.fromkeys(text for model in own for text in model.untried)]:
            where = f" of {machine.target}" if record.machines[1:] else ""
            yield (
                f"The {' and the '.join(untried)}{where} {'were' if untried[1:] else 'was'} not "
                "tried: `edgegauge tune` tries every backend, and `edgegauge doctor` lists them."
            )


def across_models(groups: Sequence[Sequence[Row]], what: str) -> str:
    """`what` is the plural for the groups, e.g. "models". Only a proven lead is a win."""
    standings = [Standing(rows) for rows in groups]
    rows, timed = [row for each in groups for row in each], [s for s in standings if s.best]
    if not timed and any(map(_is_emulated, rows)):
        outcomes = Counter(row.outcome for row in rows).most_common()
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes)
        return f"Rows on the {len(groups)} {what}: {counts}. An emulator gives no time."
    if not timed:
        return (
            f"No candidate has a time on any of the {len(groups)} {what}: {count_statuses(rows)}."
        )
    wins = Counter(short_label(each.winner) for each in standings if each.winner)
    sentences = [f"No candidate is proven fastest on any of the {len(groups)} {what}."]
    if wins:
        (label, count), *others = wins.most_common()
        rest = f", and {listed([f'{name} on {n}' for name, n in others])}" if others else ""
        sentences = [f"{label} is fastest on {count} of {len(groups)} {what}{rest}."]
    alone = sum(not each.rivals for each in timed)
    for count, what in (
        (len(timed) - wins.total() - alone, "the lead is a tie or not proven"),
        (alone, "only one candidate has a time"),
        (len(groups) - len(timed), "no candidate has a time"),
    ):
        sentences += [f"On {count} {what}."] if count else []
    if untimed := [row for row in rows if not is_timed(row)]:
        sentences.append(f"{_have_no_time(untimed, rows, 'row')}: {count_statuses(untimed)}.")
    return " ".join(sentences)


def describe_untimed(rows: Sequence[Row]) -> Iterator[str]:
    if not (untimed := [row for row in rows if not is_timed(row)]):
        return
    if rows[0].named and not is_timed(rows[0]):
        yield f"The baseline, {short_label(rows[0])}, has no time: {rows[0].status}."
        if not untimed[1:]:
            return
    labels: dict[str, list[str]] = {}
    for row in untimed:
        labels.setdefault(row.status, []).append(short_label(row))
    groups = "; ".join(f"{listed(names)} ({status})" for status, names in labels.items())
    yield f"{_have_no_time(untimed, rows, 'candidate')}: {groups}."


def _winner(best: Row, rivals: Sequence[Rival], baseline: Row) -> Iterator[str]:
    time = describe_time(time_of(best))
    runs = f"{short_label(best)} runs {best.model} in {time}{describe_doubt(best)}"
    tied = [each for each in rivals if each.is_tied]
    unproven = [each for each in rivals if each.verdict != "slower" and not each.is_tied]
    slower = [each for each in rivals if each.verdict == "slower"]
    is_clear = bool(rivals) and rivals[0].verdict == "slower" and not tied
    if is_clear:
        second = slower[0]
        yield f"{runs}, {times(second.ratio)}x as fast as the next, {short_label(second.row)}."
    elif tied:
        gap = percent(max(each.ratio for each in tied) - 1)
        how = "a tie" if all(each.verdict == "same" for each in tied) else "too close to tell apart"
        behind = f"are within {gap}" if tied[1:] else f"is {gap} behind"
        yield f"{runs}, and {listed([short_label(each.row) for each in tied])} {behind}: {how}."
    else:
        yield f"{runs}."
    if unproven:
        leads = listed([f"{short_label(each.row)} ({times(each.ratio)}x)" for each in unproven])
        yield f"Its lead over {leads} is not proven: the times were too noisy or too few."
    following = next((each for each in rivals if not each.is_tied), None)
    names_next = bool(tied and slower) and slower[0] is following
    if names_next:
        yield f"The next, {short_label(slower[0].row)}, takes {times(slower[0].ratio)}x as long."
    for each in slower[1:] if is_clear or names_next else slower:
        if best.versus and each.row is baseline:
            yield f"The baseline, {short_label(each.row)}, takes {times(each.ratio)}x as long."


def _nothing_timed(rows: Sequence[Row]) -> str:
    statuses, model = {row.status for row in rows}, rows[0].model
    if "wrong" in statuses:
        wrong = listed([short_label(row) for row in rows if row.status == "wrong"])
        others = [row for row in rows if row.status != "wrong"]
        rest = f" The others did not run: {count_statuses(others)}." if others else ""
        return f"{wrong} ran {model} with wrong output, so there is no time.{rest}"
    if "interrupted" in statuses:
        return f"It was stopped before any candidate was timed on {model}."
    return f"No candidate could run {model}: {count_statuses(rows)}."


def _have_no_time(untimed: Sequence[Row], rows: Sequence[Row], noun: str) -> str:
    return f"{len(untimed)} of {plural(len(rows), noun)} {'have' if untimed[1:] else 'has'} no time"
