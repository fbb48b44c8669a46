"""How an image becomes a model's input: the settings, and their named presets."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from edgegauge.errors import InputError
from edgegauge.flags import declared
from edgegauge.formats.contract import InputMeaning
from edgegauge.formats.facts import Tensor
from edgegauge.worker.pytorch.resizing import Sides

Scaling = tuple[tuple[float, ...], tuple[float, ...]]
# As a member of `unset`: a preset that only scales leaves a line of text its proportions.
LINE = "line"
# A longer line is squeezed.
MAX_LINE_RATIO = 100
RESIZE_WORDS = {
    "crop": ["cut to fit"],
    "pad": ["padded to fit"],
    "letterbox": ["letterboxed"],
    "line": ["lines of text"],
}


class View(NamedTuple):
    """The part of an image that the model sees, in the image's pixels."""

    left: float
    top: float
    right: float
    bottom: float
    # Of the whole image.
    size: tuple[int, int]


class LineSides(NamedTuple):
    """For a line of text, in an input of one height and an open width."""

    height: int
    least_width: int

    def size_for(self, size: tuple[int, int]) -> tuple[int, int]:
        width = math.ceil(self.height * size[0] / size[1])
        return min(max(width, self.least_width), MAX_LINE_RATIO * self.height), self.height


@dataclass(frozen=True)
class Preprocessing:
    """real = (pixel - mean) / std, for pixels from 0 to 255 in the model's channel order."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    # The central fraction of each side to keep before resizing.
    crop: float | None = None
    # To reach the input's proportions: distort, cut the longer side, or add bars: black ones, or
    # for a letterbox YOLO's grey ones. A line of text fills the height, and is padded on the right.
    resize: str = "stretch"
    filter: str = "bilinear"
    # An integer input gets the pixels themselves, whatever its metadata says.
    as_stored: bool = False
    # The library whose steps are followed exactly. It resizes first, and then cuts.
    resize_as: str | None = None
    # Where the model's own processor gives each image a shape of its own.
    sides: Sides | LineSides | None = None
    # Why no image can be fed. The text follows "since".
    refusal: str | None = None
    # The fields that nobody chose, which the model's own configuration may fill.
    unset: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        declared.CROP.check(self.crop)
        declared.RESIZE.check(self.resize)
        declared.FILTER.check(self.filter)
        if self.crop and self.resize == "letterbox":
            raise InputError(
                "a letterbox shows the whole image. Drop --crop, or add --resize crop."
            )
        if not all(map(math.isfinite, (*self.mean, *self.std))) or 0 in self.std:
            raise InputError("--mean and --std take finite numbers, and --std cannot be 0.")

    def completed_by(self, known: InputMeaning) -> "Preprocessing":
        """Fill in what nobody chose. The input's tensor carries the contract's scaling."""
        facts = {name: value for name, value in known.facts.items() if name in self.unset}
        if known.resize == LINE and LINE in self.unset:
            facts["resize"] = LINE
        if self.crop and known.resize == "letterbox":
            facts.pop("resize", None)
        if facts.get("crop") == 1 or self.resize == "letterbox":
            facts.pop("crop", None)
        if "resize" in facts:
            facts["resize_as"] = known.resize_as
        if known.short_side and "resize" in self.unset:
            facts["sides"] = Sides(known.short_side, known.long_side, known.side_step or 1)
        if known.mismatch:
            facts["refusal"] = self._refusal(known)
        return replace(self, **facts)

    def _refusal(self, known: InputMeaning) -> str | None:
        flags = [] if self.mean or self.std or known.mean or known.std else ["--mean", "--std"]
        flags += ["--resize"] if "resize" in self.unset and not known.resize else []
        if not flags:
            return None
        return (
            f"{known.mismatch}. Pass tensors that it made, or state the preprocessing with "
            f"{' and '.join(flags)}, or with --preset."
        )

    def chosen(self) -> InputMeaning:
        """Return what the user chose, as facts of a contract."""
        scaling = (self.mean or (0.0,), self.std or (1.0,)) if self.mean or self.std else ()
        facts: dict[str, Any] = dict(zip(("mean", "std"), scaling, strict=False))
        facts |= {"bgr": self.bgr, "crop": self.crop or 1.0}
        facts |= {"resize": self.resize, "filter": self.filter}
        return InputMeaning(**{k: v for k, v in facts.items() if k not in self.unset})

    def normalisation(self, tensor: Tensor) -> Scaling | None:
        """None where pixels span the stored range of an integer input."""
        if self.mean or self.std:
            return self.mean or (0.0,), self.std or (1.0,)
        if tensor.mean and tensor.std and not (self.as_stored and "int" in tensor.dtype):
            return tensor.mean, tensor.std
        return ((0.0,), (255.0,)) if "float" in tensor.dtype else None

    def view(self, size: tuple[int, int], wanted: tuple[int, int]) -> View:
        """Both are width and height."""
        spans = [side * (self.crop or 1) for side in size]
        if self.resize != "stretch":
            scale = (min if self.resize == "crop" else max)(
                spans[0] / wanted[0], spans[1] / wanted[1]
            )
            spans = [scale * side for side in wanted]
        left, top = (round((side - span) / 2) for side, span in zip(size, spans, strict=True))
        return View(left, top, max(size[0] - left, left + 1), max(size[1] - top, top + 1), size)

    def describe(self, tensor: Tensor) -> str:
        steps = [f"central {self.crop:.1%}"] if self.crop else []
        steps += RESIZE_WORDS.get(self.resize, [])
        if isinstance(self.sides, Sides) and tensor.layout == "NCHW" and tensor.shape:
            steps.append(f"resized to {tensor.shape[3]}x{tensor.shape[2]}")
        steps += [] if self.filter == "bilinear" else [self.filter]
        shape, layout = tensor.shape or (), tensor.layout or ""
        is_grey = shape[layout.index("C")] == 1 if layout else 3 not in shape
        steps.append("grey" if is_grey else "BGR" if self.bgr else "RGB")
        if scaling := self.normalisation(tensor):
            mean, std = map(spell_numbers, scaling)
            steps.append(f"(pixel - {mean}) / {std}")
        return ", ".join(steps)


_SIGNED = Preprocessing((127.5,), (127.5,))
PRESETS = {
    "unit": Preprocessing((0.0,), (255.0,)),
    "signed": _SIGNED,
    "pixels": Preprocessing((0.0,), (1.0,)),
    "inception": replace(_SIGNED, crop=0.875),
    "imagenet": Preprocessing(
        (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), crop=0.875, resize="crop"
    ),
    "caffe": Preprocessing((104.0, 117.0, 123.0), (1.0,), bgr=True, crop=0.875, resize="crop"),
    "mnist": Preprocessing((33.3285,), (78.5655,)),
}


def find_preset(name: str | None) -> Preprocessing:
    if name is not None and name not in PRESETS:
        raise InputError(f'--preset cannot be "{name}". Choose from {", ".join(PRESETS)}.')
    return PRESETS[name] if name else Preprocessing()


def spell_numbers(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:g}" for value in values)
