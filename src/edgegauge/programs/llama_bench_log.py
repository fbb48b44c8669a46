"""What llama-bench prints: JSON, JSON lines, CSV or a Markdown table."""

import csv
import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

SIGNATURE = re.compile(r'"avg_ts" *:|,avg_ts,stddev_ts|^\|.*\| *test *\| *t/s *\|', re.MULTILINE)
TEST = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: @ d(\d{1,9}))?")
RATE = re.compile(r"(\d{1,9}\.\d+) *(?:[^\d\s.,].*)?")
# What is no setting: it describes the model, the test or its result.
NOT_SETTINGS = re.compile(
    r"model.*|size|params|test.*|t/s|n_(prompt|gen|depth)|(avg|stddev|samples)_..|build_.*|.pu_info"
)
ON_THE_CPU = {"CPU", "BLAS", "RPC"}


class DamagedLogError(Exception):
    pass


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


def read_tests(text: str) -> list[Test]:
    """Raises DamagedLogError."""
    try:
        found = [*map(_from_fields, (*_objects(text), *_csv_rows(text))), *_table_rows(text)]
    except (KeyError, ValueError, TypeError, OverflowError, csv.Error) as error:
        raise DamagedLogError(f"a test's figures cannot be read ({error})") from None
    if not all(0 < test.mean_ns < math.inf and test.prompt + test.generated > 0 for test in found):
        raise DamagedLogError("a test has no tokens, or no time")
    return found


def _objects(text: str) -> Iterator[Mapping[str, Any]]:
    """One by one, since a run that was stopped leaves its list open."""
    for found in re.finditer(r'(?m)^\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*+")*+\}', text):
        if '"avg_ts"' in found[0]:
            yield json.loads(found[0])


def _csv_rows(text: str) -> Iterator[Mapping[str, str]]:
    names: list[str] = []
    for line in text.splitlines():
        if line.startswith("build_commit,"):
            names = line.split(",")
        elif names and line.startswith('"'):
            yield dict(zip(names, next(csv.reader([line])), strict=True))


def _from_fields(fields: Mapping[str, Any]) -> Test:
    # n_gpu_layers is 99 without a GPU too.
    on_gpu = bool(fields.get("gpu_info")) and int(fields["n_gpu_layers"]) != 0
    return Test(
        model=str(fields["model_filename"]),
        version=str(fields["build_commit"]),
        prompt=int(fields["n_prompt"]),
        generated=int(fields["n_gen"]),
        depth=int(fields.get("n_depth", 0)),
        mean_ns=float(fields["avg_ns"]),
        samples_ns=[int(ns) for ns in fields.get("samples_ns", ())],
        is_from_rate=False,
        settings=_settings(fields),
        backend="gpu" if on_gpu else "cpu",
        device=str(fields["gpu_info"]) if on_gpu else None,
        model_bytes=int(fields["model_size"]),
        parameters=int(fields["model_n_params"]),
    )


def _table_rows(text: str) -> Iterator[Test]:
    names: list[str] = []
    # Each table's build follows it.
    pieces = re.split(r"(?m)^build: (\w+).*", text)
    for piece, version in zip(pieces[::2], [*pieces[1::2], None], strict=True):
        for line in (line for line in piece.splitlines() if line.startswith("|")):
            cells = [cell.strip() for cell in line.strip("|").split("|")]
            if cells[-2:] == ["test", "t/s"]:
                names = cells
            elif names and "".join(cells).strip("-:"):
                yield _from_cells(dict(zip(names, cells, strict=True)), version)


def _from_cells(cells: Mapping[str, str], version: str | None) -> Test:
    test, rate = TEST.fullmatch(cells["test"]), RATE.fullmatch(cells["t/s"])
    if not test or not rate or not float(rate[1]):
        raise ValueError(f"{cells['test']}: {cells['t/s']}")
    prompt, generated, depth = (int(count or 0) for count in test.groups())
    # The column lists the build's backends, whether or not they found a device.
    on_cpu = {*cells.get("backend", "?").split(",")} <= ON_THE_CPU or cells.get("ngl") == "0"
    mean_ns = 1e9 * (prompt + generated) / float(rate[1])
    sizes, backend = (prompt, generated, depth), "cpu" if on_cpu else None
    settings = _settings(cells) | {"size": cells.get("size", "")}
    return Test(cells["model"], version, *sizes, mean_ns, [], True, settings, backend)


def _settings(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in fields.items() if not NOT_SETTINGS.fullmatch(name)}
