"""The keys of a suite file. docs/suites.md explains them."""

from typing import Annotated

from msgspec import Meta, Struct

from edgegauge.record.timing import Timing

FORMAT = 1
LANGUAGE_KEYS = ("weights", "prompt", "generate", "text")
# With those, all that a language model's entry can have.
COMMON_KEYS = ("path", "name", "runtimes", "reference", "tolerance")

Texts = str | list[str]
Value = str | int | float | bool
Threads = int | str | list[int | str]
Numbers = float | list[float]
# One shape, or a list of shapes to sweep over.
Shapes = list[int | list[int]]


class Program(Struct, kw_only=True):
    path: str
    source: str | None = None
    build: Texts | None = None


class ModelEntry(Struct, kw_only=True):
    path: str
    name: Annotated[str, Meta(min_length=1)] | None = None
    runtimes: Texts | None = None
    files: dict[str, str] = {}
    shapes: Shapes | dict[str, Shapes] = {}
    dims: dict[str, int | list[int]] = {}
    signature: str | None = None
    inputs: str | list[str] | dict[str, str] | None = None
    expect: str | list[str] | dict[str, str] | None = None
    reference: str | None = None
    outputs: Texts = []
    tolerance: float | None = None
    task: str | None = None
    contract: str | None = None
    tokenizer: str | None = None
    text_column: str | None = None
    sample_rate: int | None = None
    preset: str | None = None
    mean: Numbers = []
    std: Numbers = []
    bgr: bool = False
    crop: float | None = None
    resize: str | None = None
    filter: str | None = None
    # Any of these makes it a language model.
    weights: int | str | list[int | str] | None = None
    prompt: int | list[int] | None = None
    generate: int | None = None
    text: str | None = None


class Suite(Timing, Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    models: Annotated[list[str | ModelEntry], Meta(min_length=1)]
    runtimes: Texts = []
    options: dict[str, Value | list[Value]] = {}
    programs: dict[str, Program] = {}
    targets: Texts = "local"
    threads: Threads | None = None
    cpus: str | None = None
    until: float | str | None = None  # type: ignore[assignment]
    # Its default depends on the kind of model.
    timeout: float | None = None  # type: ignore[assignment]
    tolerance: float | None = None
    seed: int = 0
