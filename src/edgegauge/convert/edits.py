"""Steps that change a copy of a model and keep its format."""

import json
from collections.abc import Sequence
from dataclasses import replace

from edgegauge import limits
from edgegauge.convert.step import Converter, Task
from edgegauge.envs.cache import key_of
from edgegauge.targets.connection import Finished
from edgegauge.targets.local import execute_module


def repair(model_format: str) -> Converter:
    return _edit("repair", model_format, "repair")


def fix_shapes(model_format: str) -> Converter:
    def convert(task: Task) -> Finished | None:
        return _edit("", model_format, "fix_shapes", dict(task.shapes)).convert(task)

    formats = (model_format,), model_format
    return Converter("fix shapes", *formats, convert, bakes_shapes=True, keeps_order=True)


def generate_weights(model_format: str) -> Converter:
    return _edit("generate weights", model_format, "generate_weights")


def select_signature(model_format: str, name: str) -> Converter:
    return _edit("select signature", model_format, "select_signature", name)


def exposing(model_format: str, names: Sequence[str], *, cut: bool) -> Converter:
    """Those tensors become outputs. With `cut` they are the only ones, and the graph ends there."""
    step = _edit("expose", model_format, "expose", names, cut)
    return replace(step, version=lambda: key_of(names, cut))


def _edit(name: str, model_format: str, function: str, *arguments: object) -> Converter:
    def convert(task: Task) -> Finished:
        folder, request = task.source.parent, task.source.with_name("request.json")
        request.write_text(json.dumps(arguments))
        files = task.source, task.destination, request
        finished = execute_module(
            "edgegauge.formats.editing",
            [model_format, function, *files],
            limits.READ_SECONDS,
            folder,
        )
        for companion in task.facts.companions:
            moved = task.destination.parent / companion.location
            moved.parent.mkdir(parents=True, exist_ok=True)
            (folder / companion.location).rename(moved)
        return finished

    return Converter(name, (model_format,), model_format, convert, keeps_order=True)
