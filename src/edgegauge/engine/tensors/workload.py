"""The usual workload: a model that is called on samples of tensors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Self

from edgegauge.check.reference_data import ReferenceData
from edgegauge.data.branches import describe_branches
from edgegauge.engine.budget import MIN_GENERATIONS_WITH_TIME
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.rows import ModelResult
from edgegauge.engine.runner import Workloads
from edgegauge.engine.session import TargetSession, host_session
from edgegauge.engine.tensors.checking import CandidateChecker, with_cross_check
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.input_warnings import warnings_on_inputs
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.reference.search import ReferenceSearch
from edgegauge.engine.tensors.row_file import describe_file
from edgegauge.engine.tensors.selection import Request
from edgegauge.engine.tensors.usage import describe_usage
from edgegauge.engine.workload import Workload
from edgegauge.record.check import OutputChange
from edgegauge.record.schema import ModelRun, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate

FAILURES = ("wrong", "fallback", "unsupported", "failed")
References = dict[ModelUnderTest, ReferenceData]


def tensor_workloads(
    models: Sequence[ModelUnderTest], request: Request
) -> Workloads["TensorWorkload"]:
    # All the targets are held to one reference.
    references: References = {}
    return lambda session: [
        TensorWorkload(session, model, request.candidates(session, model.source.model), references)
        for model in models
    ]


class TensorWorkload(Workload):
    def __init__(
        self,
        session: TargetSession,
        model: ModelUnderTest,
        candidates: Sequence[Candidate] = (),
        references: References | None = None,
    ) -> None:
        """Raises InputError for cores or libraries that the target cannot have."""
        self.model, self.seed, self.sweep = model, model.options.seed, model.sweep
        self.conversions = ConversionCache(model, self.progress, session.host_lock)
        # It has no samples if the model cannot run at all, or the session has been stopped.
        self.reference = ReferenceData([])
        self._references = {} if references is None else references
        self._like: TensorWorkload | None = None
        super().__init__(session, model.name, candidates)
        for candidate in candidates:
            session.locate(candidate.runtime)
            session.select_cores(candidate.cpus)

    def compute_reference(self, like: Self | None = None) -> None:
        self._like = like
        self.restart_clock()
        try:
            self.reference = self.session.attempt(self.find_reference) or self.reference
        except CandidateError as error:
            self.reference = ReferenceData([], error=error)
        if self.session.connection.target.is_remote:
            # The budget is the device's, and this was the host's work.
            self.restart_clock()

    def find_reference(self) -> ReferenceData:
        """Raises CandidateError if the outputs are too large, or guessed shapes do not work."""
        model, artifact = self.model, self.conversions.reference_file()
        like = self._like.reference if self._like and self._like.reference.samples else None
        self.progress("computing the reference")
        with self.session.host_lock:
            if model not in self._references:
                with host_session(self.session) as host, model.blamed():
                    search = ReferenceSearch(self, model, host, artifact, like)
                    self._references[model] = search.find()
            return self._references[model]

    def checker(self) -> CandidateChecker:
        checker = CandidateChecker(self.session, self.conversions, self.reference)
        checker.takes_untimed = self.takes_untimed
        return checker

    def check_candidates(
        self, *, keep_workers: bool = False, repair: bool = True
    ) -> list[CheckedCandidate]:
        """With `repair`, a second row follows a candidate where the file has a defect."""
        session, timing, error = self.session, self.timing, self.reference.error
        if error:
            return [CheckedCandidate(each, self.name, failure=error) for each in self.candidates]
        checker, checked = self.checker(), []
        # These flags say exactly which calls a worker makes, or that it has the memory to itself.
        is_prescribed = timing.runs or timing.max_runs or timing.one_at_a_time
        checker.keeps_workers = keep_workers and not is_prescribed and timing.warmup is None
        checker.progress = self.progress

        def check(candidate: Candidate, repaired: bool = False) -> CheckedCandidate:
            found = session.attempt(partial(checker.check, candidate, repaired=repaired))
            return found or CheckedCandidate(candidate, self.name, repaired)

        session.attempt(partial(checker.convert_ahead, self.candidates))
        # Every row plays these generations. One runtime that is slow to import would leave the
        # other cores idle in each.
        sets = MIN_GENERATIONS_WITH_TIME if checker.keeps_workers else 1
        session.attempt(partial(checker.prestart, self.candidates, sets))
        for candidate in self.candidates:
            checked.append(check(candidate))
            if repair and checker.deserves_repair(checked[-1]):
                checked.append(check(candidate, repaired=True))
        return with_cross_check(self.reference, checked)

    def output_change(
        self, ours: CheckedCandidate, baseline: CheckedCandidate
    ) -> OutputChange | None:
        if not ours.output_check or not baseline.output_check or ours.error or baseline.error:
            return None
        if not self.reference.shares_inputs:
            return OutputChange(changed=True, reason="it takes other inputs")
        return ours.output_check.change_from(baseline.output_check)

    def describe(self, rows: Mapping[CheckedCandidate, Row]) -> ModelRun:
        self.model.source.model.require_unchanged()
        run, reference = self.model.describe(), self.reference
        run.contract = reference.contract or run.contract
        run.notes += (*_notes_on(self.model), *reference.notes)
        if reference.samples:
            run.samples, run.reference = len(reference.samples), reference.label
            for used, text in zip(run.inputs, reference.values, strict=True):
                used.values = text
        for checked, row in rows.items():
            row.notes += filter(None, [checked.stream and checked.stream.note])
            row.file = None if row.status in FAILURES else describe_file(self.model, checked)
        if not any(each.named for each in self.candidates) and self.reports_untried:
            tried = {each.backends[0].device.upper() for each in self.candidates}
            run.untried = [e for e in self.session.device.machine.accelerators if e not in tried]
        if any(row.file for row in rows.values()):
            run.usage = describe_usage(self.model, reference, run.contract or self.model.contract)
        if timed := {checked: row for checked, row in rows.items() if row.generations}:
            self._add_notes_on_inputs(run, timed)
        return run

    def _add_notes_on_inputs(self, run: ModelRun, timed: Mapping[CheckedCandidate, Row]) -> None:
        model, reference = self.model, self.reference
        if self._like and not reference.shares_inputs:
            run.notes.append(
                f"It takes other inputs than {self._like.name}, so the two were not timed on the "
                "same values."
            )
        if model.fixed.guessed:
            run.notes.append(model.fixed.advice())
        if model.options.has_data or model.captured:
            return
        generated, first = model.generated_inputs, next(iter(timed)).output_check
        if note := describe_branches(generated, reference.samples[0], reference.branches):
            for row in timed.values():
                row.notes.append(note)
        assert first
        sizes = first.sizes[: len(reference.timed_samples)]
        run.warnings += warnings_on_inputs(generated, sizes, [*timed.values()])

    def _clock(self) -> float:
        return super()._clock() - self.conversions.seconds


TensorResult = ModelResult[TensorWorkload]


def _notes_on(model: ModelUnderTest) -> Iterator[str]:
    if model.source.untrained:
        yield "This model is untrained: its times are real, and its outputs mean nothing."
    if model.gets_generated_weights:
        suffix = model.source.model.format.weights_suffix
        yield f"There is no {suffix} file beside the graph, so it runs with generated weights."
    if model.facts.stateful and model.supplied and model.user_samples[1:]:
        yield "The model keeps its state inside, and that is reset before each of your samples."
    if "CIRCULAR_BUFFER" in model.facts.operators:
        yield "This model streams, so a call here is all the invocations that give one result."
    for defect in model.facts.defects:
        yield f'Export defect: {defect.description}. Rows marked "repaired" use a repaired copy.'
    if len(model.facts.signatures) > 1 and not model.options.signature:
        names = ", ".join(model.facts.signatures)
        yield f"The model has the signatures {names}. Choose with --signature."
