"""The record of `llm` on a page."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from edgegauge.record.llm import LanguageResult, Phase
from edgegauge.record.schema import Latency, Record, Row, TokenRates
from edgegauge.report.conditions import write_sustained
from edgegauge.report.drawing import Axis, Chart, Point, Tick
from edgegauge.report.gates import gate_column, gate_conclusion
from edgegauge.report.phrases import (
    describe_interval,
    describe_placement,
    describe_ratio,
    short_labels,
    style_of,
    times,
)
from edgegauge.report.ranking import LOCAL, write_common_heading, write_remarks, write_timing
from edgegauge.report.standing import Standing, count_statuses
from edgegauge.report.text import Column, Page, figure, filled, listed, plural

MB = 1e6
# A logarithmic axis needs a floor, and below this nothing differs.
LEAST_KL = 1e-5
MAX_GROUPS_NAMED = 3


def language_tables(record: Record) -> list[Record]:
    """Return a record for each set of language rows that were timed together.

    `llm` times all its models together on each target, and a suite each by itself.
    """
    tables: dict[object, Record] = {}
    for model, rows in record.by_model():
        if isinstance(record, TokenRates) or any(row.llm for row in rows):
            key = model.target, None if isinstance(record, TokenRates) else model.name
            table = tables.setdefault(key, replace(record, models=[], rows=[]))
            table.models.append(model)
            table.rows += rows
    return [*tables.values()]


def rates_conclusion(record: Record) -> str:
    if record.is_gated:
        return gate_conclusion(record)
    tables = language_tables(record) or [record]
    if isinstance(record, TokenRates) and not tables[1:]:
        return _table_answer(tables[0])
    return " ".join(f"{_title_of(record, each)}: {_table_answer(each)}" for each in tables)


def _title_of(record: Record, table: Record) -> str:
    names = listed([model.name for model in table.models])
    is_local = all(machine.target == LOCAL for machine in record.machines)
    return names if is_local else f"{names} on {table.models[0].target}"


def _table_answer(record: Record) -> str:
    labels, groups = _labels(record.rows), _groups(record.rows)
    untimed = [row for row in record.rows if not _has_rates(row)]
    if not groups:
        return f"No row has a rate: {count_statuses(untimed) or 'there is no row'}."
    # Slow builds are left to their own sentence, unless there is nothing else.
    ranked = [
        g for g in groups if not all(_of(row).missing_instruction_sets for row in g)
    ] or groups
    sentences = [_group_answer(group, labels) for group in ranked[:MAX_GROUPS_NAMED]]
    if slow := [row for group in groups for row in group if _of(row).missing_instruction_sets]:
        missing = listed(_of(slow[0]).missing_instruction_sets)
        sentences.append(
            f"This build of {slow[0].runtime} lacks {missing}, so it is not at its best."
        )
    if untimed:
        names = listed([f"{labels[row.id]} ({row.status})" for row in untimed])
        sentences.append(
            f"{len(untimed)} of {plural(len(record.rows), 'row')} got no rate: {names}."
        )
    return " ".join(sentences)


def _group_answer(rows: Sequence[Row], labels: dict[str, str]) -> str:
    def clause(place: int) -> str:
        phase = _of(rows[0]).phases[place]
        standing = Standing([_timed(row, place) for row in rows])
        if not standing.best:
            return f"nothing has a {phase.name} rate"
        rate = figure(1000 * phase.tokens / (standing.best.latency_ms.time or 0))
        text = f"{labels[standing.best.id]} {phase.name}s {rate} tokens/s"
        if close := [labels[each.row.id] for each in standing.rivals if each.verdict != "slower"]:
            return f"{text} (no proven lead over {listed(close)})"
        return f"{text} ({times(standing.rivals[0].ratio)}x the next)" if standing.rivals else text

    kls = [kl for row in rows if (kl := _of(row).kl) is not None]
    quality = "With its output unchecked"
    if kls and any(row.check.verdict == "ok" for row in rows):
        ends = dict.fromkeys([_kl(min(kls)), _kl(max(kls))])
        quality = f"At a KL divergence of {' to '.join(ends)}"
    prompt = _of(rows[0]).phases[0].tokens
    return f"{quality}, with a prompt of {prompt}, {clause(1)}, and {clause(0)}."


def write_rates(page: Page, record: Record) -> None:
    for table in language_tables(record):
        write_common_heading(page, table, _title_of(record, table))
        _write_table(page, table)


def _write_table(page: Page, record: Record) -> None:
    labels, groups = _labels(record.rows), _groups(record.rows)
    timed = record.rows if record.is_gated else [row for group in groups for row in group]
    timed = [row for row in timed if _has_rates(row)]
    untimed = [row for row in record.rows if not _has_rates(row)]
    if rows := [*timed, *untimed]:
        page.table(_overview(rows, labels, record.is_gated))
    write_remarks(page, untimed, lambda row: labels[row.id])
    page.draw(partial(_charts, timed, labels))
    phases = _of(timed[0]).phases if timed else []
    for place, phase in enumerate(phases):
        if not any(_of(row).phases[place].tokens_per_s for row in timed):
            continue
        page.heading(_title(phase))
        name = Column("row", [labels[row.id] for row in timed])
        page.table(filled([name, *_group_column(timed), *_phase_columns(timed, place, record)]))
    if timed:
        page.heading("Quality, memory and settings")
        page.table(_quality(timed, labels))
        page.table(_settings(timed, labels))
    for row in timed:
        if row.sustained:
            write_sustained(page, f"{labels[row.id]}, for each decoded token", row.sustained)
    _write_method(page, record, timed)
    notes = [*dict.fromkeys(note for model in record.models for note in model.notes)]
    write_remarks(page, timed, lambda row: labels[row.id], notes)


def imported_columns(rows: Sequence[Row]) -> list[Column]:
    lines = [(row, phase) for row in rows for phase in _of(row).phases]
    return filled(
        [
            Column("model", [row.model for row, _ in lines]),
            Column("settings", [row.candidate.partition(",")[2] for row, _ in lines]),
            Column("backend", [row.applied.backend or "-" for row, _ in lines]),
            Column("threads", [str(row.asked.threads or "-") for row, _ in lines], numeric=True),
            Column("test", [phase.label for _, phase in lines]),
            Column("tokens/s", [figure(p.tokens_per_s, 4) for _, p in lines], numeric=True),
        ]
    )


def _overview(rows: Sequence[Row], labels: dict[str, str], is_gated: bool) -> list[Column]:
    outcomes = [row.outcome for row in rows]
    flags = ["no " + "/".join(m) if (m := _of(r).missing_instruction_sets) else "" for r in rows]
    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            *([gate_column(rows)] if is_gated else _group_column(rows)),
            _numbers(rows, "prefill tokens/s", lambda each: figure(each.prefill_tokens_per_s)),
            _numbers(rows, "decode tokens/s", lambda each: figure(each.decode_tokens_per_s)),
            _numbers(rows, "KL", lambda each: _kl(each.kl)),
            _numbers(rows, "bits/weight", lambda each: figure(each.bits_per_weight)),
            Column("output", outcomes, styles=[*map(style_of, outcomes)]),
            Column("build", flags, styles=["yellow"] * len(rows)),
        ]
    )


def _phase_columns(rows: Sequence[Row], place: int, record: Record) -> Iterator[Column]:
    phases = [_of(row).phases[place] for row in rows]
    baselines = {phase.versus.baseline for phase in phases if phase.versus}

    def verdict(row: Row, phase: Phase) -> str:
        if phase.versus:
            return describe_ratio(phase.versus)
        own = "baseline" if row.named or record.is_gated else "fastest"
        return own if row.id in baselines else "-"

    yield Column("tokens/s", [figure(each.tokens_per_s) for each in phases], numeric=True)
    margins = [describe_interval(each.tokens_per_s, each.low, each.high) for each in phases]
    yield Column("95%", margins, numeric=True, styles=["dim"] * len(rows))
    heading = "against its baseline" if record.is_gated else "within its group"
    yield Column(heading, [*map(verdict, rows, phases)])


def _title(phase: Phase) -> str:
    if phase.name == "decode":
        return f"Decoding {plural(phase.tokens, 'token')} after a prompt of {phase.depth}"
    return f"Prefill of {plural(phase.tokens, 'token')}"


def _quality(rows: Sequence[Row], labels: dict[str, str]) -> list[Column]:
    def top(each: LanguageResult) -> str:
        return "-" if each.top1_agreement is None else f"{each.top1_agreement:.1%}"

    def column(heading: str, read: Callable[[Row], float | None]) -> Column:
        return Column(heading, [figure(read(row)) for row in rows], numeric=True)

    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            _numbers(rows, "same top-1", top),
            column("perplexity", lambda row: _of(row).perplexity),
            column("first token ms", lambda row: _of(row).first_token_ms),
            column("load ms", lambda row: row.load_ms and row.load_ms + (row.prepare_ms or 0)),
            column("peak MiB", lambda row: row.memory_bytes and row.memory_bytes / 2**20),
            column("file MB", lambda row: row.file_bytes and row.file_bytes / MB),
        ]
    )


def _settings(rows: Sequence[Row], labels: dict[str, str]) -> list[Column]:
    def instructions(row: Row) -> str:
        built = _of(row).instruction_sets
        return "-" if row.program else "chosen at run time" if built is None else " ".join(built)

    contexts = [str(_of(row).context or ("-" if row.program else "grows")) for row in rows]
    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            Column("ran on", [*map(describe_placement, rows)]),
            Column("context", contexts),
            Column("cache", [_of(row).cache_type or "-" for row in rows]),
            Column("instruction sets", [*map(instructions, rows)]),
        ]
    )


def _write_method(page: Page, record: Record, timed: Sequence[Row]) -> None:
    page.gap()
    text = record.text if isinstance(record, TokenRates) else record.models[0].text
    checks = {
        f"{each.scored_tokens} tokens of {text} against {row.check.reference}, whose "
        f"perplexity is {figure(each.reference_perplexity)}": None
        for row in record.rows
        if (each := _of(row)).reference_perplexity
    }
    for check in checks:
        page.say(check, lead="  check  ")
    if len({_of(row).group for row in timed}) > 1:
        rule = "only rows of like quality are ranked against each other"
        has_slow = any(_of(row).missing_instruction_sets for row in timed)
        page.say(f"{rule}, and a slow build apart" if has_slow else rule, lead="  group  ")
    for model in record.models[-1:]:
        write_timing(page, model)


def _charts(rows: Sequence[Row], labels: dict[str, str]) -> list[Chart | None]:
    def chart(place: int) -> Chart | None:
        found = [
            (row, max(kl, LEAST_KL), phase, phase.tokens_per_s)
            for row in rows
            if (kl := _of(row).kl) is not None and (phase := _of(row).phases[place]).tokens_per_s
        ]
        if not found:
            return None
        across = Axis([kl for _, kl, _, _ in found], log=True)
        up = Axis([min(p.high or rate, 1.5 * rate) for *_, p, rate in found], from_zero=True)

        def height(rate: float) -> float:
            return round(max(0, 100 - up.place(rate)), 2)

        points = [
            Point(
                labels[row.id] + (", a slow build" if _of(row).missing_instruction_sets else ""),
                f"{figure(rate)} tokens/s at KL {_kl(_of(row).kl)}",
                across.place(kl),
                height(rate),
                (height(phase.high), height(phase.low)) if phase.low and phase.high else None,
            )
            for row, kl, phase, rate in found
        ]
        return Chart(
            f"{_title(found[0][2])}: speed against divergence",
            "Tokens a second. Up and to the left is better. The bars are 95% intervals.",
            ticks=across.ticks(),
            points=points,
            y_ticks=[Tick(100 - at, text) for at, text in up.ticks()],
            x_title="KL divergence, on a logarithmic scale",
        )

    return [chart(1), chart(0)]


def _of(row: Row) -> LanguageResult:
    return row.llm or LanguageResult()


def _has_rates(row: Row) -> bool:
    return bool(_of(row).prefill_tokens_per_s)


def _labels(rows: Sequence[Row]) -> dict[str, str]:
    has_models = len({row.model for row in rows}) > 1
    return {
        row.id: f"{row.model} on {label}" if has_models else label
        for row, label in zip(rows, short_labels(rows), strict=True)
    }


def _groups(rows: Sequence[Row]) -> list[list[Row]]:
    """The closest to the reference first, and in each the quickest to decode first."""
    groups: dict[int, list[Row]] = {}
    for row in sorted(filter(_has_rates, rows), key=lambda r: -(_of(r).decode_tokens_per_s or 0)):
        groups.setdefault(_of(row).group or 0, []).append(row)
    return [groups[number] for number in sorted(groups)]


def _timed(row: Row, place: int) -> Row:
    phase = _of(row).phases[place]
    latency = Latency(time=phase.tokens_per_s and 1000 * phase.tokens / phase.tokens_per_s)
    return replace(
        row, latency_ms=latency, versus=phase.versus, versus_fastest=phase.versus_fastest
    )


def _group_column(rows: Sequence[Row]) -> list[Column]:
    numbers = [_of(row).group for row in rows]
    cells = [str(number or "-") for number in numbers]
    return [Column("group", cells, numeric=True)] if len({*numbers} - {None}) > 1 else []


def _numbers(rows: Sequence[Row], heading: str, read: Callable[[LanguageResult], str]) -> Column:
    return Column(heading, [read(_of(row)) for row in rows], numeric=True)


def _kl(value: float | None) -> str:
    return f"<{LEAST_KL:.5f}" if value is not None and value < LEAST_KL else figure(value, 2)
