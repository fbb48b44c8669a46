"""Marks a CTC model's decoded text by its word and character error rates."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from edgegauge.accuracy.dataset import EvalDataset
from edgegauge.accuracy.inference import Predictions
from edgegauge.accuracy.metrics import Metrics
from edgegauge.accuracy.numbers import require_numbers
from edgegauge.accuracy.unusable import changing_shape
from edgegauge.data.labelled.class_names import plain
from edgegauge.data.labelled.vocabulary import Vocabulary
from edgegauge.data.preprocessing import View
from edgegauge.errors import InputError
from edgegauge.formats.contract import Contract
from edgegauge.record.accuracy import Accuracy, Misreading

TEXT_HEADING = re.compile(r"(text|sentence|transcript(ion)?|label|words?|truth|gt)", re.IGNORECASE)
MAX_MISREADINGS = 20
MAX_SQUEEZE = 1.5


class Errors(NamedTuple):
    """Of one sample: the edits that turn its text into its label, and the label's length."""

    word_edits: int
    words: int
    character_edits: int
    characters: int


class TranscriptionMetrics(Metrics):
    """Its main figure is one less the word error rate."""

    def __init__(self, eval_data: EvalDataset, contract: Contract, labels: Sequence[str]) -> None:
        """`labels` are the characters that the model's metadata lists."""
        self._eval_data, self._task, self._labels = eval_data, contract.task, labels
        self._is_speech = bool(contract.of_kind("audio"))
        self._truth = _transcripts(eval_data)
        self._vocabulary: Vocabulary | None = None
        self._errors: dict[int, Errors] = {}
        self._misreadings: list[Misreading] = []
        self._squeezed = 0

    def take(self, predictions: Predictions) -> None:
        self._count_squeezed(predictions.views)
        name, blank = str(self._task.output), self._task.blank or 0
        for index, scores in zip(predictions.indices, predictions.outputs[name], strict=True):
            require_numbers(f'output "{name}"', scores, are_scores=True)
            axis = self._task.class_axis or -1
            if scores.ndim < 2 or sum(size > 1 for size in scores.shape) > 2:
                raise InputError(f'output "{name}" holds several lines. Use a batch of 1.')
            vocabulary = self._vocabulary or self._read_vocabulary(scores.shape[axis], blank)
            if scores.shape[axis] != len(vocabulary.symbols):
                raise changing_shape(name, scores.shape)
            if not (label := self._comparable(self._truth[index])):
                self._eval_data.note_unreadable({index: "has no text."})
                continue
            frames = scores.argmax(axis).ravel().tolist()
            text = vocabulary.spell([n for n, _ in itertools.groupby(frames) if n != blank])
            self._add(index, label, self._comparable(text))

    @property
    def scored(self) -> list[int]:
        return [*self._errors]

    def figure(self, samples: Sequence[int]) -> float:
        total = self._total(samples)
        return 1 - total.word_edits / total.words

    def accuracy(self) -> Accuracy:
        if not self._errors:
            raise InputError(f"no sample of {self._eval_data.use.source} has a text. Add them.")
        if self._squeezed:
            self._eval_data.warnings.append(
                f"{self._squeezed} of the lines had to be squeezed into the input's width, "
                "which raises the error rates. If the model's width is open, leave out "
                "--shape and pass --resize line."
            )
        total, count = self._total(self.scored), len(self._errors)
        result = Accuracy(samples=count, misreadings=self._misreadings)
        result.wer = total.word_edits / total.words
        result.cer = total.character_edits / total.characters
        result.exact = sum(not each.character_edits for each in self._errors.values()) / count
        low, high = self.interval(1 - result.wer)
        if low is not None and high is not None and result.wer <= 1:
            result.wer_low, result.wer_high = 1 - high, 1 - low
        return result

    def _count_squeezed(self, views: Sequence[View]) -> None:
        feeder = self._eval_data.feeder
        if views and not feeder.preprocessing.sides:
            height, width = feeder.image_size
            ratios = (view.size[0] / view.size[1] for view in views)
            self._squeezed += sum(each > MAX_SQUEEZE * width / height for each in ratios)

    def _add(self, index: int, label: str, text: str) -> None:
        edits, words = Levenshtein.distance(label, text), label.split()
        word_edits = Levenshtein.distance(words, text.split())
        self._errors[index] = Errors(word_edits, len(words), edits, len(label))
        if edits:
            sample = self._eval_data.feeder.dataset.name_of(index)
            self._misreadings.append(Misreading(sample=sample, label=label, text=text, edits=edits))
            self._misreadings.sort(key=lambda each: -each.edits)
            del self._misreadings[MAX_MISREADINGS:]

    def _total(self, samples: Sequence[int]) -> Errors:
        return Errors(*map(sum, zip(*(self._errors[index] for index in samples), strict=True)))

    def _read_vocabulary(self, classes: int, blank: int) -> Vocabulary:
        found = Vocabulary.of(self._labels, self._eval_data.labels_file, classes, blank)
        steps = [f"greedy CTC decoding, with class {blank} as the blank"]
        steps += ["case is ignored, since the model has only one"] if found.is_caseless else []
        steps += ["punctuation that the model lacks is ignored"] if self._is_speech else []
        self._vocabulary, self._eval_data.use.labelling = found, "; ".join(steps)
        return found

    def _comparable(self, text: str) -> str:
        assert self._vocabulary
        text, known = unicodedata.normalize("NFC", text), self._vocabulary.characters
        if self._is_speech:
            text = "".join(c if c in known or c.isalnum() else _unspoken(c, known) for c in text)
        return " ".join((text.lower() if self._vocabulary.is_caseless else text).split())


def _unspoken(character: str, known: set[str]) -> str:
    """Return what stands for a character that the model cannot write."""
    if character in "'\u2019":
        return "'" if "'" in known else ""
    return " " if unicodedata.category(character).startswith("P") else character


def _transcripts(eval_data: EvalDataset) -> list[str]:
    dataset, named = eval_data.feeder.dataset, eval_data.column
    headings = [*dataset.columns]
    if named is not None:
        headings = [each for each in headings if plain(each) in (plain(named), f"column {named}")]
    elif headings[1:]:
        headings = [*filter(TEXT_HEADING.fullmatch, headings)]
    if len(headings) != 1:
        raise InputError(
            f"it is unclear which column of {dataset.source} holds the text. Choose from "
            f"{', '.join(dataset.columns)} with --label-column, and quote texts that have commas."
        )
    return dataset.columns[headings[0]]
