"""Adds the rows of several models up to one row for the whole job."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from edgegauge.data.capture.script import TURNS
from edgegauge.record.check import Check
from edgegauge.record.latency import Latency
from edgegauge.record.replay import RepeatedPass, Replayed
from edgegauge.record.schema import Generation, Row
from edgegauge.record.versus import Versus
from edgegauge.stats.ratio import with_verdict

FROM_BEST = ("ok", "inexact", "unchecked", "wrong")
# From the number of a turn in the first pass to that of the job's turn which it is part of.
Grouping = Mapping[int, int]


class Part(NamedTuple):
    """One model's turns."""

    generations: Sequence[Generation]
    # Of its first pass.
    inputs: Sequence[int]


def common_turns(jobs: Sequence[Sequence[int]]) -> Grouping:
    """Join neighbouring turns until each job has calls in every one, so that all of them pair up.

    `jobs` has the numbers of each job's turns.
    """
    grouping: dict[int, int] = {}
    pending: list[int] = []
    count = 0
    for number in sorted({number for job in jobs for number in job}):
        pending.append(number)
        if all({*pending} & {*job} for job in jobs):
            grouping |= dict.fromkeys(pending, count)
            pending, count = [], count + 1
    return grouping | dict.fromkeys(pending, count - 1)


def add_generations(parts: Sequence[Part], grouping: Grouping) -> list[Generation]:
    """Return the generations in which every part played a whole pass, with their turns added."""
    indexed = [{each.index: each for each in part.generations} for part in parts]
    added = []
    for index in sorted(set.intersection(*map(set, indexed))):
        generations, totals = [each[index] for each in indexed], Counter[int]()
        times = [dict(zip(g.inputs, g.turns_ns, strict=True)) for g in generations]
        for shift in (0, TURNS):
            turns = [(own, n) for own, part in zip(times, parts, strict=True) for n in part.inputs]
            if all(shift + number in own for own, number in turns):
                for own, number in turns:
                    totals[shift + grouping[number]] += own[shift + number][0]
        numbers = sorted(totals)
        if numbers:
            generation = Generation(
                index=index,
                load_ns=sum(each.load_ns or 0 for each in generations),
                prepare_ns=sum(each.prepare_ns or 0 for each in generations),
                first_ns=None,
                turns_ns=[[totals[number]] for number in numbers],
                rounds=numbers,
                inputs=numbers,
                throttling=next((g.throttling for g in generations if g.throttling), None),
            )
            added.append(generation)
    return added


def add_rows(job: Row, parts: Sequence[Row], grouping: Grouping) -> None:
    """Give a job's row the outcome and the turns of its parts. It has a time only if all have."""
    if failed := [row for row in parts if row.status not in ("ok", "interrupted")]:
        job.status = failed[0].status
        job.reason = f"on {failed[0].model}: {failed[0].reason}"
        job.check = failed[0].check if job.status == "wrong" else Check()
        return
    worst = max(parts, key=lambda row: (FROM_BEST.index(row.check.verdict), row.check.error or 0))
    reason = worst.check.reason and f"on {worst.model}: {worst.check.reason}"
    job.check = replace(worst.check, reason=reason, agreement=None)
    if not all(row.generations and row.replay for row in parts):
        return
    played = [Part(row.generations, row.replay.inputs) for row in parts if row.replay]
    job.generations = add_generations(played, grouping)
    if job.generations and all(row.status == "ok" for row in parts):
        job.status, job.reason = "ok", None
    inputs = sorted({grouping[number] for part in played for number in part.inputs})
    job.replay = Replayed(inputs=inputs, repeated=RepeatedPass(inputs=[TURNS + n for n in inputs]))
    job.worker, job.context, job.version = parts[0].worker, parts[0].context, parts[0].version
    applied = [replace(row.applied, delegated_nodes=None, total_nodes=None) for row in parts]
    if len({(each.backend, each.precision, each.threads) for each in applied}) == 1:
        job.applied = replace(applied[0], options={})
    # The precision is that of float operators, and says little of a model that has few.
    kinds = {row.arithmetic for row in parts}
    if len(kinds) == 1:
        job.arithmetic = kinds.pop()
    elif kinds - {"fp32", "fp16"}:
        job.applied = replace(job.applied, precision="mixed precision")
    memory = [row.memory_bytes for row in parts]
    job.file_bytes = sum(row.file_bytes or 0 for row in parts) or None
    job.memory_bytes = None if None in memory else sum(filter(None, memory))


def add_latencies(parts: Sequence[Latency]) -> Latency:
    """The bounds add up too, since the parts were timed together and share the machine's speed."""

    def total(values: Sequence[float | None]) -> float | None:
        return sum(filter(None, values)) if all(values) else None

    return Latency(
        time=total([each.typical for each in parts]),
        low=total([each.low for each in parts]),
        high=total([each.high for each in parts]),
        count=min(each.count or 0 for each in parts) or None,
    )


def centred(versus: Versus | None, ours: Latency, theirs: Latency) -> Versus | None:
    """Move a ratio's interval to the quotient of the times shown, so that a pair has one figure."""
    if not (versus and ours.typical and theirs.typical):
        return None
    quotient = ours.typical / theirs.typical
    if not versus.high:
        return replace(versus, ratio=quotient)
    centre = math.log(quotient)
    # Two estimates of one ratio: the interval holds that of the one which has an error.
    half_width = math.log(versus.high / versus.ratio) + abs(centre - math.log(versus.ratio))
    return replace(
        versus, **with_verdict(centre, centre - half_width, centre + half_width)._asdict()
    )
