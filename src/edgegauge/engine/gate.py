"""The gate: all models and candidates take turns, and each is held to a baseline."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.comparison import compare_pairs
from edgegauge.engine.machine_load import note_shifts
from edgegauge.engine.rows import ModelResult, build_results
from edgegauge.engine.series import series_of
from edgegauge.engine.timing import CheckedModel, Measurements, check_models, time_candidates
from edgegauge.engine.workload import AnyWorkload
from edgegauge.errors import InputError
from edgegauge.record.check import OutputChange
from edgegauge.record.schema import Gate, Row, Versus
from edgegauge.timing.stopping import IsAnySlower

# More than a ranking gets, since a gate decides on a few percent.
SECONDS_PER_ROW = 4.0
SEVERITY = {"pass": 0, "unclear": 1, "fail": 2}


def judge_latency(versus: Versus | None, limit: float) -> Gate:
    """Fail a row when the estimate is past the limit and the slowdown is beyond doubt."""
    if versus is None:
        return Gate(limit=limit, verdict="unclear", reason="has no time to compare")
    if versus.ratio <= 1 + limit:
        return Gate(limit=limit, verdict="pass")
    excess = f"{versus.ratio - 1:.1%} slower, past the limit of {100 * limit:g}%"
    if versus.low is not None and versus.low > 1:
        return Gate(limit=limit, verdict="fail", reason=f"is {excess}")
    return Gate(limit=limit, verdict="unclear", reason=f"looks {excess}, within the noise")


def judge_outputs(gate: Gate, change: OutputChange | None) -> Gate:
    """Add `--fail-if-changed` to the verdict on the time."""
    if change is None or change.changed is False:
        return gate
    if not change.changed:
        reason = f"has outputs that cannot be compared: {change.reason}"
        unclear = Gate(limit=gate.limit, verdict="unclear", reason=reason)
        return unclear if gate.verdict == "pass" else gate
    slower = f"{gate.reason}, and " if gate.verdict == "fail" else ""
    reason = f"{slower}gives other outputs ({change.summary})"
    return Gate(limit=gate.limit, verdict="fail", reason=reason)


@dataclass(frozen=True)
class Gating:
    limit: float | None
    fail_if_changed: bool

    def measure(self, workloads: Sequence[AnyWorkload]) -> Iterator[ModelResult[AnyWorkload]]:
        """Gate all the models together. In a sweep, each size is a gate of its own."""
        sizes = itertools.groupby(workloads, lambda each: each.sweep and each.sweep.label)
        groups = [list(group) for _, group in sizes]
        for group in groups:
            if sum(len(each.candidates) for each in group) < 2:
                raise InputError(
                    "--fail-if-slower compares rows. Give two models, or two candidates with -r."
                )
            for each in group:
                each.takes_untimed = self.limit is None
            with group[0].exclusive():
                results = self._compare(check_models(group), len(groups))
            yield from results

    def _compare(
        self, models: Sequence[CheckedModel[AnyWorkload]], gates: int
    ) -> list[ModelResult[AnyWorkload]]:
        pairs = pair_up([model.checked for model in models])

        def is_any_slower(timed: Measurements) -> IsAnySlower | None:
            both = [(timed[a], timed[b]) for a, b in pairs.items() if a in timed and b in timed]
            return None if self.limit is None else IsAnySlower(both, self.limit)

        timings = time_candidates(models, is_any_slower, SECONDS_PER_ROW)
        results = build_results(models, timings)
        rows = {checked: row for result in results for checked, row in result.rows.items()}
        for later in models[1:]:
            for ours in (each for each in later.checked if each in pairs):
                rows[ours].output_change = later.workload.output_change(ours, pairs[ours])
        paired = [(rows[ours], rows[theirs]) for ours, theirs in pairs.items()]
        # Every gate is another chance of a false alarm.
        self.judge(results, paired, timings.alpha / gates, timings.is_complete)
        return results

    def judge(
        self,
        results: Sequence[ModelResult[AnyWorkload]],
        paired: Sequence[tuple[Row, Row]],
        alpha: float,
        is_complete: bool,
    ) -> None:
        """Give each row its ratio to its baseline, and its verdict."""
        compare_pairs(
            [
                pair
                for pair in paired
                if all(r.status == "ok" and not r.applied.checked_only for r in pair)
            ],
            alpha,
        )
        note_shifts([row for result in results for row in result.rows.values()])
        for row, baseline in paired:
            row.gate = self._gate(row, baseline, is_complete)
        for result in results if paired else ():
            result.run.baseline = paired[0][1].id

    def _gate(self, row: Row, baseline: Row, is_complete: bool) -> Gate | None:
        if row.status == baseline.status == "ok":
            gate = Gate(limit=None, verdict="pass")
            if self.limit is not None:
                gate = _judge_worst_series(row, self.limit)
            return judge_outputs(gate, row.output_change) if self.fail_if_changed else gate
        is_own = row.status != "ok"
        reason = f"is {row.status}" if is_own else f"has a baseline that is {baseline.status}"
        return Gate(limit=self.limit, verdict="fail", reason=reason) if is_complete else None


def _judge_worst_series(row: Row, limit: float) -> Gate:
    """Judge a row by its worst series, whose ratio becomes the row's."""

    def severity(versus: Versus | None) -> tuple[int, float]:
        verdict = judge_latency(versus, limit).verdict
        return SEVERITY[verdict], (versus.high or versus.ratio) if versus else 0

    worst = max(series_of(row), key=lambda each: severity(each.figures.versus))
    row.versus = worst.figures.versus
    gate = judge_latency(row.versus, limit)
    if gate.reason and worst.phase:
        gate.reason += f", in {worst.phase.label}"
    return gate


def pair_up(
    models: Sequence[Sequence[CheckedCandidate]],
) -> dict[CheckedCandidate, CheckedCandidate]:
    """Return each gated candidate's baseline.

    That is the first model's most similar row or, of one model, the first row of the same variant.
    """
    first, *later = ([c for c in each if not c.repaired] for each in models)

    def baseline_of(place: int, ours: CheckedCandidate) -> CheckedCandidate:
        def likeness(theirs: CheckedCandidate) -> tuple[bool, bool, bool]:
            return (
                bool(later) and ours.candidate.text == theirs.candidate.text,
                ours.variant == theirs.variant,
                bool(later) and place == first.index(theirs),
            )

        return max(first, key=likeness)

    gated = (later or [first]) if first else []
    pairs = ((ours, baseline_of(place, ours)) for rows in gated for place, ours in enumerate(rows))
    return {ours: theirs for ours, theirs in pairs if ours is not theirs}
