"""A row while it is being measured, and how what is learnt of it gets written into it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from edgegauge.jobs.admission import Admission, Attempt
from edgegauge.jobs.candidates import Candidate
from edgegauge.measure.failure import CandidateError
from edgegauge.measure.scheduler import Contender
from edgegauge.record.schema import Asked, Generation, Latency, Row, Versus
from edgegauge.stats import ratio
from edgegauge.stats.latency import steady, summarize

NS_PER_MS = 1e6


@dataclass
class Entry:
    candidate: Candidate
    row: Row
    admission: Admission | None = None
    contender: Contender | None = None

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
        if attempt.loaded:
            row.applied = attempt.loaded.applied
        if attempt.examination:
            row.check = attempt.examination.check
        if attempt.error:
            self.fail(attempt.error)
            if admission.install_command:
                row.reason = f"{row.reason}. For another route, run `{admission.install_command}`"

    def take_measurements(self, *, complete: bool) -> None:
        contender, row = self.contender, self.row
        if contender is None:
            return
        if contender.failure:
            self.fail(contender.failure)
            if contender.failure.status == "wrong" and self.attempt.examination:
                row.check = self.attempt.examination.check
        elif contender.generations:
            row.status, row.reason = ("ok", None) if complete else (row.status, row.reason)
            row.memory_bytes = self.attempt.memory_bytes
            _summarize(row, contender.generations)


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
            options=candidate.options,
        ),
        reason="stopped before it was fully measured",
    )


def compare_rows(rows: Sequence[Row]) -> Row | None:
    """Fills in `versus` for the rows of one model, and returns their baseline."""
    timed = [row for row in rows if row.generations]
    if not timed:
        return None
    samples = [
        ratio.Samples(
            {g.index: g.turns_ns for g in row.generations}, len(row.generations[0].cores) == 1
        )
        for row in timed
    ]
    by_data = not any(row.named for row in rows)
    chosen = ratio.fastest(samples) if by_data else 0
    comparisons = ratio.count_comparisons(len(timed), baseline_chosen_by_data=by_data)
    for row, ours in zip(timed, samples, strict=True):
        if row is not timed[chosen] and (
            found := ratio.compare(ours, samples[chosen], comparisons)
        ):
            row.versus = Versus(baseline=timed[chosen].id, **found._asdict())
    return timed[chosen]


def _summarize(row: Row, generations: list[Generation]) -> None:
    def median_ms(times: Sequence[int]) -> float:
        return statistics.median(times) / NS_PER_MS

    summary = summarize([generation.turns_ns for generation in generations])
    row.generations = generations
    row.latency_ms = Latency(**{k: v and v / NS_PER_MS for k, v in summary._asdict().items()})
    row.latency_ms.count = sum(len(steady(generation.turns_ns)) for generation in generations)
    row.load_ms = median_ms([generation.load_ns for generation in generations])
    row.prepare_ms = median_ms([generation.prepare_ns for generation in generations])
    row.first_ms = median_ms([generation.first_ns for generation in generations])
    if copies := [time for generation in generations for time in generation.copies_ns]:
        row.with_copies_ms = summary.median / NS_PER_MS + median_ms(copies)
