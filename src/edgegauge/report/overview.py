"""The matrix: a line for each runtime and machine, and a column for each model and size."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from edgegauge.record.schema import Comparison, Machine, ModelRun, Record, Row, Tuning
from edgegauge.report.phrases import MARKS, describe_time, label_of, mark_of, style_of
from edgegauge.report.replay import is_whole_of_a_job
from edgegauge.report.spreadsheet import as_csv
from edgegauge.report.standing import Standing, is_timed, time_of
from edgegauge.report.sweep import sweeps_of, write_sweeps
from edgegauge.report.text import Column, Page, plural

# A matrix that is mostly empty becomes a list, or its size would be the square of the rows'.
MAX_CELLS_A_ROW = 8
NOT_RUN = "not run"


class Measured(NamedTuple):
    row: Row
    model: ModelRun | None
    machine: Machine | None


class Cell(NamedTuple):
    row: Row
    # Only cells of one column and one machine may be compared.
    machine: str


class Matrix(NamedTuple):
    runtimes: list[str]
    models: list[str]
    cells: dict[tuple[str, str], Cell]
    # How many cells were measured more than once. They hold the newest.
    repeated: int

    def groups(self) -> dict[tuple[str, str], list[Row]]:
        """The rows of each model and machine."""
        found: dict[tuple[str, str], list[Row]] = {}
        for (_, model), cell in self.cells.items():
            found.setdefault((model, cell.machine), []).append(cell.row)
        return found


def _inputs(each: Measured) -> str:
    inputs = each.model.inputs if each.model else ()
    given = dict.fromkeys(used.values for used in inputs if not used.generated)
    return f"inputs {'; '.join(given)}" if any(given) else "generated inputs"


# Each makes two measurements unlike, and is named only where it tells two of one name apart.
Facet = Callable[[Measured], str]
MODEL_FACETS: Sequence[Facet] = (
    lambda m: ((m.model and m.model.sha256) or "")[:8],
    lambda m: (m.model and m.model.signature) or "",
    lambda m: " ".join("x".join(map(str, i.shape)) for i in (m.model.inputs if m.model else ())),
)
MACHINE_FACETS: Sequence[Facet] = (
    lambda m: (m.machine and (m.machine.device or "")) or "",
    lambda m: (m.machine and (m.machine.cpu or m.machine.architecture)) or "",
    lambda m: plural(m.machine.cores, "core") if m.machine else "",
    lambda m: f"{m.machine.system} {m.machine.release}" if m.machine else "",
    lambda m: f"{round((m.machine.memory_bytes or 0) / 2**30)} GiB" if m.machine else "",
    lambda m: (
        m.machine.architecture + (" emulated" if m.machine.emulated else "") if m.machine else ""
    ),
    lambda m: " ".join(
        f"{k // 1000} MHz" for k in sorted({*(m.machine.locked_khz.values() if m.machine else ())})
    ),
    lambda m: m.row.imported_from or "",
)
RUNTIME_FACETS: Sequence[Facet] = (
    lambda m: m.row.candidate,
    _inputs,
    lambda m: f"threads={m.row.asked.threads}",
    lambda m: m.row.asked.cpus or "",
    lambda m: ((m.row.program and m.row.program.sha256) or "")[:8],
)


def matrix_of(records: Sequence[Record]) -> Matrix:
    found = [
        each for record in sorted(records, key=lambda r: r.created) for each in _measured(record)
    ]
    models = _distinct(found, lambda each: each.row.model, MODEL_FACETS)
    machines = _distinct(found, lambda each: each.row.target, MACHINE_FACETS)
    runtimes = _distinct(
        found, _runtime_name, RUNTIME_FACETS, [*zip(models, machines, strict=True)]
    )
    has_machines = len(set(machines)) > 1
    keys = [
        (f"{runtime} on {machine}" if has_machines else runtime, model)
        for runtime, machine, model in zip(runtimes, machines, models, strict=True)
    ]
    cells = {
        key: Cell(each.row, machine)
        for key, each, machine in zip(keys, found, machines, strict=True)
    }
    lines, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    return Matrix(lines, columns, cells, sum(count > 1 for count in Counter(keys).values()))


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
    groups = matrix.groups().values()
    best = {id(row) for rows in groups if rows[1:] for row in Standing(rows).timed[:1]}

    def column(heading: str, found: Sequence[Cell | None]) -> Column:
        rows = [cell and cell.row for cell in found]
        marks = [
            "bold" if id(r) in best else style_of(r.status) if r and not is_timed(r) else ""
            for r in rows
        ]
        texts = [_text(row) + (" *" if id(row) in best else "") for row in rows]
        return Column(heading, texts, numeric=True, styles=marks)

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
    notes = [f"{what}. * marks the lowest time of a model on a machine. {MARKS}"]
    if records[1:]:
        notes.append("Separate records were not timed together, so small differences mean nothing.")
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


def _measured(record: Record) -> list[Measured]:
    models = {(model.name, model.target): model for model in record.models}
    machines = {machine.target: machine for machine in record.machines}
    return [
        Measured(
            row,
            models.get((row.model, row.target)) or models.get((row.model, None)),
            machines.get(row.target),
        )
        for row in ([] if isinstance(record, Comparison) else record.rows)
        # Rows of unlike quality have no one time to be compared by.
        if not row.llm
        # The race's figures are estimates.
        if not isinstance(record, Tuning) or (row.trial and row.trial.stage == "confirmed")
    ]


def _runtime_name(each: Measured) -> str:
    row = each.row
    settings = label_of(row).removeprefix(row.runtime).lstrip(":, ")
    return f"{row.runtime}{f'({row.version})' if row.version else ''} {settings}".strip()


def _distinct(
    found: Sequence[Measured], name: Facet, facets: Sequence[Facet], places: Sequence[Hashable] = ()
) -> list[str]:
    """Each one's name, and after it whatever is needed to tell it from its namesakes.

    With `places`, only those in the same place count as namesakes.
    """
    names, suffixes = list(map(name, found)), [list[str]() for _ in found]
    for facet in facets:
        keys = [
            (name, *suffix, place) for name, suffix, place in zip_longest(names, suffixes, places)
        ]
        texts, seen = list(map(facet, found)), dict[Hashable, set[str]]()
        for key, text in zip(keys, texts, strict=True):
            seen.setdefault(key, set()).add(text)
        for key, text, suffix in zip(keys, texts, suffixes, strict=True):
            suffix += [text] if text and len(seen[key]) > 1 else []
    return [
        f"{name} ({', '.join(each)})" if each else name
        for name, each in zip(names, suffixes, strict=True)
    ]
