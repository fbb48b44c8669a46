"""Finds a route and a backend on which a candidate loads and gives the right outputs."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgegauge.check.output_check import OutputCheck
from edgegauge.check.probe import probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.routes import ConversionRoutes, Route
from edgegauge.engine.conversions import ConversionCache
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.session import Progress, TargetSession
from edgegauge.errors import DeviceFullError
from edgegauge.runners.failure import CandidateError, special_operator
from edgegauge.runners.worker import Loaded, Worker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup, make_setup
from edgegauge.worker.adapter import Backend

NO_WEIGHTS = (
    "the file holds a graph without its weights, as MNN's benchmark models do, and MNN computes "
    "nothing for it. Convert the model from its source, or use -r mnn,program=PATH/benchmark.out"
)


@dataclass
class Attempt:
    route: tuple[str, ...] = ()
    setup: Setup | None = None
    version: str | None = None
    loaded: Loaded | None = None
    output_check: OutputCheck | None = None
    memory_bytes: int | None = None
    resident_bytes: int = 0
    error: CandidateError | None = None
    # The conversions within `route`.
    steps: Route = ()
    built_backends: Sequence[str] = ()


@dataclass(frozen=True)
class Admission:
    # The one that worked, or else the most telling failure.
    attempt: Attempt
    # Earlier attempts, which failed.
    passed_over: list[Attempt]
    # What to type for a route that could not be tried.
    install_command: str | None = None


class Admitter:
    def __init__(
        self,
        session: TargetSession,
        subject: ModelUnderTest,
        conversions: ConversionCache,
        reference: ReferenceData,
        progress: Progress | None = None,
    ) -> None:
        self._progress = progress
        self._session, self._subject, self._conversions, self._reference = (
            session,
            subject,
            conversions,
            reference,
        )
        # Gets each worker that has been checked, before it is dismissed.
        self.after_check: Callable[[Attempt, Worker], None] = lambda attempt, worker: None

    def admit(self, candidate: Candidate, *, repaired: bool = False) -> Admission:
        runtime = self._session.locate(candidate.runtime)
        if runtime is None:
            return _refused(self._why_absent(candidate.runtime))
        if self._lacks_weights(runtime):
            return _refused(NO_WEIGHTS)
        own = {b: self._subject.own_file(runtime.name, b.name) for b in candidate.backends}
        is_blind = runtime.program and runtime.program.ignores_weights
        if not is_blind and any(model and not model.facts.has_weights for model in own.values()):
            return _refused("the file given for it has no weights, so it is not this model")
        architecture = self._session.device.machine.architecture
        backends = [
            b for b in candidate.backends if architecture in (b.architectures or architecture)
        ]
        if not backends:
            return _refused(
                f"its {candidate.backends[0].name} backend does not run on {architecture}"
            )
        options = [
            (b, ConversionRoutes((own[b] or self._subject).facts, runtime.formats(b)))
            for b in backends
        ]
        failed: list[Attempt] = []
        for backend, routes in options:
            for route in routes.usable:
                attempt = self._attempt(candidate, backend, route, repaired)
                if not attempt.error:
                    return Admission(attempt, failed)
                failed.append(attempt)
                # The backend is missing, and another file would not bring it back.
                if attempt.error.status == "fallback":
                    break
            # A wrong answer from the default backend is a finding, and must not be papered over.
            if any(attempt.output_check for attempt in failed):
                break
        if not failed:
            return _refused(options[0][1].why_none())
        worst = max(failed, key=_how_telling)
        is_fallback = worst.error and worst.error.status == "fallback"
        return Admission(worst, [], None if is_fallback else options[0][1].install_command)

    def _why_absent(self, runtime: KnownRuntime) -> str:
        title, target = runtime.declared.title, self._session.connection.target
        remedy, there = self._session.remedy(runtime), f" on {target.name}" * target.is_remote
        if not remedy:
            return f"{title} runs only in Python, and there is none{there}"
        if remedy.startswith("-r"):
            return f"{title} runs{there} only through its maker's program: add `{remedy}`"
        return f"{title} is not installed{there}: run `{remedy}`"

    def _lacks_weights(self, runtime: KnownRuntime) -> bool:
        facts = self._subject.facts
        makes_them = facts.format == "ncnn" or (runtime.program and runtime.program.ignores_weights)
        return not facts.has_weights and not makes_them

    def _attempt(
        self,
        candidate: Candidate,
        backend: Backend,
        route: Route,
        repaired: bool,
    ) -> Attempt:
        try:
            if own := self._subject.own_file(candidate.runtime.name, backend.name):
                artifact = self._conversions.own(own, route)
            else:
                artifact = (
                    self._conversions.repaired(route)
                    if route or repaired
                    else self._conversions.original()
                )
        except CandidateError as error:
            return Attempt(tuple(step.label for step in route), error=error)
        reference, runtime = self._reference, self._session.locate(candidate.runtime, backend)
        assert runtime
        cores = self._session.select_cores(candidate.cpus)
        setup = make_setup(
            runtime, backend.name, artifact, candidate.options, candidate.threads, cores
        )
        attempt = Attempt(artifact.route, setup, steps=route)
        try:
            pool, announce = self._session.pool, self._announcer(candidate)
            with probing(pool, setup, reference.samples[0], reference.steps, announce) as probe:
                worker = probe.worker
                attempt.version, attempt.loaded = worker.version, probe.loaded
                attempt.memory_bytes, attempt.resident_bytes = (
                    worker.memory_bytes,
                    worker.resident_bytes,
                )
                attempt.output_check = OutputCheck(reference, probe)
                attempt.built_backends = worker.backends
                self.after_check(attempt, worker)
        except CandidateError as error:
            attempt.error = self._blame_model(error, artifact)
            return attempt
        except DeviceFullError as error:
            attempt.error = CandidateError("failed", str(error))
            return attempt
        if attempt.output_check.check.verdict == "wrong":
            reason = f"{attempt.output_check.check.reason}{self._likely_cause(setup)}"
            attempt.error = CandidateError("wrong", reason)
        return attempt

    def _announcer(self, candidate: Candidate) -> Callable[[], None]:
        """For before each call of one attempt."""
        calls, total = itertools.count(), len(self._reference.samples)
        # With state, the call that loading makes serves no sample.
        total += self._reference.steps is not None

        def announce() -> None:
            if self._progress:
                self._progress(f"checking {candidate.text}", min(1.0, next(calls) / total))

        return announce

    def _likely_cause(self, setup: Setup) -> str:
        features = self._session.device.machine.features
        advice = setup.runtime.declared.overflow_advice
        overflows = "avx2" in features and not any("vnni" in name for name in features)
        if advice and overflows and setup.artifact.model.facts.arithmetic == "int8":
            return (
                f". Its int8 kernels can overflow on this x86 processor, which lacks VNNI; {advice}"
            )
        return ""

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
        bool(attempt.output_check),
        bool(attempt.setup),
        status == "unsupported",
    )
