"""The parts of a record that `eval`, `validate` and `score` add. Accuracies are from 0 to 1."""

from typing import Literal

from msgspec import Struct


class Unreadable(Struct):
    sample: str
    reason: str


class Unmatched(Struct):
    """Images without labels and labels without images, in the whole set, with the first of each."""

    images: int
    labels: int
    first_image: str | None = None
    first_label: str | None = None


class DataUse(Struct, kw_only=True):
    """A data set, as one model got it."""

    source: str
    # "agree": there are no labels, and rows are held to the float model's answers.
    task: Literal["classify", "detect", "segment", "transcribe", "agree"]
    # Those that were taken, unreadable ones included, and all that there are.
    samples: int
    available: int
    preprocessing: str = ""
    # How the data's labels became the model's classes.
    labelling: str = ""
    unreadable: list[Unreadable] = []
    # For sets of boxes and of masks.
    unmatched: Unmatched | None = None
    # Neighbouring settings that did far better, each with its flag.
    hints: list[str] = []


class Difference(Struct, kw_only=True):
    """This row's main figure less that of the row `baseline`, on the samples that both had."""

    baseline: str
    difference: float
    low: float | None
    high: float | None
    verdict: Literal["better", "worse", "same", "unclear"]
    # For classifiers: the samples that only this row got right, and only the baseline.
    wins: int | None = None
    losses: int | None = None
    p: float | None = None


class ClassResult(Struct, kw_only=True):
    index: int
    name: str
    # For a detector: its objects, and its average precision. For a segmenter: pixels, and IoU.
    samples: int
    accuracy: float


class Mistake(Struct, kw_only=True):
    sample: str
    label: str
    predicted: str
    # How far the prediction's output lay above the label's, and where the label came, from 1.
    margin: float
    rank: int


class Misreading(Struct, kw_only=True):
    sample: str
    label: str
    text: str
    # The characters to insert, delete or replace.
    edits: int


class Accuracy(Struct, kw_only=True):
    """Over the readable samples. Intervals are 95%."""

    samples: int
    # For a detector: those that have an object, by their labels or else by the float model.
    with_objects: int | None = None
    top1: float | None = None
    top1_low: float | None = None
    top1_high: float | None = None
    # Null with five classes or fewer.
    top5: float | None = None
    top5_low: float | None = None
    top5_high: float | None = None
    # COCO's: over overlaps from 0.5 to 0.95, at 0.5, and at 0.75.
    map: float | None = None
    map_low: float | None = None
    map_high: float | None = None
    map50: float | None = None
    map75: float | None = None
    # Over the classes that the masks or the answers hold.
    miou: float | None = None
    miou_low: float | None = None
    miou_high: float | None = None
    pixel_accuracy: float | None = None
    # For decoded text: the word and character error rates, which may pass 1, and the fraction of
    # samples without an error.
    wer: float | None = None
    wer_low: float | None = None
    wer_high: float | None = None
    cer: float | None = None
    exact: float | None = None
    # Without labels: the mean agreement with the float model, and what that measures.
    agreement: float | None = None
    agreement_low: float | None = None
    agreement_high: float | None = None
    agreement_in: str | None = None
    versus: Difference | None = None
    classes: list[ClassResult] = []
    mistakes: list[Mistake] = []
    misreadings: list[Misreading] = []
    # A character for each sample in order: 1 right, 0 wrong, - unreadable.
    outcomes: str | None = None
    # The whole pass over the data, decoding included.
    seconds: float | None = None
    # With `--detections`: the file that holds this row's results.
    detections: str | None = None

    @property
    def headline(self) -> tuple[float | None, float | None, float | None]:
        """The main figure, with its interval. For text, it is one less the word error rate."""
        if self.wer is not None:
            low, high = (
                each if each is None else 1 - each for each in (self.wer_high, self.wer_low)
            )
            return max(0, 1 - self.wer), low, high
        if self.top1 is not None:
            return self.top1, self.top1_low, self.top1_high
        if self.miou is not None:
            return self.miou, self.miou_low, self.miou_high
        if self.agreement is not None:
            return self.agreement, self.agreement_low, self.agreement_high
        return self.map, self.map_low, self.map_high


class Requirement(Struct):
    rule: str
    expected: str
    found: str
    met: bool


class Frontier(Struct, kw_only=True):
    """k * ln(ms) + a0, in percent."""

    k: float
    a0: float
    source: str
    # Accuracy less the frontier at this latency, in points. Null if it is too slow to count.
    distance: float | None = None

    @property
    def formula(self) -> str:
        return f"{self.k:.4g} * ln(mean ms) {'-' if self.a0 < 0 else '+'} {abs(self.a0):.4g}"


class Score(Struct, kw_only=True):
    """A challenge's metrics. Times are of inference alone, without the first image's."""

    images: int
    budget_ms: float
    classified: int
    correct: int | None
    total_ms: float
    mean_ms: float
    # Correct within the budget over `images`; for a detector, mAP with the rest found empty.
    within_budget: float
    on_classified: float
    # `on_classified` over the longer of the total time and the budget, in milliseconds.
    per_time: float
    frontier: Frontier | None = None
    # Which figure the rules rank by, and its value.
    metric: str
    value: float | None
