"""The records of `eval`, `validate` and `score` on a page."""

from collections.abc import Sequence
from functools import partial

from edgegauge.record.accuracy import Accuracy, Difference, Misreading, Score, Unmatched
from edgegauge.record.schema import Evaluation, ModelRun, Row, Scoring, Validation
from edgegauge.report import charts
from edgegauge.report.phrases import (
    describe_placement,
    describe_ratio,
    describe_time,
    describe_versus,
    full_label,
    full_labels,
    label_of,
    output_column,
)
from edgegauge.report.ranking import (
    real_time_columns,
    time_column,
    write_common_heading,
    write_heading,
    write_machines,
    write_remarks,
    write_setup,
)
from edgegauge.report.standing import count_statuses, is_timed, time_of
from edgegauge.report.text import Column, Page, figure, filled, plural

MAX_LISTED, MAX_CLASSES, MAX_UNREADABLE = 5, 12, 10
MAX_COMPARED = 3
METRICS = {
    "within_budget": "right within the budget, of all images",
    "on_classified": "accuracy on those classified",
    "per_time": "accuracy per millisecond",
    "frontier": "distance to the frontier",
}


def describe_accuracy(accuracy: Accuracy | None) -> str:
    if accuracy and accuracy.wer is not None:
        return _share(accuracy.wer, accuracy.wer_low, accuracy.wer_high)
    return _share(*accuracy.headline) if accuracy else "-"


def describe_samples(accuracy: Accuracy) -> str:
    text = plural(accuracy.samples, "sample")
    if accuracy.with_objects in (None, accuracy.samples):
        return text
    return f"{text} ({accuracy.with_objects} with something to detect)"


def name_of(accuracy: Accuracy) -> str:
    """Of its main figure."""
    if accuracy.agreement is not None:
        return f"an agreement in {accuracy.agreement_in}"
    if accuracy.wer is not None:
        return "a word error rate"
    if accuracy.miou is not None:
        return "a mean IoU"
    return "a top-1 accuracy" if accuracy.map is None else "an mAP"


def describe_difference(found: Difference) -> str:
    text = f"{100 * found.difference:+.2f} {found.verdict}"
    if found.low is None or found.high is None:
        return text
    return f"{text} [{100 * found.low:+.2f}, {100 * found.high:+.2f}]"


def describe_metric(metric: str, value: float | None) -> str:
    if value is None:
        return "none, since it is too slow"
    return {"frontier": f"{value:+.2f} points", "per_time": f"{value:.3e}"}.get(
        metric, f"{value:.2%}"
    )


def accuracy_conclusion(record: Evaluation) -> str:
    rows = [row for row in record.rows if row.accuracy]
    if not rows:
        return f"No accuracy could be measured: {count_statuses(record.rows) or 'there is no row'}."
    labels, (first, *others) = full_labels(rows), [row.accuracy for row in rows if row.accuracy]

    def latency(row: Row) -> str:
        if row.status == "ok" and row.applied.checked_only:
            return "on an emulator, which gives no time"
        if not is_timed(row):
            return f"and is {row.status}"
        is_paired = row.versus and row.versus.baseline == rows[0].id
        ratio = f", {describe_ratio(row.versus)}" if row.versus and is_paired else ""
        return f"at {describe_time(time_of(row))}{ratio}"

    sentences = [
        f"{labels[0]} has {name_of(first)} of "
        f"{describe_accuracy(first)} on {describe_samples(first)}, {latency(rows[0])}."
    ]
    for label, row, each in list(zip(labels[1:], rows[1:], others, strict=True))[:MAX_COMPARED]:
        versus, how = each.versus, f"has {describe_accuracy(each)}"
        if versus and versus.verdict in ("better", "worse"):
            how = f"is {versus.verdict} by {100 * abs(versus.difference):.2f} points"
        elif versus:
            how = "is not shown to differ"
        sentences.append(f"{label} {how}, {latency(row)}.")
    if more := len(others[MAX_COMPARED:]):
        sentences.append(f"The table has {more} more.")
    if missing := [row for row in record.rows if not row.accuracy]:
        count = f"{len(missing)} of {plural(len(record.rows), 'row')}"
        sentences.append(f"No accuracy for {count}: {count_statuses(missing)}.")
    return " ".join(sentences)


def rules_conclusion(record: Validation) -> str:
    if not record.models or not (requirements := record.models[0].requirements):
        return "It was stopped before there was a result."
    name, broken = record.models[0].name, sum(not each.met for each in requirements)
    if broken:
        return f"{name} breaks {broken} of the {len(requirements)} requirements of {record.rules}."
    if score := next((row.score for row in record.rows if row.score), None):
        return (
            f"{name} scores {describe_metric(score.metric, score.value)} under {record.rules}: "
            f"{METRICS[score.metric]}."
        )
    unscored = ", and could not be scored" if isinstance(record, Scoring) else ""
    return f"{name} passes {record.rules}{unscored}."


def write_evaluation(page: Page, record: Evaluation) -> None:
    write_common_heading(page, record)
    if record.rows:
        page.table(_figures(record.rows))
    page.draw(partial(charts.accuracy, record.rows))
    for model in record.models:
        write_hints(page, model)
    for model in record.models:
        write_setup(page, model, named=bool(record.models[1:]))
        write_data(page, model)
    for model, rows in record.by_model():
        if row := next((row for row in rows if row.accuracy), None):
            _write_details(page, row)
        if record.models[1:]:
            notes = [f"{model.name}: {note}" for note in model.notes]
            write_remarks(page, rows, partial(full_label, among=record.rows), notes)
        else:
            write_remarks(page, rows, label_of, model.notes)
    write_machines(page, record)


def write_validation(page: Page, record: Validation) -> None:
    for model, rows in record.by_model():
        write_heading(page, record, model)
        page.gap()
        for each in model.requirements if not any(row.score for row in rows) else ():
            is_exact = each.met and each.found == each.expected
            found = each.found if is_exact else f"expected {each.expected}, found {each.found}"
            lead, style = ("ok      ", "green") if each.met else ("BROKEN  ", "red")
            page.say(f"{each.rule}: {found}", lead=lead, lead_style=style)
        for row in rows:
            if row.score:
                _write_score(page, row, row.score)
        write_hints(page, model)
        write_setup(page, model)
        write_data(page, model)
        if isinstance(record, Scoring) and all(each.met for each in model.requirements):
            write_remarks(page, rows, label_of, model.notes)
    write_machines(page, record)


def write_data(page: Page, model: ModelRun) -> None:
    if not (use := model.data):
        return
    share = f" of {use.available}" if use.samples < use.available else ""
    page.say(f"{use.samples}{share} samples from {use.source}", lead="  data   ")
    page.say(use.preprocessing, lead="  fed    ")
    if use.labelling:
        page.say(use.labelling, lead="  labels ")
    if unmatched := use.unmatched:
        style = "yellow" if unmatched.labels else ""
        page.say(_describe_unmatched(unmatched, use.task), lead="  pairs  ", lead_style=style)
    for each in use.unreadable[:MAX_UNREADABLE]:
        page.say(f"{each.sample} {each.reason}", lead="  unread ", lead_style="yellow")
    if more := len(use.unreadable[MAX_UNREADABLE:]):
        page.say(f"and {more} more, which the record names", lead="  unread ", lead_style="yellow")


def _describe_unmatched(unmatched: Unmatched, task: str) -> str:
    images = f"images without labels: {unmatched.images}"
    if unmatched.images:
        fate = "left out" if task == "segment" else "scored as empty"
        images += f" (e.g. {unmatched.first_image}), {fate}"
    labels = f"labels without images: {unmatched.labels}"
    if unmatched.labels:
        labels += f" (e.g. {unmatched.first_label})"
    return f"{images}; {labels}"


def accuracy_columns(rows: Sequence[Row]) -> list[Column]:
    """One for each kind of main figure. Only one has values."""
    found = [row.accuracy or Accuracy(samples=0) for row in rows]
    return [
        Column("top-1", [_share(a.top1, a.top1_low, a.top1_high) for a in found]),
        Column("mAP", [_share(a.map, a.map_low, a.map_high) for a in found]),
        Column("mean IoU", [_share(a.miou, a.miou_low, a.miou_high) for a in found]),
        Column("WER", [_share(a.wer, a.wer_low, a.wer_high) for a in found]),
        Column("CER", [_share(a.cer) for a in found]),
        Column("agreement", [_share(a.agreement) for a in found]),
    ]


def _figures(rows: Sequence[Row]) -> list[Column]:
    found = [row.accuracy or Accuracy(samples=0) for row in rows]
    return filled(
        [
            Column("row", full_labels(rows)),
            *accuracy_columns(rows),
            Column(
                "points against the first",
                [describe_difference(a.versus) if a.versus else "-" for a in found],
            ),
            time_column(rows),
            *real_time_columns(rows),
            Column("speed", [describe_versus(row, "-") for row in rows]),
            Column("top-5", [_share(a.top5, a.top5_low, a.top5_high) for a in found]),
            Column("AP50", [_share(a.map50) for a in found]),
            Column("AP75", [_share(a.map75) for a in found]),
            Column("pixels right", [_share(a.pixel_accuracy) for a in found]),
            Column("without an error", [_share(a.exact) for a in found]),
            output_column(rows),
            Column("ran on", list(map(describe_placement, rows))),
        ]
    )


def _write_details(page: Page, row: Row) -> None:
    assert row.accuracy
    if row.accuracy.wer is not None:
        _write_misreadings(page, row, row.accuracy.misreadings[:MAX_LISTED])
        return
    classes, mistakes = row.accuracy.classes, row.accuracy.mistakes[:MAX_LISTED]
    counted, measure = ("samples", "right") if row.accuracy.map is None else ("objects", "AP")
    if row.accuracy.miou is not None:
        counted, measure = "pixels", "IoU"
    shown = "each class"
    if len(classes) > MAX_CLASSES:
        shown = "the weakest classes"
        classes = sorted(classes, key=lambda each: (each.accuracy, -each.samples))[:MAX_LISTED]
    page.heading(f"{row.model} on {label_of(row)}: {shown}")
    page.table(
        [
            Column("class", [each.name for each in classes]),
            Column(counted, [str(each.samples) for each in classes], numeric=True),
            Column(measure, [f"{each.accuracy:.1%}" for each in classes], numeric=True),
        ]
    )
    if mistakes:
        page.table(
            [
                Column("worst mistakes", [each.sample for each in mistakes]),
                Column("label", [each.label for each in mistakes]),
                Column("predicted", [each.predicted for each in mistakes]),
                Column("margin", [figure(each.margin) for each in mistakes], numeric=True),
                Column("label's rank", [str(each.rank) for each in mistakes], numeric=True),
            ]
        )


def _write_misreadings(page: Page, row: Row, misreadings: Sequence[Misreading]) -> None:
    if misreadings:
        page.heading(f"{row.model} on {label_of(row)}: the worst mistakes")
    for each in misreadings:
        page.say(each.sample, lead="  sample ")
        page.say(each.label, lead="  label  ")
        page.say(each.text, lead="  text   ")


def write_hints(page: Page, model: ModelRun) -> None:
    for hint in model.data.hints if model.data else ():
        page.gap()
        page.say(
            f"A setting is probably wrong for {model.name}. {hint}",
            lead="hint  ",
            lead_style="yellow",
        )


def _write_score(page: Page, row: Row, score: Score) -> None:
    lines = {
        "images classified": f"{score.classified} of {score.images}",
        "inference time": f"{figure(score.total_ms)} ms of {figure(score.budget_ms)} ms",
        "mean": describe_time(score.mean_ms),
        **{METRICS[name]: describe_metric(name, getattr(score, name)) for name in [*METRICS][:3]},
    }
    if frontier := score.frontier:
        lines[METRICS["frontier"]] = describe_metric("frontier", frontier.distance)
        lines["frontier"] = f"{frontier.formula}, from {frontier.source}"
    lines["ran on"] = describe_placement(row)
    page.table([Column(label_of(row), [*lines]), Column("", [*lines.values()])])


def _share(value: float | None, low: float | None = None, high: float | None = None) -> str:
    if value is None:
        return "-"
    if low is None or high is None:
        return f"{value:.2%}"
    return f"{value:.2%} [{100 * low:.1f}, {100 * high:.1f}]"
