"""What every runtime must do. `python -m edgegauge.conformance RUNTIME[:BACKEND] [MODEL]`"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import typer

import edgegauge
from edgegauge.cli.output import warn
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Row
from edgegauge.report.text import safe
from edgegauge.runtimes.candidates import parse_candidates
from edgegauge.runtimes.registry import find_runtime

__all__ = ["check_runtime"]

DEFAULT_MODEL = "zoo:mobilenet_v1_0.25_96"
CALLS, WARMUP_CALLS = 8, 2


@dataclass(frozen=True)
class Case:
    # As `-r` takes it.
    candidate: str
    model: str

    def rows(self, *candidates: str, **arguments: Any) -> list[Row]:
        arguments = {"runs": 1, "warmup": 0} | arguments
        return edgegauge.run(self.model, candidates or self.candidate, **arguments).rows


def gives_right_outputs_and_every_figure(case: Case) -> Iterator[str]:
    (row,) = case.rows(runs=CALLS, warmup=WARMUP_CALLS)
    if problem := _problem_with(row):
        yield problem
        return
    figures = {
        "version": row.version,
        "backend in its placement": row.applied.backend,
        "latency": row.latency_ms.min,
        "load time": row.load_ms,
        "time to prepare": row.prepare_ms,
        "time of the first call": row.first_ms,
        "memory": row.memory_bytes,
    }
    yield from (f"it reports no {name}" for name, value in figures.items() if not value)
    if row.latency_ms.count != CALLS:
        yield f"{row.latency_ms.count} calls were timed, not {CALLS}"


def reads_back_its_threads(case: Case) -> Iterator[str]:
    """Or admits that it cannot."""
    for row in case.rows(threads="1,2"):
        if row.applied.threads_controlled and row.applied.threads not in (None, row.asked.threads):
            yield f"asked for {row.asked.threads} threads, it reports {row.applied.threads}"


def applies_each_choice_or_says_that_it_did_not(case: Case) -> Iterator[str]:
    (given,) = parse_candidates([case.candidate], [1])
    backend = given.backend or given.runtime.declared.default_backends[0]
    choices = [
        (option.name, value)
        for option in given.runtime.declared.options
        for value in option.choices
        if option.applies_to(backend)
        and value != option.default
        and option.name not in given.options
    ]
    rows = case.rows(*(f"{case.candidate},{k}={v}" for k, v in choices)) if choices else []
    for row, (key, value) in zip(rows, choices, strict=True):
        is_admitted = any(f"{key}={value} did not apply" in note for note in row.notes)
        if problem := _problem_with(row):
            yield f"with {key}={value}, {problem}"
        elif value not in ("auto", row.applied.options.get(key)) and not is_admitted:
            yield f"{key}={value} is missing from the options in its placement"


def is_not_imported_by_the_controller(case: Case) -> Iterator[str]:
    module = find_runtime(case.candidate.partition(",")[0].partition(":")[0]).declared.module
    script = (
        "import sys; from edgegauge.runtimes.registry import known_runtimes; known_runtimes();"
        "sys.exit(sys.argv[1] in sys.modules)"
    )
    if module and subprocess.run([sys.executable, "-c", script, module]).returncode:
        yield f"reading the declaration imports {module}. Import it inside methods only"


CHECKS: tuple[Callable[[Case], Iterator[str]], ...] = (
    gives_right_outputs_and_every_figure,
    reads_back_its_threads,
    applies_each_choice_or_says_that_it_did_not,
    is_not_imported_by_the_controller,
)


def check_runtime(candidate: str, model: str = DEFAULT_MODEL) -> dict[str, list[str]]:
    """For each check, what is wrong. `model` must be in a format that converts to the runtime's."""
    case = Case(candidate, model)
    return {check.__name__.replace("_", " "): list(check(case)) for check in CHECKS}


def _problem_with(row: Row) -> str | None:
    if row.status != "ok":
        return f"its status is {row.status}: {row.reason}"
    if row.check.verdict != "ok":
        return f"its output is {row.check.verdict}: {row.check.reason}"
    return None


def main(
    candidate: Annotated[str, typer.Argument(help="As for `edgegauge run -r`.")],
    model: Annotated[str, typer.Argument(help="A float model that it can run.")] = DEFAULT_MODEL,
) -> None:
    """Check a runtime's adapter against the real runtime."""
    try:
        # Its many small records are of no use to anyone.
        with tempfile.TemporaryDirectory() as os.environ["EDGEGAUGE_DATA_DIR"]:
            problems = check_runtime(candidate, model)
    except EdgegaugeError as error:
        warn(f"error: {error}")
        sys.exit(2)
    for name, found in problems.items():
        print("FAIL" if found else "ok  ", name, *(f"\n       {safe(text)}" for text in found))
    sys.exit(1 if any(problems.values()) else 0)


if __name__ == "__main__":
    typer.run(main)
