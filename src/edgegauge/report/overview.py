"""The matrix: a line for each runtime and machine, and a column for each model and size."""

from collections.abc import Sequence

from edgegauge.record.schema import Record, Row
from edgegauge.report.matrix import Cell, matrix_of
from edgegauge.report.phrases import MARKS, describe_time, mark_of, style_of
from edgegauge.report.replay import is_whole_of_a_job
from edgegauge.report.spreadsheet import as_csv
from edgegauge.report.standing import Standing, is_timed, time_of
from edgegauge.report.sweep import sweeps_of, write_sweeps
from edgegauge.report.text import Column, Page, plural

# A matrix that is mostly empty becomes a list, or its size would be the square of the rows'.
MAX_CELLS_A_ROW = 8
NOT_RUN = "not run"


def matrix_csv(records: Sequence[Record]) -> bytes:
    runtimes, models, cells, _ = matrix_of(records)

    def time(cell: Cell | None) -> float | None:
        return time_of(cell.row) if cell and cell.row.status == "ok" else None

    lines = ([name, *(time(cells.get((name, model))) for model in models)] for name in runtimes)
    return as_csv(["Runtime(version)", *models], lines)


def write_overview(page: Page, records: Sequence[Record]) -> None:
    first = records[0]
    # One record's sweeps may already hold every cell. A gate or an `eval` has one table anyway.
    swept = sum(len(sweep.points) for sweep in sweeps_of(first))
    has_sections = not first.is_gated and first.kind in ("run", "profile", "import")
    # A job of one model would only repeat that model's times.
    models = [model for model in first.models if not is_whole_of_a_job(model, first)]
    if records[1:] or (has_sections and models[1:] and swept < len(models)):
        _write_matrix(page, records)
    for record in records:
        write_sweeps(page, record)


def _write_matrix(page: Page, records: Sequence[Record]) -> None:
    matrix = matrix_of(records)
    runtimes, models, cells, repeated = matrix
    if not cells:
        return
    marks: dict[int, str] = {}
    in_groups: dict[tuple[str, str], list[Row]] = {}
    for (_, model), cell in cells.items():
        in_groups.setdefault((model, cell.machine), []).append(cell.row)
    for key, compared in matrix.groups().items():
        standing = Standing(compared)
        open_rows = (each.row for each in standing.rivals if each.verdict != "slower")
        leading = {id(row) for row in (standing.best, *open_rows) if standing.rivals}
        for shown, row in zip(in_groups[key], compared, strict=True):
            if id(row) in leading:
                marks[id(shown)] = " *" if standing.winner else " ="

    def column(heading: str, found: Sequence[Cell | None]) -> Column:
        rows = [cell and cell.row for cell in found]
        styles = [
            "bold" if id(r) in marks else style_of(r.status) if r and not is_timed(r) else ""
            for r in rows
        ]
        texts = [_text(row) + marks.get(id(row), "") for row in rows]
        return Column(heading, texts, numeric=True, styles=styles)

    page.heading("Overview", is_major=True)
    if len(runtimes) * len(models) > MAX_CELLS_A_ROW * len(cells):
        runtime_names = Column("Runtime(version)", [runtime for runtime, _ in cells])
        model_names = Column("model", [model for _, model in cells])
        page.table([runtime_names, model_names, column("time", [*cells.values()])])
    else:
        columns = (
            column(model, [cells.get((name, model)) for name in runtimes]) for model in models
        )
        page.table([Column("Runtime(version)", runtimes), *columns])
    is_replayed = {bool(cell.row.replay) for cell in cells.values() if is_timed(cell.row)}
    what = "The typical call" if True not in is_replayed else "All the captured calls together"
    what = "The typical call, or all the calls of a capture" if len(is_replayed) > 1 else what
    notes = [
        f"{what}. * marks the proven fastest of a model on a machine, and = those between which "
        f"nothing is proven. {MARKS}"
    ]
    if any(row.llm for record in records for row in record.rows):
        notes.append("Language models have their own tables.")
    if records[1:]:
        notes.append("Separate records were not timed together, so small differences mean nothing.")
    files = {(model.name, model.sha256) for record in records for model in record.models}
    if records[1:] and len(files) > len({name for name, _ in files}):
        notes.append(
            "Files of one name are told apart by the start of their SHA-256. To follow a model "
            "over its commits, add --trend."
        )
    if repeated:
        notes.append(
            f"{plural(repeated, 'cell')} had several measurements, and the newest is shown."
        )
    page.gap()
    page.say(" ".join(notes), "dim")


def _text(row: Row | None) -> str:
    if not row:
        return NOT_RUN
    if is_timed(row):
        return describe_time(time_of(row)) + mark_of(row)
    return "not timed" if row.status == "ok" else row.status
