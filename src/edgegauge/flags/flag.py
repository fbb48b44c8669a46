"""What a flag declares."""

import enum
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from edgegauge.errors import InputError


class Topic(enum.StrEnum):
    """The headings of `--help`, in their order."""

    CANDIDATES = "What to run"
    DATA = "Labelled data"
    GOAL = "Goal and limits"
    TIMING = "Timing"
    DEVICE = "Heat and sustained load"
    INPUTS = "Model inputs"
    IMAGES = "Image preprocessing"
    TEXT_AND_AUDIO = "Text and audio"
    CHECK = "Output check"
    SUITE = "Suites"
    LAB = "Lab"
    OUTPUT = "Results"


@dataclass(frozen=True)
class Flag:
    # "--max-runs", or for a positional argument its name in the Python API.
    spelling: str
    # The type of one value on the command line.
    kind: type
    metavar: str | None
    help: str
    topic: Topic | None = None
    _: KW_ONLY
    # Its name in the Python API, where that does not follow from the spelling.
    api_name: str | None = None
    short: str | None = None
    repeats: bool = False
    # One text with commas. On the command line, a second use adds to the first.
    is_list: bool = False
    required: bool = False
    # The default, in words. The value itself is in the signature of the Python API.
    default: str | None = None
    # The lowest and the highest value.
    bounds: tuple[float, float] | None = None
    choices: Sequence[str] = ()
    # From the spelling and the command line's text to the value for the Python API.
    parse: Callable[[str, Any], Any] | None = None

    @property
    def keyword(self) -> str:
        return self.api_name or self.spelling.removeprefix("--").replace("-", "_")

    @property
    def is_positional(self) -> bool:
        return not self.spelling.startswith("-")

    @property
    def names_a_file(self) -> bool:
        return bool(re.search("FILE|DIR|PATH|MODEL|CSV|ELF|LOG", self.metavar or ""))

    @property
    def names_a_model(self) -> bool:
        return (self.metavar or "").startswith("MODEL")

    @property
    def writes(self) -> Literal["file", "folder"] | None:
        if self.topic is not Topic.OUTPUT or not self.names_a_file:
            return None
        return "folder" if self.metavar == "DIR" else "file"

    def but(self, **changes: Any) -> "Flag":
        """For a command that describes it differently."""
        return replace(self, **changes)

    def check(self, value: object, called: str | None = None) -> None:
        """Raises InputError for a value outside the bounds or the choices. None is allowed."""
        name = called or self.spelling
        if value is None:
            return
        if self.choices and value not in self.choices:
            raise InputError(f'{name} cannot be "{value}". Choose from {", ".join(self.choices)}.')
        if self.bounds:
            for number in _numbers_in(value):
                require_range(name, number, *self.bounds)


def require_range(flag: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not lowest <= value <= highest:
        raise InputError(
            f"{flag} cannot be {value}. Give a number from {lowest:.12g} to {highest:.12g}."
        )


def _numbers_in(value: Any) -> list[float]:
    """Shapes and dimensions are nested."""
    if hasattr(value, "values"):
        return _numbers_in(list(value.values()))
    if isinstance(value, list | tuple):
        return [number for item in value for number in _numbers_in(item)]
    return [value]
