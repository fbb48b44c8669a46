"""Steps that change a copy of a model and keep its format."""

import json
from collections.abc import Sequence

import numpy as np

from edgegauge import limits
from edgegauge.convert.step import Step, Task
from edgegauge.envs.cache import key_of
from edgegauge.formats.facts import Format
from edgegauge.formats.ncnn import reader as ncnn
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_module

# Room for each layer's look-up table, scales and other small arrays.
BYTES_PER_LAYER = 4096
ARRAYS_PER_CHANNEL = 8
BLOCK_VALUES = 1 << 18


def repair(model_format: Format) -> Step:
    return Step("repair", model_format, lambda task: _rewrite(task, "repair"), keeps_order=True)


def exposing(model_format: Format, names: Sequence[str], *, cut: bool) -> Step:
    """Those tensors become outputs. With `cut` they are the only ones, and the graph ends there."""

    def convert(task: Task) -> Finished:
        request = task.source.with_name("request.json")
        request.write_text(json.dumps([names, cut]))
        return _rewrite(task, str(request), module="expose")

    return Step("expose", model_format, convert, lambda: key_of(names, cut))


def _rewrite(task: Task, *request: str, module: str = "rewrite") -> Finished:
    arguments = [task.facts.format, str(task.source), str(task.destination), *request]
    folder = task.source.parent
    finished = execute_module(f"edgegauge.convert.{module}", arguments, limits.READ_SECONDS, folder)
    for companion in task.facts.companions:
        moved = task.destination.parent / companion.location
        moved.parent.mkdir(parents=True, exist_ok=True)
        (folder / companion.location).rename(moved)
    return finished


def _generate_weights(task: Task) -> None:
    """Small positive floats make a valid ncnn weight file for any graph.

    Where a layer expects a format tag, any value other than the known tags means "a table of 256
    floats, then byte indices". Everywhere else it reads plain floats, and positive ones suit
    variances and scales. Zeros, which ncnn's own benchmark uses, would void every int8 scale.
    """
    text = task.source.read_text("utf-8")
    size = sum(
        BYTES_PER_LAYER
        + 4 * max(ncnn.count_parameters(layer), _largest_count(layer) * ARRAYS_PER_CHANNEL)
        for layer in ncnn.parse(text)
    )
    block = np.random.default_rng(0).uniform(0.5e-3, 2e-3, BLOCK_VALUES).astype("<f4").tobytes()
    with task.destination.with_suffix(".bin").open("wb") as file:
        for _ in range(min(size, limits.MODEL_BYTES) // len(block) + 1):
            file.write(block)
    task.destination.write_text(text, "utf-8")


def _largest_count(layer: ncnn.Layer) -> int:
    counts = [int(value) for value in layer.settings.values() if value.isdecimal()]
    return max((count for count in counts if count != layer.weights), default=0)


SELECT_SIGNATURE = Step(
    "select signature",
    "tflite",
    lambda task: _rewrite(task, "select", task.facts.signature or ""),
    keeps_order=True,
)
GENERATE_WEIGHTS = Step("generate weights", "ncnn", _generate_weights, keeps_order=True)
