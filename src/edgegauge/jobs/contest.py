"""All the candidates of one model: check first, time second."""

import time
from collections.abc import Callable, Sequence

from edgegauge.convert.routes import Ways
from edgegauge.jobs.admission import Admitter
from edgegauge.jobs.bench import Bench
from edgegauge.jobs.candidates import Candidate
from edgegauge.jobs.entries import Entry, new_row
from edgegauge.jobs.figures import compare_rows
from edgegauge.jobs.forms import Forms
from edgegauge.jobs.notes import notes_on_model, notes_on_row
from edgegauge.jobs.options import Timing
from edgegauge.jobs.standard import StandardSetter
from edgegauge.jobs.subject import Subject, numbered
from edgegauge.measure.examination import Standard
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.runtimes import owner_of
from edgegauge.measure.scheduler import Contender, Plan, Scheduler
from edgegauge.record.schema import Row

# What is going on, and how far along it is where that is known.
Progress = Callable[[str, float | None], None]

SECONDS_PER_CANDIDATE, USUAL_SECONDS = 2.4, 14.4
# Four generations give an interval worth having, and three one that can decide anything.
FEWEST_GENERATIONS, FEWEST_IN_A_HURRY = 4, 3
# However long the check took, timing gets this much of the budget.
LEAST_TIMING_SHARE = 0.5
NOTEWORTHY_OVERRUN = 1.25
USABLE_MEMORY = 0.7
MOST_STOCKED = 8
NO_SECOND_OPINION = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)


class Contest:
    def __init__(
        self,
        bench: Bench,
        subject: Subject,
        candidates: Sequence[Candidate],
        timing: Timing,
        progress: Progress,
    ) -> None:
        self._bench, self.subject, self._timing = bench, subject, timing
        self._report = progress
        self._forms = Forms(subject, self._progress)
        self.model = subject.describe()
        self.model.notes += notes_on_model(subject)
        self.standard: Standard | None = None
        self.entries = [self._new_entry(candidate) for candidate in candidates]
        self._started: float | None = None
        self._complete = False

    def hold(self) -> None:
        self._started = time.monotonic()
        try:
            self.standard = self._settle_standard()
        except CandidateError as error:
            for entry in self.entries:
                entry.fail(error)
        else:
            self._admit_all(self.standard)
            self._time_all(self.standard)
        self._bench.crew.dismiss_spares()
        self._complete = True
        self.model.seconds = round(self._seconds_spent(), 3)

    def rows(self) -> list[Row]:
        """What has been measured, also after an interruption."""
        rows = [entry.row for entry in self.entries]
        for entry, name in zip(self.entries, numbered([row.id for row in rows]), strict=True):
            entry.row.id = name
            entry.take_measurements(complete=self._complete)
            entry.row.notes = list(notes_on_row(entry, self._bench.survey.machine))
        if baseline := compare_rows(rows):
            self.model.baseline = baseline.id
            self.model.generations = max(len(row.generations) for row in rows)
            if self.subject.fixed.guessed:
                self.model.notes.append(self.subject.fixed.advice())
        return rows

    def _progress(self, text: str, done: float | None = None) -> None:
        self._report(f"{self.subject.name}: {text}", done)

    def _new_entry(self, candidate: Candidate, *, repaired: bool = False) -> Entry:
        target = self._bench.survey.machine.target
        row = new_row(candidate, self.subject.name, target, repaired=repaired)
        row.version = self._bench.version(candidate.runtime)
        return Entry(candidate, row)

    def _settle_standard(self) -> Standard:
        candidates = [entry.candidate for entry in self.entries]
        setter = StandardSetter(self._bench, self.subject, self._forms.truth(), candidates)
        self._progress("computing the reference")
        self._stock_for_the_check()
        with self.subject.blamed():
            standard = setter.settle()
        self.model.samples, self.model.reference = len(standard.samples), standard.label
        for used, values in zip(self.model.inputs, setter.describe_values().values(), strict=True):
            used.values = values
        return standard

    def _stock_for_the_check(self) -> None:
        """Side by side, which is quicker than one by one as each is needed."""
        readers = [owner_of(self.subject.truth.format)] * 2
        readers += (
            entry.candidate.runtime
            for entry in self.entries
            if Ways(self.subject.facts, entry.candidate.runtime.declared.formats).usable
        )
        located = [
            found for runtime in readers if runtime and (found := self._bench.locate(runtime))
        ]
        self._bench.crew.stock(located[:MOST_STOCKED])

    def _admit_all(self, standard: Standard) -> None:
        admitter = Admitter(self._bench, self.subject, self._forms, standard)
        for entry in list(self.entries):
            self._progress(f"checking {entry.candidate.text}")
            entry.admit(admitter.admit(entry.candidate))
            if self._deserves_repair(entry):
                twin = self._new_entry(entry.candidate, repaired=True)
                position = next(n for n, other in enumerate(self.entries) if other is entry)
                self.entries.insert(position + 1, twin)
                twin.admit(admitter.admit(entry.candidate, repaired=True))
        examined = [e.attempt.examination for e in self.entries if e.attempt.examination]
        agreeing = [examination for examination in examined if examination.check.verdict == "ok"]
        if not standard.seconded and all(examination.repeats_reference for examination in agreeing):
            for check in (examination.check for examination in agreeing):
                check.verdict, check.reason, check.error = "unchecked", NO_SECOND_OPINION, None

    def _deserves_repair(self, entry: Entry) -> bool:
        facts, runtime = self.subject.facts, entry.candidate.runtime
        if (
            not facts.defects
            or facts.format not in runtime.declared.formats
            or not entry.attempt.setup
        ):
            return False
        error = entry.attempt.error
        return (
            error.status != "fallback"
            if error
            else runtime.declared.formats[0] == facts.format and bool(runtime.declared.references)
        )

    def _time_all(self, standard: Standard) -> None:
        for entry in self.entries:
            attempt = entry.attempt
            if attempt.setup and attempt.loaded and attempt.examination and not attempt.error:
                entry.contender = Contender(
                    attempt.setup,
                    [attempt.setup.artifact.translate(sample) for sample in standard.samples],
                    attempt.examination.recheck,
                    attempt.loaded.call_ns / 1e9,
                )
        contenders = [entry.contender for entry in self.entries if entry.contender]
        if not contenders:
            return
        plan = self._plan(contenders)
        self._progress("timing", 0.0)
        for done in Scheduler(self._bench.crew, contenders, plan).generations():
            self._progress("timing", done)
        budget, spent = self._timing.seconds, self._seconds_spent()
        if budget and spent > NOTEWORTHY_OVERRUN * budget:
            self.model.notes.append(
                f"The check and {FEWEST_IN_A_HURRY} generations are the least that gives a result; "
                f"they took {spent:.1f} s, past --time {budget:g}."
            )

    def _plan(self, contenders: Sequence[Contender]) -> Plan:
        timing = self._timing
        usual = SECONDS_PER_CANDIDATE * len(contenders)
        # Beyond six candidates each further one adds less, or the default would grow tiresome.
        budget = timing.seconds or min(usual, max(USUAL_SECONDS, usual / 2))
        obstacle = self._obstacle_to_interleaving(contenders)
        if obstacle:
            self.model.notes.append(f"The candidates ran one at a time, since {obstacle}.")
        together = not obstacle and not timing.one_at_a_time
        programs = sum(not contender.setup.runtime.is_resident for contender in contenders)
        took_turns = together and (not programs or len(contenders) - programs > 1)
        self.model.schedule = "interleaved" if took_turns else "one-at-a-time"
        self.model.budget_seconds = None if timing.runs else budget
        return Plan(
            seconds=max(budget - self._seconds_spent(), LEAST_TIMING_SHARE * budget),
            fewest_generations=FEWEST_IN_A_HURRY if timing.seconds else FEWEST_GENERATIONS,
            runs=timing.runs,
            warmup=timing.warmup,
            together=together,
            seed=self.subject.options.seed,
            cores=self._bench.survey.fast_cores,
        )

    def _obstacle_to_interleaving(self, contenders: Sequence[Contender]) -> str | None:
        if sum(c.setup.backend.exclusive and c.setup.runtime.is_resident for c in contenders) > 1:
            return "the accelerator admits one process"
        needed = sum(entry.attempt.resident_bytes for entry in self.entries if entry.contender)
        available = self._bench.survey.available_bytes
        if len(contenders) > 1 and available and needed > USABLE_MEMORY * available:
            return "they do not fit in memory together"
        return None

    def _seconds_spent(self) -> float:
        assert self._started is not None
        return time.monotonic() - self._started - self._forms.seconds
