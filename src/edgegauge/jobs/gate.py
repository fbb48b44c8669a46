"""`run --fail-if-slower`: all models and candidates take turns, and each is held to a baseline."""

import contextlib
import time
from dataclasses import dataclass, replace

from edgegauge.errors import InputError
from edgegauge.jobs.bench import Bench
from edgegauge.jobs.contest import Contest
from edgegauge.jobs.figures import samples_of
from edgegauge.jobs.options import Timing
from edgegauge.jobs.timekeeper import Timekeeper
from edgegauge.measure.climate import Climate
from edgegauge.measure.contender import Contender
from edgegauge.measure.examination import Standard
from edgegauge.record.schema import Gate, Row, Versus
from edgegauge.stats import ratio

# More than a ranking gets, since a gate decides on a few percent.
SECONDS_PER_ROW = 4.0


def judge_latency(versus: Versus | None, limit: float) -> Gate:
    """It fails when the estimate is past the limit and the slowdown is beyond doubt."""
    if versus is None:
        return Gate(limit=limit, verdict="unclear", reason="has no time to compare")
    if versus.ratio <= 1 + limit:
        return Gate(limit=limit, verdict="pass")
    excess = f"{versus.ratio - 1:.1%} slower, past the limit of {100 * limit:g}%"
    if versus.low is not None and versus.low > 1:
        return Gate(limit=limit, verdict="fail", reason=f"is {excess}")
    return Gate(limit=limit, verdict="unclear", reason=f"looks {excess}, within the noise")


@dataclass(eq=False)
class GatedContest(Contest):
    """The last one on a bench times and compares them all. In a sweep, each size is apart."""

    limit: float
    fields: dict[tuple[Bench, str | None], list["GatedContest"]]

    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.subject.sweep.label if self.subject.sweep else None
        self._field = self.fields.setdefault((self.bench, size), [])
        self._field.append(self)
        self._timed: dict[Contender, str] = {}
        self._spent = 0.0

    def hold(self, timing: Timing, climate: Climate) -> None:
        if sum(len(each.candidates) for each in self._field) < 2:
            raise InputError(
                "--fail-if-slower compares rows. Give two models, or two candidates with -r."
            )
        super().hold(timing, climate)
        self.is_complete = False
        if self is self._field[-1]:
            with contextlib.nullcontext() if self.bench.link.target.is_remote else self.host.lock:
                self._time_the_field(climate)

    def measure(self, standard: Standard, climate: Climate, started: float) -> None:
        self._timed = self.contenders(standard)
        self._spent = time.monotonic() - started - self.forms.seconds

    def compared(self, rows: list[Row]) -> list[Row]:
        """Of several models, each row is held to the first model's row in the same place."""
        self.model.generations = max((len(row.generations) for row in rows), default=0) or None
        if self is self._field[-1]:
            first, *later = (
                [e.row for e in each.entries if not e.row.repaired] for each in self._field
            )
            pairs = [pair for rows in later for pair in zip(rows, first, strict=False)]
            pairs = pairs or [(row, first[0]) for row in first[1:]]
            # Every size is another chance of a false alarm.
            sizes = sum(bench is self.bench for bench, _ in self.fields)
            for row, baseline in pairs:
                self._judge(row, baseline, sizes * len(pairs))
            for each in self._field if first else ():
                each.model.baseline = first[0].id
        return rows

    def _time_the_field(self, climate: Climate) -> None:
        field, timing = self._field, self.timing
        if timed := {contender: name for each in field for contender, name in each._timed.items()}:
            if not timing.runs:
                timing = replace(
                    timing,
                    seconds=len(field) * (timing.seconds or 0) or SECONDS_PER_ROW * len(timed),
                )
            resident = sum(
                e.attempt.resident_bytes for each in field for e in each.entries if e.contender
            )
            seed, spent = self.subject.options.seed, sum(each._spent for each in field)
            keeper = Timekeeper(self.bench, climate, timing, self.model, seed, self.report)
            keeper.time_all(timed, spent, resident)
        for each in field:
            each.is_complete = True
            each.model.schedule, each.model.seconds = self.model.schedule, self.model.seconds

    def _judge(self, row: Row, baseline: Row, comparisons: int) -> None:
        if row.status == baseline.status == "ok":
            ours, theirs = (samples_of(r.generations, r.program is None) for r in (row, baseline))
            found = ratio.compare(ours, theirs, comparisons)
            row.versus = found and Versus(baseline=baseline.id, **found._asdict())
            row.gate = judge_latency(row.versus, self.limit)
        elif self.is_complete:
            reason = (
                f"is {row.status}"
                if row.status != "ok"
                else f"has a baseline that is {baseline.status}"
            )
            row.gate = Gate(limit=self.limit, verdict="fail", reason=reason)
