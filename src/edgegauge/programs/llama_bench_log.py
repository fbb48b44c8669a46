"""What llama-bench prints: JSON, JSON lines, CSV or a Markdown table."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from edgegauge.programs.program import find, not_understood

SIGNATURE = re.compile(r'"avg_ts" *:|,avg_ts,stddev_ts|^\|.*\| *test *\| *t/s *\|', re.MULTILINE)
TEST = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: ?@ ?d(\d{1,9}))?")
# In ik_llama.cpp: tokens that are generated after a prompt, whose own time does not count.
AFTER_PROMPT = re.compile(r"tg(\d{1,9}) ?@ ?pp(\d{1,9})")
RATE = re.compile(r"(\d{1,9}\.\d+) *(?:[^\d\s.,].*)?")
# What is no setting: it describes the model, the test or its result.
NOT_SETTINGS = re.compile(
    r"model.*|size|params|test.*|t/s|n_(prompt|gen|depth)|(avg|stddev|samples)_..|build_.*|.pu_info"
)
ON_THE_CPU = {"CPU", "BLAS", "RPC"}
# Anything larger is a damaged line.
MAX_NS, MAX_TOKENS = 1e18, 1e10


class Unread(NamedTuple):
    """A test whose figures cannot be read."""

    model: str | None
    version: str | None
    reason: str


class Test(NamedTuple):
    model: str
    version: str | None
    prompt: int
    generated: int
    depth: int
    # Of one repetition. A table gives only a mean of rates, which this is then made from.
    mean_ns: float
    samples_ns: list[int]
    is_from_rate: bool
    settings: dict[str, str]
    # "cpu" or "gpu", where the output proves it.
    backend: str | None
    device: str | None = None
    model_bytes: int | None = None
    parameters: int | None = None


def read_tests(text: str) -> list[Test | Unread]:
    return [*_json_tests(text), *_csv_tests(text), *_table_tests(text)]


def _attempt(
    read: Callable[[], Test], shown: str, model: str | None = None, version: str | None = None
) -> Test | Unread:
    try:
        test = read()
        times = [test.mean_ns, *test.samples_ns]
        sizes = [test.prompt, test.generated, test.depth]
        is_timed = all(1 <= time < MAX_NS for time in times)
        if is_timed and min(sizes) >= 0 and 0 < test.prompt + test.generated < MAX_TOKENS:
            return test
    except (KeyError, ValueError, TypeError, ArithmeticError, RecursionError, csv.Error):
        pass
    return Unread(model, version, not_understood(shown))


def _json_tests(text: str) -> Iterator[Test | Unread]:
    """Read the objects one by one, since a run that was stopped leaves its list open."""
    for piece in re.split(r"(?m)^(?=\{)", text):
        if piece.startswith("{") and re.search('"(avg_ts|model_filename)"', piece):
            model, version = (
                find(rf'"{key}": *"([^"]*)"', piece) for key in ("model_filename", "build_commit")
            )
            shown = piece[max(0, piece.find('"n_prompt"')) :]
            yield _attempt(partial(_from_json, piece), shown, model, version)


def _from_json(text: str) -> Test:
    return _from_fields(json.JSONDecoder().raw_decode(text)[0])


def _csv_tests(text: str) -> Iterator[Test | Unread]:
    names: list[str] = []
    for line in text.splitlines():
        if line.startswith("build_commit,"):
            names = line.split(",")
        elif names and re.match(r'"[^"]*","', line):
            yield _attempt(partial(_from_csv, names, line), line)


def _from_csv(names: list[str], line: str) -> Test:
    return _from_fields(dict(zip(names, next(csv.reader([line])), strict=True)))


def _from_fields(fields: Mapping[str, Any]) -> Test:
    # n_gpu_layers is 99 without a GPU too.
    on_gpu = bool(fields.get("gpu_info")) and int(fields["n_gpu_layers"]) != 0
    sizes = int(fields["n_prompt"]), int(fields["n_gen"]), int(fields.get("n_depth", 0))
    # Only a fork's label tells a prompt that is timed from one that is not.
    prompt, generated, depth = _sizes(str(fields["test"])) if "test" in fields else sizes
    return Test(
        model=str(fields["model_filename"]),
        version=str(fields["build_commit"]),
        prompt=prompt,
        generated=generated,
        depth=depth or sizes[2],
        mean_ns=float(fields["avg_ns"]),
        samples_ns=[int(ns) for ns in fields.get("samples_ns", ())],
        is_from_rate=False,
        settings=_settings(fields),
        backend="gpu" if on_gpu else "cpu",
        device=str(fields["gpu_info"]) if on_gpu else None,
        model_bytes=int(fields.get("model_size", 0)) or None,
        parameters=int(fields.get("model_n_params", 0)) or None,
    )


def _table_tests(text: str) -> Iterator[Test | Unread]:
    names: list[str] = []
    # Each table's build follows it.
    pieces = re.split(r"(?m)^build: (\w+).*", text)
    for piece, version in zip(pieces[::2], [*pieces[1::2], None], strict=True):
        lines = [line for line in piece.splitlines() if line.startswith("|")]
        for line, following in itertools.pairwise([*lines, ""]):
            cells = [cell.strip() for cell in line.strip("|").split("|")]
            if {"test", "t/s"} <= {*cells}:
                names = cells
            elif _is_rule(following):
                # The heading of somebody else's table.
                names = []
            elif names and line.strip("|-: "):
                read = partial(_from_cells, names, cells, version)
                yield _attempt(read, line, cells[0], version)


def _is_rule(line: str) -> bool:
    return "-" in line and not line.strip("|-: ")


def _from_cells(names: list[str], values: list[str], version: str | None) -> Test:
    cells = dict(zip(names, values, strict=True))
    if not (rate := RATE.fullmatch(cells["t/s"])):
        raise ValueError(cells["t/s"])
    prompt, generated, _ = sizes = _sizes(cells["test"])
    # The column lists the build's backends, whether or not they found a device.
    on_cpu = {*cells.get("backend", "?").split(",")} <= ON_THE_CPU or cells.get("ngl") == "0"
    mean_ns = 1e9 * (prompt + generated) / float(rate[1])
    backend = "cpu" if on_cpu else None
    settings = _settings(cells) | {"size": cells.get("size", "")}
    return Test(cells["model"], version, *sizes, mean_ns, [], True, settings, backend)


def _sizes(label: str) -> tuple[int, int, int]:
    """From a test's label: the timed prompt, the generated tokens, and the tokens before both."""
    if found := AFTER_PROMPT.fullmatch(label):
        return 0, int(found[1]), int(found[2])
    if not (found := TEST.fullmatch(label)):
        raise ValueError(label)
    return int(found[1] or 0), int(found[2] or 0), int(found[3] or 0)


def _settings(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in fields.items() if not NOT_SETTINGS.fullmatch(name)}
