"""An `import` record on a page: one table for each log, and no ranking."""

from collections.abc import Callable, Sequence

from edgegauge.record.schema import Record, Row
from edgegauge.report.fit import write_firmware
from edgegauge.report.llm import imported_columns
from edgegauge.report.operators import write_profile
from edgegauge.report.ranking import write_remarks
from edgegauge.report.text import Column, Page, figure, filled

FIGURES: dict[str, Callable[[Row], float | None]] = {
    "mean ms": lambda row: row.latency_ms.mean,
    "median ms": lambda row: row.latency_ms.median,
    "min ms": lambda row: row.latency_ms.min,
    "max ms": lambda row: row.latency_ms.max,
    "load ms": lambda row: row.load_ms,
    "prepare ms": lambda row: row.prepare_ms,
    "first ms": lambda row: row.first_ms,
}


def write_import(page: Page, record: Record) -> None:
    logs: dict[str, list[Row]] = {}
    for row in record.rows:
        program = row.program.name if row.program else row.runtime
        logs.setdefault(f"{row.imported_from}: {program} {row.version or ''}", []).append(row)
    for heading, rows in logs.items():
        page.heading(heading, is_major=True)
        with_rates = [row for row in rows if row.llm]
        page.table(imported_columns(with_rates) if with_rates else _columns(rows))
        for row in rows:
            if row.profile:
                write_profile(page, row.model, row.profile)
            if row.fit and row.fit.firmware:
                write_firmware(page, row.fit.firmware)
        write_remarks(
            page,
            rows,
            lambda row: f"{row.model} ({row.asked.backend})" if row.asked.backend else row.model,
        )
    page.gap()
    page.say(
        "Imported as the programs printed them: unchecked, without intervals, and not compared.",
        "dim",
    )


def _columns(rows: Sequence[Row]) -> list[Column]:
    columns = [
        Column("model", [row.model for row in rows]),
        Column("backend", [row.applied.backend or "-" for row in rows]),
        Column("status", ["-" if row.status == "ok" else row.status for row in rows]),
        Column("threads", [str(row.asked.threads or "-") for row in rows], numeric=True),
        *(
            Column(name, [figure(read(row), 4) for row in rows], numeric=True)
            for name, read in FIGURES.items()
        ),
        Column("calls", [str(row.latency_ms.count or "-") for row in rows], numeric=True),
    ]
    return filled(columns)
