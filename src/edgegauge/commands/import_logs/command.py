"""`import`: what a maker's benchmark program printed, as a record."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from edgegauge import limits
from edgegauge.commands.import_logs.llama_bench import llama_bench_rows
from edgegauge.commands.import_logs.rows import new_row
from edgegauge.engine.names import numbered
from edgegauge.engine.options import PathText
from edgegauge.engine.records import new_record
from edgegauge.engine.repeat import repeat_command
from edgegauge.engine.saving import save_record
from edgegauge.engine.summary import summarize_row
from edgegauge.errors import InputError
from edgegauge.flags.commands import IMPORT
from edgegauge.profiling.operator_times import summarize_profile
from edgegauge.programs import generic_benchmark
from edgegauge.programs.logs import plain_text, read_results, recognise
from edgegauge.programs.program import Program, Result
from edgegauge.programs.registry import PROGRAMS, programs_of
from edgegauge.record.profile import Fit
from edgegauge.record.schema import Applied, Asked, Import, ModelRun, Row
from edgegauge.runners.program_worker import as_generation, as_profiled
from edgegauge.runtimes.language import LLAMA_BENCH
from edgegauge.runtimes.setup import spell

MICRO, LLAMA_CPP = "tflite-micro", LLAMA_BENCH.runtime.name


def import_logs(logs: PathText | Sequence[PathText], *, runtime: str | None = None) -> Import:
    """Reads each log's measurements into rows, saves the record, and returns it.

    `runtime` says whose program wrote the logs, where that cannot be told from them. The rows are
    not compared with one another: nothing says that they met the same device in the same state.
    """
    if runtime is not None and runtime not in (*PROGRAMS.all, LLAMA_CPP, MICRO):
        known = ", ".join([*PROGRAMS.all, LLAMA_CPP, MICRO])
        raise InputError(f'--runtime: no program is known for "{runtime}". Choose from {known}.')
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | os.PathLike) else logs)]
    repeat = repeat_command("import", IMPORT, {"logs": paths, "runtime": runtime})
    record = new_record(Import, None, repeat=repeat)
    models: dict[str, ModelRun] = {}
    refusals = []
    for path in paths:
        shown, text = os.fsencode(path).decode("utf-8", "replace"), plain_text(_read(path))
        try:
            rows = [*_rows(text, shown, runtime)]
        except InputError as error:
            refusals.append(error)
            rows = [_unread_row(shown, str(error))]
        for row in rows:
            record.rows.append(row)
            models.setdefault(row.model, ModelRun(name=row.model, source=shown))
    if refusals and len(refusals) == len(paths):
        raise refusals[0]
    record.models = list(models.values())
    for row, name in zip(record.rows, numbered([row.id for row in record.rows]), strict=True):
        row.id = name
    save_record(record)
    return record


def _rows(text: str, shown: str, runtime: str | None) -> Iterator[Row]:
    """Raises InputError if the text is nobody's output."""
    is_firmware = runtime == MICRO or (not runtime and generic_benchmark.SIGNATURE.search(text))
    is_llama = runtime == LLAMA_CPP or (not runtime and LLAMA_BENCH.signature.search(text))
    programs = [] if runtime in (MICRO, LLAMA_CPP) else recognise(text, runtime)
    if not (is_firmware or is_llama or programs):
        known = [*programs_of(), LLAMA_BENCH]
        names = ", ".join([*(program.name for program in known), generic_benchmark.NAME])
        raise InputError(
            f"{shown} is not recognised as the output of {names}. Save all that the program "
            "prints, stderr included and as UTF-8, or say whose it is with --runtime."
        )
    rows = [_row(each, found, shown) for each in programs for found in read_results(each, text)]
    if is_firmware:
        # Firmware may print a word that is another program's too, such as "Fatal:".
        rows = [row for row in rows if row.status == "ok"]
        yield from (_firmware_row(run, shown) for run in generic_benchmark.split_runs(text))
    if is_llama:
        try:
            yield from llama_bench_rows(text, shown)
        except InputError as error:
            if not rows and not is_firmware:
                raise
            yield _unread_row(shown, str(error))
    yield from rows


def _unread_row(log: str, reason: str) -> Row:
    return replace(new_row(log, None, "unknown", None), reason=reason.rstrip("."))


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.TEXT_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Name a log file.") from None
    if len(text) > limits.TEXT_FILE_BYTES:
        limit = limits.describe_bytes(limits.TEXT_FILE_BYTES)
        raise InputError(
            f"{path} is longer than the limit of {limit}. Cut it down to the program's lines."
        )
    return text


def _row(program: Program, result: Result, log: str) -> Row:
    if result.unproven:
        result = result.refuse(
            "fallback", f"{result.unproven}. `edgegauge run` with program= can tell"
        )
    threads = result.threads_asked
    candidate = spell(
        program.runtime.name, result.backend_asked, {"threads": threads} if threads else {}
    )
    row = replace(
        new_row(log, result.model, program.runtime.name, program.name, candidate),
        version=result.version,
        asked=Asked(backend=result.backend_asked, threads=threads or None),
        applied=Applied(
            backend=result.backend,
            device=result.device,
            precision=result.precision,
            delegated_nodes=result.delegated,
            total_nodes=result.total,
        ),
        status=result.status,
        reason=result.reason,
        notes=result.notes,
        memory_bytes=result.memory_bytes,
    )
    if result.status == "ok":
        summarize_row(row, [as_generation(result)])
        if result.profile:
            found = as_profiled(program.name, result)
            row.profile = summarize_profile([found], [], result.backend or "unknown")
    return row


def _firmware_row(text: str, log: str) -> Row:
    row = new_row(log, None, MICRO, generic_benchmark.NAME)
    try:
        return replace(row, status="ok", fit=Fit(firmware=generic_benchmark.read_run(text)))
    except generic_benchmark.UnfinishedError as error:
        return replace(row, reason=str(error))
