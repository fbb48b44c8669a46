"""A record as CSV: a line for each row, phase or operator. What was not measured is empty."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from msgspec.structs import asdict, replace

from edgegauge.record.schema import Latency, Micro, Profiling, Record, Row
from edgegauge.report.operators import describe_shapes
from edgegauge.report.text import safe

# A spreadsheet would evaluate a cell that starts with one of these.
FORMULA_STARTS = ("=", "+", "-", "@")


ACCURACY_COLUMNS = (
    "samples",
    "top1",
    "top1_low",
    "top1_high",
    "top5",
    "map",
    "map_low",
    "map_high",
    "map50",
)
CHANGES = {True: "true", False: "false", None: None}


def _part(*names: str) -> Callable[[Row], object]:
    def read(found: object) -> object:
        for name in names:
            found = getattr(found, name, None)
        return found

    return read


COLUMNS: dict[str, Callable[[Row], object]] = {
    "id": lambda row: row.id,
    "model": lambda row: row.model,
    "target": lambda row: row.target,
    "runtime": lambda row: row.runtime,
    "version": lambda row: row.version,
    "candidate": lambda row: row.candidate,
    "route": lambda row: " > ".join(row.route),
    "status": lambda row: row.status,
    "reason": lambda row: row.reason,
    "check": lambda row: row.check.verdict,
    "check_error": lambda row: row.check.error,
    "check_tolerance": lambda row: row.check.tolerance,
    "backend_asked": lambda row: row.asked.backend,
    "backend": lambda row: row.applied.backend,
    "device": lambda row: row.applied.device,
    "arithmetic": lambda row: row.arithmetic,
    "precision": lambda row: row.applied.precision,
    "threads_asked": lambda row: row.asked.threads,
    "threads": lambda row: row.applied.threads,
    "cpus_asked": lambda row: row.asked.cpus,
    "cores": lambda row: " ".join(map(str, row.applied.cores)),
    "worker": lambda row: row.worker,
    "context": lambda row: row.context,
    "delegated_nodes": lambda row: row.applied.delegated_nodes,
    "total_nodes": lambda row: row.applied.total_nodes,
    **{
        f"{name}_ms": _part("latency_ms", name)
        for name in Latency.__struct_fields__
        if name not in ("time", "count", "by_input")
    },
    "calls": _part("latency_ms", "count"),
    "with_copies_ms": lambda row: row.with_copies_ms,
    "load_ms": lambda row: row.load_ms,
    "prepare_ms": lambda row: row.prepare_ms,
    "first_ms": lambda row: row.first_ms,
    "memory_bytes": lambda row: row.memory_bytes,
    "baseline": _part("versus", "baseline"),
    "ratio": _part("versus", "ratio"),
    "ratio_low": _part("versus", "low"),
    "ratio_high": _part("versus", "high"),
    "verdict": _part("versus", "verdict"),
    "throttled": lambda row: str(row.throttled).lower() if row.generations else None,
    "paced_rate": lambda row: row.paced and row.paced.rate,
    "paced_median_ms": lambda row: row.paced and row.paced.latency_ms.median,
    "paced_frames": lambda row: row.paced and row.paced.frames,
    "paced_missed": lambda row: row.paced and row.paced.missed,
    "sustained_opening_ms": lambda row: row.sustained and row.sustained.opening_ms,
    "sustained_closing_ms": lambda row: row.sustained and row.sustained.closing_ms,
    "throttled_after_s": lambda row: row.sustained and row.sustained.throttled_after,
    "slowed_after_s": lambda row: row.sustained and row.sustained.slowed_after,
    **{name: _part("accuracy", name) for name in ACCURACY_COLUMNS},
    "accuracy_difference": _part("accuracy", "versus", "difference"),
    "accuracy_verdict": _part("accuracy", "versus", "verdict"),
    "score": _part("score", "value"),
    "score_metric": _part("score", "metric"),
    "gate": _part("gate", "verdict"),
    "stage": lambda row: row.trial and row.trial.stage,
    "rejected_since": lambda row: (
        row.variant.rejected if row.variant else row.trial and row.trial.reason
    ),
    "program": lambda row: row.program and row.program.name,
    "command": lambda row: row.program and row.program.command,
    "imported_from": lambda row: row.imported_from,
    "notes": lambda row: "; ".join(row.notes),
    "time_ms": lambda row: row.latency_ms.typical,
    "estimator": _part("versus", "estimator"),
    "task": _part("check", "agreement", "task"),
    "agreement": _part("check", "agreement", "value"),
    "outputs_changed": lambda row: CHANGES[
        row.output_change.changed if row.output_change else None
    ],
    "output_change": _part("output_change", "error"),
    **{name: _part("accuracy", name) for name in ("miou", "miou_low", "miou_high")},
    "mean_agreement": _part("accuracy", "agreement"),
    "recipe": lambda row: row.recipe,
    "file_bytes": lambda row: row.file_bytes,
    **{name: _part("accuracy", name) for name in ("wer", "wer_low", "wer_high", "cer")},
    "repeated_ms": _part("replay", "repeated", "latency_ms", "typical"),
}


OPERATOR_COLUMNS = (
    *("id", "level", "position", "type", "name", "backend", "count", "ms", "ticks", "share"),
    *("multiply_accumulates", "input_shapes", "output_shapes", "blocks_delegation"),
    *("error", "tolerance", "problem", "module"),
)


PHASE_COLUMNS = ("name", "tokens", "depth", "tokens_per_s", "low", "high")
LLM_COLUMNS = (
    *("prefill_tokens_per_s", "decode_tokens_per_s", "first_token_ms", "kl", "top1_agreement"),
    *("perplexity", "group", "weights", "bits_per_weight", "context", "cache_type"),
)


def to_csv(records: Sequence[Record]) -> bytes:
    rows = [(record, row) for record in records for row in record.rows]
    if any(row.llm for _, row in rows):
        more = [*(f"llm_{name}" for name in LLM_COLUMNS), *(f"phase_{n}" for n in PHASE_COLUMNS)]
        phases = (line for record, row in rows for line in _phase_lines(record, row))
        return as_csv([*COLUMNS, "kind", "created", *more, "missing_instruction_sets"], phases)
    if all(isinstance(record, Profiling | Micro) for record in records):
        lines = ({"id": row.id, **line} for _, row in rows for line in _operator_lines(row))
        return as_csv(OPERATOR_COLUMNS, (map(line.get, OPERATOR_COLUMNS) for line in lines))
    cells = ([*(read(row) for read in COLUMNS.values()), r.kind, r.created] for r, row in rows)
    return as_csv([*COLUMNS, "kind", "created"], cells)


def as_csv(headings: Iterable[str], lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_cell, line) for line in chain([headings], lines))
    return text.getvalue().encode()


def _phase_lines(record: Record, row: Row) -> Iterator[list[object]]:
    """A language model's row has a line for each phase, with that phase's ratio."""
    for phase in row.llm.phases if row.llm else [None]:
        shown = replace(row, versus=phase.versus) if phase else row
        yield [
            *(read(shown) for read in COLUMNS.values()),
            *(record.kind, record.created),
            *(getattr(row.llm, name, None) for name in LLM_COLUMNS),
            *(getattr(phase, name, None) for name in PHASE_COLUMNS),
            " ".join(row.llm.missing_instruction_sets) if row.llm else None,
        ]


def _operator_lines(row: Row) -> Iterator[dict[str, object]]:
    for position, operator in enumerate(row.profile.operators if row.profile else ()):
        yield asdict(operator) | {
            "level": "operator",
            "position": position,
            "input_shapes": describe_shapes(operator.input_shapes),
            "output_shapes": describe_shapes(operator.output_shapes),
            "blocks_delegation": str(operator.blocks_delegation).lower(),
        }
    for total in row.profile.types if row.profile else ():
        yield asdict(total) | {"level": "type"}
    for module in row.profile.modules if row.profile else ():
        yield asdict(module) | {"level": "module"}
    for layer in row.divergence.layers if row.divergence else ():
        yield asdict(layer) | {"level": "divergence", "name": layer.tensor}
    firmware = row.fit and row.fit.firmware
    for position, each in enumerate(firmware.operators if firmware and firmware.ticks else ()):
        yield asdict(each) | {"level": "firmware", "position": position}


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return ("'" if value.lstrip().startswith(FORMULA_STARTS) else "") + safe(value)
