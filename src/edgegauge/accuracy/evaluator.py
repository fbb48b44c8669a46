"""Gives rows their accuracy, and compares them on the same samples."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from edgegauge.accuracy.classification import ClassMetrics
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.hints import hints_for
from edgegauge.accuracy.inference import inference_pass
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.segmentation import SegmentationMetrics
from edgegauge.accuracy.unusable import Scoreboard
from edgegauge.check.reference_data import ReferenceData
from edgegauge.check.spool import Spool
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.job import ModelJob
from edgegauge.engine.model import ModelUnderTest
from edgegauge.engine.rows import ModelResult
from edgegauge.record.accuracy import Accuracy
from edgegauge.record.schema import Record, Row
from edgegauge.runners.failure import CandidateError

MAX_NAMED = 3


class Evaluated(NamedTuple):
    accuracy: Accuracy
    metrics: Metrics


class Evaluator:
    """One for a whole command."""

    def __init__(
        self, eval_sets: Mapping[ModelUnderTest, EvalDataset], *, keeps_boxes: bool = False
    ) -> None:
        self.eval_sets, self.scoreboard = eval_sets, Scoreboard()
        self._spool = Spool() if keeps_boxes else None
        self.evaluated: dict[CheckedCandidate, Evaluated] = {}
        self._hinted: set[EvalDataset] = set()

    def evaluate(
        self,
        job: ModelJob,
        reference: ReferenceData,
        checked: CheckedCandidate,
        metrics: Metrics | None = None,
    ) -> None:
        """A candidate that fails on the data, or whose outputs cannot be scored, gets that as its
        error, and no accuracy. `scoreboard.require_any` tells if that befell all of them."""
        eval_data, text = self.eval_sets[job.model], f"accuracy of {checked.label}"
        job.progress(text, 0)
        with (
            self.scoreboard.scoring(job.model, checked, eval_data),
            inference_pass(job, reference, checked, eval_data) as inference,
        ):
            metrics = metrics or self._new_metrics(eval_data)
            started = time.monotonic()
            for predictions in inference.whole(partial(job.progress, text), decode_ahead=True):
                metrics.take(predictions)
            seconds = round(time.monotonic() - started, 3)
            accuracy = metrics.accuracy()
            accuracy.seconds = seconds
            self.evaluated[checked] = Evaluated(accuracy, metrics)
            if eval_data not in self._hinted and not checked.error:
                self._hinted.add(eval_data)
                # Failing on inputs that are fed in another way costs only the hints.
                with contextlib.suppress(CandidateError):
                    eval_data.use.hints = hints_for(inference, metrics)

    def _new_metrics(self, eval_data: EvalDataset) -> Metrics:
        match eval_data.feeder.dataset.task:
            case "detect":
                return DetectionMetrics(eval_data, spool=self._spool)
            case "segment":
                return SegmentationMetrics(eval_data)
            case _:
                return ClassMetrics(eval_data)

    def add_to(
        self,
        record: Record,
        results: Sequence[ModelResult],
        baseline: CheckedCandidate | None = None,
    ) -> None:
        """Without a `baseline`, it is the first that was evaluated on each target."""
        rows = {checked: row for result in results for checked, row in result.rows.items()}
        by_target: dict[str, list[tuple[Row, Metrics]]] = {}
        for checked, (accuracy, metrics) in sorted(
            self.evaluated.items(), key=lambda pair: pair[0] is not baseline
        ):
            rows[checked].accuracy = accuracy
            by_target.setdefault(rows[checked].target, []).append((rows[checked], metrics))
        for (first, theirs), *others in by_target.values():
            for row, ours in others:
                assert row.accuracy
                row.accuracy.versus = ours.against(theirs, first.id, len(others))
        for result in results:
            eval_data = self.eval_sets[result.job.model]
            use = result.run.data = eval_data.describe()
            if not result.job.model.supplied:
                for used in result.run.inputs:
                    used.values = "from the data set"
            names = ", ".join(each.sample for each in use.unreadable[:MAX_NAMED])
            if names:
                more = " and more" if use.unreadable[MAX_NAMED:] else ""
                warning = (
                    f"{len(use.unreadable)} of {use.samples} samples are left out, since they "
                    f"cannot be used: {names}{more}."
                )
                record.warnings += [warning] * (warning not in record.warnings)
            record.warnings += [
                w for w in dict.fromkeys(eval_data.warnings) if w not in record.warnings
            ]
            result.run.notes += _lopsided(eval_data)


def _lopsided(eval_data: EvalDataset) -> list[str]:
    """A list that is sorted by class gives `--limit` only its first classes."""
    for values in list(eval_data.feeder.dataset.columns.values())[-1:]:
        taken, known = len({*values[: eval_data.use.samples]}), len({*values})
        if 2 * taken <= min(known, eval_data.use.samples // 2):
            return [
                f"The first {eval_data.use.samples} samples hold only {taken} of the {known} "
                "classes. Shuffle the list, or drop --limit."
            ]
    return []
