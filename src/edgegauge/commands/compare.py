"""`compare`: did anything regress between two stored records?"""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace

from edgegauge import limits
from edgegauge.accuracy.classification import compare_outcomes
from edgegauge.engine.gate import judge_latency
from edgegauge.engine.records import new_record
from edgegauge.engine.repeat import absolute, given_to, repeat_command
from edgegauge.engine.saving import RecordName, find_record, record_file
from edgegauge.engine.series import series_of
from edgegauge.errors import InputError
from edgegauge.flags.commands import COMPARE
from edgegauge.flags.parsing import parse_percentage
from edgegauge.record.schema import (
    Change,
    Comparison,
    Gate,
    Generation,
    Latency,
    Record,
    Row,
    Versus,
)
from edgegauge.stats.latency import steady, time_per_call
from edgegauge.stats.separate import across_runs

# Checkouts and builds lie in other folders from run to run.
FOLDERS = re.compile(r"=[^,]*/")
# Resident memory moves by about this much between identical runs.
MEMORY_NOISE = 2 * limits.MIB
MACHINE_FACTS = (
    "device",
    "cpu",
    "cores",
    "architecture",
    "system",
    "release",
    "emulated",
    "locked_khz",
)


def compare(
    old: RecordName,
    new: RecordName,
    *,
    fail_if_slower: float | str = 0.05,
    fail_if_load_slower: float | str | None = None,
    fail_if_larger: float | str | None = None,
    command: Sequence[str] | None = None,
) -> Comparison:
    """Each is a record, its file, or "latest". The result holds no samples, and is not saved.

    Limits are fractions (0.05) or texts ("5%"). A row that stopped being `ok` always fails.
    """
    given = given_to(compare, locals())
    latency = parse_percentage("--fail-if-slower", fail_if_slower) or 0
    load = parse_percentage("--fail-if-load-slower", fail_if_load_slower)
    memory = parse_percentage("--fail-if-larger", fail_if_larger)
    # Once, since `latest` moves on.
    old, new = (each if isinstance(each, Record) else record_file(each) for each in (old, new))
    before, after = (_one_row_a_phase(find_record(each)) for each in (old, new))
    record = new_record(Comparison, command)
    record.old, record.new = (
        each.path or each.created if isinstance(each, Record) else each for each in (old, new)
    )
    files = {"old": absolute(record.old), "new": absolute(record.new)}
    record.repeat = repeat_command("compare", COMPARE, given | files)
    if isinstance(before, Comparison) or isinstance(after, Comparison):
        raise InputError("a comparison holds no samples to compare. Give the records of two runs.")
    record.machines, record.models = after.machines, after.models
    record.rows = [
        replace(row, generations=[], versus=None, versus_fastest=None, gate=None)
        for row in after.rows
    ]
    pairs = _pairs(before, after)
    if not pairs:
        raise InputError(
            f"{record.old} and {record.new} have no row in common. Run both with the same models "
            "and -r."
        )
    for place, earlier in pairs.items():
        row = record.rows[place]
        _measure_change(row, after.rows[place].generations, earlier, len(pairs))
        row.gate = _judge(row, earlier, latency, load, memory)
    matched = {row.id for row in pairs.values()}
    record.gone = [row.id for row in before.rows if row.id not in matched]
    couples = [(earlier, after.rows[place]) for place, earlier in pairs.items()]
    differences = (
        f"{what}: {'unset' if was is None else was}, now {'unset' if now is None else now}"
        for what, was, now in _circumstances(before, after, couples)
        if was != now
    )
    record.differences = list(dict.fromkeys(differences))
    return record


def _one_row_a_phase(record: Record) -> Record:
    """Return the record with each phase of a language model as a row, so that each is judged."""

    def expanded(row: Row) -> Iterator[Row]:
        for series in series_of(row, whole=True):
            if not (row.llm and (phase := series.phase)):
                # Of a replay, these are its whole first passes.
                yield replace(row, generations=series.timed)
                continue
            yield replace(
                row,
                id=f"{row.id}, {phase.label}",
                candidate=f"{row.candidate} {row.llm.weights} {phase.label}",
                llm=None,
                latency_ms=Latency(
                    time=phase.tokens_per_s and 1000 * phase.tokens / phase.tokens_per_s
                ),
                generations=series.generations,
            )

    return replace(record, rows=[each for row in record.rows for each in expanded(row)])


def _pairs(before: Record, after: Record) -> dict[int, Row]:
    """The old row for each place among the new. A lone model or target may have been renamed."""
    facts = [
        name
        for name in ("model", "target")
        if any(len({getattr(row, name) for row in r.rows}) > 1 for r in (before, after))
    ]

    def keys(rows: Sequence[Row]) -> Iterator[tuple[object, int]]:
        seen: Counter[object] = Counter()
        for row in rows:
            key = (
                FOLDERS.sub("=", row.candidate),
                row.repaired,
                # The time of all a capture's calls does not compare with that of one call.
                bool(row.replay),
                *(getattr(row, name) for name in facts),
            )
            seen[key] += 1
            yield key, seen[key]

    old = dict(zip(keys(before.rows), before.rows, strict=True))
    return {place: old[key] for place, key in enumerate(keys(after.rows)) if key in old}


def _measure_change(
    row: Row, generations: Sequence[Generation], old: Row, comparisons: int
) -> None:
    def versus(figure: Callable[[Generation], float | None]) -> Versus | None:
        ours, theirs = (
            [t for g in side if (t := figure(g))] for side in (generations, old.generations)
        )
        found = across_runs(ours, theirs, comparisons)
        return found and Versus(baseline=old.id, estimator="separate-runs", **found._asdict())

    by_mean = any(each.summary for each in (*generations, *old.generations))
    by_input = all(each.inputs for each in (*generations, *old.generations))
    row.versus = versus(lambda generation: _typical(generation, by_mean, by_input))
    row.change = Change(
        version=old.version,
        outcome=old.outcome,
        typical_ms=old.latency_ms.typical,
        memory_bytes=old.memory_bytes,
        load=versus(lambda each: each.load_ns and each.load_ns + (each.prepare_ns or 0)),
    )
    ours, theirs = (each.accuracy.outcomes if each.accuracy else None for each in (row, old))
    if ours and theirs and len(ours) == len(theirs):
        row.change.accuracy = compare_outcomes(ours, theirs, old.id, comparisons)


def _typical(generation: Generation, by_mean: bool, by_input: bool) -> float | None:
    if generation.summary:
        return generation.summary.centre_ns
    calls = steady(generation.turns_ns)
    if not calls:
        return None
    inputs = generation.inputs if by_input else ()
    return statistics.fmean(calls) if by_mean else time_per_call(generation.turns_ns, inputs)


def _judge(row: Row, old: Row, latency: float, load: float | None, memory: float | None) -> Gate:
    assert row.change
    change, reasons = row.change, []
    if row.status != "ok" and (old.status == "ok" or (row.status == "wrong" != old.status)):
        reasons.append(f"was {old.outcome}, and is now {row.status}")
    if change.accuracy and change.accuracy.verdict == "worse":
        reasons.append(f"lost {-100 * change.accuracy.difference:.2f} points of accuracy")
    if load is not None and judge_latency(change.load, load).verdict == "fail" and change.load:
        reasons.append(f"loads {change.load.ratio - 1:.0%} slower")
    was, now = old.memory_bytes, row.memory_bytes
    if memory is not None and was and now and now - was > max(memory * was, MEMORY_NOISE):
        reasons.append(f"needs {now / was - 1:.0%} more memory")
    gate = judge_latency(row.versus, latency) if row.versus else Gate(limit=latency, verdict="pass")
    if gate.verdict == "fail" and gate.reason:
        reasons.append(gate.reason)
    return Gate(limit=latency, verdict="fail", reason=" and ".join(reasons)) if reasons else gate


def _circumstances(
    before: Record, after: Record, couples: Sequence[tuple[Row, Row]]
) -> Iterator[tuple[str, object, object]]:
    """Yield each thing that may explain a change, with its old value and its new one."""
    yield "edgegauge", before.edgegauge, after.edgegauge
    yield "the command", before.kind, after.kind
    if before.settings and after.settings:
        for name, value in asdict(after.settings).items():
            yield f"--{name.replace('_', '-')}", getattr(before.settings, name), value
    machines = [{each.target: each for each in record.machines} for record in (before, after)]
    models = [{each.name: each for each in record.models} for record in (before, after)]
    for old, new in couples:
        for name in MACHINE_FACTS:
            old_fact = getattr(machines[0].get(old.target), name, None)
            new_fact = getattr(machines[1].get(new.target), name, None)
            yield f"the machine's {name.replace('_', ' ')} on {new.target}", old_fact, new_fact
        yield f"{new.runtime}'s version", old.version, new.version
        if old.applied.backend and new.applied.backend:
            yield f"{new.id}'s backend", old.applied.backend, new.applied.backend
        if before.kind == after.kind == "llm":
            old_kl, new_kl = (row.check.error and f"{row.check.error:.2g}" for row in (old, new))
            yield f"{new.id.rpartition(', ')[0]}'s KL divergence", old_kl, new_kl
        yield f"{new.id}'s throttling", old.throttled, new.throttled
        if (was := models[0].get(old.model)) and (now := models[1].get(new.model)):
            old_shapes, new_shapes = ([each.shape for each in m.inputs] for m in (was, now))
            yield f"{now.name}'s file", (was.sha256 or "")[:12], (now.sha256 or "")[:12]
            yield f"{now.name}'s shapes", old_shapes, new_shapes
            old_calls, new_calls = (m.captured and m.captured.calls for m in (was, now))
            yield f"{now.name}'s captured calls", old_calls, new_calls
            yield f"{now.name}'s data", was.data and was.data.source, now.data and now.data.source
