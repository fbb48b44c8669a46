"""From a command's arguments, and its results on the targets, to a saved record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict

import edgegauge
from edgegauge.engine.options import ModelOptions, read_timing
from edgegauge.engine.repeat import given_to, repeat_command
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.runner import Measure, TargetResult, Workloads, run_on_targets
from edgegauge.engine.saving import save_record
from edgegauge.engine.session import now
from edgegauge.engine.workload import AnyWorkload
from edgegauge.errors import InputError
from edgegauge.flags.commands import BY_NAME
from edgegauge.flags.declared import LABEL
from edgegauge.flags.timing import FLAGS
from edgegauge.record.schema import ModelRun, Record, Row, Settings
from edgegauge.record.timing import Timing
from edgegauge.sources.commit import commit_of
from edgegauge.targets.target import Target

AnyRecord = TypeVar("AnyRecord", bound=Record)
MAX_LABEL = 80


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


def read_label(label: str | None) -> str | None:
    if label is not None and not (
        label.strip() and label.isprintable() and len(label) <= MAX_LABEL
    ):
        raise InputError(f"--label takes 1 to {MAX_LABEL} printable characters.")
    return label


def settings_of(timing: Timing, options: ModelOptions | None = None, /, **others: Any) -> Settings:
    if options:
        others |= {"seed": options.seed, "tolerance": options.tolerance, "task": options.task}
    return Settings(**asdict(timing), **others)


def add_results(
    record: Record, results: Sequence[TargetResult[AnyWorkload]]
) -> list[ModelResult[AnyWorkload]]:
    """Add the targets' rows to the record, and return the models' results in that order."""
    for result in results:
        for each in result.models:
            _add_real_time_factors(each.run, each.rows.values())
            each.run.commit = commit_of(each.run.source)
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


def _add_real_time_factors(run: ModelRun, rows: Iterable[Row]) -> None:
    for row in rows:
        if run.audio_seconds and row.latency_ms.typical:
            row.real_time_factor = row.latency_ms.typical / 1000 / run.audio_seconds


class Interrupted(KeyboardInterrupt):
    """Ctrl-C while measuring. `record` holds what was measured, and has been saved."""

    def __init__(self, record: Record) -> None:
        super().__init__()
        self.record = record


class Invocation(Generic[AnyRecord]):
    def __init__(
        self,
        kind: type[AnyRecord],
        function: Callable[..., AnyRecord],
        arguments: Mapping[str, Any],
        **defaults: Any,
    ) -> None:
        """`arguments` are the function's `locals()` on entry, and `defaults` are for the timing."""
        self.given = given_to(function, arguments)
        self.timing = read_timing(self.given, **defaults)
        self.record = new_record(kind, self.given.get("command"))
        # The label of `validate` is a picture's class.
        if LABEL in BY_NAME[self.record.kind]:
            self.record.label = read_label(self.given.get("label"))
        self.record.repeat = repeat_command(self.record.kind, BY_NAME[self.record.kind], self.given)

    def without_timing(self, flags: Mapping[str, Any]) -> Any:
        """Return the keyword arguments that are not among the command's timing options."""
        taken = {flag.keyword for flag in BY_NAME[self.record.kind]} & {f.keyword for f in FLAGS}
        return {key: value for key, value in flags.items() if key not in taken}

    def measure(
        self,
        targets: Sequence[Target],
        workloads: Workloads[AnyWorkload],
        measure: Measure[AnyWorkload],
        options: ModelOptions | None = None,
        **settings: Any,
    ) -> list[ModelResult[AnyWorkload]]:
        """Measure on each target, and add the rows to the record."""
        self.record.settings = settings_of(self.timing, options, **settings)
        results = run_on_targets(
            targets, self.timing, workloads, measure, self.given.get("progress")
        )
        self._errors = [result.error for result in results]
        return add_results(self.record, results)

    def conclude(self) -> AnyRecord:
        """Save whatever was measured. Then raise Interrupted, or an error that left no result."""
        record, (first, *others) = self.record, self._errors
        has_results = any(row.status != "interrupted" or row.generations for row in record.rows)
        if record.interrupted or has_results:
            save_record(record)
        if record.interrupted:
            raise Interrupted(record)
        is_misuse = isinstance(first, InputError) and not others
        if first and (is_misuse or (all(others) and not has_results)):
            raise first
        return record
