"""The gate: all models and candidates take turns, and each is held to a baseline."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.options import Timing
from edgegauge.engine.rows import Entry
from edgegauge.engine.session import TargetSession
from edgegauge.engine.steps import Contest
from edgegauge.engine.summary import compare_pairs
from edgegauge.engine.timing import Timekeeper, alpha_of
from edgegauge.errors import InputError
from edgegauge.record.check import OutputChange
from edgegauge.record.schema import Gate, Row, Versus
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.stopping import IsAnySlower
from edgegauge.timing.thermal import ThermalMonitor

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


def judge_outputs(gate: Gate, change: OutputChange | None) -> Gate:
    """Adds `--fail-if-changed` to the verdict on the time."""
    if change is None or change.changed is False:
        return gate
    if not change.changed:
        reason = f"has outputs that cannot be compared: {change.reason}"
        unclear = Gate(limit=gate.limit, verdict="unclear", reason=reason)
        return unclear if gate.verdict == "pass" else gate
    slower = f"{gate.reason}, and " if gate.verdict == "fail" else ""
    reason = f"{slower}gives other outputs ({change.summary})"
    return Gate(limit=gate.limit, verdict="fail", reason=reason)


@dataclass(eq=False)
class GatedContest(Contest):
    """The last one on a bench times and compares them all. In a sweep, each size is apart."""

    limit: float | None
    fail_if_changed: bool
    fields: dict[tuple[TargetSession, str | None], list["GatedContest"]]

    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.subject.sweep.label if self.subject.sweep else None
        self._field = self.fields.setdefault((self.session, size), [])
        self._field.append(self)
        self._timed: dict[Measurement, str] = {}
        self._spent = 0.0

    def hold(self, timing: Timing, thermal: ThermalMonitor) -> None:
        if sum(len(each.candidates) for each in self._field) < 2:
            raise InputError(
                "--fail-if-slower compares rows. Give two models, or two candidates with -r."
            )
        super().hold(timing, thermal)
        self.is_complete = False
        if self is self._field[-1]:
            with (
                contextlib.nullcontext()
                if self.session.connection.target.is_remote
                else self.host.lock
            ):
                self._time_the_field(thermal)

    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        self._timed = self.measurements(reference)
        self._spent = time.monotonic() - started - self.conversions.seconds
        if self is not self._field[0]:
            for entry, baseline in zip(self._own, self._field[0]._own, strict=False):
                entry.row.output_change = _output_change(entry, baseline, reference)

    def standard_to_share(self) -> ReferenceData | None:
        return None if self is self._field[0] else self._field[0].reference

    def compared(self, rows: list[Row]) -> list[Row]:
        self.model.generations = max((len(row.generations) for row in rows), default=0) or None
        if self is self._field[-1]:
            pairs = [(ours.row, theirs.row) for ours, theirs in self._pairs()]
            # Every size is another chance of a false alarm.
            sizes = sum(session is self.session for session, _ in self.fields)
            compare_pairs(
                [pair for pair in pairs if all(row.status == "ok" for row in pair)],
                alpha_of(self.timing) / sizes,
            )
            for row, baseline in pairs:
                self._judge(row, baseline)
            for each in self._field if pairs else ():
                each.model.baseline = pairs[0][1].id
        return rows

    @property
    def _own(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.row.repaired]

    def _pairs(self) -> Sequence[tuple[Entry, Entry]]:
        """Of several models, each row is held to the first model's row in the same place."""
        first, *later = (each._own for each in self._field)
        pairs = [pair for entries in later for pair in zip(entries, first, strict=False)]
        return pairs or [(entry, first[0]) for entry in first[1:]]

    def _time_the_field(self, thermal: ThermalMonitor) -> None:
        field, timing = self._field, self.timing
        timed = {
            measurement: f"{each.subject.name} on {name}" if field[1:] else name
            for each in field
            for measurement, name in each._timed.items()
        }
        if timed:
            timing = replace(timing, seconds=timing.seconds and len(field) * timing.seconds)
            resident = sum(
                e.attempt.resident_bytes for each in field for e in each.entries if e.measurement
            )
            seed, spent = self.subject.options.seed, sum(each._spent for each in field)
            keeper = Timekeeper(self.session, thermal, timing, self.model, seed, self.report)
            pairs = [(a.measurement, b.measurement) for a, b in self._pairs()]
            if self.limit is not None:
                keeper.question = IsAnySlower([(a, b) for a, b in pairs if a and b], self.limit)
            keeper.seconds_per_candidate = SECONDS_PER_ROW
            keeper.time_all(timed, spent, resident)
            # They hold for all the models, and the first one's heading is the top of the page.
            self.model.warnings, field[0].model.warnings = [], self.model.warnings
        for each in field:
            each.is_complete = True
            each.model.schedule, each.model.seconds = self.model.schedule, self.model.seconds
        for each in field[1:]:
            if each._timed and each.reference and not each.reference.shares_inputs:
                each.model.notes.append(
                    f"It takes other inputs than {field[0].subject.name}, so the two were not "
                    "timed on the same values."
                )

    def _judge(self, row: Row, baseline: Row) -> None:
        if row.status == baseline.status == "ok":
            row.gate = Gate(limit=None, verdict="pass")
            if self.limit is not None:
                row.gate = judge_latency(row.versus, self.limit)
            if self.fail_if_changed:
                row.gate = judge_outputs(row.gate, row.output_change)
        elif self.is_complete:
            reason = (
                f"is {row.status}"
                if row.status != "ok"
                else f"has a baseline that is {baseline.status}"
            )
            row.gate = Gate(limit=self.limit, verdict="fail", reason=reason)


def _output_change(entry: Entry, baseline: Entry, reference: ReferenceData) -> OutputChange | None:
    ours, theirs = entry.attempt.output_check, baseline.attempt.output_check
    if not ours or not theirs or entry.attempt.error or baseline.attempt.error:
        return None
    if not reference.shares_inputs:
        return OutputChange(changed=True, reason="it takes other inputs")
    return ours.change_from(theirs)
