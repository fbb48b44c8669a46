"""Finds a route and a backend on which a candidate loads and gives the right outputs."""

from collections.abc import Iterator
from dataclasses import dataclass

from edgegauge.convert.artifact import Artifact
from edgegauge.convert.routes import Route, Ways
from edgegauge.jobs.bench import Bench
from edgegauge.jobs.candidates import Candidate
from edgegauge.jobs.forms import Forms
from edgegauge.jobs.subject import Subject
from edgegauge.measure.examination import Examination, Standard
from edgegauge.measure.failure import CandidateError, special_operator
from edgegauge.measure.probe import probing
from edgegauge.measure.setup import Setup, make_setup
from edgegauge.measure.worker import Loaded


@dataclass
class Attempt:
    route: tuple[str, ...] = ()
    setup: Setup | None = None
    version: str | None = None
    loaded: Loaded | None = None
    examination: Examination | None = None
    memory_bytes: int | None = None
    resident_bytes: int = 0
    error: CandidateError | None = None


@dataclass(frozen=True)
class Admission:
    # The one that worked, or else the most telling failure.
    attempt: Attempt
    # Earlier attempts, which failed.
    passed_over: list[Attempt]
    # What to type for a route that could not be tried.
    install_command: str | None = None


class Admitter:
    def __init__(self, bench: Bench, subject: Subject, forms: Forms, standard: Standard) -> None:
        self._bench, self._subject, self._forms, self._standard = bench, subject, forms, standard

    def admit(self, candidate: Candidate, *, repaired: bool = False) -> Admission:
        declared = candidate.runtime.declared
        if candidate.runtime not in self._bench.installed:
            return _refused(f"{declared.title} is not installed: run `{declared.install}`")
        ways = Ways(self._subject.facts, declared.formats)
        if not ways.usable:
            return _refused(ways.why_none())
        failed: list[Attempt] = []
        for route in ways.usable:
            for attempt in self._attempts(candidate, route, repaired):
                if not attempt.error:
                    return Admission(attempt, failed)
                failed.append(attempt)
            # The backend is missing, and another file would not bring it back.
            if failed[-1].error and failed[-1].error.status == "fallback":
                return Admission(failed[-1], [])
        return Admission(max(failed, key=_how_telling), [], ways.install_command)

    def _attempts(self, candidate: Candidate, route: Route, repaired: bool) -> Iterator[Attempt]:
        try:
            artifact = self._forms.repaired(route) if route or repaired else self._forms.original()
        except CandidateError as error:
            yield Attempt(tuple(step.label for step in route), error=error)
            return
        for backend in candidate.backends:
            attempt = self._attempt(candidate, backend, artifact)
            yield attempt
            # A wrong answer from the default backend is a finding, and must not be papered over.
            if attempt.examination:
                return

    def _attempt(self, candidate: Candidate, backend: str, artifact: Artifact) -> Attempt:
        standard = self._standard
        setup = make_setup(
            candidate.runtime, backend, artifact, candidate.options, candidate.threads
        )
        attempt = Attempt(artifact.route, setup)
        try:
            with probing(self._bench.crew, setup, standard.samples[0], standard.steps) as probe:
                worker = probe.worker
                attempt.version, attempt.loaded = worker.version, probe.loaded
                attempt.memory_bytes, attempt.resident_bytes = (
                    worker.memory_bytes,
                    worker.resident_bytes,
                )
                attempt.examination = Examination(standard, probe)
        except CandidateError as error:
            attempt.error = self._blame_model(error, artifact)
            return attempt
        if attempt.examination.check.verdict == "wrong":
            attempt.error = CandidateError("wrong", attempt.examination.check.reason or "")
        return attempt

    def _blame_model(self, error: CandidateError, artifact: Artifact) -> CandidateError:
        # Converters pass an operator that they do not know on, under another name.
        if (
            artifact.converted
            and error.status == "failed"
            and (special := special_operator(self._subject.facts, error.log))
        ):
            return CandidateError("unsupported", special, error.log)
        blocking = [defect for defect in artifact.model.facts.defects if defect.blocks_loading]
        if blocking and error.stage == "load":
            return CandidateError(
                "unsupported", f"refuses the file: {blocking[0].description}", error.log
            )
        return error


def _refused(reason: str) -> Admission:
    return Admission(Attempt(error=CandidateError("unsupported", reason)), [])


def _how_telling(attempt: Attempt) -> tuple[bool, ...]:
    """Running and being wrong says more than not loading, and that more than not converting."""
    status = attempt.error and attempt.error.status
    return (
        status != "fallback",
        bool(attempt.examination),
        bool(attempt.setup),
        status == "unsupported",
    )
