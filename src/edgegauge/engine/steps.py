"""All the candidates of one model: check first, time second."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from edgegauge.check.reference_data import Standard
from edgegauge.convert.routes import Ways
from edgegauge.data.branches import describe_branches
from edgegauge.engine.checking import Admitter
from edgegauge.engine.conversions import Forms
from edgegauge.engine.input_warnings import warnings_on_inputs
from edgegauge.engine.model import Subject, numbered
from edgegauge.engine.notes import notes_on_model, notes_on_row
from edgegauge.engine.options import Timing
from edgegauge.engine.reference.sharing import Host
from edgegauge.engine.rows import Entry, new_row
from edgegauge.engine.session import Bench, Progress
from edgegauge.engine.summary import compare_rows
from edgegauge.engine.timing import Timekeeper, alpha_of
from edgegauge.errors import EdgegaugeError
from edgegauge.record.schema import Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.timing.measurement import Contender
from edgegauge.timing.stopping import WhichIsFastest
from edgegauge.timing.thermal import Climate

MOST_STOCKED = 8
NO_SECOND_OPINION = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)


@dataclass(eq=False)
class Contest:
    """Other commands than `run` override its public steps."""

    bench: Bench
    host: Host
    subject: Subject
    candidates: Sequence[Candidate]
    report: Progress

    def __post_init__(self) -> None:
        bench, subject, candidates = self.bench, self.subject, self.candidates
        self.forms = Forms(subject, self.progress, self.host.lock)
        self.model = subject.describe()
        self.model.target = bench.link.target.name
        self.model.notes += notes_on_model(subject)
        self.standard: Standard | None = None
        self.entries = [self.new_entry(candidate) for candidate in candidates]
        self.timing = Timing()
        self.is_complete = False

    def hold(self, timing: Timing, climate: Climate) -> None:
        self.timing = timing
        is_here = not self.bench.link.target.is_remote
        with self.host.lock if is_here else contextlib.nullcontext():
            started = time.monotonic()
            try:
                self.standard = self._settle_standard()
            except CandidateError as error:
                for entry in self.entries:
                    entry.fail(error)
            else:
                # On a device the budget is the device's: the reference is the host's work.
                started = started if is_here else time.monotonic() - self.forms.seconds
                self.admit_all(self.standard)
                self.measure(self.standard, climate, started)
            self.is_complete = True
            self.bench.crew.dismiss_spares()

    def rows(self, cause: EdgegaugeError | None, *, name_target: bool) -> list[Row]:
        """What has been measured, also after an interruption or the error that is `cause`."""
        rows = [entry.row for entry in self.entries]
        for entry, name in zip(self.entries, numbered([row.id for row in rows]), strict=True):
            row = entry.row
            row.id = f"{name}@{row.target}" if name_target else name
            entry.take_measurements(self.timing.rate, complete=self.is_complete)
            row.notes = list(notes_on_row(entry, self.bench.survey.machine, self.timing))
            if cause and row.status == "interrupted":
                row.reason = str(cause).rstrip(".")
        if self.subject.fixed.guessed and any(row.generations for row in rows):
            self.model.notes.append(self.subject.fixed.advice())
        if self.standard and not self.subject.options.has_data:
            self._remark_on_inputs(self.standard, [e for e in self.entries if e.row.generations])
        return self.compared(rows)

    def _remark_on_inputs(self, standard: Standard, timed: Sequence[Entry]) -> None:
        generated, rows = self.subject.generated_inputs, [entry.row for entry in timed]
        if note := describe_branches(generated, standard.samples[0], standard.branches):
            for row in rows:
                row.notes.append(note)
        if examinations := [e.attempt.examination for e in timed if e.attempt.examination]:
            sizes = examinations[0].sizes[: len(standard.timed_samples)]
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
        bench, target = self.bench, self.bench.link.target.name
        row = new_row(candidate, self.subject.name, target, repaired=repaired)
        row.version = bench.version(candidate.runtime)
        bench.select_cores(candidate.cpus)
        return Entry(candidate, row)

    def _settle_standard(self) -> Standard:
        candidates = [entry.candidate for entry in self.entries]
        self.forms.truth()
        self.progress("computing the reference")
        standard, values = self.host.settle(
            self.subject,
            self.forms,
            self.bench,
            candidates,
            seconds=self.timing.seconds,
            progress=self.progress,
            like=self.standard_to_share(),
        )
        self.model.samples, self.model.reference = len(standard.samples), standard.label
        self.model.notes += standard.notes
        for used, text in zip(self.model.inputs, values, strict=True):
            used.values = text
        self._stock_for_the_check()
        return standard

    def standard_to_share(self) -> Standard | None:
        """That of another model, whose inputs this one is to be timed on."""
        return None

    def _stock_for_the_check(self) -> None:
        """Side by side, which is quicker than one by one as each is needed."""
        bench = self.bench
        located = (
            bench.locate(candidate.runtime, candidate.backends[0])
            for candidate in (entry.candidate for entry in self.entries)
            if Ways(self.subject.facts, candidate.runtime.declared.formats).usable
        )
        bench.crew.stock([runtime for runtime in located if runtime][:MOST_STOCKED])

    def admit_all(self, standard: Standard) -> None:
        admitter = Admitter(self.bench, self.subject, self.forms, standard, self.progress)
        for entry in list(self.entries):
            self.progress(f"checking {entry.candidate.text}")
            entry.admit(admitter.admit(entry.candidate))
            if self._deserves_repair(entry):
                twin = self.new_entry(entry.candidate, repaired=True)
                position = next(n for n, other in enumerate(self.entries) if other is entry)
                self.entries.insert(position + 1, twin)
                twin.admit(admitter.admit(entry.candidate, repaired=True))
        self.doubt_lone_agreement(standard)

    def doubt_lone_agreement(self, standard: Standard) -> None:
        examined = [e.attempt.examination for e in self.entries if e.attempt.examination]
        agreeing = [each for each in examined if each.check.verdict in ("ok", "inexact")]
        if not standard.seconded and all(examination.repeats_reference for examination in agreeing):
            for check in (examination.check for examination in agreeing):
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

    def contenders(self, standard: Standard) -> dict[Contender, str]:
        """Those that passed the check, each with its name."""
        for entry in self.entries:
            entry.contender = entry.new_contender(standard)
        return {entry.contender: entry.candidate.text for entry in self.entries if entry.contender}

    def measure(self, standard: Standard, climate: Climate, started: float) -> None:
        timed = self.contenders(standard)
        spent = time.monotonic() - started - self.forms.seconds
        if not timed:
            self.model.seconds = round(spent, 3)
            return
        seed = self.subject.options.seed
        keeper = Timekeeper(self.bench, climate, self.timing, self.model, seed, self.progress)
        resident = sum(entry.attempt.resident_bytes for entry in self.entries if entry.contender)
        twins = len(timed) / sum(bool(entry.contender) for entry in self.entries)
        if twins == 1:
            named = any(entry.row.named for entry in self.entries)
            keeper.question = WhichIsFastest(list(timed), named)
        keeper.time_all(timed, spent, round(twins * resident))
