"""From the targets' results to a saved record."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec.structs import asdict

import edgegauge
from edgegauge.engine.options import ModelOptions
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.runner import TargetResult
from edgegauge.engine.saving import save_record
from edgegauge.engine.session import now
from edgegauge.engine.workload import AnyWorkload
from edgegauge.errors import InputError
from edgegauge.record.schema import Record, Settings
from edgegauge.record.timing import Timing

AnyRecord = TypeVar("AnyRecord", bound=Record)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C while measuring. `record` holds what was measured, and has been saved."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


def new_record(
    kind: type[AnyRecord],
    command: Sequence[str] | None,
    settings: Settings | None = None,
    repeat: list[str] | None = None,
) -> AnyRecord:
    return kind(
        edgegauge=edgegauge.__version__,
        created=now(),
        machines=[],
        command=None if command is None else list(command),
        settings=settings,
        repeat=repeat,
    )


def settings_of(timing: Timing, options: ModelOptions | None = None, /, **others: Any) -> Settings:
    if options:
        others |= {"seed": options.seed, "tolerance": options.tolerance, "task": options.task}
    return Settings(**asdict(timing), **others)


def add_results(
    record: Record, results: Sequence[TargetResult[AnyWorkload]]
) -> list[ModelResult[AnyWorkload]]:
    """Add the targets' rows to the record, and return the models' results in that order."""
    for result in results:
        rows = [row for each in result.models for row in each.rows.values()]
        record.machines += [result.machine] if result.machine else []
        record.models += (each.run for each in result.models)
        record.rows += rows
        record.warnings += result.warnings
        record.interrupted |= result.interrupted
        if result.error:
            record.errors.append(str(result.error))
            for row in (row for row in rows if row.status == "interrupted"):
                row.reason = str(result.error).rstrip(".")
    return [each for result in results for each in result.models]


def conclude(record: AnyRecord, results: Sequence[TargetResult[AnyWorkload]]) -> AnyRecord:
    """Save whatever was measured. Then raise Interrupted, or an error that left no result."""
    has_results = any(row.status != "interrupted" or row.generations for row in record.rows)
    if record.interrupted or has_results:
        save_record(record)
    if record.interrupted:
        raise Interrupted(record)
    errors = [result.error for result in results if result.error]
    is_misuse = len(results) == 1 and isinstance(results[0].error, InputError)
    if is_misuse or (len(errors) == len(results) and not has_results):
        raise errors[0]
    return record
