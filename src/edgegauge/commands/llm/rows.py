"""From what was found of each entry to the record's rows."""

from collections.abc import Sequence
from dataclasses import replace

from edgegauge.commands.llm.selection import Entry
from edgegauge.engine.model import numbered
from edgegauge.engine.notes import notes_on_row
from edgegauge.engine.options import Timing
from edgegauge.engine.rows import describe_candidate
from edgegauge.engine.session import TargetSession
from edgegauge.engine.summary import summarize_row, summarize_sustained
from edgegauge.record.schema import Latency, Row


def labels_of(entries: Sequence[Entry], usual_threads: int | None) -> list[str]:
    def label(entry: Entry) -> str:
        threads = entry.candidate.threads
        count = "" if threads == usual_threads else f",threads={threads or 'auto'}"
        bits = f" {entry.weights}-bit" if entry.weights else ""
        return f"{replace(entry.candidate, threads=1).text}{count}{bits}"

    return [label(entry) for entry in entries]


def build_rows(
    session: TargetSession, entries: Sequence[Entry], labels: Sequence[str], timing: Timing
) -> list[Row]:
    """With raw turns, and no rates yet."""
    ids = numbered([f"{e.source.name}/{label}" for e, label in zip(entries, labels, strict=True)])
    return [_row(session, entry, name, timing) for entry, name in zip(entries, ids, strict=True)]


def _row(session: TargetSession, entry: Entry, name: str, timing: Timing) -> Row:
    checked, measured = entry.checked, entry.measurement
    checked.error = checked.error or (measured.failure if measured else None)
    row = describe_candidate(session, checked, entry.source.name)
    row.id, row.check, row.llm, row.arithmetic = name, entry.check, entry.result, None
    row.llm.weights, row.file_bytes = (
        entry.weights,
        entry.model.facts.bytes if entry.model else None,
    )
    if checked.error or not measured or not measured.generations:
        return row
    summarize_row(row, measured.generations)
    # One figure for prefills and steps together would mean nothing.
    row.latency_ms, row.memory_bytes = Latency(), checked.memory_bytes
    if not session.stopped_by:
        row.status, row.reason = "ok", None
    if row.program:
        row.program.command = measured.command
    if measured.windows:
        row.sustained = summarize_sustained(measured.windows, measured.sustained_from, None)
    row.notes = list(notes_on_row(row, checked, measured, session.device.machine, timing))
    if missing := row.llm.missing_instruction_sets:
        row.notes.append(
            f"this build lacks {' and '.join(missing)}, which the processor has, so it is far from "
            "its best and is not ranked against other runtimes. `pip install llama-cpp-python` "
            "builds one for this processor"
        )
    return row


def gate_baselines(entries: Sequence[Entry], rows: Sequence[Row]) -> dict[str, str]:
    """Of several models, each row is held to the first model's most similar one."""
    first = [n for n, entry in enumerate(entries) if entry.source is entries[0].source]
    later = [n for n in range(len(entries)) if n not in first]

    def likeness(ours: int, theirs: int) -> tuple[bool, bool]:
        is_same_runtime = bool(later) and rows[ours].candidate == rows[theirs].candidate
        return is_same_runtime, entries[ours].weights == entries[theirs].weights

    pairs = ((n, max(first, key=lambda other: likeness(n, other))) for n in later or first)
    return {rows[ours].id: rows[theirs].id for ours, theirs in pairs if ours != theirs}
