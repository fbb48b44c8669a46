"""The record: everything one command measured, raw samples included.

docs/record.schema.json is generated from these classes. A figure that was not measured is None.
"""

from typing import Literal

from msgspec import Struct, field

from edgegauge.model.facts import Arithmetic, Facts, Quantization

FORMAT = 1

Status = Literal["ok", "wrong", "fallback", "unsupported", "failed", "interrupted"]
Verdict = Literal["faster", "slower", "same", "unclear"]


class Machine(Struct, kw_only=True):
    """A target, as it described itself."""

    target: str
    system: str
    release: str
    architecture: str
    cpu: str | None
    cores: int
    features: list[str]
    memory_bytes: int
    python: str | None


class Asked(Struct, kw_only=True):
    """What the user asked for. A null backend is the runtime's default."""

    backend: str | None = None
    # Null where an imported log does not say.
    threads: int | Literal["auto"] | None = 1
    options: dict[str, str] = {}


class Applied(Struct, kw_only=True):
    """What the runtime reported back. Null where it cannot tell."""

    backend: str | None = None
    device: str | None = None
    precision: str | None = None
    threads: int | None = None
    threads_controlled: bool = True
    delegated_nodes: int | None = None
    total_nodes: int | None = None
    options: dict[str, str] = {}


class Check(Struct, kw_only=True):
    """The worst output's error, as a fraction of that output's own scale."""

    verdict: Literal["ok", "wrong", "unchecked"] = "unchecked"
    error: float | None = None
    tolerance: float | None = None
    output: str | None = None
    reference: str | None = None
    reason: str | None = None


class Latency(Struct, kw_only=True):
    """Steady calls. `low` and `high` are the 95% interval of `typical`."""

    median: float | None = None
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    p90: float | None = None
    p99: float | None = None
    count: int | None = None

    @property
    def typical(self) -> float | None:
        """The median, or the mean where a program prints no median."""
        return self.median or self.mean


class Versus(Struct, kw_only=True):
    """This row's time over that of the row whose id is `baseline`."""

    baseline: str
    ratio: float
    low: float | None
    high: float | None
    verdict: Verdict


class Summary(Struct, kw_only=True):
    """All that a program which prints no time for each call said of one process."""

    calls: int | None
    mean_ns: int
    median_ns: int | None = None
    min_ns: int | None = None
    max_ns: int | None = None


class ProgramUse(Struct, kw_only=True):
    """The maker's program behind a row, and the command line that repeats its last timed run."""

    name: str
    sha256: str | None = None
    command: str | None = None


class Generation(Struct, kw_only=True):
    """One fresh worker's raw samples. Rows of one model pair up by index, then by turn."""

    index: int
    # The cores that it was pinned to; empty if it could use any.
    cores: list[int] = []
    load_ns: int | None
    prepare_ns: int | None
    first_ns: int | None
    warmup_ns: list[int] = []
    # Each turn opens with calls that find cold caches, and goes on with the steady ones.
    lead_ins_ns: list[list[int]] = []
    turns_ns: list[list[int]] = []
    summary: Summary | None = None
    copies_ns: list[int] = []
    # Processor time over wall time during the turns: how many cores were kept busy.
    busy_cores: float | None = None


class Row(Struct, kw_only=True):
    """One candidate: model, runtime, backend, options and target."""

    id: str
    model: str
    target: str
    runtime: str
    version: str | None = None
    # The `-r` text that repeats it.
    candidate: str
    # Whether the user named it, so that it decides the exit status.
    named: bool = False
    # An extra row, for a repaired copy of the model.
    repaired: bool = False
    program: ProgramUse | None = None
    # The log that it was read from, where edgegauge did not measure it.
    imported_from: str | None = None
    asked: Asked = field(default_factory=Asked)
    applied: Applied = field(default_factory=Applied)
    # The steps from the user's file to the one that ran; empty if it ran as it is.
    route: list[str] = []
    # Of the file that ran. `applied.precision` is that of its float operators.
    arithmetic: Arithmetic | None = None
    status: Status = "interrupted"
    reason: str | None = None
    notes: list[str] = []
    # The end of what the runtime or converter printed, where it failed.
    log: str | None = None
    check: Check = field(default_factory=Check)
    load_ms: float | None = None
    prepare_ms: float | None = None
    first_ms: float | None = None
    latency_ms: Latency = field(default_factory=Latency)
    with_copies_ms: float | None = None
    memory_bytes: int | None = None
    # Null for the baseline itself and for rows without a time.
    versus: Versus | None = None
    exported: str | None = None
    generations: list[Generation] = []


class UsedInput(Struct, kw_only=True):
    name: str
    dtype: str
    shape: list[int]
    quantization: Quantization | None = None
    # Where its values came from.
    values: str = ""


class ModelRun(Struct, kw_only=True):
    """A model, and how its rows were measured."""

    name: str
    source: str
    # Null for a model that is known only from a log.
    sha256: str | None = None
    bytes: int | None = None
    format: str | None = None
    untrained: bool = False
    signature: str | None = None
    inputs: list[UsedInput] = []
    samples: int | None = None
    reference: str | None = None
    # The id of the row that the others are compared with.
    baseline: str | None = None
    schedule: Literal["interleaved", "one-at-a-time"] | None = None
    generations: int | None = None
    budget_seconds: float | None = None
    seconds: float | None = None
    notes: list[str] = []


class Settings(Struct, kw_only=True):
    seed: int
    time: float | None = None
    runs: int | None = None
    warmup: int | None = None
    timeout: float
    tolerance: float | None = None


class Document(Struct, kw_only=True, tag_field="kind"):
    format: int = FORMAT
    edgegauge: str
    created: str
    machines: list[Machine]
    # The command line, where there was one.
    command: list[str] | None = None


class Record(Document, kw_only=True, tag="run"):
    """The result of `run`. Rows are in the order asked."""

    settings: Settings | None = None
    models: list[ModelRun] = []
    rows: list[Row] = []
    interrupted: bool = False
    # Files that the user asked for and that could not be written.
    errors: list[str] = []
    warnings: list[str] = []
    # Where it was saved in the user's data folder.
    path: str | None = None

    @property
    def succeeded(self) -> bool:
        """Every named candidate is ok, every model has an ok row, and every file was written."""
        ok_models = {row.model for row in self.rows if row.status == "ok"}
        named_ok = all(row.status == "ok" for row in self.rows if row.named)
        return (
            named_ok and not self.errors and all(model.name in ok_models for model in self.models)
        )


class Import(Record, kw_only=True, tag="import"):
    """The result of `import`."""


class Support(Struct, kw_only=True):
    """Whether one runtime or backend works, for `inspect` and `doctor`."""

    runtime: str
    version: str | None = None
    backend: str | None = None
    # "untried": it needs a conversion or a shape, and only `run` will tell.
    status: Literal["ok", "untried", "missing", "unusable"]
    detail: str = ""
    remedy: str = ""
    # A backend's options: each name, and the values that it takes with the default first.
    options: dict[str, list[str]] = {}


class Inspection(Document, kw_only=True, tag="inspect"):
    """The result of `inspect`."""

    model: ModelRun
    facts: Facts
    rows: list[Support]


class Diagnosis(Document, kw_only=True, tag="doctor"):
    """The result of `doctor`."""

    rows: list[Support]
    converters: list[Support]
    folders: dict[str, str]
