"""A model that gets an application's calls: checked on some of them, and timed on all in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from edgegauge import limits
from edgegauge.check.output_check import OutputCheck
from edgegauge.check.probe import Probe
from edgegauge.check.rules import OTHER_INPUTS
from edgegauge.convert.artifact import Artifact
from edgegauge.convert.binding import BindingError
from edgegauge.data.capture.folder import MAX_SHAPES, Capture
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.replay.program import candidate_text, candidates_like
from edgegauge.engine.runner import Workloads
from edgegauge.engine.session import TargetSession
from edgegauge.engine.tensors.captured import CapturedInputs
from edgegauge.engine.tensors.checking import CandidateChecker
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.selection import Request
from edgegauge.engine.tensors.workload import References, TensorWorkload, tensor_workloads
from edgegauge.record.replay import CapturedUse
from edgegauge.record.schema import ModelRun, Row
from edgegauge.runners.call_file import CallFile
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.worker import Worker
from edgegauge.runtimes.candidates import Candidate
from edgegauge.timing.measurement import Calls, Measurement, Replay
from edgegauge.timing.replay import ReplayPlanner
from edgegauge.timing.rounds import RoundPlanner
from edgegauge.timing.series import Series
from edgegauge.worker.adapter import Backend

# Fewer calls of one shape do not show that the application has only that shape.
MIN_CALLS_OF_ONE_SHAPE = 8


def replay_workloads(
    models: Sequence[ModelUnderTest], request: Request
) -> Workloads[TensorWorkload]:
    """Return the workloads of models that all have a capture's calls, or of which none has."""
    if not (models[0].captured and models[0].captured.script):
        return tensor_workloads(models, request)
    references: References = {}
    return lambda session: [
        ReplayWorkload(session, model, candidates_like(model, request, session), references)
        for model in models
    ]


class ReplayWorkload(TensorWorkload):
    # Whether each worker makes the calls a second time.
    repeats = False

    def __init__(
        self,
        session: TargetSession,
        model: ModelUnderTest,
        candidates: Sequence[Candidate],
        references: References,
    ) -> None:
        assert model.captured and model.captured.script
        self.captured, self.script = model.captured, model.captured.script
        # Files that take their inputs in the same form share one.
        self._call_files: dict[str, CallFile] = {}
        super().__init__(session, model, candidates, references)

    def checker(self) -> CandidateChecker:
        return ReplayChecker(self)

    def check_candidates(
        self, *, keep_workers: bool = False, repair: bool = True
    ) -> list[CheckedCandidate]:
        # A worker that was checked has met some of the shapes.
        return super().check_candidates(keep_workers=False, repair=repair)

    def planner(self, measurements: Sequence[Measurement]) -> RoundPlanner:
        return ReplayPlanner(repeats=self.repeats)

    def groups(self, passed: Sequence[CheckedCandidate]) -> list[list[CheckedCandidate]]:
        names = dict.fromkeys(each.model_name for each in passed)
        return [[each for each in passed if each.model_name == name] for name in names]

    def call_file(self, artifact: Artifact) -> CallFile:
        """Raises BindingError if the file cannot take every call."""
        key = repr([(b.target.name, b.target.dtype, b.target.quantization, b.axes, len(b.shape))
                    for b in artifact.bindings])  # fmt: skip
        if key not in self._call_files:
            with self.model.blamed():
                samples = map(artifact.translate, self.captured.replayed_samples())
                self._call_files[key] = CallFile(samples)
        return self._call_files[key]

    def describe(self, rows: Mapping[CheckedCandidate, Row]) -> ModelRun:
        run, captured, entry = super().describe(rows), self.captured, self.captured.entry
        run.captured = CapturedUse(
            source=captured.job.source if captured.job else captured.capture.folder.name,
            calls=entry.calls,
            shapes=len(entry.shapes),
            replayed_calls=self.script.timed_calls,
            candidate=candidate_text(entry.session),
            recorded_ms=entry.ns / 1e6,
        )
        run.notes += _notes_on(captured)
        for row in (row for row in rows.values() if row.check.reason):
            row.check = structs.replace(row.check, reason=_for_a_capture(row.check.reason or ""))
        if not captured.job:
            run.warnings += warnings_on_ending(captured.capture)
        return run


class ReplayChecker(CandidateChecker):
    def __init__(self, workload: ReplayWorkload) -> None:
        super().__init__(workload.session, workload.conversions, workload.reference)
        self._workload = workload

    def check_file(
        self, blank: CheckedCandidate, backend: Backend, artifact: Artifact
    ) -> CheckedCandidate:
        runtime = self._session.locate(blank.candidate.runtime, backend)
        reason = "a maker's program repeats one input, so it cannot replay an application's calls"
        if backend.slow and not (blank.candidate.named or blank.candidate.backend):
            reason = (
                f"{backend.name} has only reference kernels, on which a replay would take very "
                "long. Name it with -r to try it"
            )
        elif runtime and runtime.is_resident:
            try:
                self._workload.call_file(artifact)
                return super().check_file(blank, backend, artifact)
            except BindingError as error:
                reason = f"its file cannot take every shape of the calls: {error}"
        return replace(blank, route=artifact.route).failed(CandidateError("unsupported", reason))

    def timed_calls(self, probe: Probe, output_check: OutputCheck) -> Calls:
        artifact, script = probe.setup.artifact, self._workload.script
        first = [artifact.translate(self._reference.timed_samples[0])]

        def recheck(worker: Worker, turn: int) -> None:
            # The last call of the replay need not be among those that were checked.
            worker.set_samples(first)
            worker.infer(0)
            output_check.recheck(worker, 0)

        replay = Replay(script.stretches, self._workload.call_file(artifact))
        first_pass = Series([*script.stretches], is_in_parts=True)
        return Calls(first, probe.loaded.call_ns / 1e9, recheck, [first_pass], replay=replay)


def _for_a_capture(reason: str) -> str:
    """A replay takes no --input."""
    return reason.replace(OTHER_INPUTS, "capture a run with inputs that the model responds to")


def warnings_on_ending(capture: Capture) -> Iterator[str]:
    manifest = capture.manifest
    if manifest.ending != "finished":
        endings = {"failed": "failed", "interrupted": "was interrupted"}
        how = endings.get(manifest.ending or "", "was killed or is still running")
        yield (
            f"The captured program {how}, so {capture.folder.name} has only the calls that it had "
            "made by then."
        )


def _notes_on(captured: CapturedInputs) -> Iterator[str]:
    entry, capture, facts = captured.entry, captured.capture, captured.model.facts
    assert captured.script
    if lacking := entry.calls - entry.calls_with_values:
        size = capture.manifest.max_bytes
        limit = f"its limit of {limits.describe_bytes(size)}" if size else "its limit of size"
        yield (
            f"The capture reached {limit}, and has only the shapes and times of {lacking:,} of "
            "these calls. The others stand for them."
        )
    elif captured.script.timed_calls < entry.calls:
        yield (
            "The time is an estimate from calls all over the capture. Its interval does not "
            "include the luck of that choice. A longer --time replays more."
        )
    if len(entry.shapes) == MAX_SHAPES:
        yield f"The calls have more than {MAX_SHAPES:,} shapes. The rest were not counted."
    if entry.sessions > 1:
        yield f"The program opened this model {entry.sessions} times. A replay opens it once."
    is_open = any(facts.open_axes.values())
    if is_open and captured.call_style == "one shape" and entry.calls < MIN_CALLS_OF_ONE_SHAPE:
        yield (
            "Its few calls have one shape, so each runtime was prepared for that alone. If the "
            "application meets others, capture a run that does."
        )
