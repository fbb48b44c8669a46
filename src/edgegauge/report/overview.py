"""The matrix: a row for each runtime and version, and a column for each model."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edgegauge.record.schema import Comparison, Record, Row, Tuning
from edgegauge.report.phrases import MARKS, label_of, mark_of
from edgegauge.report.spreadsheet import as_csv
from edgegauge.report.sweep import sweeps_of, write_sweeps
from edgegauge.report.text import Column, Page, figure

# A page leaves out a matrix that is mostly empty, whose size would be the square of the rows'.
MAX_CELLS_A_ROW = 8


class Matrix(NamedTuple):
    runtimes: list[str]
    models: list[str]
    cells: dict[tuple[str, str], Row]


def matrix_of(records: Sequence[Record]) -> Matrix:
    """Where a cell was measured more than once, the newest counts."""
    files = {(model.name, model.sha256) for record in records for model in record.models}
    namesakes = Counter(name for name, _ in files)
    has_targets = len({row.target for record in records for row in record.rows}) > 1
    cells: dict[tuple[str, str], Row] = {}
    for record in sorted(records, key=lambda record: record.created):
        digests = {model.name: model.sha256 or "" for model in record.models}
        for row in record.rows:
            # The race's figures are estimates.
            if isinstance(record, Tuning) and not (row.trial and row.trial.stage == "confirmed"):
                continue
            settings = label_of(row).removeprefix(row.runtime).lstrip(":, ")
            version = f"({row.version})" if row.version else ""
            runtime = f"{row.runtime}{version} {settings}".strip() + (
                f" on {row.target}" if has_targets else ""
            )
            model = row.model + (
                f" {digests.get(row.model, '')[:8]}" if namesakes[row.model] > 1 else ""
            )
            cells[runtime, model] = row
    runtimes, models = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    return Matrix(runtimes, models, cells)


def matrix_csv(records: Sequence[Record]) -> bytes:
    runtimes, models, cells = matrix_of(records)
    lines = ([name, *(_time(cells.get((name, model))) for model in models)] for name in runtimes)
    return as_csv(["Runtime(version)", *models], lines)


def write_overview(page: Page, records: Sequence[Record]) -> None:
    for record in records:
        write_sweeps(page, record)
    # The tables of one record's sweeps already hold every cell.
    swept = sum(len(sweep.points) for sweep in sweeps_of(records[0])) if len(records) == 1 else 0
    if swept < sum(len(record.models) for record in records):
        _write_matrix(page, records)


def _write_matrix(page: Page, records: Sequence[Record]) -> None:
    runtimes, models, cells = matrix_of([r for r in records if not isinstance(r, Comparison)])
    if len(models) < 2 or len(runtimes) * len(models) > MAX_CELLS_A_ROW * len(cells):
        return
    page.heading("Overview", is_major=True)
    columns = [Column("Runtime(version)", runtimes)]
    for model in models:
        rows = [cells.get((name, model)) for name in runtimes]
        texts = [figure(ms) + mark_of(row) if row and (ms := _time(row)) else "" for row in rows]
        columns.append(Column(model, texts, numeric=True))
    page.say(
        f"Typical milliseconds a call. An empty cell has no result. {MARKS}",
        "dim",
    )
    page.table(columns)


def _time(row: Row | None) -> float | None:
    return row.latency_ms.typical if row and row.status == "ok" else None
