"""The keys of a suite file. docs/suites.md explains them."""

from typing import Annotated

from msgspec import Meta, Struct

FORMAT = 1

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
    preset: str | None = None
    mean: Numbers = []
    std: Numbers = []
    bgr: bool = False
    crop: float | None = None
    resize: str | None = None
    filter: str | None = None


class Suite(Struct, kw_only=True):
    format: int = FORMAT
    models: Annotated[list[str | ModelEntry], Meta(min_length=1)]
    runtimes: Texts = []
    options: dict[str, Value | list[Value]] = {}
    programs: dict[str, Program] = {}
    targets: Texts = "local"
    threads: Threads = 1
    cpus: str | None = None
    time: float | None = None
    until: float | str | None = None
    runs: int | None = None
    max_runs: int | None = None
    warmup: int | None = None
    one_at_a_time: bool = False
    rate: float | None = None
    sustain: float | None = None
    cool_to: float | None = None
    cool_wait: float | None = None
    lock_clocks: float | None = None
    timeout: float | None = None
    tolerance: float | None = None
    seed: int = 0
