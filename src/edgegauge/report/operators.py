"""Profiles and divergences on a page."""

from collections import Counter
from collections.abc import Sequence

from edgegauge.record.profile import Divergence, OperatorTime, Profile
from edgegauge.record.schema import Row
from edgegauge.report import charts
from edgegauge.report.alignment import aligned
from edgegauge.report.phrases import label_of, short_labels
from edgegauge.report.text import Column, Page, count, figure, filled, plural

MAX_NAME = 36
MAX_PARTITIONS_LISTED = 12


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
    if modules := profile.modules:
        page.table(
            [
                Column("module", [_module(each.name) for each in modules]),
                Column("operators", [str(each.count) for each in modules], numeric=True),
                Column("time us", [_microseconds(each.ms) for each in modules], numeric=True),
                Column("share", [f"{each.share:.1%}" for each in modules], numeric=True),
            ]
        )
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
    listed = ", ".join(parts[:MAX_PARTITIONS_LISTED])
    more = ", ..." if parts[MAX_PARTITIONS_LISTED:] else ""
    page.say(f"{plural(len(parts), 'partition')}: {listed}{more}", lead="  split     ")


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
            Column("name", list(map(_name, operators))),
        ]
    )


def _write_side_by_side(page: Page, labels: Sequence[str], profiles: Sequence[Profile]) -> None:
    page.heading("Side by side, in us")
    if len(profiles) == 2:
        pairs = aligned(profiles[0].operators, profiles[1].operators)
        columns = []
        for label, side in zip(labels, zip(*pairs, strict=True), strict=True):
            columns.append(Column(label, [op.type if op else "" for op in side]))
            times = [_microseconds(op.ms) if op else "" for op in side]
            columns.append(Column("time us", times, numeric=True))
        either = [op for first, second in pairs if (op := first or second)]
        columns += [
            Column("MACs", [_count(op.multiply_accumulates) for op in either], numeric=True),
            Column("output", [describe_shapes(op.output_shapes[:1]) for op in either]),
            Column("name", [_name(first) or _name(second) for first, second in pairs]),
        ]
        page.table(filled(columns))
    totals: list[dict[str, float]] = [{} for _ in profiles]
    for total, profile in zip(totals, profiles, strict=True):
        for operator in profile.operators:
            total[operator.family] = total.get(operator.family, 0) + operator.ms
    names = dict.fromkeys(name for total in totals for name in total)
    families = sorted(names, key=lambda name: -max(t.get(name, 0) for t in totals))
    page.table(
        [
            Column("kind", families),
            *(
                Column(label, [_microseconds(total.get(name)) for name in families], numeric=True)
                for label, total in zip(labels, totals, strict=True)
            ),
        ]
    )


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


def _module(name: str) -> str:
    return "(in no module)" if name == "/" else f"{name}(the rest)" if name.endswith("/") else name


def _name(operator: OperatorTime | None) -> str:
    if not operator or not operator.name:
        return ""
    last = operator.name.partition(";")[0].rpartition("/")[2]
    is_apart = operator.module and "/" not in operator.name
    return _ending(f"{operator.module}/{last}" if is_apart else operator.name.partition(";")[0])


def _ending(name: str) -> str:
    return name if len(name) <= MAX_NAME else f"...{name[3 - MAX_NAME :]}"


def _microseconds(ms: float | None) -> str:
    return figure(ms and 1000 * ms)


def _count(number: int | None) -> str:
    return count(number) if number else "-"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1e}" if value else "0"
