"""A challenge's rules, which are data."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from edgegauge.data.preprocessing import Preprocessing
from edgegauge.data.toml_file import TomlFile
from edgegauge.engine.options import PathText
from edgegauge.errors import InputError
from edgegauge.formats.registry import FORMATS

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

Positive = Annotated[float, Meta(gt=0, le=1e12)]
Finite = Annotated[float, Meta(ge=-1e12, le=1e12)]
Size = int | Annotated[str, Meta(pattern=r"^(any|[0-9]{1,9}\.\.[0-9]{1,9})$")]


class TensorRule(Struct):
    # What to call it in messages. Tensors are taken in order.
    name: str = ""
    dtype: list[str] = []
    shape: list[Size] | None = None


class ImageRule(Struct):
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    crop: float | None = None
    resize: str = "stretch"
    filter: str = "bilinear"
    as_stored: bool = False


class FrontierRule(Struct):
    k: Finite | None = None
    a0: Finite | None = None
    # A table of latencies and accuracies to fit them to, relative to the rules.
    baseline: str | None = None
    # A quicker model counts as this quick, and a slower one gets no score.
    fastest_ms: Positive | None = None
    slowest_ms: Positive | None = None


class Rules(Struct, kw_only=True):
    name: str = ""
    extends: str | None = None
    task: Literal["classify", "detect"] = "classify"
    formats: list[str] = []
    max_bytes: Annotated[int, Meta(gt=0)] | None = None
    runtime: str | None = None
    inputs: list[TensorRule] = []
    outputs: list[TensorRule] = []
    more_outputs: bool = False
    preprocessing: ImageRule = field(default_factory=ImageRule)
    # The model's class is the data's label plus this.
    label_offset: int = 0
    # Whether a detector's output for the count of objects limits its list.
    obey_count: bool = True
    ms_per_image: Positive | None = None
    metric: Literal["within_budget", "on_classified", "per_time", "frontier"] = "within_budget"
    frontier: FrontierRule = field(default_factory=FrontierRule)

    def require_budget(self) -> None:
        if not self.ms_per_image:
            raise InputError(
                f"{self.name} has no budget, so nothing can be scored. Add ms_per_image."
            )

    def image_preprocessing(self) -> Preprocessing:
        return Preprocessing(**msgspec.structs.asdict(self.preprocessing))


def read_rules(given: PathText) -> Rules:
    path = BUILT_IN.get(os.fspath(given)) or Path(given).expanduser()
    if not path.is_file():
        raise InputError(f"--rules {given}: name a TOML file, or one of {', '.join(BUILT_IN)}.")
    file = TomlFile(path)
    if not file.content:
        raise InputError(
            f"{path} states no rule, so any model would pass. Check that it was saved."
        )
    rules = file.read(Rules)
    if rules.extends is not None:
        if rules.extends not in BUILT_IN:
            raise file.error(("extends",), f"only {' and '.join(BUILT_IN)} can be extended.")
        rules = file.read(
            Rules, TomlFile(BUILT_IN[rules.extends]).content | {"name": ""} | file.content
        )
    if unknown := [name for name in rules.formats if name not in FORMATS.all]:
        known = ", ".join(FORMATS.all)
        raise file.error(("formats",), f'there is no format "{unknown[0]}". Choose from {known}.')
    frontier, rules.name = rules.frontier, rules.name or path.stem
    if (frontier.k is None) != (frontier.a0 is None) or (
        frontier.baseline and frontier.k is not None
    ):
        raise file.error(("frontier",), "give both k and a0, or else a baseline.")
    frontier.baseline = frontier.baseline and str(path.parent / frontier.baseline)
    try:
        rules.image_preprocessing()
    except InputError as error:
        raise file.error(("preprocessing",), str(error).replace("--", "")) from None
    return rules
