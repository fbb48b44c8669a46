"""What a command was asked to do, checked before any work starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

from edgegauge.data.preprocessing import LINE, Preprocessing, find_preset
from edgegauge.data.supplied import Given
from edgegauge.engine.sweep import Dims, Point, Shapes, single_point, sweep_points
from edgegauge.errors import InputError
from edgegauge.files.output_folder import OutputFolder
from edgegauge.flags import declared
from edgegauge.flags.parsing import parse_percentage
from edgegauge.flags.timing import FLAGS
from edgegauge.record.timing import Timing

PathText = str | os.PathLike[str]
# What the contract decides of an image, unless a flag does.
CHOICES = frozenset({"bgr", "crop", "resize", "filter"})


@dataclass(frozen=True)
class ModelOptions:
    """How to feed a model and what to compare its outputs with."""

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    signature: str | None = None
    inputs: Given | None = None
    expect: Given | None = None
    preprocessing: Preprocessing = field(default_factory=lambda: Preprocessing(unset=CHOICES))
    reference: PathText | None = None
    outputs: Sequence[str] = ()
    tolerance: float | None = None
    seed: int = 0
    # The user's own conversions, by "RUNTIME" or "RUNTIME:BACKEND".
    files: Mapping[str, PathText] = field(default_factory=dict)
    # Whether a data set gives the inputs.
    has_data: bool = False
    # One of `TaskName`, or "none". Where it is not given, it is worked out from the model.
    task: str | None = None
    contract: PathText | None = None
    tokenizer: PathText | None = None
    text_column: str | None = None
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        declared.SHAPES.check(self.shapes)
        declared.DIMS.check(self.dims)
        declared.TOLERANCE.check(self.tolerance)
        declared.SEED.check(self.seed)
        declared.TASK.check(self.task)
        declared.SAMPLE_RATE.check(self.sample_rate)
        if self.expect is not None and self.reference is not None:
            raise InputError("--expect and --reference both say what is right. Give one of them.")


class ModelFlags(TypedDict, total=False):
    """The keyword arguments that say how to feed a model and check its outputs."""

    seed: int
    shapes: Shapes | None
    dims: Dims | None
    signature: str | None
    inputs: Given | None
    preset: str | None
    mean: Sequence[float]
    std: Sequence[float]
    bgr: bool
    crop: float | None
    resize: str | None
    filter: str | None
    expect: Given | None
    reference: PathText | None
    outputs: str | Sequence[str]
    tolerance: float | None
    task: str | None
    contract: PathText | None
    tokenizer: PathText | None
    text_column: str | None
    sample_rate: int | None


def model_options(**flags: Unpack[ModelFlags]) -> ModelOptions:
    if unknown := flags.keys() - ModelFlags.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    point = single_point(flags.get("shapes"), flags.get("dims"))
    preset, crop = find_preset(flags.get("preset")), flags.get("crop")
    unset = {name for name in CHOICES if not flags.get(name) and not flags.get("preset")}
    if not (flags.get("resize") or crop or preset.crop):
        unset.add(LINE)
    preprocessing = replace(
        preset,
        mean=tuple(flags.get("mean", ())) or preset.mean,
        std=tuple(flags.get("std", ())) or preset.std,
        bgr=flags.get("bgr") or preset.bgr,
        crop=preset.crop if crop is None else crop,
        resize=flags.get("resize") or preset.resize,
        filter=flags.get("filter") or preset.filter,
        unset=frozenset(unset),
    )
    return ModelOptions(
        shapes=point.shapes,
        dims=point.dims,
        signature=flags.get("signature"),
        inputs=flags.get("inputs"),
        expect=flags.get("expect"),
        preprocessing=preprocessing,
        reference=flags.get("reference"),
        outputs=as_list(flags.get("outputs", ())),
        tolerance=flags.get("tolerance"),
        seed=flags.get("seed", 0),
        task=flags.get("task"),
        contract=flags.get("contract"),
        tokenizer=flags.get("tokenizer"),
        text_column=flags.get("text_column"),
        sample_rate=flags.get("sample_rate"),
    )


def sweep_options(**flags: Unpack[ModelFlags]) -> list[tuple[Point, ModelOptions]]:
    """Return the options at each size of a sweep. Without a sweep there is one point."""
    points = sweep_points(flags.pop("shapes", None), flags.pop("dims", None))
    options = model_options(**flags)
    return [(point, replace(options, shapes=point.shapes, dims=point.dims)) for point in points]


def read_timing(given: Mapping[str, Any], **defaults: Any) -> Timing:
    """Read the timing options among a command's arguments. Raises InputError for a bad one."""
    values = {key: given[key] for key in Timing.__struct_fields__ if given.get(key) is not None}
    until = values["until"] = parse_percentage("--until", values.get("until"))
    for flag in FLAGS:
        flag.check(values.get(flag.keyword))
    if until is not None and not 0 < until < 1:
        raise InputError(
            f"--until cannot be {100 * until:g}%. Give a percentage above 0 and below 100, e.g. 1%."
        )
    if "runs" in values and until is not None:
        raise InputError("--until and --runs both say when to stop. Give one of them.")
    if "runs" in values and "max_runs" in values:
        raise InputError("--runs fixes the count, and --max-runs limits --time. Give one.")
    if "runs" in values and "time" in values:
        raise InputError("--time and --runs both say how long to measure. Give one of them.")
    return Timing(**defaults | values)


def as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def make_folder(flag: str, path: PathText | None) -> OutputFolder | None:
    """Make an output folder now, so that a wrong path does not cost minutes of measuring."""
    if path is None:
        return None
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{flag}: {folder} cannot be a folder: {error.strerror}. Name another."
        ) from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"{flag}: {folder} is not writable. Name another folder.")
    return OutputFolder(folder, flag)
