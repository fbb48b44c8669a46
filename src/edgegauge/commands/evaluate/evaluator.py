"""Gives rows their accuracy, and compares them on the same samples."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgegauge.commands.evaluate.classification import ClassMetrics, compare_outcomes
from edgegauge.commands.evaluate.dataset import EvalDataset
from edgegauge.commands.evaluate.detection import DetectionMetrics
from edgegauge.commands.evaluate.hints import hints_for
from edgegauge.commands.evaluate.inference import inference_pass
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.rows import Entry
from edgegauge.engine.steps import Contest
from edgegauge.record.schema import Record, Row
from edgegauge.runners.failure import CandidateError

Metrics = ClassMetrics | DetectionMetrics
MAX_NAMED = 3


@dataclass
class Marked:
    row: Row
    metrics: Metrics


class Evaluator:
    """One for a whole command."""

    def __init__(self, eval_sets: Mapping[ModelUnderTest, EvalDataset]) -> None:
        self.eval_sets = eval_sets
        self.marked: list[Marked] = []
        self._hinted: set[EvalDataset] = set()

    def mark(self, contest: Contest, entry: Entry) -> None:
        """A candidate that fails on the data keeps no figure."""
        eval_data, text = self.eval_sets[contest.subject], f"accuracy of {entry.candidate.text}"
        metrics = (
            DetectionMetrics(eval_data)
            if eval_data.feeder.dataset.coco
            else ClassMetrics(eval_data)
        )
        contest.progress(text, 0)
        try:
            with inference_pass(contest, entry, eval_data) as inference:
                started = time.monotonic()
                for predictions in inference.whole(
                    lambda done: contest.progress(text, done), decode_ahead=True
                ):
                    metrics.take(predictions)
                seconds = round(time.monotonic() - started, 3)
                entry.row.accuracy = metrics.accuracy()
                entry.row.accuracy.seconds = seconds
                self.marked.append(Marked(entry.row, metrics))
                if eval_data not in self._hinted and not entry.attempt.error:
                    self._hinted.add(eval_data)
                    eval_data.use.hints = hints_for(inference, metrics)
        except CandidateError as error:
            if not entry.row.accuracy and not entry.attempt.error:
                entry.attempt.error = error
                entry.fail(error)
                if entry.measurement:
                    entry.measurement.failure = error

    def finish(self, record: Record, contests: Sequence[Contest]) -> None:
        """Each target's first row is the baseline."""
        for contest in contests:
            eval_data = self.eval_sets[contest.subject]
            use = contest.model.data = eval_data.describe()
            if not contest.subject.supplied:
                for used in contest.model.inputs:
                    used.values = "from the data set"
            names = ", ".join(each.sample for each in use.unreadable[:MAX_NAMED])
            if names:
                more = " and more" * bool(use.unreadable[MAX_NAMED:])
                warning = (
                    f"{len(use.unreadable)} of {use.samples} samples are left out, since they "
                    f"cannot be used: {names}{more}."
                )
                record.warnings += [warning] * (warning not in record.warnings)
            contest.model.notes += _lopsided(eval_data)
        for target in {each.row.target for each in self.marked}:
            first, *others = (each for each in self.marked if each.row.target == target)
            for other in others:
                _compare(other, first, len(others))


def _compare(ours: Marked, theirs: Marked, comparisons: int) -> None:
    mine, other, baseline = ours.row.accuracy, theirs.row.accuracy, theirs.row.id
    assert mine and other
    if isinstance(ours.metrics, DetectionMetrics) and isinstance(theirs.metrics, DetectionMetrics):
        mine.versus = ours.metrics.against(theirs.metrics, baseline, comparisons)
    elif mine.outcomes and other.outcomes:
        mine.versus = compare_outcomes(mine.outcomes, other.outcomes, baseline, comparisons)


def _lopsided(eval_data: EvalDataset) -> list[str]:
    """A list that is sorted by class gives `--limit` only its first classes."""
    for values in list(eval_data.feeder.dataset.columns.values())[-1:]:
        taken, known = len({*values[: eval_data.use.samples]}), len({*values})
        if 2 * taken <= min(known, eval_data.use.samples // 2):
            return [
                f"The first {eval_data.use.samples} samples hold only {taken} of the {known} classes. "
                "Shuffle the list, or drop --limit."
            ]
    return []
