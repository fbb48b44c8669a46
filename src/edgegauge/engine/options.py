"""What a command was asked to do, checked before any work starts."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict, Unpack, get_args

from edgegauge import limits
from edgegauge.data.preprocessing import Preprocessing, find_preset
from edgegauge.data.supplied import Given
from edgegauge.engine.sweep import Dims, Point, Shapes, single_point, sweep_points
from edgegauge.errors import InputError
from edgegauge.record.check import TaskName

PathText = str | os.PathLike[str]


@dataclass(frozen=True)
class ModelOptions:
    """How to feed a model and what to compare its outputs with."""

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    signature: str | None = None
    inputs: Given | None = None
    expect: Given | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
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

    def __post_init__(self) -> None:
        for size in (size for shape in self.shapes.values() for size in shape):
            require_range("--shape", size, 0, limits.TENSOR_BYTES)
        for size in self.dims.values():
            require_range("--dim", size, 0, limits.TENSOR_BYTES)
        require_range("--tolerance", self.tolerance, 0, 1e6)
        require_range("--seed", self.seed, 0, 2**63 - 1)
        tasks = (*get_args(TaskName), "none")
        if self.task is not None and self.task not in tasks:
            raise InputError(f'--task: there is no task "{self.task}". Give {", ".join(tasks)}.')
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


def model_options(**flags: Unpack[ModelFlags]) -> ModelOptions:
    if unknown := flags.keys() - ModelFlags.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    point = single_point(flags.get("shapes"), flags.get("dims"))
    preset, crop = find_preset(flags.get("preset")), flags.get("crop")
    preprocessing = replace(
        preset,
        mean=tuple(flags.get("mean", ())) or preset.mean,
        std=tuple(flags.get("std", ())) or preset.std,
        bgr=flags.get("bgr") or preset.bgr,
        crop=preset.crop if crop is None else crop,
        resize=flags.get("resize") or preset.resize,
        filter=flags.get("filter") or preset.filter,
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
    )


def sweep_options(**flags: Unpack[ModelFlags]) -> list[tuple[Point, ModelOptions]]:
    """The options at each size of a sweep. Without a sweep there is one point."""
    points = sweep_points(flags.pop("shapes", None), flags.pop("dims", None))
    options = model_options(**flags)
    return [(point, replace(options, shapes=point.shapes, dims=point.dims)) for point in points]


def as_list(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


@dataclass(frozen=True)
class Timing:
    # For each model. None: in proportion to the number of candidates.
    seconds: float | None = None
    runs: int | None = None
    warmup: int | None = None
    one_at_a_time: bool = False
    max_runs: int | None = None
    # Calls a second, and seconds for each candidate.
    rate: float | None = None
    sustain: float | None = None
    # Measure until the ratios that matter are within this fraction. `seconds` is then the cap.
    until: float | None = None

    def __post_init__(self) -> None:
        require_range("--time", self.seconds, 0.001, limits.BUDGET_SECONDS)
        require_range("--runs", self.runs, 1, limits.RUNS)
        require_range("--warmup", self.warmup, 0, limits.RUNS)
        require_range("--max-runs", self.max_runs, 1, limits.RUNS)
        require_range("--rate", self.rate, 0.01, limits.CALLS_A_SECOND)
        require_range("--sustain", self.sustain, 1, limits.BUDGET_SECONDS)
        if self.until is not None and not 0 < self.until < 1:
            raise InputError(
                f"--until cannot be {100 * self.until:g}%. Give a percentage above 0 and below "
                "100, e.g. 1%."
            )
        if self.until is not None and self.runs is not None:
            raise InputError("--until and --runs both say when to stop. Give one of them.")
        if self.max_runs is not None and self.runs is not None:
            raise InputError("--runs fixes the count, and --max-runs limits --time. Give one.")
        if self.seconds is not None and self.runs is not None:
            raise InputError("--time and --runs both say how long to measure. Give one of them.")


def require_range(flag: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"{flag} cannot be {value}. Give a number from {least:g} to {most:g}.")


def parse_size(flag: str, size: int | str | None) -> int | None:
    """K, M and G are powers of 1024, as in a linker script."""
    if size is None:
        return None
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmg]?)(?:i?b)?", str(size).strip().lower())
    if not found:
        raise InputError(f"{flag} {size}: write a size, as 90000, 256K or 1.5M.")
    return round(float(found[1]) * {"": 1, "k": 1024, "m": limits.MIB, "g": limits.GIB}[found[2]])


def parse_percentage(flag: str, share: float | str | None) -> float | None:
    """A number is a share, as 0.03, and a text is in percent."""
    if isinstance(share, str):
        found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?|\.[0-9]+) ?(%?)", share.strip())
        # 0.5 could be half a percent or half.
        if not found or (not found[2] and 0 < float(found[1]) < 1):
            raise InputError(f"{flag} {share}: write a percentage, as 3% or 0.5%.")
        share = float(found[1]) / 100
    require_range(flag, share, 0, 1e4)
    return share


def make_folder(flag: str, path: PathText | None) -> Path | None:
    """Now, so that a wrong path does not come to light after minutes of measuring."""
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
    return folder
