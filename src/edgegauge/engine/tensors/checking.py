"""The second step: for each candidate, a route and a backend that give the right outputs."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from edgegauge import limits
from edgegauge.check.output_check import OutputCheck, collect_outputs
from edgegauge.check.probe import Probe, probing
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.spool import mapped
from edgegauge.check.streams import OwnStream, run_on_own_state
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.edits import fix_shapes
from edgegauge.convert.routes import ConversionRoutes, Route
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.session import Progress, TargetSession, silent
from edgegauge.engine.tensors.conversions import ConversionCache
from edgegauge.engine.tensors.full_noise import with_full_noise
from edgegauge.errors import DeviceFullError
from edgegauge.formats.facts import Facts
from edgegauge.formats.registry import format_named
from edgegauge.runners.failure import CandidateError, ModelDeclinedError, special_operator
from edgegauge.runners.pool import KeptWorker
from edgegauge.runners.resident_worker import ResidentWorker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup, make_setup
from edgegauge.timing.measurement import Calls
from edgegauge.worker.adapter import Backend

NO_WEIGHTS = (
    "the file holds a graph without its weights, as MNN's benchmark models do, and MNN computes "
    "nothing for it. Convert the model from its source, or use -r mnn,program=PATH/benchmark.out"
)
ONLY_CHECKED = "the device is emulated on the CPU, so it has no time. `run` and `eval` check it"
MAX_PRESTARTED = 12
# Room for a worker that has only imported its runtime, and for what it will load.
SPARE_BYTES = 256 * limits.MIB
# Of the free memory. Converters and the other candidates' checks need the rest.
MAX_KEPT_MEMORY = 0.25


def with_cross_check(
    reference: ReferenceData, checked: Sequence[CheckedCandidate]
) -> list[CheckedCandidate]:
    """Mark the rows unchecked if only the reference's own kernels agree with the reference."""
    agreeing = [each for each in checked if each.check.verdict in ("ok", "inexact")]
    outputs = (each.output_check for each in agreeing if each.output_check)
    if reference.confirmed or not all(each.repeats_reference for each in outputs):
        return list(checked)
    return [
        replace(each, evidence=replace(each.evidence, is_cross_checked=False))
        if each.evidence and each in agreeing
        else each
        for each in checked
    ]


class CandidateChecker:
    def __init__(
        self, session: TargetSession, conversions: ConversionCache, reference: ReferenceData
    ) -> None:
        self._session, self._conversions, self._reference = session, conversions, reference
        self._model = conversions.model
        self.progress: Progress = silent
        self.keeps_workers, self.takes_untimed = False, True
        # Gets each worker that has been checked, before it is stopped.
        self.after_check: Callable[[Probe], None] = lambda probe: None

    def convert_ahead(self, candidates: Sequence[Candidate]) -> None:
        """Make the file that each will try first, side by side, while nothing is being timed."""
        self._conversions.prepare([route for _, route in self._first_tries(candidates)])

    def prestart(self, candidates: Sequence[Candidate], sets: int = 1) -> None:
        """Start workers side by side, which is quicker than one by one: `sets` for each."""
        runtimes = [runtime for runtime, _ in self._first_tries(candidates)][:MAX_PRESTARTED]
        has_room = (self._session.device.available_bytes or 0) > sets * len(runtimes) * SPARE_BYTES
        self._session.pool.prestart(runtimes * (sets if has_room else 1))

    def _first_tries(self, candidates: Sequence[Candidate]) -> Iterator[tuple[KnownRuntime, Route]]:
        """Yield the runtime and the route from the user's model, of each that has both."""
        model, architecture = self._model, self._session.device.machine.architecture
        for candidate in (
            candidates if model.facts.has_weights or model.gets_generated_weights else ()
        ):
            backend = candidate.backends[0]
            runtime = self._session.locate(candidate.runtime, backend)
            if not runtime or architecture not in (backend.architectures or architecture):
                continue
            if model.own_file(runtime.name, backend.name):
                yield runtime, ()
                continue
            routes = ConversionRoutes(model.facts, runtime.formats(backend), model.shape_count)
            yield from ((runtime, route) for route in routes.usable[:1])

    def check(self, candidate: Candidate, *, repaired: bool = False) -> CheckedCandidate:
        """Return the try that worked, or else the failure that says most."""
        blank = CheckedCandidate(candidate, self._model.name, repaired)

        def refused(reason: str) -> CheckedCandidate:
            return blank.failed(CandidateError("unsupported", reason))

        self.progress(f"checking {candidate.text}", None)
        runtime = self._session.locate(candidate.runtime)
        if runtime is None:
            return refused(self._why_absent(candidate.runtime))
        model = self._model
        own = {b: model.own_file(runtime.name, b.name) for b in candidate.backends}
        if not (runtime.program and runtime.program.ignores_weights):
            if not (model.facts.has_weights or model.gets_generated_weights):
                return refused(NO_WEIGHTS)
            if any(file and not file.facts.has_weights for file in own.values()):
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
            (b, ConversionRoutes((own[b] or model).facts, runtime.formats(b), model.shape_count))
            for b in backends
        ]
        failed: list[CheckedCandidate] = []
        for backend, routes in options:
            for route in routes.usable:
                attempt = self._attempt(blank, backend, route)
                if not attempt.error:
                    return replace(attempt, passed_over=failed)
                failed.append(attempt)
                # The backend is missing, and another file would not bring it back.
                if attempt.error.status == "fallback":
                    break
            # A wrong answer from the default backend is a finding, and must not be papered over.
            if any(attempt.output_check for attempt in failed):
                break
        if not failed:
            return refused(options[0][1].why_none())
        worst, command = max(failed, key=_informativeness), options[0][1].install_command
        if command and worst.error and worst.error.status != "fallback":
            return replace(worst, advice=(*worst.advice, f"For another route, run `{command}`"))
        return worst

    def deserves_repair(self, checked: CheckedCandidate) -> bool:
        declared, facts = checked.candidate.runtime.declared, self._model.facts
        setup, error = checked.setup, checked.error
        if facts.format not in declared.formats or not setup or setup.artifact.foreign:
            return False
        if error and error.status == "fallback":
            # Only what is there and declined the nodes may take them at fixed sizes.
            return isinstance(error, ModelDeclinedError) and self._fixes_shapes(setup.backend)
        if self._fixes_shapes(setup.backend):
            return True
        is_own = declared.formats[0] == facts.format and bool(declared.references or declared.web)
        return bool(facts.defects) and (bool(error) or is_own)

    def _fixes_shapes(self, backend: Backend, facts: Facts | None = None) -> bool:
        facts = facts or self._model.facts
        sizes = (size for tensor in facts.inputs for size in tensor.shape or [None])
        is_open = not all(isinstance(size, int) for size in sizes)
        can_fix = bool(format_named(facts.format).fix_shapes) and self._model.shape_count == 1
        return backend.needs_fixed_shapes and is_open and can_fix

    def _why_absent(self, runtime: KnownRuntime) -> str:
        title, target = runtime.declared.title, self._session.connection.target
        if runtime.script:
            return f"{title} runs only in a browser: add `--target browser`"
        if target.is_page:
            names = " and ".join(each.name for each in self._session.runtimes)
            return f"{title} does not run in a browser, which has {names}"
        remedy = self._session.remedy(runtime)
        there = f" on {target.name}" if target.is_remote else ""
        if not remedy:
            return f"{title} runs only in Python, and there is none{there}"
        if remedy.startswith("-r"):
            return f"{title} runs{there} only through its maker's program: add `{remedy}`"
        return f"{title} is not installed{there}: run `{remedy}`"

    def _attempt(self, blank: CheckedCandidate, backend: Backend, route: Route) -> CheckedCandidate:
        try:
            if own := self._model.own_file(blank.candidate.runtime.name, backend.name):
                artifact = self._conversions.own(own, route)
            elif blank.repaired and self._fixes_shapes(backend):
                route = (fix_shapes(self._model.facts.format), *route)
                artifact = self._conversions.repaired(route)
            elif route or blank.repaired:
                artifact = self._conversions.repaired(route)
                # A file that is made for this backend anyway needs no row with open sizes.
                if self._fixes_shapes(backend, artifact.model.facts):
                    route = (*route, fix_shapes(artifact.model.facts.format))
                    artifact = self._conversions.repaired(route)
            else:
                artifact = self._conversions.original()
        except CandidateError as error:
            return replace(blank, route=tuple(step.label for step in route), failure=error)
        return self.check_file(replace(blank, steps=route), backend, artifact)

    def check_file(
        self, blank: CheckedCandidate, backend: Backend, artifact: Artifact
    ) -> CheckedCandidate:
        session, reference, candidate = self._session, self._reference, blank.candidate
        runtime = session.locate(candidate.runtime, backend)
        cores = session.select_cores(candidate.cpus)
        assert runtime
        setup = make_setup(
            runtime, backend.name, artifact, candidate.options, candidate.threads, cores
        )
        checked = replace(blank, route=artifact.route, setup=setup)
        # An accelerator may admit one process, and its memory is not counted.
        is_shared = backend.device == "cpu" and not backend.exclusive
        keeps = self.keeps_workers and is_shared and runtime.is_resident
        pinned = setup.cores_in(0, session.device.topology.fastest) if keeps else []
        first, announce = reference.samples[0], self._announcer(candidate)
        try:
            started = time.monotonic()
            with probing(session.pool, setup, first, reference.steps, announce, pinned) as probe:
                worker, seconds = probe.worker, time.monotonic() - started
                probe.loaded.applied.cores = list(probe.loaded.cores) if candidate.cpus else []
                checked = replace(
                    checked,
                    version=worker.version,
                    loaded=probe.loaded,
                    memory_bytes=worker.memory_bytes,
                    resident_bytes=worker.resident_bytes,
                )
                checked = self._with_outputs(checked, probe)
                if probe.loaded.compiled and not checked.error:
                    checked = replace(
                        checked, compiled=session.connection.store.fetch(probe.loaded.compiled)
                    )
                self.after_check(probe)
                if keeps and checked.passed and worker.resident_bytes:
                    assert isinstance(worker, ResidentWorker)
                    room = MAX_KEPT_MEMORY * (session.device.available_bytes or 0)
                    session.pool.keep(KeptWorker(worker, setup, probe.loaded, seconds), room)
        except CandidateError as error:
            return replace(checked, failure=self._blame_model(error, artifact))
        except DeviceFullError as error:
            return replace(checked, failure=CandidateError("failed", str(error)))
        if checked.is_checked_only and not (checked.error or self.takes_untimed):
            return replace(checked, failure=CandidateError("unsupported", ONLY_CHECKED))
        return replace(checked, advice=self._likely_causes(setup)) if checked.error else checked

    def _with_outputs(self, checked: CheckedCandidate, probe: Probe) -> CheckedCandidate:
        outputs = collect_outputs(self._reference, probe)
        output_check = OutputCheck(self._reference, outputs)
        if output_check.needs_full_noise:
            output_check = OutputCheck(self._reference_with_full_noise, outputs)
        return replace(
            checked,
            output_check=output_check,
            evidence=output_check.evidence,
            calls=self.timed_calls(probe, output_check),
            stream=self._own_stream(probe, output_check),
        )

    def timed_calls(self, probe: Probe, output_check: OutputCheck) -> Calls:
        samples = mapped(probe.setup.artifact.translate, self._reference.timed_samples)
        return Calls(samples, probe.loaded.call_ns / 1e9, output_check.recheck)

    def _own_stream(self, probe: Probe, output_check: OutputCheck) -> OwnStream | None:
        reference = self._reference
        if not reference.stream or not output_check.matches or probe.worker.why_no_outputs:
            return None
        if not probe.setup.runtime.is_resident and reference.stream.frames[limits.USER_SAMPLES :]:
            return OwnStream((), "its own state was not fed back, since each call starts a program")
        return run_on_own_state(
            probe, reference.stream, output_check.matches, reference.names, output_check.arithmetic
        )

    @cached_property
    def _reference_with_full_noise(self) -> ReferenceData:
        return with_full_noise(self._reference, self._model, self._session, self.progress)

    def _announcer(self, candidate: Candidate) -> Callable[[], None]:
        """Return what reports the progress before each call of one attempt."""
        calls, total = itertools.count(), len(self._reference.samples)
        # With state, the call that loading makes serves no sample.
        total += self._reference.steps is not None

        def announce() -> None:
            self.progress(f"checking {candidate.text}", min(1.0, next(calls) / total))

        return announce

    def _likely_causes(self, setup: Setup) -> tuple[str, ...]:
        advice = setup.runtime.declared.overflow_advice
        overflows = self._session.device.machine.overflows_int8 and setup.backend.device == "cpu"
        if advice and overflows and setup.artifact.model.facts.arithmetic == "int8":
            cause = "Its int8 kernels can overflow on this x86 processor, which lacks VNNI"
            return (f"{cause}; {advice}",)
        return ()

    def _blame_model(self, error: CandidateError, artifact: Artifact) -> CandidateError:
        # Converters pass an operator that they do not know on, under another name.
        is_suspect = artifact.converted and error.status == "failed"
        if is_suspect and (special := special_operator(self._model.facts, error.log)):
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
