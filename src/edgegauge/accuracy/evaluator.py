"""Gives rows their accuracy, and compares them on the same samples."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from edgegauge.accuracy.agreement import AgreementMetrics, Expected
from edgegauge.accuracy.classification import ClassMetrics
from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.detection import DetectionMetrics
from edgegauge.accuracy.drop_limit import Scored
from edgegauge.accuracy.hints import hints_for
from edgegauge.accuracy.inference import inference_pass
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.scored_task import scored_contract
from edgegauge.accuracy.segmentation import SegmentationMetrics
from edgegauge.accuracy.transcription import TranscriptionMetrics
from edgegauge.accuracy.unusable import Scoreboard
from edgegauge.check.output_check import OutputCheck
from edgegauge.check.spool import Spool
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.model import ModelUnderTest
from edgegauge.engine.tensors.usage import describe_usage
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload
from edgegauge.formats.contract import Contract
from edgegauge.record.accuracy import Accuracy, DataUse
from edgegauge.record.schema import Record, Row
from edgegauge.runners.failure import CandidateError

MAX_NAMED = 3


class Evaluated(NamedTuple):
    accuracy: Accuracy
    metrics: Metrics
    # How many samples it got in another shape than their own.
    padded: int


class Evaluator:
    """One for a whole command."""

    def __init__(
        self, eval_sets: Mapping[ModelUnderTest, EvalDataset], *, keeps_boxes: bool = False
    ) -> None:
        self.eval_sets, self.scoreboard = eval_sets, Scoreboard()
        self._spool = Spool() if keeps_boxes else None
        self._evaluated: dict[OutputCheck | None, Evaluated] = {}
        self._float_outputs: Expected = {}

    def result_of(self, checked: CheckedCandidate) -> Evaluated | None:
        return self._evaluated.get(checked.output_check)

    def scored(self, checked: CheckedCandidate) -> Scored | None:
        found = self.result_of(checked)
        return Scored(checked, found.metrics) if found else None

    def evaluate(self, workload: TensorWorkload, checked: CheckedCandidate) -> None:
        """Score a candidate that gave outputs. If that fails, `scoreboard` has the error."""
        eval_data, text = self.eval_sets[workload.model], f"accuracy of {checked.label}"
        workload.progress(text, 0)
        with (
            self.scoreboard.scoring(workload.model, checked, eval_data),
            inference_pass(workload, checked, eval_data) as inference,
        ):
            contract = scored_contract(workload, inference)
            if contract.task.output and eval_data.use.task != "agree":
                inference.keep_only([contract.task.output])
            metrics = self._new_metrics(workload, eval_data, contract)
            started = time.monotonic()
            for predictions in inference.whole(partial(workload.progress, text), decode_ahead=True):
                metrics.take(predictions)
            seconds = round(time.monotonic() - started, 3)
            accuracy = metrics.accuracy()
            accuracy.seconds = seconds
            self._evaluated[checked.output_check] = Evaluated(
                accuracy, metrics, len(inference.calls.padded)
            )
            # The first sound row settles the contract, and gives the hints.
            if eval_data.contract is None and not checked.error:
                eval_data.contract = contract
                # Failing on inputs that are fed in another way costs only the hints.
                with contextlib.suppress(CandidateError):
                    eval_data.use.hints = hints_for(inference, metrics)

    def _new_metrics(
        self, workload: TensorWorkload, eval_data: EvalDataset, contract: Contract
    ) -> Metrics:
        if eval_data.use.task == "agree":
            facts, spool = workload.model.facts, workload.reference.spool
            return AgreementMetrics(contract, facts, spool, self._float_outputs)
        match contract.task.name:
            case "detection":
                return DetectionMetrics(eval_data, contract.task, spool=self._spool)
            case "segmentation":
                return SegmentationMetrics(eval_data)
            case "sequence":
                eval_data.use.task = "transcribe"
                labels = workload.model.facts.labels or workload.model.reference_facts.labels
                return TranscriptionMetrics(eval_data, contract, labels)
            case _:
                return ClassMetrics(eval_data)

    def add_to(
        self,
        record: Record,
        results: Sequence[TensorResult],
        baseline: CheckedCandidate | None = None,
    ) -> None:
        """Give the rows their accuracy. Without a `baseline`, it is each target's first scored."""
        rows = {c.output_check: row for result in results for c, row in result.rows.items()}
        first_key = baseline.output_check if baseline else None
        # Each row must prove a limit by itself, so its interval is that of one comparison.
        limits = record.settings and record.settings.limits
        is_gated = bool(limits and limits.accuracy_drop is not None)
        by_target: dict[str, list[tuple[Row, Metrics]]] = {}
        for key in sorted(self._evaluated, key=lambda key: key is not first_key):
            if row := rows.get(key):
                row.accuracy, metrics, count = self._evaluated[key]
                if count and any(e.feeder.preprocessing.sides for e in self.eval_sets.values()):
                    record.warnings.append(
                        f"{row.id} takes one shape only, so {count} images of other proportions "
                        "were stretched or padded for it, and its score is with that."
                    )
                elif count:
                    record.warnings.append(
                        f"{row.id} takes one length only, so {count} shorter samples were padded "
                        "for it. That can change its answers, and its score is with the padding."
                    )
                by_target.setdefault(row.target, []).append((row, metrics))
        for (first, theirs), *others in by_target.values():
            for row, ours in others:
                assert row.accuracy
                row.accuracy.versus = ours.against(theirs, first.id, 1 if is_gated else len(others))
        for result in results:
            eval_data = self.eval_sets[result.workload.model]
            use = result.run.data = eval_data.describe()
            result.run.contract = eval_data.contract or result.run.contract
            if result.run.usage and result.run.contract:
                workload, given = result.workload, eval_data.given
                result.run.usage = describe_usage(
                    workload.model, workload.reference, result.run.contract, given
                )
            if not (result.workload.model.supplied or result.workload.model.captured):
                for used in result.run.inputs:
                    used.values, used.from_images = "from the data set", eval_data.feeder.has_pixels
            warnings = dict.fromkeys([*_left_out(use), *eval_data.warnings])
            record.warnings += [each for each in warnings if each not in record.warnings]
            result.run.notes += _lopsided(eval_data)


def _left_out(use: DataUse) -> list[str]:
    if not (names := ", ".join(each.sample for each in use.unreadable[:MAX_NAMED])):
        return []
    more = " and more" if use.unreadable[MAX_NAMED:] else ""
    return [
        f"{len(use.unreadable)} of {use.samples} samples are left out, since they "
        f"cannot be used: {names}{more}."
    ]


def _lopsided(eval_data: EvalDataset) -> list[str]:
    """A list that is sorted by class gives `--limit` only its first classes."""
    columns = eval_data.feeder.dataset.columns if eval_data.use.task == "classify" else {}
    for values in [*columns.values()][-1:]:
        taken, known = len({*values[: eval_data.use.samples]}), len({*values})
        if 2 * taken <= min(known, eval_data.use.samples // 2):
            return [
                f"The first {eval_data.use.samples} samples hold only {taken} of the {known} "
                "classes. Shuffle the list, or drop --limit."
            ]
    return []
