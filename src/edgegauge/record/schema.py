"""The record: everything one command measured, raw samples included.

docs/record.schema.json is generated from these classes. A figure that was not measured is None.
"""

import re
from typing import Literal

from msgspec import Struct, field

from edgegauge.formats.contract import Contract
from edgegauge.formats.facts import Arithmetic, Facts, Quantization
from edgegauge.record.accuracy import Accuracy, DataUse, Difference, Requirement, Score
from edgegauge.record.check import Check as Check
from edgegauge.record.check import OutputChange
from edgegauge.record.commit import Commit
from edgegauge.record.export import Export, RowFile, Usage
from edgegauge.record.latency import Latency as Latency
from edgegauge.record.limits import LimitCheck, Limits
from edgegauge.record.llm import LanguageResult
from edgegauge.record.profile import Divergence, Fit, Profile
from edgegauge.record.quantization import Advice, Variant
from edgegauge.record.replay import CapturedUse, Job, Replayed
from edgegauge.record.timing import Timing
from edgegauge.record.tuning import Objective, Search, Trial
from edgegauge.record.versus import Estimator as Estimator
from edgegauge.record.versus import Verdict as Verdict
from edgegauge.record.versus import Versus as Versus

FORMAT = 1
# The names of devices that are programs on the CPU.
SOFTWARE_DEVICE = re.compile(
    "(?i)llvmpipe|lavapipe|swiftshader|software|basic render|nnapi-reference"
)

Status = Literal["ok", "wrong", "fallback", "unsupported", "failed", "interrupted"]


class CoreKind(Struct):
    cores: list[int]
    max_khz: int | None


class Browser(Struct, kw_only=True):
    user_agent: str
    # WebGPU's. Null if the page got none.
    adapter: str | None
    timer_step_ns: int
    # Whether the page was isolated, and had memory for threads to share.
    has_threads: bool

    @property
    def has_real_gpu(self) -> bool:
        return bool(self.adapter and not SOFTWARE_DEVICE.search(self.adapter))


class Machine(Struct, kw_only=True):
    """A target, as it described itself."""

    target: str
    system: str
    release: str
    architecture: str
    # The phone's or board's name.
    device: str | None = None
    cpu: str | None
    # How many edgegauge may use; and all of them by kind, the slowest first.
    cores: int
    core_kinds: list[CoreKind] = []
    features: list[str]
    memory_bytes: int | None
    python: str | None
    emulated: bool = False
    # "GPU" and "NPU", where the system shows that it has one.
    accelerators: list[str] = []
    browser: Browser | None = None
    # With `--lock-clocks`: each core's clock, as read back.
    locked_khz: dict[int, int] = {}
    # Of the files that this command had to copy there.
    pushed_bytes: int = 0

    @property
    def overflows_int8(self) -> bool:
        """Whether it is an x86 processor that adds pairs of 8-bit products in 16 bits."""
        return "avx2" in self.features and not any("vnni" in name for name in self.features)


class Clock(Struct, kw_only=True):
    """Of one kind of core."""

    cores: list[int]
    khz: int | None
    limit_khz: int | None
    governor: str | None


class Battery(Struct, kw_only=True):
    percent: int
    plugged: bool
    celsius: float | None = None


class DeviceState(Struct, kw_only=True):
    """One reading of a target's sensors, taken while no worker ran."""

    # Since the job began, and how many of this model's generations were complete.
    seconds: float = 0
    generations: int = 0
    # The hottest of the processors' sensors.
    celsius: float | None = None
    skin_celsius: float | None = None
    temperatures: dict[str, float] = {}
    # Android's, from 0 (none) to 6.
    thermal_status: int | None = None
    clocks: list[Clock] = []
    battery: Battery | None = None
    # Android's word for it: awake, asleep, dozing or dreaming.
    screen: str | None = None
    # Intel's count since the machine started.
    throttle_events: int | None = None
    # What shows that the device is being held back, if anything does.
    throttling: str | None = None


class Asked(Struct, kw_only=True):
    """What the user asked for. A null backend is the runtime's default."""

    backend: str | None = None
    # Null where an imported log does not say.
    threads: int | Literal["auto"] | None = 1
    cpus: str | None = None
    options: dict[str, str] = {}


class Applied(Struct, kw_only=True):
    """What the runtime reported back. Null where it cannot tell."""

    backend: str | None = None
    device: str | None = None
    precision: str | None = None
    threads: int | None = None
    threads_controlled: bool = True
    # With `--cpus`: the cores that any of its threads was allowed.
    cores: list[int] = []
    delegated_nodes: int | None = None
    total_nodes: int | None = None
    # The separate parts of the graph that the backend runs.
    pieces: int | None = None
    # In a browser, for a first visit: the runtime's files with gzip, and the model's as they are.
    download_bytes: int | None = None
    # The GPU or NPU was emulated, so the row has a verdict and no time.
    checked_only: bool = False
    options: dict[str, str] = {}

    def __post_init__(self) -> None:
        self.checked_only |= bool(SOFTWARE_DEVICE.search(self.device or ""))

    @property
    def left_to_cpu(self) -> tuple[int, int]:
        """The pieces, and then the nodes that the backend does not take. Less is better."""
        return self.pieces or 1, (self.total_nodes or 0) - (self.delegated_nodes or 0)


class Gate(Struct, kw_only=True):
    """Whether a row regressed from its baseline by more than `limit`, a fraction."""

    # Null where only the outputs are gated.
    limit: float | None
    # "unclear": it looks past the limit, and its interval still includes no change; or the outputs
    # are gated, and cannot be compared.
    verdict: Literal["pass", "fail", "unclear"]
    # It follows the row's name.
    reason: str | None = None


class Change(Struct, kw_only=True):
    """For `compare`: the old row's figures, and this row's against them."""

    version: str | None
    outcome: str
    typical_ms: float | None
    memory_bytes: int | None
    # Of loading and preparing together.
    load: Versus | None = None
    accuracy: Difference | None = None


class Summary(Struct, kw_only=True):
    """All that a program which prints no time for each call said of one process."""

    calls: int | None
    # Null where the program prints only a median.
    mean_ns: int | None
    median_ns: int | None = None
    min_ns: int | None = None
    max_ns: int | None = None

    @property
    def centre_ns(self) -> int:
        """The mean, or where there is none, the median."""
        return self.mean_ns or self.median_ns or 0


class ProgramUse(Struct, kw_only=True):
    """The maker's program behind a row, and the command line that repeats its last timed run."""

    name: str
    sha256: str | None = None
    command: str | None = None


class Generation(Struct, kw_only=True):
    """One fresh worker's raw samples. Rows of one model pair up by index, then by round."""

    index: int
    # The cores that it was allowed, as read back; empty if it was not confined.
    cores: list[int] = []
    load_ns: int | None
    prepare_ns: int | None
    first_ns: int | None
    warmup_ns: list[int] = []
    # Each turn opens with calls that find cold caches, and goes on with the steady ones.
    lead_ins_ns: list[list[int]] = []
    turns_ns: list[list[int]] = []
    # For each turn: the number of its round in this generation, and of its input.
    rounds: list[int] = []
    inputs: list[int] = []
    summary: Summary | None = None
    copies_ns: list[int] = []
    # Processor time over wall time during the turns: how many cores were kept busy.
    busy_cores: float | None = None
    # How many cores other programs kept busy meanwhile. Null where the target does not say.
    other_load: float | None = None
    # What showed, just before or after it, that the device was being held back.
    throttling: str | None = None


class Paced(Struct, kw_only=True):
    """Calls made as frames arrive. A frame is missed unless it is done before the next is due."""

    rate: float
    frames: int
    missed: int
    # Of the calls alone, as in the tight loop.
    latency_ms: Latency
    # For each fresh worker: each call, and the time from its frame's arrival to its outputs.
    calls_ns: list[list[int]]
    responses_ns: list[list[int]]
    throttling: str | None = None


class Window(Struct, kw_only=True):
    """A stretch of a sustained run, which ended that many seconds into it."""

    seconds: float
    calls: int
    median_ms: float
    max_ms: float
    # With `--rate`.
    missed: int | None = None
    state: DeviceState | None = None


class Sustained(Struct, kw_only=True):
    """One worker under load for a long time."""

    # Calls a second; null for a tight loop.
    rate: float | None = None
    started_from: DeviceState | None = None
    windows: list[Window] = []
    # The medians of its first and last tenth.
    opening_ms: float | None = None
    closing_ms: float | None = None
    # Seconds until the device said that it was throttling, and until calls slowed for good.
    throttled_after: float | None = None
    slowed_after: float | None = None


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
    worker: Literal["python", "native", "program", "script"] | None = None
    # Android schedules an app differently from a shell's process. Null in an imported row.
    context: Literal["shell", "app", "page"] | None = None
    program: ProgramUse | None = None
    # For a native worker: the name and SHA-256 of each of the runtime's libraries.
    libraries: dict[str, str] = {}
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
    # For sound: the time of a call, over the length of the sound that the call takes.
    real_time_factor: float | None = None
    with_copies_ms: float | None = None
    memory_bytes: int | None = None
    # Null for the baseline itself and for rows without a time.
    versus: Versus | None = None
    # Against the fastest row, where neither this row nor that one is the baseline.
    versus_fastest: Versus | None = None
    # Whether the device was held back in any generation.
    throttled: bool = False
    paced: Paced | None = None
    sustained: Sustained | None = None
    # What `export` needs, for a row that passed the check. Null in a lab's record.
    file: RowFile | None = None
    exported: str | None = None
    # Set where the folder of `exported` has this row's settings, and not those of another row.
    export: Export | None = None
    profile: Profile | None = None
    divergence: Divergence | None = None
    fit: Fit | None = None
    trial: Trial | None = None
    accuracy: Accuracy | None = None
    # For `quantize`. A float row's recipe is "float".
    recipe: str | None = None
    # Of the file that ran.
    file_bytes: int | None = None
    variant: Variant | None = None
    # For `llm`, whose rows have rates in place of `latency_ms`.
    llm: LanguageResult | None = None
    replay: Replayed | None = None
    score: Score | None = None
    gate: Gate | None = None
    limits: list[LimitCheck] = []
    output_change: OutputChange | None = None
    change: Change | None = None
    generations: list[Generation] = []

    @property
    def outcome(self) -> str:
        """Its status, or for an `ok` row its check's verdict."""
        return self.check.verdict if self.status == "ok" else self.status

    @property
    def meets_limits(self) -> bool:
        return all(each.verdict == "met" for each in self.limits)

    def objective_ms(self, objective: Objective) -> float | None:
        if objective == "cold":
            return (
                self.load_ms
                and self.first_ms
                and self.load_ms + (self.prepare_ms or 0) + self.first_ms
            )
        return self.latency_ms.p90 if objective == "p90" else self.latency_ms.typical


class UsedInput(Struct, kw_only=True):
    name: str
    dtype: str
    shape: list[int]
    quantization: Quantization | None = None
    # Where its values came from.
    values: str = ""
    # Whether edgegauge made them up.
    generated: bool | None = None
    # Whether they are the pixels of the user's images.
    from_images: bool | None = None


class SweepPoint(Struct, kw_only=True):
    """One of the sizes at which a model was run."""

    # The name that all the points of this sweep share.
    model: str
    # The sizes that differ between the points, e.g. "sequence_length=128".
    label: str
    # What the chart's axis shows, and this point's place on it.
    axis: str
    size: int


class ModelRun(Struct, kw_only=True):
    """A model, and how its rows on one target were measured."""

    name: str
    target: str | None = None
    source: str
    # Null for a model that is known only from a log.
    sha256: str | None = None
    bytes: int | None = None
    format: str | None = None
    # Of the Git repository that holds its file.
    commit: Commit | None = None
    untrained: bool = False
    signature: str | None = None
    # What ran, where that is not the whole model, e.g. "encoder". `name` says it too.
    part: str | None = None
    inputs: list[UsedInput] = []
    # The new sound that one call takes, where the sample rate is known.
    audio_seconds: float | None = None
    # What its tensors were taken to mean, and why. Null before version 0.2.0.
    contract: Contract | None = None
    usage: Usage | None = None
    sweep: SweepPoint | None = None
    # Where its calls are those of a capture.
    captured: CapturedUse | None = None
    job: Job | None = None
    samples: int | None = None
    reference: str | None = None
    # For a language model: where the text came from that prompts and checks it.
    text: str | None = None
    # Where the user named no runtime: those of the target's accelerators that were not tried.
    untried: list[str] = []
    # The id of the row that the others are compared with.
    baseline: str | None = None
    schedule: Literal["interleaved", "one-at-a-time"] | None = None
    generations: int | None = None
    budget_seconds: float | None = None
    seconds: float | None = None
    # Spent waiting for the device to cool, which no budget includes.
    cooling_seconds: float | None = None
    states: list[DeviceState] = []
    data: DataUse | None = None
    requirements: list[Requirement] = []
    # What casts doubt on all its rows, e.g. a busy machine or an outdated download.
    warnings: list[str] = []
    notes: list[str] = []


class Settings(Timing, frozen=True, kw_only=True):
    seed: int = 0
    tolerance: float | None = None
    task: str | None = None
    fail_if_slower: float | None = None
    fail_if_changed: bool | None = None
    limits: Limits | None = None


class Document(Struct, kw_only=True, tag_field="kind"):
    format: int = FORMAT
    edgegauge: str
    created: str
    machines: list[Machine]
    # The command line, where there was one.
    command: list[str] | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Record(Document, kw_only=True, tag="run"):
    """The result of `run`. Rows are in the order asked."""

    # The user's name for this run, e.g. a version.
    label: str | None = None
    settings: Settings | None = None
    models: list[ModelRun] = []
    rows: list[Row] = []
    interrupted: bool = False
    # Targets that failed, and files that the user asked for and that could not be written.
    errors: list[str] = []
    warnings: list[str] = []
    # Where it was saved in the user's data folder.
    path: str | None = None
    # The suite file that asked for it.
    suite: str | None = None
    # The command line that measures the same again. Its paths are absolute, and it writes no file.
    repeat: list[str] | None = None

    @property
    def is_gated(self) -> bool:
        settings = self.settings
        return bool(settings and (settings.fail_if_slower is not None or settings.fail_if_changed))

    @property
    def passes_gates(self) -> bool:
        return not any(row.gate and row.gate.verdict == "fail" for row in self.rows)

    @property
    def over_limits(self) -> list[Row]:
        """The rows that fail the limits: named ones, and all of a model's if none is within."""
        failed = []
        for _, rows in self.by_model():
            has_fit = any(row.limits and row.meets_limits for row in rows)
            failed += [row for row in rows if not row.meets_limits and (row.named or not has_fit)]
        return failed

    @property
    def succeeded(self) -> bool:
        """Every named candidate is ok, every model has an ok row on each target, and no error."""
        named_ok = all(row.status == "ok" for row in self.rows if row.named)
        each_ran = all(any(row.status == "ok" for row in rows) for _, rows in self.by_model())
        is_let_through = self.passes_gates and not self.over_limits
        return named_ok and each_ran and is_let_through and not self.errors

    def by_model(self) -> list[tuple[ModelRun, list[Row]]]:
        groups: dict[tuple[str, str | None], list[Row]] = {}
        for row in self.rows:
            for target in (row.target, None):
                groups.setdefault((row.model, target), []).append(row)
        return [(model, groups.get((model.name, model.target), [])) for model in self.models]


class Import(Record, kw_only=True, tag="import"):
    """The result of `import`."""


class Profiling(Record, kw_only=True, tag="profile"):
    """The result of `profile`."""

    @property
    def succeeded(self) -> bool:
        profiled = [
            bool(row.profile and row.profile.operators)
            for row in self.rows
            if not (row.repaired or row.applied.checked_only)
        ]
        return super().succeeded and all(profiled)


class Micro(Record, kw_only=True, tag="micro"):
    """The result of `micro`."""

    @property
    def succeeded(self) -> bool:
        """A model that runs in firmware need not run on the host."""
        fits = [(row, row.fit or Fit()) for row in self.rows]
        ran = all(row.status == "ok" or fit.firmware for row, fit in fits if not row.repaired)
        return ran and all(b.fits for _, fit in fits for b in fit.budgets) and not self.errors


class Tuning(Record, kw_only=True, tag="tune"):
    """The result of `tune`. The winner's row is the first."""

    search: Search = field(default_factory=lambda: Search(objective="median"))
    # For a capture of several models: those of the second and later entries of `models`.
    more_searches: list[Search] = []

    @property
    def succeeded(self) -> bool:
        return all(each.winner for each in (self.search, *self.more_searches)) and not self.errors


class Evaluation(Record, kw_only=True, tag="eval"):
    """The result of `eval`."""

    @property
    def succeeded(self) -> bool:
        measured = all(any(row.accuracy for row in rows) for _, rows in self.by_model())
        return super().succeeded and measured


class Quantizing(Evaluation, kw_only=True, tag="quantize"):
    """The result of `quantize`."""

    advice: Advice = field(default_factory=lambda: Advice(max_accuracy_drop=0))

    @property
    def succeeded(self) -> bool:
        """To stay with float is an answer too."""
        has_answer = bool(self.advice.baseline) and not self.advice.nearest
        return self.is_finished and has_answer and not self.errors

    @property
    def is_finished(self) -> bool:
        """Whether the search ran to its end. One that did not recommends nothing."""
        return bool(self.advice.finished)

    @property
    def unconfirmed(self) -> list[Row]:
        """The variants that could still win when the time or the tries for confirming ran out."""
        return [
            row
            for row in self.rows
            if row.variant and row.variant.open_because in ("time", "tries")
        ]


class TokenRates(Record, kw_only=True, tag="llm"):
    """The result of `llm`."""

    # Where the text came from.
    text: str = ""

    @property
    def over_limits(self) -> list[Row]:
        """The limits choose among the rows, so they fail only on a target where none is within."""
        held = [row for row in self.rows if row.limits]
        if self.is_gated:
            return [row for row in held if not row.meets_limits]
        fitting = {row.target for row in held if row.meets_limits}
        return [row for row in held if row.target not in fitting]


class Validation(Record, kw_only=True, tag="validate"):
    """The result of `validate`. Each model lists the requirements."""

    rules: str = ""

    @property
    def succeeded(self) -> bool:
        met = [each.met for model in self.models for each in model.requirements]
        return bool(met) and all(met) and not self.errors


class Scoring(Validation, kw_only=True, tag="score"):
    """The result of `score`."""

    @property
    def succeeded(self) -> bool:
        return super().succeeded and any(r.score and r.score.value is not None for r in self.rows)


class Comparison(Record, kw_only=True, tag="compare"):
    """The result of `compare`: the new record's rows, each with its `change` from the old."""

    old: str = ""
    new: str = ""
    # In machines, settings, files and versions.
    differences: list[str] = []
    # The ids of old rows that the new record lacks.
    gone: list[str] = []

    @property
    def succeeded(self) -> bool:
        return self.passes_gates


class Support(Struct, kw_only=True):
    """Whether one runtime or backend works, for `inspect` and `doctor`."""

    runtime: str
    version: str | None = None
    backend: str | None = None
    # "untried": it needs a conversion or a shape, and only `run` will tell.
    status: Literal["ok", "untried", "missing", "unusable"]
    detail: str = ""
    # It is unusable because the model would run on another backend.
    falls_back: bool = False
    remedy: str = ""
    # A backend's options: each name, and the values that it takes with the default first.
    options: dict[str, list[str]] = {}


class Inspection(Document, kw_only=True, tag="inspect"):
    """The result of `inspect`."""

    model: ModelRun
    facts: Facts
    rows: list[Support]


class AttachedDevice(Struct, kw_only=True):
    """One that adb lists."""

    target: str
    # In adb's words: "device" is ready.
    state: str
    name: str | None = None
    platform: str | None = None
    remedy: str = ""
    # "untried": the libraries are at hand, and `doctor --target` will try them.
    runtimes: list[Support] = []


class Diagnosis(Document, kw_only=True, tag="doctor"):
    """The result of `doctor`."""

    rows: list[Support]
    # For `llm`. They are only started, since there is no small model to try them on.
    language_runtimes: list[Support] = []
    converters: list[Support]
    # What `install` made and does not hold the tested versions. A remedy renews it.
    untested_versions: list[Support] = []
    devices: list[AttachedDevice] = []
    folders: dict[str, str]
