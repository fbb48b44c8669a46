"""Lines up the rows of several records, and keeps unlike measurements apart."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from edgegauge.record.schema import Comparison, Machine, ModelRun, Record, Row, Tuning, Versus
from edgegauge.report.phrases import label_of
from edgegauge.report.standing import is_timed, time_of
from edgegauge.report.text import plural
from edgegauge.stats.separate import across_runs


class Measured(NamedTuple):
    row: Row
    model: ModelRun | None
    machine: Machine | None
    record: Record


class Cell(NamedTuple):
    row: Row
    # Only cells of one column and one machine may be compared.
    machine: str
    record: Record


class Matrix(NamedTuple):
    runtimes: list[str]
    models: list[str]
    cells: dict[tuple[str, str], Cell]
    # How many cells were measured more than once. They hold the newest.
    repeated: int

    def groups(self) -> dict[tuple[str, str], list[Row]]:
        """The rows of each model and machine."""
        found: dict[tuple[str, str], list[Cell]] = {}
        for (_, model), cell in self.cells.items():
            found.setdefault((model, cell.machine), []).append(cell)
        return {key: _comparable(cells) for key, cells in found.items()}


def _comparable(cells: Sequence[Cell]) -> list[Row]:
    """Return the rows, with a ratio to the fastest for those that were not timed beside it."""
    best = min(
        (each for each in cells if is_timed(each.row)), key=lambda c: time_of(c.row), default=None
    )
    if not best or all(each.record is best.record for each in cells):
        return [each.row for each in cells]

    def by_generation(row: Row) -> list[float]:
        calls = ([ns for turn in each.turns_ns for ns in turn] for each in row.generations)
        return [statistics.median(each) for each in calls if each]

    def compared(row: Row) -> Row:
        found = across_runs(by_generation(row), by_generation(best.row), len(cells) - 1)
        is_slower = found and found.verdict == "slower"
        versus = Versus(
            baseline=best.row.id,
            ratio=time_of(row) / time_of(best.row),
            low=None,
            high=None,
            verdict="slower" if is_slower else "unclear",
        )
        return replace(row, versus=versus, versus_fastest=None)

    return [each.row if each.record is best.record else compared(each.row) for each in cells]


def _inputs(each: Measured) -> str:
    inputs = each.model.inputs if each.model else ()
    given = dict.fromkeys(used.values for used in inputs if not used.generated)
    return f"inputs {'; '.join(given)}" if any(given) else "generated inputs"


def _system(each: Measured) -> str:
    return f"{each.machine.system} {each.machine.release}" if each.machine else ""


def _system_name(each: Measured) -> str:
    return each.machine.system if each.machine else ""


def _kind(each: Measured) -> str:
    """What one time stands for."""
    first = each.row.llm.phases[:2] if each.row.llm else ()
    return "all captured calls" if each.row.replay else ", ".join(phase.label for phase in first)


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
    _system,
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
    # Rows of unlike quality have no one time to be compared by.
    found = [each for each in measurements_in(records) if not each.row.llm]
    models = _distinct(found, lambda each: each.row.model, MODEL_FACETS)
    machines = _distinct(found, lambda each: each.row.target, MACHINE_FACETS)
    found = _with_loaded_versions(found, machines)
    runtimes = _distinct(
        found, _runtime_name, RUNTIME_FACETS, [*zip(models, machines, strict=True)]
    )
    has_machines = len(set(machines)) > 1
    keys = [
        (f"{runtime} on {machine}" if has_machines else runtime, model)
        for runtime, machine, model in zip(runtimes, machines, models, strict=True)
    ]
    cells = {
        key: Cell(each.row, machine, each.record)
        for key, each, machine in zip(keys, found, machines, strict=True)
    }
    lines, columns = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    return Matrix(lines, columns, cells, sum(count > 1 for count in Counter(keys).values()))


def lines_of(found: Sequence[Measured]) -> dict[str, list[Measured]]:
    """Group measurements that follow each other in time: only their file and versions differ."""
    models = _distinct(found, lambda each: each.row.model, MODEL_FACETS[1:])
    # A kernel's release changes as a matter of course.
    facets = [each for each in MACHINE_FACETS if each is not _system]
    machines = _distinct(found, lambda each: each.row.target, [*facets, _system_name])
    places = [*zip(models, machines, strict=True)]
    runtimes = _distinct(
        found, lambda each: label_of(each.row), [*RUNTIME_FACETS[:-1], _kind], places
    )
    has_machines, lines = len({*machines}) > 1, dict[str, list[Measured]]()
    for each, (model, machine), runtime in zip(found, places, runtimes, strict=True):
        name = f"{model} on {runtime}" + (f" at {machine}" if has_machines else "")
        lines.setdefault(name, []).append(each)
    return lines


def measurements_in(records: Sequence[Record]) -> Iterator[Measured]:
    """The oldest first."""
    for record in sorted(records, key=lambda each: each.created):
        yield from _measured(record)


def _with_loaded_versions(found: Sequence[Measured], machines: Sequence[str]) -> list[Measured]:
    """A row that did not load has only its package's version, which the library may not share."""
    loaded: dict[tuple[str, str], set[str | None]] = {}
    for each, machine in zip(found, machines, strict=True):
        if each.row.applied.backend:
            loaded.setdefault((each.row.runtime, machine), set()).add(each.row.version)
    named = []
    for each, machine in zip(found, machines, strict=True):
        only, *others = loaded.get((each.row.runtime, machine), [each.row.version])
        is_known = each.row.applied.backend or others
        named.append(each if is_known else each._replace(row=replace(each.row, version=only)))
    return named


def _measured(record: Record) -> list[Measured]:
    models = {(model.name, model.target): model for model in record.models}
    machines = {machine.target: machine for machine in record.machines}
    return [
        Measured(
            row,
            models.get((row.model, row.target)) or models.get((row.model, None)),
            machines.get(row.target),
            record,
        )
        for row in ([] if isinstance(record, Comparison) else record.rows)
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
