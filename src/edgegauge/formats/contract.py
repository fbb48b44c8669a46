"""A model's contract: what its inputs take and what its outputs mean.

A fact that is None is unknown. docs/contracts.md describes each for users.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

InputKind = Literal["image", "audio", "text", "state", "numbers"]
TaskName = Literal[
    "classification", "detection", "embedding", "sequence", "segmentation", "keypoints", "audio"
]
# "offsets" are relative to anchors that the file does not hold.
BoxFormat = Literal["xyxy", "yxyx", "cxcywh", "offsets"]
Count = Annotated[int, Meta(ge=1, le=2**24)]
Index = Annotated[int, Meta(ge=0, le=2**24)]


class Basis(Struct, frozen=True):
    """Where a fact came from."""

    source: Literal["user", "metadata", "evidence"]
    # E.g. "--task", "preprocessor_config.json" or "it ends in a softmax".
    detail: str


class Meaning(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Facts, each with its basis. The first says what the thing is, and the others depend on it."""

    basis: dict[str, Basis] = {}

    @property
    def facts(self) -> dict[str, Any]:
        """Those that are known."""
        return {k: v for k, v in asdict(self).items() if v is not None and k != "basis"}

    def stated_by(self, basis: Basis) -> Self:
        """Return a copy in which the facts that have no basis have this one."""
        return replace(self, basis={name: self.basis.get(name, basis) for name in self.facts})

    def over(self, other: Self) -> Self:
        """Fill in what is unknown from `other`, unless that describes another kind of thing."""
        first = next(name for name in self.__struct_fields__ if name != "basis")
        ours, theirs = getattr(self, first), getattr(other, first)
        if ours and theirs and ours != theirs:
            return self
        return replace(other, **self.facts, basis=other.basis | self.basis)


class InputMeaning(Meaning, frozen=True, kw_only=True, omit_defaults=True):
    kind: InputKind | None = None

    # image: real = (pixel - mean) / std, for pixels from 0 to 255 in the model's channel order.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool | None = None
    # The central fraction of each side to keep. 1 keeps all.
    crop: float | None = None
    resize: str | None = None
    filter: str | None = None
    # The library whose order of steps and rounding is followed: it resizes first, and then cuts.
    resize_as: Literal["transformers", "timm"] | None = None
    # Where the input's shape follows the image's: the shorter side, the most for the longer one,
    # and what both are multiples of.
    short_side: Count | None = None
    long_side: Count | None = None
    side_step: Count | None = None
    # Why the model's own preprocessing cannot be reproduced. Images are then refused, until the
    # scaling and `resize` are both known.
    mismatch: str | None = None

    # audio
    sample_rate: Count | None = None
    features: Literal["waveform", "whisper", "kaldi"] | None = None
    # Whether each recording is brought to a mean of 0 and a variance of 1.
    normalize: bool | None = None
    # The number of mel bands, for features whose shape leaves it open.
    bands: Count | None = None
    # Of a stream: the new samples in one call, and how many earlier ones come before them.
    frame: Count | None = None
    context: Index | None = None

    # text: what of the tokenizer's result it takes, or for "string" the text itself.
    field: Literal["ids", "mask", "type_ids", "positions", "string"] | None = None
    # The path of a tokenizer.json.
    tokenizer: str | None = None
    max_tokens: Count | None = None

    # state: the output of one call that it takes in the next.
    fed_by: str | None = None


class TaskMeaning(Meaning, frozen=True, kw_only=True, omit_defaults=True):
    # "none": the user wants the values alone compared.
    name: TaskName | Literal["none"] | None = None
    # The output that holds the answer, for every task but detection.
    output: str | None = None
    # Where the classes' scores lie, counted from the end.
    class_axis: Annotated[int, Meta(ge=-4, le=-1)] | None = None
    # "best": the highest score. "threshold": each score says yes or no. "ctc": the highest score
    # of each frame, without repeats and blanks. "labels": the values are the classes' numbers.
    decoding: Literal["best", "threshold", "ctc", "labels"] | None = None
    blank: Index | None = None
    # keypoints: the values for each point. Its two coordinates come first.
    point_values: Annotated[int, Meta(ge=2, le=8)] | None = None

    # detection: each is an output, or columns of one, e.g. "output0[0:4]".
    boxes: str | None = None
    scores: str | None = None
    objectness: str | None = None
    # Where a list names each box's class. Otherwise `scores` has a column for each class.
    classes: str | None = None
    # How many entries of the list are used.
    count: str | None = None
    # Whether the columns lie along the last axis but one, as YOLOv8's do.
    transposed: bool | None = None
    box_format: BoxFormat | None = None
    box_units: Literal["pixels", "fractions"] | None = None
    # Whether the boxes also have an angle.
    oriented: bool | None = None
    # What turns `scores` into probabilities, and its column that means "nothing".
    activation: Literal["none", "sigmoid", "softmax"] | None = None
    background: Index | None = None
    # Of two boxes of one class that overlap by more, the weaker goes. 1 keeps all.
    max_iou: Annotated[float, Meta(ge=0, le=1)] | None = None


class Contract(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # By the input's name.
    inputs: dict[str, InputMeaning] = {}
    task: TaskMeaning = TaskMeaning()
    # Why the task, or how to decode it, is unknown.
    doubt: str | None = None

    def input(self, name: str) -> InputMeaning:
        return self.inputs.get(name) or InputMeaning()

    @property
    def tokenizers(self) -> list[str]:
        """The paths that it names."""
        return [*dict.fromkeys(each.tokenizer for each in self.inputs.values() if each.tokenizer)]

    def of_kind(self, kind: InputKind) -> dict[str, InputMeaning]:
        return {name: each for name, each in self.inputs.items() if each.kind == kind}

    def stated_by(self, basis: Basis) -> "Contract":
        inputs = {name: each.stated_by(basis) for name, each in self.inputs.items()}
        return Contract(inputs=inputs, task=self.task.stated_by(basis))

    def over(self, other: "Contract") -> "Contract":
        """Fill in what is unknown from `other`."""
        names = dict.fromkeys([*other.inputs, *self.inputs])
        inputs = {name: self.input(name).over(other.input(name)) for name in names}
        return Contract(inputs=inputs, task=self.task.over(other.task))

    def for_inputs(self, names: Mapping[str, str]) -> "Contract":
        """Return it with these inputs alone. `names` maps each one's new name to its old one."""
        return replace(self, inputs={new: self.input(old) for new, old in names.items()})
