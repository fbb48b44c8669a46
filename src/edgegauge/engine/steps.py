"""All the candidates of one model: check first, time second."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from edgegauge.check.reference_data import ReferenceData
from edgegauge.convert.routes import ConversionRoutes
from edgegauge.data.branches import describe_branches
from edgegauge.engine.checking import Admitter
from edgegauge.engine.conversions import ConversionCache
from edgegauge.engine.input_warnings import warnings_on_inputs
from edgegauge.engine.model import ModelUnderTest, numbered
from edgegauge.engine.notes import notes_on_model, notes_on_row
from edgegauge.engine.options import Timing
from edgegauge.engine.reference.sharing import Host
from edgegauge.engine.rows import Entry, new_row
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.engine.summary import compare_rows
from edgegauge.engine.timing import Timekeeper, alpha_of
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.timing.measurement import Measurement
from edgegauge.timing.stopping import WhichIsFastest
from edgegauge.timing.thermal import ThermalMonitor

MAX_PRESTARTED = 8
NO_SECOND_OPINION = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)


@dataclass(eq=False)
class Contest:
    """Other commands than `run` override its public steps."""

    session: TargetSession
    host: Host
    subject: ModelUnderTest
    candidates: Sequence[Candidate]
    report: Progress

    def __post_init__(self) -> None:
        session, subject, candidates = self.session, self.subject, self.candidates
        self.conversions = ConversionCache(subject, self.progress, self.host.lock)
        self.model = subject.describe()
        self.model.target = session.connection.target.name
        self.model.notes += notes_on_model(subject)
        self.reference: ReferenceData | None = None
        self.entries = [self.new_entry(candidate) for candidate in candidates]
        self.timing = Timing()
        self.is_complete = False

    def hold(self, timing: Timing, thermal: ThermalMonitor) -> None:
        self.timing = timing
        is_here = not self.session.connection.target.is_remote
        with self.host.lock if is_here else contextlib.nullcontext():
            started = time.monotonic()
            try:
                self.reference = self._settle_standard()
            except CandidateError as error:
                for entry in self.entries:
                    entry.fail(error)
            else:
                # On a device the budget is the device's: the reference is the host's work.
                started = started if is_here else time.monotonic() - self.conversions.seconds
                self.admit_all(self.reference)
                self.measure(self.reference, thermal, started)
            self.is_complete = True
            self.session.pool.stop_spares()

    def rows(self, cause: EdgegaugeError | None, *, name_target: bool) -> list[Row]:
        """What has been measured, also after an interruption or the error that is `cause`."""
        rows = [entry.row for entry in self.entries]
        for entry, name in zip(self.entries, numbered([row.id for row in rows]), strict=True):
            row = entry.row
            row.id = f"{name}@{row.target}" if name_target else name
            entry.take_measurements(self.timing.rate, complete=self.is_complete)
            row.notes = list(notes_on_row(entry, self.session.device.machine, self.timing))
            if cause and row.status == "interrupted":
                row.reason = str(cause).rstrip(".")
        if self.subject.fixed.guessed and any(row.generations for row in rows):
            self.model.notes.append(self.subject.fixed.advice())
        if self.reference and not self.subject.options.has_data:
            self._remark_on_inputs(self.reference, [e for e in self.entries if e.row.generations])
        return self.compared(rows)

    def _remark_on_inputs(self, reference: ReferenceData, timed: Sequence[Entry]) -> None:
        generated, rows = self.subject.generated_inputs, [entry.row for entry in timed]
        if note := describe_branches(generated, reference.samples[0], reference.branches):
            for row in rows:
                row.notes.append(note)
        if output_checks := [e.attempt.output_check for e in timed if e.attempt.output_check]:
            sizes = output_checks[0].sizes[: len(reference.timed_samples)]
            self.model.warnings += warnings_on_inputs(generated, sizes, rows)

    def compared(self, rows: list[Row]) -> list[Row]:
        if baseline := compare_rows(rows, alpha_of(self.timing)):
            self.model.baseline = baseline.id
            self.model.generations = max(len(row.generations) for row in rows)
        return rows

    def progress(self, text: str, done: float | None = None) -> None:
        self.report(f"{self.subject.name}: {text}", done)

    def new_entry(self, candidate: Candidate, *, repaired: bool = False) -> Entry:
        """Raises InputError for cores or libraries that the target cannot have."""
        session, target = self.session, self.session.connection.target.name
        row = new_row(candidate, self.subject.name, target, repaired=repaired)
        row.version = session.version(candidate.runtime)
        session.select_cores(candidate.cpus)
        return Entry(candidate, row)

    def _settle_standard(self) -> ReferenceData:
        candidates = [entry.candidate for entry in self.entries]
        self.conversions.reference_file()
        self.progress("computing the reference")
        reference, values = self.host.settle(
            self.subject,
            self.conversions,
            self.session,
            candidates,
            seconds=self.timing.seconds,
            progress=self.progress,
            like=self.standard_to_share(),
        )
        self.model.samples, self.model.reference = len(reference.samples), reference.label
        self.model.notes += reference.notes
        for used, text in zip(self.model.inputs, values, strict=True):
            used.values = text
        self._stock_for_the_check()
        return reference

    def standard_to_share(self) -> ReferenceData | None:
        """That of another model, whose inputs this one is to be timed on."""
        return None

    def _stock_for_the_check(self) -> None:
        """Side by side, which is quicker than one by one as each is needed."""
        session = self.session
        located = (
            session.locate(candidate.runtime, candidate.backends[0])
            for candidate in (entry.candidate for entry in self.entries)
            if ConversionRoutes(self.subject.facts, candidate.runtime.declared.formats).usable
        )
        session.pool.prestart([runtime for runtime in located if runtime][:MAX_PRESTARTED])

    def admit_all(self, reference: ReferenceData) -> None:
        admitter = Admitter(self.session, self.subject, self.conversions, reference, self.progress)
        for entry in list(self.entries):
            self.progress(f"checking {entry.candidate.text}")
            entry.admit(admitter.admit(entry.candidate))
            if self._deserves_repair(entry):
                twin = self.new_entry(entry.candidate, repaired=True)
                position = next(n for n, other in enumerate(self.entries) if other is entry)
                self.entries.insert(position + 1, twin)
                twin.admit(admitter.admit(entry.candidate, repaired=True))
        self.doubt_lone_agreement(reference)

    def doubt_lone_agreement(self, reference: ReferenceData) -> None:
        examined = [e.attempt.output_check for e in self.entries if e.attempt.output_check]
        agreeing = [each for each in examined if each.check.verdict in ("ok", "inexact")]
        if not reference.confirmed and all(
            output_check.repeats_reference for output_check in agreeing
        ):
            for check in (output_check.check for output_check in agreeing):
                check.verdict, check.reason, check.error = "unchecked", NO_SECOND_OPINION, None
                check.agreement = None

    def _deserves_repair(self, entry: Entry) -> bool:
        facts, runtime = self.subject.facts, entry.candidate.runtime
        if (
            not facts.defects
            or facts.format not in runtime.declared.formats
            or not entry.attempt.setup
            or entry.attempt.setup.artifact.foreign
        ):
            return False
        error = entry.attempt.error
        return (
            error.status != "fallback"
            if error
            else runtime.declared.formats[0] == facts.format and bool(runtime.declared.references)
        )

    def measurements(self, reference: ReferenceData) -> dict[Measurement, str]:
        """Those that passed the check, each with its name."""
        for entry in self.entries:
            entry.measurement = entry.new_contender(reference)
        return {
            entry.measurement: entry.candidate.text for entry in self.entries if entry.measurement
        }

    def measure(self, reference: ReferenceData, thermal: ThermalMonitor, started: float) -> None:
        timed = self.measurements(reference)
        spent = time.monotonic() - started - self.conversions.seconds
        if not timed:
            self.model.seconds = round(spent, 3)
            return
        seed = self.subject.options.seed
        keeper = Timekeeper(self.session, thermal, self.timing, self.model, seed, self.progress)
        resident = sum(entry.attempt.resident_bytes for entry in self.entries if entry.measurement)
        twins = len(timed) / sum(bool(entry.measurement) for entry in self.entries)
        if twins == 1:
            named = any(entry.row.named for entry in self.entries)
            keeper.question = WhichIsFastest(list(timed), named)
        keeper.time_all(timed, spent, round(twins * resident))
