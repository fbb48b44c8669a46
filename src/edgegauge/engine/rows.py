"""A row while it is being measured, and how what is learnt of it gets written into it."""

from dataclasses import dataclass

from edgegauge.check.reference_data import ReferenceData
from edgegauge.engine.checking import Admission, Attempt
from edgegauge.engine.summary import summarize_paced, summarize_row, summarize_sustained
from edgegauge.record.schema import Asked, Row
from edgegauge.runners.failure import CandidateError
from edgegauge.runtimes.candidates import Candidate
from edgegauge.timing.measurement import Measurement


@dataclass
class Entry:
    candidate: Candidate
    row: Row
    admission: Admission | None = None
    measurement: Measurement | None = None

    @property
    def attempt(self) -> Attempt:
        return self.admission.attempt if self.admission else Attempt()

    def fail(self, error: CandidateError) -> None:
        self.row.status, self.row.reason, self.row.log = (
            error.status,
            error.reason,
            error.log or None,
        )

    def admit(self, admission: Admission) -> None:
        self.admission, attempt, row = admission, admission.attempt, self.row
        row.route, row.version = list(attempt.route), attempt.version or row.version
        if attempt.setup:
            row.arithmetic = attempt.setup.artifact.model.facts.arithmetic
            program = attempt.setup.runtime.program
            row.worker, row.context = (
                attempt.setup.runtime.kind,
                program.context if program else "shell",
            )
        if attempt.loaded:
            row.applied, row.program = attempt.loaded.applied, attempt.loaded.program
            row.applied.cores = list(attempt.loaded.cores) if row.asked.cpus else []
        if attempt.output_check:
            row.check = attempt.output_check.check
        if attempt.error:
            self.fail(attempt.error)
            if admission.install_command:
                row.reason = f"{row.reason}. For another route, run `{admission.install_command}`"

    def new_contender(self, reference: ReferenceData) -> Measurement | None:
        """None unless it passed the check."""
        attempt = self.attempt
        if not (attempt.setup and attempt.loaded and attempt.output_check) or attempt.error:
            return None
        samples = [attempt.setup.artifact.translate(sample) for sample in reference.timed_samples]
        seconds = attempt.loaded.call_ns / 1e9
        return Measurement(attempt.setup, samples, attempt.output_check.recheck, seconds)

    def take_measurements(self, rate: float | None, *, complete: bool) -> None:
        measurement, row = self.measurement, self.row
        if measurement is None:
            return
        if measurement.failure:
            self.fail(measurement.failure)
            if measurement.failure.status == "wrong" and self.attempt.output_check:
                row.check = self.attempt.output_check.check
        elif measurement.generations:
            row.status, row.reason = ("ok", None) if complete else (row.status, row.reason)
            row.memory_bytes = self.attempt.memory_bytes
            summarize_row(row, measurement.generations)
            if rate and measurement.paced:
                row.paced = summarize_paced(measurement.paced, rate, measurement.paced_throttling)
            if measurement.windows:
                row.sustained = summarize_sustained(
                    measurement.windows, measurement.sustained_from, rate
                )
            if row.program:
                row.program.command = measurement.command


def new_row(candidate: Candidate, model: str, target: str, *, repaired: bool = False) -> Row:
    return Row(
        id=f"{model}/{candidate.text}{' repaired' if repaired else ''}",
        model=model,
        target=target,
        runtime=candidate.runtime.name,
        candidate=candidate.text,
        named=candidate.named and not repaired,
        repaired=repaired,
        asked=Asked(
            backend=candidate.backend,
            threads=candidate.threads or "auto",
            cpus=candidate.cpus,
            options=candidate.all_options,
        ),
        reason="stopped before it was fully measured",
    )
