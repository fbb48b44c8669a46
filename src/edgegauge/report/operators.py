"""Profiles and divergences on a page."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from edgegauge.record.profile import Divergence, OperatorTime, Profile
from edgegauge.record.schema import Row
from edgegauge.report import charts
from edgegauge.report.phrases import label_of, short_labels
from edgegauge.report.text import Column, Page, count, figure, filled, plural

MAX_NAME = 36
MAX_PARTITIONS_LISTED = 12
# Aligning two lists takes time in proportion to the product of their lengths.
MAX_ALIGNED = 2000


def write_profiles(page: Page, rows: Sequence[Row]) -> None:
    profiled = [(row, row.profile) for row in rows if row.profile and row.profile.operators]
    for row in rows:
        if row.profile:
            write_profile(page, label_of(row), row.profile, each_operator=len(profiled) != 2)
        if row.divergence:
            _write_divergence(page, label_of(row), row.divergence)
    if profiled[1:]:
        labels = short_labels([row for row, _ in profiled])
        _write_side_by_side(page, labels, [profile for _, profile in profiled])


def write_profile(page: Page, label: str, profile: Profile, *, each_operator: bool = True) -> None:
    page.heading(f"{label}: time by operator")
    if not profile.operators:
        page.say(f"No profile: {profile.reason}.", "yellow")
        return
    page.say(profile.method or "", lead="  method    ")
    page.say(_describe_sum(profile), lead="  sum       ")
    if overhead := profile.overhead:
        bounds = f" [{overhead.low:.2f}, {overhead.high:.2f}]" if overhead.low else ""
        text = f"a profiled call takes {overhead.ratio:.2f}x{bounds} the time of a plain one"
        page.say(text, lead="  overhead  ")
    _write_partitions(page, profile)
    page.draw(lambda: [charts.operators(profile)])
    if each_operator:
        page.table(_operator_columns(profile.operators))
    types = profile.types
    page.table(
        filled(
            [
                Column("type", [each.type for each in types]),
                Column("count", [str(each.count) for each in types], numeric=True),
                Column("time us", [_microseconds(each.ms) for each in types], numeric=True),
                Column("share", [f"{each.share:.1%}" for each in types], numeric=True),
                Column("MACs", [_count(each.multiply_accumulates) for each in types], numeric=True),
            ]
        )
    )


def describe_shapes(shapes: Sequence[Sequence[int]]) -> str:
    return " ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def _describe_sum(profile: Profile) -> str:
    summed, total = profile.operators_ms or 0, profile.total_ms
    text = f"{plural(len(profile.operators), 'operator')} take {_microseconds(summed)} us"
    if total:
        text += f", {summed / total:.0%} of a profiled call's {_microseconds(total)} us"
    if total and profile.overhead:
        text += f" and about {summed * profile.overhead.ratio / total:.0%} of a plain one"
    return f"{text}. {profile.gap or ''}"


def _write_partitions(page: Page, profile: Profile) -> None:
    blockers = Counter(op.type for op in profile.operators if op.blocks_delegation)
    if not blockers:
        return
    named = ", ".join(f"{kind} ({number})" for kind, number in blockers.items())
    page.say(f"{named}: not taken by the backend", "yellow", "  blocking  ")
    parts = [
        f"#{part.first}{(f'-{part.last}' if part.last > part.first else '')} on {part.backend}"
        for part in profile.partitions
    ]
    listed = ", ".join(parts[:MAX_PARTITIONS_LISTED]) + (
        ", ..." if parts[MAX_PARTITIONS_LISTED:] else ""
    )
    page.say(f"{plural(len(parts), 'partition')}: {listed}", lead="  split     ")


def _operator_columns(operators: Sequence[OperatorTime]) -> list[Column]:
    marks = ["yellow" if operator.blocks_delegation else "" for operator in operators]
    return filled(
        [
            Column("#", list(map(str, range(len(operators)))), numeric=True),
            Column("type", [op.type for op in operators], styles=marks),
            Column(
                "backend", [op.backend + (" *" if op.blocks_delegation else "") for op in operators]
            ),
            Column("time us", [_microseconds(op.ms) for op in operators], numeric=True),
            Column("share", [f"{op.share:.1%}" for op in operators], numeric=True),
            Column("MACs", [_count(op.multiply_accumulates) for op in operators], numeric=True),
            Column("input", [describe_shapes(op.input_shapes[:1]) for op in operators]),
            Column("output", [describe_shapes(op.output_shapes[:1]) for op in operators]),
        ]
    )


def _write_side_by_side(page: Page, labels: Sequence[str], profiles: Sequence[Profile]) -> None:
    page.heading("Side by side, in us")
    if len(profiles) == 2:
        pairs = _aligned(profiles[0].operators, profiles[1].operators)
        columns = []
        for label, side in zip(labels, zip(*pairs, strict=True), strict=True):
            columns.append(Column(label, [op.type if op else "" for op in side]))
            times = [_microseconds(op.ms) if op else "" for op in side]
            columns.append(Column("time us", times, numeric=True))
        either = [first or second for first, second in pairs]
        columns += [
            Column(
                "MACs",
                [_count(op.multiply_accumulates if op else None) for op in either],
                numeric=True,
            ),
            Column(
                "output", [describe_shapes(op.output_shapes[:1] if op else []) for op in either]
            ),
        ]
        page.table(filled(columns))
    totals: list[dict[str, float]] = [{} for _ in profiles]
    for total, profile in zip(totals, profiles, strict=True):
        for operator in profile.operators:
            total[operator.family] = total.get(operator.family, 0) + operator.ms
    families = sorted({*()}.union(*totals), key=lambda name: -max(t.get(name, 0) for t in totals))
    page.table(
        [
            Column("kind", families),
            *(
                Column(label, [_microseconds(total.get(name)) for name in families], numeric=True)
                for label, total in zip(labels, totals, strict=True)
            ),
        ]
    )


def _aligned(
    ours: Sequence[OperatorTime], theirs: Sequence[OperatorTime]
) -> list[tuple[OperatorTime | None, OperatorTime | None]]:
    """Operators share a line only if they are of one kind, and do as much work."""
    keys = [[(op.family, op.multiply_accumulates) for op in side] for side in (ours, theirs)]
    matcher = SequenceMatcher(None, keys[0], keys[1], autojunk=len(ours) > MAX_ALIGNED)
    pairs: list[tuple[OperatorTime | None, OperatorTime | None]] = []
    for tag, first, last, start, end in matcher.get_opcodes():
        if tag == "equal":
            pairs += zip(ours[first:last], theirs[start:end], strict=True)
        else:
            pairs += [*zip_longest(ours[first:last], ()), *zip_longest((), theirs[start:end])]
    return pairs


def _write_divergence(page: Page, label: str, found: Divergence) -> None:
    page.heading(f"{label}: where it leaves the reference")
    if first := found.first:
        page.say(
            f'First at #{first.position}, {first.type}: "{first.tensor}" {first.problem}.', "red"
        )
    else:
        page.say(f"Not traced: {found.reason}.", "yellow")
    if found.first and found.unmatched:
        missing = plural(found.unmatched, "operator")
        page.say(f"{missing} had no tensor to compare, so it may begin in one of those, earlier.")
    if layers := found.layers:
        page.say(found.method or "", "dim")
        styles = ["red" if layer.problem else "green" for layer in layers]
        verdicts = ["first" if n == first else "wrong" if n.problem else "ok" for n in layers]
        page.table(
            [
                Column("#", [str(layer.position) for layer in layers], numeric=True),
                Column("type", [layer.type for layer in layers]),
                Column("error", [_share(layer.error) for layer in layers], numeric=True),
                Column("allowed", [_share(layer.tolerance) for layer in layers], numeric=True),
                Column("verdict", verdicts, styles=styles),
                Column("tensor", [_ending(layer.tensor) for layer in layers]),
            ]
        )


def _ending(name: str) -> str:
    return name if len(name) <= MAX_NAME else f"...{name[3 - MAX_NAME :]}"


def _microseconds(ms: float | None) -> str:
    return figure(ms and 1000 * ms)


def _count(number: int | None) -> str:
    return count(number) if number else "-"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1e}" if value else "0"
