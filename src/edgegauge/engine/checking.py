"""The second step: for each candidate, a route and a backend that give the right outputs."""

import itertools
import time
from collections.abc import Callable, Iterable

from edgegauge.check.output_check import OutputCheck
from edgegauge.check.probe import Probe, probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.routes import ConversionRoutes, Route
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.session import Progress, silent
from edgegauge.errors import DeviceFullError
from edgegauge.formats.facts import Facts
from edgegauge.runners.failure import CandidateError, special_operator
from edgegauge.runners.pool import KeptWorker
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup, make_setup
from edgegauge.worker.adapter import Backend

NO_WEIGHTS = (
    "the file holds a graph without its weights, as MNN's benchmark models do, and MNN computes "
    "nothing for it. Convert the model from its source, or use -r mnn,program=PATH/benchmark.out"
)
NO_CROSS_CHECK = (
    "it is itself the reference, and nothing else agreed with it; "
    "pass --reference SOURCE_MODEL or --expect FILE"
)
MAX_PRESTARTED = 8
# Of the free memory. Converters and the other candidates' checks need the rest.
MAX_KEPT_MEMORY = 0.25


def check_candidates(
    job: ModelJob, reference: ReferenceData, *, repair: bool = True, keep_workers: bool = False
) -> list[CheckedCandidate]:
    """One for each candidate. With `repair`, a second follows where the file has a defect.

    `keep_workers` is for when timing comes next, whose first generation then needs no loading.
    """
    if reference.error:
        return [CheckedCandidate(each, error=reference.error) for each in job.candidates]
    timing = job.timing
    # These flags say exactly which calls a worker makes, or that it has the memory to itself.
    is_prescribed = timing.runs or timing.max_runs or timing.one_at_a_time
    keep_workers = keep_workers and not is_prescribed and timing.warmup is None
    checker, checked = CandidateChecker(job, reference, job.progress, keep_workers=keep_workers), []

    def check(candidate: Candidate, repaired: bool = False) -> CheckedCandidate:
        found = job.session.attempt(lambda: checker.check(candidate, repaired=repaired))
        return found or CheckedCandidate(candidate, repaired=repaired)

    job.session.attempt(lambda: prestart_workers(job))
    for candidate in job.candidates:
        checked.append(check(candidate))
        if repair and _deserves_repair(checked[-1], job.model.facts):
            checked.append(check(candidate, repaired=True))
    require_cross_check(reference, checked)
    return checked


def prestart_workers(job: ModelJob) -> None:
    """Side by side, which is quicker than one by one as each is needed."""
    located = (
        job.session.locate(candidate.runtime, candidate.backends[0])
        for candidate in job.candidates
        if ConversionRoutes(job.model.facts, candidate.runtime.declared.formats).usable
    )
    job.session.pool.prestart([runtime for runtime in located if runtime][:MAX_PRESTARTED])


def require_cross_check(reference: ReferenceData, checked: Iterable[CheckedCandidate]) -> None:
    """Agreement with the reference proves nothing if only the reference's own kernels agree."""
    checks = [each.output_check for each in checked if each.output_check]
    agreeing = [each for each in checks if each.check.verdict in ("ok", "inexact")]
    if not reference.confirmed and all(each.repeats_reference for each in agreeing):
        for check in (each.check for each in agreeing):
            check.verdict, check.reason, check.error = "unchecked", NO_CROSS_CHECK, None
            check.agreement = None


def _deserves_repair(checked: CheckedCandidate, facts: Facts) -> bool:
    declared, setup = checked.candidate.runtime.declared, checked.setup
    if not facts.defects or facts.format not in declared.formats:
        return False
    if not setup or setup.artifact.foreign:
        return False
    if checked.error:
        return checked.error.status != "fallback"
    return declared.formats[0] == facts.format and bool(declared.references)


class CandidateChecker:
    def __init__(
        self,
        job: ModelJob,
        reference: ReferenceData,
        progress: Progress = silent,
        after_check: Callable[[CheckedCandidate, Worker], None] = lambda checked, worker: None,
        *,
        keep_workers: bool = False,
    ) -> None:
        """`after_check` gets each worker that has been checked, before it is stopped."""
        self._session, self._model, self._conversions = job.session, job.model, job.conversions
        self._reference, self._progress, self._after_check = reference, progress, after_check
        self._keeps_workers = keep_workers

    def check(self, candidate: Candidate, *, repaired: bool = False) -> CheckedCandidate:
        """The try that worked, or else the failure that says most."""

        def refused(reason: str) -> CheckedCandidate:
            error = CandidateError("unsupported", reason)
            return CheckedCandidate(candidate, repaired=repaired, error=error)

        self._progress(f"checking {candidate.text}", None)
        runtime = self._session.locate(candidate.runtime)
        if runtime is None:
            return refused(self._why_absent(candidate.runtime))
        if self._lacks_weights(runtime):
            return refused(NO_WEIGHTS)
        own = {b: self._model.own_file(runtime.name, b.name) for b in candidate.backends}
        is_blind = runtime.program and runtime.program.ignores_weights
        if not is_blind and any(model and not model.facts.has_weights for model in own.values()):
            return refused("the file given for it has no weights, so it is not this model")
        architecture = self._session.device.machine.architecture
        backends = [
            b for b in candidate.backends if architecture in (b.architectures or architecture)
        ]
        if not backends:
            return refused(
                f"its {candidate.backends[0].name} backend does not run on {architecture}"
            )
        options = [
            (b, ConversionRoutes((own[b] or self._model).facts, runtime.formats(b)))
            for b in backends
        ]
        failed: list[CheckedCandidate] = []
        for backend, routes in options:
            for route in routes.usable:
                attempt = self._attempt(candidate, backend, route, repaired)
                if not attempt.error:
                    attempt.passed_over = failed
                    return attempt
                failed.append(attempt)
                # The backend is missing, and another file would not bring it back.
                if attempt.error.status == "fallback":
                    break
            # A wrong answer from the default backend is a finding, and must not be papered over.
            if any(attempt.output_check for attempt in failed):
                break
        if not failed:
            return refused(options[0][1].why_none())
        worst = max(failed, key=_informativeness)
        if worst.error and worst.error.status != "fallback":
            worst.install_command = options[0][1].install_command
        return worst

    def _why_absent(self, runtime: KnownRuntime) -> str:
        title, target = runtime.declared.title, self._session.connection.target
        remedy, there = (
            self._session.remedy(runtime),
            (f" on {target.name}" if target.is_remote else ""),
        )
        if not remedy:
            return f"{title} runs only in Python, and there is none{there}"
        if remedy.startswith("-r"):
            return f"{title} runs{there} only through its maker's program: add `{remedy}`"
        return f"{title} is not installed{there}: run `{remedy}`"

    def _lacks_weights(self, runtime: KnownRuntime) -> bool:
        needs_none = runtime.program and runtime.program.ignores_weights
        return not (
            self._model.facts.has_weights or self._model.gets_generated_weights or needs_none
        )

    def _attempt(
        self,
        candidate: Candidate,
        backend: Backend,
        route: Route,
        repaired: bool,
    ) -> CheckedCandidate:
        try:
            if own := self._model.own_file(candidate.runtime.name, backend.name):
                artifact = self._conversions.own(own, route)
            else:
                artifact = (
                    self._conversions.repaired(route)
                    if route or repaired
                    else self._conversions.original()
                )
        except CandidateError as error:
            labels = tuple(step.label for step in route)
            return CheckedCandidate(candidate, repaired=repaired, route=labels, error=error)
        return self.check_file(candidate, backend, artifact, route, repaired=repaired)

    def check_file(
        self,
        candidate: Candidate,
        backend: Backend,
        artifact: Artifact,
        route: Route = (),
        *,
        repaired: bool = False,
    ) -> CheckedCandidate:
        reference, runtime = self._reference, self._session.locate(candidate.runtime, backend)
        assert runtime
        cores = self._session.select_cores(candidate.cpus)
        setup = make_setup(
            runtime, backend.name, artifact, candidate.options, candidate.threads, cores
        )
        attempt = CheckedCandidate(
            candidate, self._model.name, repaired, artifact.route, route, setup
        )
        # An accelerator may admit one process, and its memory is not counted.
        is_shared = backend.device == "cpu" and not backend.exclusive
        keeps = self._keeps_workers and is_shared and runtime.is_resident
        pinned = setup.cores_in(0, self._session.device.topology.fastest) if keeps else []
        try:
            pool, announce = self._session.pool, self._announcer(candidate)
            first, started = reference.samples[0], time.monotonic()
            with probing(pool, setup, first, reference.steps, announce, pinned) as probe:
                worker, seconds = probe.worker, time.monotonic() - started
                attempt.version, attempt.loaded = worker.version, probe.loaded
                attempt.memory_bytes = worker.memory_bytes
                attempt.resident_bytes = worker.resident_bytes
                attempt.samples = reference.timed_samples
                attempt.call_seconds = probe.loaded.call_ns / 1e9
                probe.loaded.applied.cores = list(probe.loaded.cores) if candidate.cpus else []
                attempt.output_check = OutputCheck(reference, probe)
                self._after_check(attempt, worker)
                if keeps and attempt.output_check.check.verdict != "wrong":
                    attempt.kept = self._keep(probe, seconds)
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

    def _keep(self, probe: Probe, seconds: float) -> KeptWorker | None:
        worker, room = probe.worker, MAX_KEPT_MEMORY * (self._session.device.available_bytes or 0)
        assert isinstance(worker, ResidentWorker)
        is_kept = worker.resident_bytes and self._session.pool.keep(worker, room)
        return KeptWorker(worker, probe.loaded, seconds) if is_kept else None

    def _announcer(self, candidate: Candidate) -> Callable[[], None]:
        """For before each call of one attempt."""
        calls, total = itertools.count(), len(self._reference.samples)
        # With state, the call that loading makes serves no sample.
        total += self._reference.steps is not None

        def announce() -> None:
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
            and (special := special_operator(self._model.facts, error.log))
        ):
            return CandidateError("unsupported", special, error.log)
        blocking = [defect for defect in artifact.model.facts.defects if defect.blocks_loading]
        if blocking and error.stage == "load":
            return CandidateError(
                "unsupported", f"refuses the file: {blocking[0].description}", error.log
            )
        return error


def _informativeness(attempt: CheckedCandidate) -> tuple[bool, ...]:
    """Running and being wrong says more than not loading, and that more than not converting."""
    status = attempt.error and attempt.error.status
    return (
        status != "fallback",
        bool(attempt.output_check),
        bool(attempt.setup),
        status == "unsupported",
    )
