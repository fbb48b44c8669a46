"""What checking one candidate found. It never changes: a later step makes a copy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from edgegauge.check.output_check import OutputCheck
from edgegauge.check.streams import OwnStream
from edgegauge.check.verdict import Evidence, NotRepeatedError, decide
from edgegauge.convert.routes import Route
from edgegauge.data.capture.script import TURNS
from edgegauge.engine.session import TargetSession
from edgegauge.record.check import Check
from edgegauge.record.replay import RepeatedPass, Replayed
from edgegauge.record.schema import Asked, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runners.worker import Loaded
from edgegauge.runtimes.candidates import Candidate
from edgegauge.runtimes.setup import Setup
from edgegauge.timing.measurement import Calls, Measurement


@dataclass(frozen=True, eq=False)
class CheckedCandidate:
    """With neither evidence nor a failure, the session was stopped before its turn."""

    candidate: Candidate
    model_name: str
    repaired: bool = False
    # Tells apart the rows of one candidate, e.g. "static-int8" or "4-bit".
    variant: str | None = None
    # The labels of all that was done to the file, and the conversions among that.
    route: tuple[str, ...] = ()
    steps: Route = ()
    setup: Setup | None = None
    version: str | None = None
    loaded: Loaded | None = None
    memory_bytes: int | None = None
    resident_bytes: int = 0
    # The output tensors, and what is known about whether they are right.
    output_check: OutputCheck | None = None
    evidence: Evidence | None = None
    calls: Calls | None = None
    stream: OwnStream | None = None
    # The model as the backend compiled it for the device.
    compiled: Path | None = None
    # Why it gets no time, whatever its outputs are.
    failure: CandidateError | None = None
    # Sentences that follow the reason of its error.
    advice: tuple[str, ...] = ()
    # Earlier tries on other routes or backends, which failed.
    passed_over: Sequence["CheckedCandidate"] = ()

    @property
    def label(self) -> str:
        parts = (self.candidate.text, "repaired" if self.repaired else None, self.variant)
        return " ".join(filter(None, parts))

    @property
    def is_named(self) -> bool:
        return self.candidate.named and not self.repaired

    @cached_property
    def check(self) -> Check:
        return decide(self.evidence) if self.evidence else Check()

    @cached_property
    def error(self) -> CandidateError | None:
        if self.failure or self.check.verdict != "wrong":
            return self.failure
        return CandidateError("wrong", self.check.reason or "")

    @property
    def reason(self) -> str:
        return ". ".join([self.error.reason, *self.advice]) if self.error else ""

    @property
    def is_right(self) -> bool:
        return bool(self.calls) and not self.error

    @property
    def passed(self) -> bool:
        """Whether it may be timed."""
        return self.is_right and not self.is_checked_only

    @property
    def is_checked_only(self) -> bool:
        return bool(self.loaded and self.loaded.applied.checked_only)

    @property
    def file_bytes(self) -> int:
        return self.setup.artifact.model.bytes if self.setup else 0

    @property
    def call_seconds(self) -> float:
        return self.calls.seconds if self.calls else 0.0

    def failed(self, error: CandidateError) -> Self:
        """Return a copy with that error. An earlier error stays."""
        if self.error:
            return self
        if error.status != "wrong" or not self.evidence:
            return replace(self, failure=error)
        if isinstance(error, NotRepeatedError):
            return replace(self, evidence=replace(self.evidence, mismatch=error.mismatch))
        return replace(self, evidence=replace(self.evidence, fault=error.reason))

    def new_measurement(self, session: TargetSession) -> Measurement:
        assert self.setup and self.calls
        calls = replace(self.calls, samples=list(self.calls.samples))
        return Measurement(self.setup, calls, kept=session.pool.kept_for(self.setup))

    def new_row(self, session: TargetSession) -> Row:
        """Return its row, with what the check found and no times."""
        candidate = self.candidate
        row = Row(
            id=f"{self.model_name}/{self.label}",
            model=self.model_name,
            target=session.connection.target.name,
            runtime=candidate.runtime.name,
            version=self.version or session.version(candidate.runtime),
            candidate=candidate.text,
            named=self.is_named,
            repaired=self.repaired,
            route=list(self.route),
            asked=Asked(
                backend=candidate.backend,
                threads=candidate.threads or "auto",
                cpus=candidate.cpus,
                options=candidate.all_options,
            ),
            check=self.check,
            reason=self.reason or "stopped before it was fully measured",
        )
        if setup := self.setup:
            row.arithmetic, row.worker = setup.artifact.model.facts.arithmetic, setup.runtime.kind
            row.file_bytes = self.file_bytes
            row.context = setup.runtime.program.context if setup.runtime.program else "shell"
            row.context = "page" if setup.runtime.script else row.context
            row.libraries = setup.runtime.library.hashes() if setup.runtime.library else {}
        if self.loaded:
            row.applied, row.program = self.loaded.applied, self.loaded.program
        if self.calls and self.calls.replay:
            turns = [*self.calls.replay.stretches]
            repeated = RepeatedPass(inputs=[TURNS + number for number in turns])
            row.replay = Replayed(inputs=turns, repeated=repeated)
        if self.error:
            row.status, row.log = self.error.status, self.error.log or None
        return row
