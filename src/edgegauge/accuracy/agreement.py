"""Without labels, a row is marked by how far it agrees with the float model."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from rapidfuzz.distance import Levenshtein

from edgegauge.accuracy.inference import Predictions
from edgegauge.accuracy.metrics import Metrics
from edgegauge.check.padding import find_padding
from edgegauge.check.spool import LazySamples, Spool
from edgegauge.check.tasks.choosing import task_of
from edgegauge.check.tasks.sequence import Decoding
from edgegauge.check.tasks.task import Task
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Facts
from edgegauge.record.accuracy import Accuracy, Difference
from edgegauge.stats.proportions import SAME_WITHIN, unseen_share
from edgegauge.worker.tensors import Sample

WORDS = {
    "classification": "the top class",
    "detection": "detections",
    "embedding": "the cosine",
    "sequence": "tokens",
    "segmentation": "pixels",
    "keypoints": "key points",
}
# By the sample's place: reads the float model's outputs back.
Expected = dict[int, Callable[[], Sample]]


class AgreementMetrics(Metrics):
    def __init__(self, contract: Contract, facts: Facts, spool: Spool, expected: Expected) -> None:
        """The first row to be marked fills `expected`."""
        self._contract, self._facts, self._spool, self._expected = contract, facts, spool, expected
        # NaN where neither side has an answer, e.g. no detection.
        self._values: dict[int, float] = {}
        self._with_answer: set[int] = set()
        self._measure = "the values"
        self._task: Task | None = None

    def take(self, predictions: Predictions) -> None:
        for n, index in enumerate(predictions.indices):
            outputs = {name: stack[n, ...] for name, stack in predictions.outputs.items()}
            if index not in self._expected:
                inputs = {name: stack[n, ...] for name, stack in (predictions.inputs or {}).items()}
                padding = find_padding(self._facts, self._facts.inputs, inputs, outputs)
                self._expected[index] = self._spool.put(padding.blank(outputs))
            with np.errstate(all="ignore"):
                expected = self._expected[index]()
                self._values[index] = self._agreement(expected, outputs)
                # The float model agrees with itself wherever it has an answer.
                can_be_silent = self._contract.task.name in ("detection", "sequence")
                if not can_be_silent or not math.isnan(self._agreement(expected, expected)):
                    self._with_answer.add(index)

    @property
    def scored(self) -> list[int]:
        return [*self._values]

    @property
    def telling(self) -> int:
        return len(self._with_answer)

    def figure(self, samples: Sequence[int]) -> float:
        known = [value for index in samples if not math.isnan(value := self._values[index])]
        return math.fsum(known) / len(known) if known else 0.0

    def accuracy(self) -> Accuracy:
        places = self.scored
        expected = LazySamples(len(places), lambda n: self._expected[places[n]]())
        if self._task and (untested := self._task.untested(expected)):
            raise InputError(
                f"{untested}, so a variant that loses that answer would agree. Add samples that "
                "the model responds to, or pass --task none if it makes no such decision."
            )
        whole = self.figure(self.scored)
        result = Accuracy(samples=len(self._values), agreement=whole, agreement_in=self._measure)
        if self._contract.task.name == "detection":
            result.with_objects = self.telling
        result.agreement_low, result.agreement_high = self.interval(whole)
        if whole == 1:
            result.agreement_low = 1 - unseen_share(self.telling)
        return result

    def against(self, other: Metrics, baseline: str, comparisons: int) -> Difference | None:
        found = super().against(other, baseline, comparisons)
        if found and found.low == found.high == 0:
            # No sample differed, which says little if they are few.
            found.low = -unseen_share(self.telling)
            found.verdict = "same" if found.low >= -SAME_WITHIN else "unclear"
        return found

    def _agreement(self, expected: Sample, actual: Sample) -> float:
        task = self._task = self._task or task_of(self._contract, [expected])
        if expected.keys() != actual.keys():
            return 0.0
        fits = all(expected[name].shape == actual[name].shape for name in expected)
        if task and {*task.outputs} <= expected.keys() and (fits or task.is_list):
            if isinstance(task, Decoding) and self._contract.task.decoding == "ctc":
                return self._same_words(task.symbols(expected), task.symbols(actual))
            found = task.agreement([expected], [actual])
            if found.task in WORDS:
                is_decision = (found.task, self._contract.task.decoding) == (
                    "classification",
                    "threshold",
                )
                self._measure = "the decision" if is_decision else WORDS[found.task]
                return math.nan if found.value is None else _fraction(found.value)
        return min(_closeness(expected, actual, name) for name in expected) if fits else 0.0

    def _same_words(self, ours: list[int], theirs: list[int]) -> float:
        """One less the word error rate. Where the model lists no space, a line is one word."""
        self._measure = "the words" if self._spaces else "whole lines of text"
        first, second = (
            [
                (*word,)
                for is_space, word in groupby(each, self._spaces.__contains__)
                if not is_space
            ]
            for each in (ours, theirs)
        )
        return Levenshtein.normalized_similarity(first, second) if first or second else math.nan

    @cached_property
    def _spaces(self) -> set[int]:
        """The classes that part words. A list of characters in print is not numbered by class."""
        is_speech = self._contract.of_kind("audio")
        return {n for n, each in enumerate(self._facts.labels) if is_speech and each in (" ", "|")}


def _closeness(expected: Sample, actual: Sample, name: str) -> float:
    """One less the relative error."""
    kept = np.isfinite(expected[name])
    error = np.linalg.norm(actual[name][kept] - expected[name][kept])
    return _fraction(1 - error / np.linalg.norm(expected[name][kept])) if error else 1.0


def _fraction(value: float | np.floating) -> float:
    return float(np.nan_to_num(value).clip(0, 1))
