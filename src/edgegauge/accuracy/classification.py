"""Marks a classifier's answers."""

from collections.abc import Sequence

import numpy as np

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.inference import Predictions
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.numbers import require_numbers
from edgegauge.accuracy.unusable import changing_shape
from edgegauge.data.labelled.classes import NO_LABEL, Labelling
from edgegauge.errors import InputError
from edgegauge.record.accuracy import Accuracy, ClassResult, Difference, Mistake
from edgegauge.stats.proportions import paired_shares, share_interval
from edgegauge.worker.tensors import Array, Sample

TOP, MAX_MISTAKES = 5, 20
UNSCORED = 0
# Rounding takes a probability this far past 0 or 1, and no further.
ROUNDING = 0.01


class ClassMetrics(Metrics):
    def __init__(self, eval_data: EvalDataset) -> None:
        self._eval_data, count = eval_data, eval_data.use.samples
        # For each sample: its label, what came first, the label's place from 1, and the gap.
        self.labels, self.predicted = np.full(count, NO_LABEL, np.int32), np.zeros(count, np.int32)
        self.ranks, self._margins = np.zeros(count, np.int32), np.zeros(count, np.float32)
        self.classes, self._labelling = 0, Labelling([], "", {})
        self._width: int | None = None
        # Of a model with one output value: those so far, while all may be probabilities.
        self._probabilities: list[tuple[Array, Array]] | None = []

    def take(self, predictions: Predictions) -> None:
        if not predictions.indices:
            return
        scores, indices = class_scores(predictions.outputs), np.asarray(predictions.indices)
        if self._width not in (None, scores.shape[1]):
            name, stack = next(iter(predictions.outputs.items()))
            raise changing_shape(name, stack.shape[1:])
        self._width = scores.shape[1]
        if scores.shape[1] > 1:
            self._mark(scores, indices)
        elif self._probabilities is not None and not is_logit(scores):
            self._probabilities.append((scores, indices))
            self._mark(two_classes(scores, logit=False), indices)
        else:
            for values, places in [*(self._probabilities or ()), (scores, indices)]:
                self._mark(two_classes(values, logit=True), places)
            self._probabilities = None

    def _mark(self, scores: Array, indices: Array) -> None:
        if not self.classes:
            self.classes = scores.shape[1]
            self._labelling = self._eval_data.labelling(self.classes)
            self.labels[:] = self._labelling.classes[: len(self.labels)]
        has_label = self.labels[indices] != NO_LABEL
        self._eval_data.note_unreadable(
            dict.fromkeys(indices[~has_label].tolist(), "has no label.")
        )
        scores, indices = scores[has_label], indices[has_label]
        labels = self.labels[indices][:, None]
        own = np.take_along_axis(scores, labels, 1)
        # Of equal scores the first wins, as with argmax. Quantised outputs often tie.
        ahead = (scores > own) | ((scores == own) & (np.arange(self.classes) < labels))
        self.ranks[indices] = 1 + ahead.sum(1)
        self.predicted[indices] = scores.argmax(1)
        with np.errstate(all="ignore"):
            self._margins[indices] = np.nan_to_num((scores.max(1) - own[:, 0]).astype(np.float32))

    def accuracy(self) -> Accuracy:
        marked, right = self.ranks != UNSCORED, self.ranks == 1
        result = Accuracy(samples=(count := int(marked.sum())))
        if not count:
            raise InputError(f"no sample of {self._eval_data.use.source} has a label. Add them.")
        if self._probabilities != []:
            meaning = "a probability, above 0.5" if self._probabilities else "a logit, above 0"
            self._eval_data.use.labelling = (
                f"{self._labelling.method}; the one output is {meaning} for class 1"
            )
        result.top1 = int(right.sum()) / count
        result.top1_low, result.top1_high = share_interval(int(right.sum()), count)
        if self.classes > TOP:
            within = int((marked & (self.ranks <= TOP)).sum())
            result.top5 = within / count
            result.top5_low, result.top5_high = share_interval(within, count)
        totals, hits = (
            np.bincount(self.labels[each], minlength=self.classes) for each in (marked, right)
        )
        result.classes = [
            ClassResult(
                index=n,
                name=self._name(n),
                samples=int(totals[n]),
                accuracy=float(hits[n] / totals[n]),
            )
            for n in np.flatnonzero(totals).tolist()
        ]
        wrong = np.flatnonzero(marked & ~right)
        result.mistakes = [
            Mistake(
                sample=self._eval_data.feeder.dataset.name_of(n),
                label=self._name(int(self.labels[n])),
                predicted=self._name(int(self.predicted[n])),
                margin=float(self._margins[n]),
                rank=int(self.ranks[n]),
            )
            for n in wrong[np.argsort(-self._margins[wrong], kind="stable")[:MAX_MISTAKES]].tolist()
        ]
        result.outcomes = self._outcomes()
        return result

    @property
    def scored(self) -> list[int]:
        return np.flatnonzero(self.ranks != UNSCORED).tolist()

    def figure(self, samples: Sequence[int]) -> float:
        return float((self.ranks[[*samples]] == 1).mean())

    @property
    def chance(self) -> float:
        sides = (each[self.scored] for each in (self.labels, self.predicted))
        labelled, predicted = (np.bincount(each, minlength=self.classes) for each in sides)
        return float(labelled @ predicted / labelled.sum() ** 2)

    def against(self, other: Metrics, baseline: str, comparisons: int) -> Difference | None:
        assert isinstance(other, ClassMetrics)
        return compare_outcomes(self._outcomes(), other._outcomes(), baseline, comparisons)

    def _outcomes(self) -> str:
        return bytes(np.frombuffer(b"-10", np.uint8)[self.ranks.clip(0, 2)]).decode()

    def _name(self, index: int) -> str:
        return self._labelling.names.get(index) or str(index)


def compare_outcomes(ours: str, theirs: str, baseline: str, comparisons: int) -> Difference | None:
    pairs = [a + b for a, b in zip(ours, theirs, strict=True) if "-" not in (a, b)]
    wins, losses = pairs.count("10"), pairs.count("01")
    if not pairs:
        return None
    found = paired_shares(wins, losses, len(pairs), comparisons)
    return Difference(baseline=baseline, wins=wins, losses=losses, **found._asdict())


def class_scores(outputs: Sample) -> Array:
    """A row for each sample, and a column for each class, or one for a binary classifier."""
    if len(outputs) > 1:
        raise InputError(
            f"it has the outputs {', '.join(outputs)}. Name the one with the classes' scores with "
            "--outputs."
        )
    ((name, stack),) = outputs.items()
    if sum(size > 1 for size in stack.shape[1:]) > 1 or not stack.size:
        raise InputError(
            f'output "{name}" has the shape {[*stack.shape[1:]]}, which is not one score for each '
            "class. Use a classifier with a batch of 1, or data with boxes or masks."
        )
    require_numbers(f'output "{name}"', stack, are_scores=True)
    return stack.reshape(len(stack), -1)


def is_logit(values: Array) -> bool:
    return bool(((values < -ROUNDING) | (values > 1 + ROUNDING)).any())


def two_classes(values: Array, *, logit: bool) -> Array:
    """From the one value that a binary classifier gives."""
    return np.hstack([0 * values if logit else 1 - values, values])
