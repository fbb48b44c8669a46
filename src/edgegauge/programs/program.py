"""What a maker's program declares, is asked, and is found to have said."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edgegauge.formats.facts import Facts, Tensor
from edgegauge.record.schema import Status
from edgegauge.worker.adapter import Runtime
from edgegauge.worker.profiler import Event
from edgegauge.worker.tensors import Array, Sample

# As printf and iostreams write a time. Anything larger is a damaged line, and matches nothing.
NUMBER = r"-?\d{1,10}(?:\.\d+)?(?:e[-+]0\d)?(?![\d.]|e[-+]?\d)"
NO_TIME = "no call was timed: the output ends before any time"
MAX_QUOTED = 200


@dataclass(frozen=True)
class Call:
    """One run of a program. Paths are those on the target."""

    model: str
    facts: Facts
    backend: str
    threads: int | None
    options: dict[str, str]
    inputs: Sample
    # Holds the files of `input_files` and `description_files`.
    input_folder: str
    # Every output file's path starts with this.
    output_prefix: str
    # Kept between runs of one candidate.
    cache_folder: str
    calls: int
    warmup: int
    # Whether the run is for its outputs rather than its times.
    checking: bool
    # What the program printed for --help: builds differ in their flags.
    help_text: str


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # The files in which it will leave the outputs.
    output_files: list[str] = field(default_factory=list)
    # Files that it writes to only if they exist.
    touched_files: list[str] = field(default_factory=list)
    # Folders that it writes to only if they exist.
    folders: list[str] = field(default_factory=list)


@dataclass
class Result:
    """One measurement in a program's output, or one failure. Times are in milliseconds."""

    status: Status = "ok"
    reason: str | None = None
    model: str | None = None
    version: str | None = None
    backend_asked: str | None = None
    threads_asked: int | None = None
    # Only what the output proves.
    backend: str | None = None
    device: str | None = None
    precision: str | None = None
    delegated: int | None = None
    total: int | None = None
    # Where it says only how many the first backend did not take.
    moved_layers: int = 0
    load: float | None = None
    prepare: float | None = None
    first: float | None = None
    # After the warm-up, where the program prints each call.
    times: list[float] = field(default_factory=list)
    mean: float | None = None
    median: float | None = None
    min: float | None = None
    max: float | None = None
    count: int | None = None
    memory_bytes: int | None = None
    # The smallest step of the printed times.
    resolution: float = 0.001
    notes: list[str] = field(default_factory=list)
    # None of the backends asked for exists in this build.
    backend_missing: bool = False
    # Why the output alone does not prove that the backend asked for ran.
    unproven: str | None = None
    # The operators of each profiled call, or of a mean one.
    profile: list[list[Event]] = field(default_factory=list)

    @property
    def is_silent(self) -> bool:
        """Whether the output has neither a time nor a cause."""
        return self.reason == NO_TIME

    def refuse(self, status: Status, reason: str) -> "Result":
        """Drops every figure: a program that fails may well print some."""
        return Result(
            status,
            " ".join(reason.split()),
            self.model,
            self.version,
            self.backend_asked,
            self.threads_asked,
        )


class UnfitError(Exception):
    """The program cannot be given this model or these settings."""


class Program(ABC):
    name: str
    # Its formats, backends and options. The name is that of the runtime inside it.
    runtime: Runtime
    # Matches the output of this program and of no other, failures included.
    signature: re.Pattern[str]
    # For a program that prints a result on one line: how such a line starts or looks, even if it
    # is damaged, and what `parse` reads of them. Each other one becomes a failed row, which is
    # named by the first pattern's group `model`, if it has one.
    result_line: tuple[str, str] | None = None
    has_help = True
    # It makes up weights, so a file without any will do.
    ignores_weights = False
    # It is given the folder of the model, and runs everything in it.
    takes_folder = False
    # Whether it bears being confined to one core when it is told to use one thread.
    pinnable = True
    # Why `--cpus` would not hold, where the program or the system chooses the cores.
    chooses_cores = ""
    # Whether its output shows an accelerator that ran, so that silence is no proof of one.
    names_backend = False
    # The tag under which its Android builds write to logcat in place of stdout.
    logcat_tag = ""
    # The runtime's other programs. `is_named` tells them apart.
    alternatives: tuple["Program", ...] = ()
    # Completes "NAME ...", for the row.
    limits: str
    context: Literal["shell", "app"] = "shell"
    # Shell scripts: what makes its file, "$1", runnable, and what stops all that it started.
    install_script = stop_script = ""
    # Makes it print the times of operators.
    profile_flag = ""

    def is_named(self, file_name: str) -> bool:
        """For one of `alternatives`: whether the user's file, in lower case, is this program."""
        return False

    def profile_arguments(self, help_text: str) -> list[str]:
        return [self.profile_flag]

    def command(self, path: str, arguments: list[str]) -> list[str]:
        return [path, *arguments]

    @abstractmethod
    def invocation(self, call: Call) -> Invocation:
        """Raises UnfitError."""

    @abstractmethod
    def parse(self, text: str) -> list[Result]:
        """At least one. `text` has been through `logs.plain_text`."""

    def input_files(self, sample: Sample) -> dict[str, bytes]:
        return {}

    def description_files(self, sample: Sample, facts: Facts) -> dict[str, bytes]:
        """Further files for the input folder."""
        return {}

    def read_outputs(self, contents: Sequence[bytes], tensors: Sequence[Tensor]) -> list[Array]:
        """Flat values. By default each file holds one tensor's raw bytes."""
        return [np.frombuffer(data, t.dtype) for data, t in zip(contents, tensors, strict=True)]


def not_understood(line: str) -> str:
    """Return the reason for a row whose line holds figures that cannot be read."""
    words = " ".join(line.split())
    return f"this is not understood: {words[:MAX_QUOTED]}{'...' if words[MAX_QUOTED:] else ''}"


def is_cut_off(last: str, neighbour: str) -> bool:
    """Whether a line's last number has fewer decimals than one that is printed in the same way."""
    return len(last.partition(".")[2]) < len(neighbour.partition(".")[2])


def find(pattern: str, text: str) -> str | None:
    """The group of the first match, with ^ and $ at each line."""
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else None


def find_number(label: str, text: str, followed_by: str = "") -> float | None:
    """`followed_by`, e.g. the unit, shows that the line was not cut off within the number."""
    found = find(rf"(?:{label})\s*({NUMBER})(?={followed_by})", text)
    return None if found is None else float(found)


def find_count(label: str, text: str) -> int | None:
    found = find(rf"{label}\s*(\d{{1,15}})", text)
    return None if found is None else int(found)


def split_before(pattern: str, text: str) -> list[str]:
    """One piece for each line that matches, the first of them with whatever precedes it."""
    starts = [text.rfind("\n", 0, m.start()) + 1 for m in re.finditer(pattern, text, re.MULTILINE)]
    starts = [0, *starts[1:]]
    return [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def split_after(pattern: str, text: str) -> list[str]:
    """One piece for each match, and one more for what follows the last unless that is blank."""
    ends = [0, *(match.end() for match in re.finditer(pattern, text, re.MULTILINE)), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(ends)]
    return pieces if pieces[-1].strip() or len(pieces) == 1 else pieces[:-1]


def split_between(end: str, start: str, text: str) -> list[str]:
    """Split before each first line that matches `start` after a line that matches `end`."""
    pieces, has_ended = [list[str]()], False
    for line in text.splitlines(keepends=True):
        if has_ended and re.search(start, line):
            pieces.append([])
            has_ended = False
        has_ended = has_ended or bool(re.search(end, line))
        pieces[-1].append(line)
    return ["".join(lines) for lines in pieces]


def split_by_order(stages: Sequence[str], text: str) -> list[str]:
    """For a program that prints these patterns once each: a run starts where their order does."""
    patterns = [re.compile(stage) for stage in stages]
    runs, reached = [list[str]()], -1
    for line in text.splitlines():
        rank = next((n for n, pattern in enumerate(patterns) if pattern.search(line)), None)
        if rank is not None:
            if rank <= reached:
                runs.append([])
            reached = rank
        runs[-1].append(line)
    return ["\n".join(lines) + "\n" for lines in runs]


def as_text(values: Array) -> bytes:
    """Nine digits, which bring a float32 back exactly."""
    pattern = "{:.9g}" if values.dtype.kind == "f" else "{:d}"
    return "\n".join(map(pattern.format, values.ravel().tolist())).encode() + b"\n"


def shapes_of(sample: Sample) -> str:
    return ":".join(",".join(map(str, values.shape or (1,))) for values in sample.values())


def require_stored_shapes(program: Program, call: Call) -> None:
    for tensor in call.facts.inputs:
        if call.inputs[tensor.name].shape != (tensor.stored_shape or tensor.shape):
            raise UnfitError(
                f'{program.name} runs "{tensor.name}" only in the shape that the file stores'
            )
