"""From a row's raw turns to each phase's rate, and from rows to their verdicts."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from edgegauge.engine.gate import judge_latency
from edgegauge.engine.summary import compare_pairs, compare_rows, summarize_row
from edgegauge.record.llm import Phase
from edgegauge.record.schema import Gate, Generation, Latency, Record, Row
from edgegauge.stats.intervals import ALPHA

# Rows are of like quality up to this factor and this distance from their group's lowest divergence.
# 0.03 is about 3% of perplexity.
LIKE_FACTOR, LIKE_DISTANCE = 2.0, 0.03
SEVERITY = {"pass": 0, "unclear": 1, "fail": 2}


def phase_row(row: Row, phase: Phase, *, whole: bool) -> Row:
    """As if the phase were a model. A decode's parts are its inputs, or with `whole` one call."""
    found = replace(row, llm=None, versus=None, latency_ms=Latency(), generations=[])
    if generations := [g for each in row.generations if (g := _phase_turns(each, phase, whole))]:
        summarize_row(found, generations)
    return found


def _phase_turns(generation: Generation, phase: Phase, whole: bool) -> Generation | None:
    turns = zip(generation.rounds, generation.inputs, generation.turns_ns, strict=True)
    ours = [(number, calls) for number, sample, calls in turns if sample in phase.inputs]
    parts = _parts(phase)
    # Ctrl-C may have cut the last pass short.
    ours = ours[: len(ours) // parts * parts]
    if whole and parts > 1:
        passes = (ours[first : first + parts] for first in range(0, len(ours), parts))
        ours, parts = [(each[0][0], [sum(calls[0] for _, calls in each)]) for each in passes], 1
    if not ours:
        return None
    return replace(
        generation,
        rounds=[number for number, _ in ours],
        inputs=[index % parts for index in range(len(ours))],
        turns_ns=[calls for _, calls in ours],
    )


def _parts(phase: Phase) -> int:
    return len(phase.inputs) if phase.name == "decode" else 1


def _by_phase(rows: Sequence[Row]) -> Iterator[list[tuple[Phase, Row]]]:
    """The rows' phases side by side. Their rates are stored once the caller has compared them."""
    whole = any(row.program for row in rows)
    for phases in zip(*(row.llm.phases for row in rows if row.llm), strict=True):
        pairs = [(p, phase_row(row, p, whole=whole)) for p, row in zip(phases, rows, strict=True)]
        yield pairs
        for phase, timed in pairs:
            latency, tokens = timed.latency_ms, phase.tokens / (1 if whole else _parts(phase))
            phase.tokens_per_s, phase.low, phase.high = (
                ms and 1000 * tokens / ms for ms in (latency.typical, latency.high, latency.low)
            )
            phase.versus, phase.versus_fastest = timed.versus, timed.versus_fastest
    for row in rows:
        assert row.llm
        row.llm.copy_first_rates()


def rank_by_quality(rows: Sequence[Row], files: Sequence[object], bits: Sequence[object]) -> None:
    """`files` and `bits` say for each timed row what it ran, for those without a divergence."""
    results = [row.llm for row in rows if row.llm]
    keys: dict[int, object] = {}
    lowest: dict[str | None, float] = {}
    measured = [(each.kl, index) for index, each in enumerate(results) if each.kl is not None]
    for kl, index in sorted(measured):
        reference = rows[index].check.reference
        if kl > LIKE_FACTOR * lowest.setdefault(reference, kl) + LIKE_DISTANCE:
            lowest[reference] = kl
        keys[index] = reference, lowest[reference]
    for index in (index for index in range(len(rows)) if index not in keys):
        twin = next((n for n in keys if files[n] == files[index]), None)
        keys[index] = ("unchecked", bits[index]) if twin is None else keys[twin]
    groups: dict[object, list[Row]] = {}
    places = {row.id: place for place, row in enumerate(rows)}
    for index, key in keys.items():
        # A slow build is ranked only against others of its own runtime.
        is_mixed = any(keys[n] == key and rows[n].runtime != rows[index].runtime for n in keys)
        is_apart = is_mixed and bool(results[index].missing_instruction_sets)
        groups.setdefault((key, is_apart), []).append(rows[index])
    for number, members in enumerate(groups.values(), 1):
        members.sort(key=lambda row: places[row.id])
        for row in members:
            assert row.llm
            row.llm.group = number
        for pairs in _by_phase(members):
            compare_rows([timed for _, timed in pairs])


def gate(rows: Sequence[Row], baselines: dict[str, str], limit: float) -> None:
    """`baselines` has the id of each gated row's. A row fails if any of its phases does."""
    timed = [row for row in rows if row.status == "ok"]
    by_id = {row.id: row for row in rows}
    for pairs in _by_phase(timed):
        sides = {side.id: side for _, side in pairs}
        both = [(sides[a], sides[b]) for a, b in baselines.items() if a in sides and b in sides]
        # Every phase is another chance of a false alarm.
        compare_pairs(both, ALPHA / len(timed[0].llm.phases if timed[0].llm else ()))
    for row, baseline in ((by_id[ours], by_id[theirs]) for ours, theirs in baselines.items()):
        if row.status != "ok" or baseline.status != "ok":
            is_own = row.status != "ok"
            reason = f"is {row.status}" if is_own else f"has a baseline that is {baseline.status}"
            row.gate = Gate(limit=limit, verdict="fail", reason=reason)
            continue
        assert row.llm
        worst = max(row.llm.phases, key=lambda phase: _severity(phase, limit))
        row.versus, row.gate = worst.versus, judge_latency(worst.versus, limit)
        row.gate.reason = row.gate.reason and f"{row.gate.reason}, in {worst.label}"


def _severity(phase: Phase, limit: float) -> tuple[int, float]:
    verdict = judge_latency(phase.versus, limit).verdict
    return SEVERITY[verdict], (phase.versus and (phase.versus.high or phase.versus.ratio)) or 0


def one_row_a_phase(record: Record) -> Record:
    """For `compare`, which knows only times."""

    def expanded(row: Row) -> Iterator[Row]:
        if not row.llm:
            yield row
            return
        for phase in row.llm.phases:
            found = phase_row(row, phase, whole=True)
            found.id = f"{row.id}, {phase.label}"
            found.candidate = f"{row.candidate} {row.llm.weights} {phase.label}"
            if phase.tokens_per_s:
                found.latency_ms.time = 1000 * phase.tokens / phase.tokens_per_s
            yield found

    return replace(record, rows=[each for row in record.rows for each in expanded(row)])
