"""The record of `llm` on a page."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from edgegauge.exporting.choice import best_language_row
from edgegauge.record.llm import LanguageResult, Phase
from edgegauge.record.schema import Record, Row, TokenRates
from edgegauge.report.conditions import write_sustained
from edgegauge.report.drawing import Axis, Chart, Point, Tick
from edgegauge.report.gates import gate_column, gate_conclusion
from edgegauge.report.llm_answer import (
    LEAST_KL,
    describe_kl,
    has_rates,
    language_answer,
    language_labels,
    result_of,
)
from edgegauge.report.phrases import (
    describe_placement,
    describe_ratio,
    interval_column,
    style_of,
)
from edgegauge.report.ranking import LOCAL, write_common_heading, write_remarks, write_timing
from edgegauge.report.text import Column, Page, figure, filled, listed, plural

MB = 1e6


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
        return language_answer(tables[0].rows)
    return " ".join(f"{_title_of(record, each)}: {language_answer(each.rows)}" for each in tables)


def _title_of(record: Record, table: Record) -> str:
    names = listed([model.name for model in table.models])
    is_local = all(machine.target == LOCAL for machine in record.machines)
    return names if is_local else f"{names} on {table.models[0].target}"


def write_rates(page: Page, record: Record) -> None:
    for table in language_tables(record):
        write_common_heading(page, table, _title_of(record, table))
        _write_table(page, table)


def _write_table(page: Page, record: Record) -> None:
    labels, groups = language_labels(record.rows), _groups(record.rows)
    timed = record.rows if record.is_gated else [row for group in groups for row in group]
    timed = [row for row in timed if has_rates(row)]
    untimed = [row for row in record.rows if not has_rates(row)]
    if rows := [*timed, *untimed]:
        page.table(_overview(rows, labels, record.is_gated))
    write_remarks(page, untimed, lambda row: labels[row.id])
    page.draw(partial(_charts, timed, labels))
    phases = result_of(timed[0]).phases if timed else []
    with page.details():
        for place, phase in enumerate(phases):
            if not any(result_of(row).phases[place].tokens_per_s for row in timed):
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
    lines = [(row, phase) for row in rows for phase in result_of(row).phases]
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
    best = None if is_gated else best_language_row(rows)
    flags = [
        "no " + "/".join(m) if (m := result_of(r).missing_instruction_sets) else "" for r in rows
    ]
    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            *([gate_column(rows)] if is_gated else _group_column(rows)),
            _numbers(rows, "prefill tokens/s", lambda each: figure(each.prefill_tokens_per_s)),
            _numbers(rows, "decode tokens/s", lambda each: figure(each.decode_tokens_per_s)),
            _numbers(rows, "same top-1", _top1),
            _numbers(rows, "KL", lambda each: describe_kl(each.kl)),
            Column("file MB", [figure(r.file_bytes and r.file_bytes / MB) for r in rows], True),
            Column("output", outcomes, styles=[*map(style_of, outcomes)]),
            Column("build", flags, styles=["yellow"] * len(rows)),
            Column("", ["recommended" if row is best else "" for row in rows]),
        ]
    )


def _phase_columns(rows: Sequence[Row], place: int, record: Record) -> Iterator[Column]:
    phases = [result_of(row).phases[place] for row in rows]
    baselines = {phase.versus.baseline for phase in phases if phase.versus}

    def verdict(row: Row, phase: Phase) -> str:
        if phase.versus:
            return describe_ratio(phase.versus)
        own = "baseline" if row.named or record.is_gated else "fastest"
        return own if row.id in baselines else "-"

    yield Column("tokens/s", [figure(each.tokens_per_s) for each in phases], numeric=True)
    yield interval_column([(each.tokens_per_s, each.low, each.high) for each in phases])
    heading = "against its baseline" if record.is_gated else "within its group"
    yield Column(heading, [*map(verdict, rows, phases)])


def _title(phase: Phase) -> str:
    if phase.name == "decode":
        return f"Decoding {plural(phase.tokens, 'token')} after a prompt of {phase.depth}"
    return f"Prefill of {plural(phase.tokens, 'token')}"


def _top1(result: LanguageResult) -> str:
    return "-" if result.top1_agreement is None else f"{result.top1_agreement:.1%}"


def _quality(rows: Sequence[Row], labels: dict[str, str]) -> list[Column]:
    def column(heading: str, read: Callable[[Row], float | None]) -> Column:
        return Column(heading, [figure(read(row)) for row in rows], numeric=True)

    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            Column("weights", [result_of(row).scheme or "-" for row in rows]),
            _numbers(rows, "bits/weight", lambda each: figure(each.bits_per_weight)),
            column("perplexity", lambda row: result_of(row).perplexity),
            column("first token ms", lambda row: result_of(row).first_token_ms),
            column("load ms", lambda row: row.load_ms and row.load_ms + (row.prepare_ms or 0)),
            column("peak MiB", lambda row: row.memory_bytes and row.memory_bytes / 2**20),
        ]
    )


def _settings(rows: Sequence[Row], labels: dict[str, str]) -> list[Column]:
    def instructions(row: Row) -> str:
        built = result_of(row).instruction_sets
        return "-" if row.program else "chosen at run time" if built is None else " ".join(built)

    contexts = [str(result_of(row).context or ("-" if row.program else "grows")) for row in rows]
    return filled(
        [
            Column("row", [labels[row.id] for row in rows]),
            Column("ran on", [*map(describe_placement, rows)]),
            Column("context", contexts),
            Column("cache", [result_of(row).cache_type or "-" for row in rows]),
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
        if (each := result_of(row)).reference_perplexity
    }
    for check in checks:
        page.say(check, lead="  check  ")
    if len({result_of(row).group for row in timed}) > 1:
        rule = "only rows of like quality are ranked against each other"
        has_slow = any(result_of(row).missing_instruction_sets for row in timed)
        page.say(f"{rule}, and a slow build apart" if has_slow else rule, lead="  group  ")
    for model in record.models[-1:]:
        write_timing(page, model)


def _charts(rows: Sequence[Row], labels: dict[str, str]) -> list[Chart | None]:
    def chart(place: int) -> Chart | None:
        found = [
            (row, max(kl, LEAST_KL), phase, phase.tokens_per_s)
            for row in rows
            if (kl := result_of(row).kl) is not None
            and (phase := result_of(row).phases[place]).tokens_per_s
        ]
        if not found:
            return None
        across = Axis([kl for _, kl, _, _ in found], log=True)
        up = Axis([min(p.high or rate, 1.5 * rate) for *_, p, rate in found], from_zero=True)

        def height(rate: float) -> float:
            return round(100 - up.place(rate), 2)

        points = [
            Point(
                labels[row.id]
                + (", a slow build" if result_of(row).missing_instruction_sets else ""),
                f"{figure(rate)} tokens/s at KL {describe_kl(result_of(row).kl)}",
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


def _groups(rows: Sequence[Row]) -> list[list[Row]]:
    """The closest to the reference first, and in each the quickest to decode first."""
    groups: dict[int, list[Row]] = {}
    for row in sorted(
        filter(has_rates, rows), key=lambda r: -(result_of(r).decode_tokens_per_s or 0)
    ):
        groups.setdefault(result_of(row).group or 0, []).append(row)
    return [groups[number] for number in sorted(groups)]


def _group_column(rows: Sequence[Row]) -> list[Column]:
    numbers = [result_of(row).group for row in rows]
    cells = [str(number or "-") for number in numbers]
    return [Column("group", cells, numeric=True)] if len({*numbers} - {None}) > 1 else []


def _numbers(rows: Sequence[Row], heading: str, read: Callable[[LanguageResult], str]) -> Column:
    return Column(heading, [read(result_of(row)) for row in rows], numeric=True)
